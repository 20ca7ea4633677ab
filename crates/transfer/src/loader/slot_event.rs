//! An event that is recorded again for every batch, and that workers wait for.
//!
//! An event that a thread can sleep on raises an interrupt whenever it fires, wanted or not, and
//! that can take tens of microseconds from the user's core. So it is of that kind only after a long wait.

use super::spinner::Spinner;
use crate::Error;
use crate::capture::{Relaxed, require_not_capturing};
use crate::order::{has_fired, nap_after};
use cudarc::driver::sys::CUevent_flags::CU_EVENT_BLOCKING_SYNC;
use cudarc::driver::{CudaEvent, CudaStream, result};
use std::time::{Duration, Instant};

/// Napping through a longer wait costs more than an interrupt.
const LONG_WAIT: Duration = Duration::from_micros(500);

#[derive(Default)]
pub struct SlotEvent {
    event: Option<CudaEvent>,
    /// Whether a thread can sleep on it.
    is_blocking: bool,
    /// Recorded, and not yet seen to have fired. Asking again would contend for the driver's lock.
    is_pending: bool,
    /// Whether there has been a long wait for it since it was last recorded.
    was_slow: bool,
}

impl SlotEvent {
    pub fn record(&mut self, stream: &CudaStream) -> Result<(), Error> {
        require_not_capturing(stream)?;
        self.is_pending = true;
        match &self.event {
            Some(event) if self.is_blocking == self.was_slow => event.record(stream)?,
            _ => {
                let flags = self.was_slow.then_some(CU_EVENT_BLOCKING_SYNC);
                self.event = Some(stream.record_event(flags)?);
                self.is_blocking = self.was_slow;
            }
        }
        self.was_slow = false;
        Ok(())
    }

    /// Puts `stream` after it.
    pub fn make_follow(&self, stream: &CudaStream) -> Result<(), Error> {
        Ok(self.event.iter().try_for_each(|event| stream.wait(event))?)
    }

    pub fn wait(&mut self, spinner: &Spinner) -> Result<(), Error> {
        let Some(event) = self.event.as_ref().filter(|_| self.is_pending) else {
            return Ok(());
        };
        let start = Instant::now();
        // Unlike a query, a wait has the driver give back the device memory that it had kept for reuse.
        let query = || has_fired(event).map(|fired| fired.then_some(())).transpose();
        match spinner.spin(query) {
            Some(outcome) => outcome?,
            None if self.is_blocking => {
                let _relaxed = Relaxed::enter()?;
                // SAFETY: the event is alive, and the query bound its context.
                unsafe { result::event::synchronize(event.cu_event()) }?;
            }
            None => nap_after(Duration::ZERO, event)?,
        }
        (self.is_pending, self.was_slow) = (false, start.elapsed() > LONG_WAIT);
        Ok(())
    }
}
