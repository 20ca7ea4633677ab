//! Batches that several threads make in pinned memory, and that reach the GPU in order.

mod batch;
mod device_buffer;
mod epoch;
mod scoped;
mod slot;
mod slot_event;
mod slot_pool;
mod small_batch;
mod spinner;
mod uploads;
mod worker;

pub use batch::{Blank, Loaded, Tensor, Views};
pub use epoch::{Batches, Epoch};
pub use scoped::{AnyError, BatchError};
pub(super) use {slot_pool::SlotPool, uploads::Uploads, worker::Worker};

use super::Error;
use cudarc::driver::CudaContext;
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// More than this only contend for the host's memory, unless making a batch is real work.
const DEFAULT_WORKERS: usize = 8;
const MAX_WORKERS: usize = 256;

/// Runs your code on several threads to fill batches in place, and uploads them ahead of you.
///
/// A batch is any number of tensors, of any element types and lengths, and a value of yours
/// that holds their handles and whatever else the host needs.
///
/// The loader works ahead by up to `depth` batches, counting those that you hold. A buffer is
/// kept from one batch and epoch to the next. It is as large as the first tensor that it
/// held, and grows to half as much again as any larger one. So a loader pins at most
/// 1.5 × `depth` times your largest tensors, and takes as much on the GPU.
///
/// A batch of up to 16 KiB is made ahead too, but is uploaded on your own stream at its first use,
/// which is quicker at that size.
///
/// If you hold all `depth` batches and ask for another, it gives other threads 50 ms to drop one,
/// and then doubles its depth for that epoch. It grows up to [`MAX_HELD_BATCHES`](Self::MAX_HELD_BATCHES)
/// or [`MAX_HELD_BYTES`](Self::MAX_HELD_BYTES). There it waits for a second, and then gives
/// [`Error::AllBatchesHeld`]. The batch that you asked for is still the next.
///
/// ```no_run
/// use inflight_transfer::{Error, Loader};
/// # let context = cudarc::driver::CudaContext::new(0)?;
/// # let compute = context.new_stream()?;
/// # fn train(_: &cudarc::driver::CudaView<u8>, _: &cudarc::driver::CudaView<i64>) {}
/// let mut loader = Loader::new(&context)?;
/// let epoch = loader.epoch(100, |step, blank| {
///     let (images, pixels) = blank.tensor::<u8>(256 * 3 * 224 * 224)?;
///     let (labels, classes) = blank.tensor::<i64>(256)?;
///     pixels.fill(0); // Decode straight into these two.
///     classes.fill(7);
///     Ok::<_, Error>((images, labels, format!("batch {step}")))
/// })?;
/// for batch in epoch {
///     batch?.then(&compute, |gpu, (images, labels, name)| {
///         println!("{name}");
///         train(&gpu.view(images)?, &gpu.view(labels)?);
///         Ok::<_, Error>(())
///     })??;
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Loader {
    uploads: Arc<Uploads>,
    workers: usize,
    slots: Arc<SlotPool>,
}

impl Loader {
    /// A loader never grows to more batches than this.
    pub const MAX_HELD_BATCHES: usize = slot_pool::MAX_HELD_BATCHES;
    /// Nor to more batches than would fill this, if each were as large as the largest so far.
    pub const MAX_HELD_BYTES: u64 = slot_pool::MAX_HELD_BYTES;

    /// With a worker for each core, up to 8, and a depth of two more than that.
    pub fn new(context: &Arc<CudaContext>) -> Result<Self, Error> {
        let workers = crate::cores().min(DEFAULT_WORKERS);
        Self::with_workers(context, workers, workers + 2)
    }

    /// `workers` is kept within 1 to 256, and `depth` is at least 1. To keep them all busy,
    /// `depth` needs one more for the batch in use, and one for the batch that is ready.
    ///
    /// A loader uploads on a stream of its own. If you have made none, cudarc starts to track
    /// your launches only at the first [`Views::view`] or [`Views::view_mut`].
    pub fn with_workers(
        context: &Arc<CudaContext>,
        workers: usize,
        depth: usize,
    ) -> Result<Self, Error> {
        let slots = SlotPool::new(depth.max(1));
        let workers = workers.clamp(1, MAX_WORKERS).min(slots.depth);
        Ok(Self { uploads: Uploads::new(context)?, workers, slots })
    }

    /// Starts making the batches numbered from 0 to `count - 1`, each by a call of `fill`.
    ///
    /// The epoch gives every batch, in order. A batch that fails gives its error in
    /// its place, and the rest follow. A panic in `fill` becomes [`Error::Panicked`].
    pub fn epoch<V, E>(
        &mut self,
        count: usize,
        fill: impl Fn(usize, &Blank) -> Result<V, E> + Send + Sync + 'static,
    ) -> Result<Epoch<'_, V, E>, Error>
    where
        V: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        let shared = Arc::new((AtomicUsize::new(0), fill));
        let job = move |worker: &Worker<V, E>| {
            let (claimed, fill) = &*shared;
            let claim = |index| (index < count).then(|| index + 1);
            let next = || claimed.fetch_update(Relaxed, Relaxed, claim).ok();
            worker.run(|| next().map(|index| (index, index)), fill);
        };
        Ok(Epoch { batches: self.start(self.workers.min(count), job)?, count })
    }

    /// As [`epoch`](Self::epoch), with a batch for each item of `source`, which may be of any
    /// length, or endless, or a channel. The workers take turns with it. If it panics, the epoch
    /// ends with [`Error::WorkerPanicked`].
    ///
    /// Dropping the epoch drops the items that it has read ahead, and the one that a blocked call
    /// of `next` goes on to return. To lose none, end the source and take the remaining batches.
    ///
    /// ```no_run
    /// # use inflight_transfer::{Error, Loader};
    /// # let mut loader = Loader::new(&cudarc::driver::CudaContext::new(0)?)?;
    /// let (requests, incoming) = std::sync::mpsc::channel::<String>();
    /// let batches = loader.epoch_over(incoming.into_iter(), |text, blank| {
    ///     let (tokens, room) = blank.tensor::<u8>(text.len())?;
    ///     room.copy_from_slice(text.as_bytes());
    ///     Ok::<_, Error>(tokens)
    /// })?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn epoch_over<I, V, E>(
        &mut self,
        source: impl IntoIterator<Item = I, IntoIter: Send + 'static>,
        fill: impl Fn(I, &Blank) -> Result<V, E> + Send + Sync + 'static,
    ) -> Result<Batches<'_, V, E>, Error>
    where
        V: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        let shared =
            Arc::new((Mutex::new(source.into_iter().fuse().enumerate()), fill));
        let job = move |worker: &Worker<V, E>| {
            let (source, fill) = &*shared;
            // The epoch may be dropped during the wait for the lock.
            let next =
                || source.lock().ok().filter(|_| !worker.slots.lock().dropped)?.next();
            worker.run(|| worker.in_source(next), fill);
        };
        self.start(self.workers, job)
    }

    fn start<V: Send + 'static, E: Send + 'static>(
        &mut self,
        workers: usize,
        job: impl FnOnce(&Worker<V, E>) + Clone + Send + 'static,
    ) -> Result<Batches<'_, V, E>, Error> {
        if self.slots.lock().in_use {
            // The last epoch's workers still have some of the slots, and may never give them back.
            self.slots = SlotPool::new(self.slots.depth);
        }
        Batches::start(&self.uploads, &self.slots, std::iter::repeat_n(job, workers))
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Loader").field("workers", &self.workers).finish_non_exhaustive()
    }
}
