//! One thread's share of an epoch.

use super::batch::{Blank, Loaded};
use super::slot_pool::{PooledSlot, SlotPool};
use super::spinner::Spinner;
use super::uploads::Uploads;
use crate::Error;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::thread;

/// A failed batch keeps its slot until it is taken, or workers would run on without limit.
pub struct Made<V, E> {
    outcome: thread::Result<Result<V, E>>,
    slot: PooledSlot,
    id: u64,
}

impl<V, E: From<Error>> Made<V, E> {
    /// Converting an error runs the user's code, which on a worker could end it with a batch owed.
    pub fn into_batch(self, uploads: &Arc<Uploads>) -> Result<Loaded<V>, E> {
        let value = self
            .outcome
            .unwrap_or_else(|panic| Err(Error::panicked(&*panic).into()))?;
        Ok(Loaded::new(value, self.slot, self.id, uploads))
    }
}

pub struct Worker<V, E> {
    pub(super) uploads: Arc<Uploads>,
    pub(super) slots: Arc<SlotPool>,
    pub(super) spinner: Arc<Spinner>,
    pub(super) made: Sender<(usize, Made<V, E>)>,
}

impl<V, E: From<Error>> Worker<V, E> {
    /// Makes a batch of each numbered item, until `next` has no more or the epoch stops.
    pub fn run<I>(
        &self,
        mut next: impl FnMut() -> Option<(usize, I)>,
        mut fill: impl FnMut(I, &Blank) -> Result<V, E>,
    ) {
        // The slot comes first, so that the earliest batch never lacks one.
        while let Some(mut slot) = self.slots.take(&self.spinner) {
            let Some((index, item)) = next() else { return };
            let mut id = 0;
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                slot.slot.begin(&self.spinner)?;
                let blank = Blank::new(&self.uploads, &mut slot.slot);
                id = blank.id;
                let value = fill(item, &blank)?;
                slot.slot.upload(&self.uploads.stream, &self.spinner)?;
                Ok(value)
            }));
            // It fails only if the epoch has been dropped.
            let _ = self.made.send((index, Made { outcome, slot, id }));
        }
    }

    /// Runs the user's source, which may block for ever, and so is not waited for when the epoch
    /// is dropped. `None` if that has happened.
    pub fn in_source<R>(&self, call: impl FnOnce() -> Option<R>) -> Option<R> {
        let is_wanted = self.slots.change(|state| {
            state.in_source += 1;
            !state.dropped
        });
        let result = catch_unwind(AssertUnwindSafe(|| is_wanted.then(call).flatten()));
        let is_wanted = self.slots.change(|state| {
            state.in_source -= 1;
            !state.dropped
        });
        result
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            .filter(|_| is_wanted)
    }
}

impl<V, E> Drop for Worker<V, E> {
    /// A worker ends only when there is no batch left to begin.
    fn drop(&mut self) {
        self.slots.stop(|state| state.workers -= 1);
    }
}
