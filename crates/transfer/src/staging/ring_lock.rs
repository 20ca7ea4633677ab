//! Taking turns with a stager's ring.
//!
//! `upload_with` runs the user's code while it has the ring. That code may use the stager, or
//! wait for a thread that does, so nobody waits long for such a turn to end.

use super::ring::{Purpose, Ring};
use std::cell::Cell;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

const PATIENCE: Duration = Duration::from_millis(200);

thread_local! {
    /// Whether this thread is in the closure of an `upload_with`.
    pub static IS_PRODUCING: Cell<bool> = const { Cell::new(false) };
}

pub struct RingLock {
    /// The ring, and what it has been taken for.
    state: Mutex<(Option<Ring>, Option<Purpose>)>,
    returned: Condvar,
}

pub struct Turn<'a> {
    lock: &'a RingLock,
    /// `None` after a failure that left the GPU's use of the ring unknown.
    pub ring: Option<Ring>,
}

impl RingLock {
    pub fn new(ring: Ring) -> Self {
        Self { state: Mutex::new((Some(ring), None)), returned: Condvar::new() }
    }

    /// `None` if the ring's user may be waiting for this thread.
    pub fn take(&self, purpose: Purpose) -> Option<Turn<'_>> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let mut is_impatient = IS_PRODUCING.get();
        while let Some(other) = state.1 {
            if other == Purpose::Produce && is_impatient {
                return None;
            }
            let waited = self.returned.wait_timeout(state, PATIENCE);
            let (guard, wait) = waited.unwrap_or_else(PoisonError::into_inner);
            (state, is_impatient) = (guard, is_impatient || wait.timed_out());
        }
        state.1 = Some(purpose);
        Some(Turn { lock: self, ring: state.0.take() })
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        *self.lock.state.lock().unwrap_or_else(PoisonError::into_inner) =
            (self.ring.take(), None);
        self.lock.returned.notify_one();
    }
}
