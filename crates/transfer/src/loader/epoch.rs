//! One pass over the data: its workers, and the order in which their batches come out.

use super::batch::Loaded;
use super::slot_pool::{BEFORE_REFUSING, SlotPool};
use super::spinner::Spinner;
use super::uploads::Uploads;
use super::worker::{Made, Worker};
use crate::Error;
use std::collections::HashMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, TryRecvError, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// After so many refusals in a row, the caller is taken to be ignoring them.
const MOST_REFUSALS: u32 = 60;

/// The batches of one call of [`Loader::epoch_over`](super::Loader::epoch_over), in order.
///
/// It ends only after its last batch. Dropping it stops its workers, and waits for the calls of
/// `fill` that have begun. It does not wait for a source that is blocked.
///
/// # Panics
///
/// If you ask again and again for a minute, and get [`Error::AllBatchesHeld`] every time. A
/// `collect` that ignores errors would otherwise never end.
pub struct Batches<'a, V, E> {
    uploads: Arc<Uploads>,
    slots: Arc<SlotPool>,
    next: usize,
    refusals: u32,
    waited: Duration,
    made: Receiver<(usize, Made<V, E>)>,
    spinner: Arc<Spinner>,
    early: HashMap<usize, Made<V, E>>,
    workers: Vec<JoinHandle<()>>,
    /// A loader runs one epoch at a time.
    loader: PhantomData<&'a mut ()>,
}

impl<V: Send + 'static, E: Send + 'static> Batches<'_, V, E> {
    /// Runs each of `jobs` on a thread of its own.
    pub(crate) fn start(
        uploads: &Arc<Uploads>,
        slots: &Arc<SlotPool>,
        jobs: impl IntoIterator<Item = impl FnOnce(&Worker<V, E>) + Send + 'static>,
    ) -> Result<Self, Error> {
        slots.begin_epoch();
        let (sender, made) = channel();
        let mut batches = Self {
            uploads: uploads.clone(),
            slots: slots.clone(),
            next: 0,
            refusals: 0,
            waited: Duration::ZERO,
            made,
            spinner: Arc::default(),
            early: HashMap::new(),
            workers: Vec::new(),
            loader: PhantomData,
        };
        for job in jobs {
            slots.lock().workers += 1;
            let worker = Worker {
                uploads: uploads.clone(),
                slots: slots.clone(),
                spinner: batches.spinner.clone(),
                made: sender.clone(),
            };
            let thread = thread::Builder::new()
                .name("inflight-load".into())
                .spawn(move || job(&worker));
            batches
                .workers
                .push(thread.map_err(|error| Error::NoThread(error.kind()))?);
        }
        Ok(batches)
    }
}

impl<V, E> Batches<'_, V, E> {
    /// How long `next` has waited so far for batches to be made. To ask after a loop, write
    /// `for batch in &mut batches`. [`Loader::for_each_batch`](super::Loader::for_each_batch) says
    /// what to make of it.
    pub fn waited(&self) -> Duration {
        self.waited
    }

    /// `None` once every worker has ended.
    fn receive(&self) -> Option<(usize, Made<V, E>)> {
        // Otherwise spinning would leave two busy workers to share a core.
        let has_own_core = self.workers.len() < self.slots.cores;
        let poll = || match self.made.try_recv() {
            Err(TryRecvError::Empty) => None,
            outcome => Some(outcome.ok()),
        };
        let spun = has_own_core.then(|| self.spinner.spin(poll)).flatten();
        spun.unwrap_or_else(|| self.made.recv().ok())
    }
}

impl<V, E: From<Error>> Iterator for Batches<'_, V, E> {
    type Item = Result<Loaded<V>, E>;

    fn next(&mut self) -> Option<Self::Item> {
        if !self.slots.make_room() {
            self.refusals += 1;
            assert!(
                self.refusals < MOST_REFUSALS,
                "for {:?}, {}",
                BEFORE_REFUSING * MOST_REFUSALS,
                Error::AllBatchesHeld
            );
            return Some(Err(Error::AllBatchesHeld.into()));
        }
        self.refusals = 0;
        loop {
            if let Some(made) = self.early.remove(&self.next) {
                self.next += 1;
                return Some(made.into_batch(&self.uploads));
            }
            let asked = Instant::now();
            let received = self.receive();
            self.waited += asked.elapsed();
            let Some((index, made)) = received else {
                // Panics in `fill` are caught, so this was the source's.
                let panicked =
                    self.workers.drain(..).map(JoinHandle::join).filter(Result::is_err);
                return (panicked.count() > 0)
                    .then(|| Err(Error::WorkerPanicked.into()));
            };
            self.early.insert(index, made);
        }
    }
}

impl<V, E> Drop for Batches<'_, V, E> {
    fn drop(&mut self) {
        self.slots.stop(|state| state.dropped = true);
        let mut state = self.slots.wait_while(|state| state.workers > state.in_source);
        // A worker that is left in the source keeps a slot, so the loader will need new ones.
        state.in_use = state.workers > 0;
        if !state.in_use {
            drop(state);
            self.workers.drain(..).for_each(|worker| drop(worker.join()));
        }
    }
}

/// The batches of one call of [`Loader::epoch`](super::Loader::epoch): [`Batches`] whose number
/// is known. Its `len` does not count any [`Error::AllBatchesHeld`].
pub struct Epoch<'a, V, E> {
    pub(super) batches: Batches<'a, V, E>,
    pub(super) count: usize,
}

impl<V, E> Epoch<'_, V, E> {
    /// As [`Batches::waited`].
    pub fn waited(&self) -> Duration {
        self.batches.waited
    }
}

impl<V, E: From<Error>> Iterator for Epoch<'_, V, E> {
    type Item = Result<Loaded<V>, E>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.batches.next < self.count { self.batches.next() } else { None }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = self.count - self.batches.next;
        (left, Some(left))
    }
}

impl<V, E: From<Error>> ExactSizeIterator for Epoch<'_, V, E> {}

impl<V, E> fmt::Debug for Batches<'_, V, E> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Batches").field("next", &self.next).finish_non_exhaustive()
    }
}

impl<V, E> fmt::Debug for Epoch<'_, V, E> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Epoch")
            .field("next", &self.batches.next)
            .finish_non_exhaustive()
    }
}
