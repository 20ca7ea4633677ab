use super::loader::{SlotPool, Uploads, Worker};
use super::order::is_per_thread;
use super::staging::Copier;
use super::{Batches, Blank, Error, Lent, Loaded};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use cudarc::driver::{CudaStream, DeviceRepr};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

/// An iterator that prepares, pins and uploads batches ahead of you, on its own thread.
///
/// It takes one slice at a time, and copies it into pinned memory. A [`Loader`](super::Loader)
/// saves that copy, runs your code on several threads, and carries labels and errors.
///
/// It works ahead by up to `depth` batches, counting those that you hold. If you hold them all
/// it grows, as a `Loader` does. Dropping it stops the
/// thread. If the source is busy with a batch at that moment, the thread ends when that returns,
/// and is not waited for.
///
/// It ends after its last batch, or after any error but [`Error::AllBatchesHeld`].
///
/// ```no_run
/// # let context = cudarc::driver::CudaContext::new(0)?;
/// let (uploads, compute) = (context.new_stream()?, context.new_stream()?);
/// let mut latest = compute.alloc_zeros(1 << 20)?;
/// let batches = (0..100).map(|step| vec![step as f32; 1 << 20]);
/// for batch in inflight_transfer::Prefetcher::new(&uploads, 3, batches)? {
///     batch?.then(&compute, |input| compute.memcpy_dtod(input, &mut latest))??;
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Prefetcher<T> {
    /// Each batch's value is its length.
    batches: Batches<'static, usize, Error>,
    has_failed: bool,
    element: PhantomData<fn() -> T>,
}

impl<T: Pod + DeviceRepr + Send> Prefetcher<T> {
    /// Starts uploading `batches` on `stream`, which should not be the stream that
    /// computes. The batches may differ in length. A `depth` of 0 counts as 1, and it takes
    /// 2 for an upload to overlap a kernel. Given the per-thread stream, it makes a new one.
    ///
    /// A batch of up to 16 KiB is uploaded later, on the stream that you pass to [`Batch::then`].
    pub fn new<I>(
        stream: &Arc<CudaStream>,
        depth: usize,
        batches: I,
    ) -> Result<Self, Error>
    where
        I: IntoIterator<Item: AsRef<[T]>> + Send + 'static,
    {
        // The worker's own per-thread stream would end with it, and batches outlive it.
        let uploads = match is_per_thread(stream) {
            true => Uploads::new(stream.context())?,
            false => Uploads::on(stream),
        };
        let job = |worker: &Worker<usize, Error>| {
            let Some(source) = worker.in_source(|| Some(batches.into_iter())) else {
                return;
            };
            let (mut source, mut copier) = (source.enumerate(), Copier::default());
            let fill = |batch: I::Item, blank: &Blank| {
                let batch = batch.as_ref();
                let (_, room) = blank.tensor_unzeroed::<T>(batch.len())?;
                copier
                    .copy(cast_slice(batch), cast_slice_mut(room))
                    .map(|()| batch.len())
            };
            worker.run(|| worker.in_source(|| source.next()), fill);
        };
        let batches = Batches::start(&uploads, &SlotPool::new(depth.max(1)), [job])?;
        Ok(Self { batches, has_failed: false, element: PhantomData })
    }
}

impl<T> Iterator for Prefetcher<T> {
    type Item = Result<Batch<T>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_failed {
            return None;
        }
        let loaded = self.batches.next()?;
        self.has_failed = !matches!(loaded, Ok(_) | Err(Error::AllBatchesHeld));
        Some(loaded.map(|loaded| Batch { loaded, element: PhantomData }))
    }
}

impl<T> fmt::Debug for Prefetcher<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Prefetcher").field(&self.batches).finish()
    }
}

/// One batch, ready for use on the GPU. Drop it once its work is queued: its buffers are
/// reused when that work has ended.
#[derive(Debug)]
pub struct Batch<T> {
    loaded: Loaded<usize>,
    element: PhantomData<fn() -> T>,
}

impl<T> Batch<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        *self.loaded.value()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Queues work that uses the batch, as [`Transfer::then`](super::Transfer::then) does.
    pub fn then<R>(
        &mut self,
        stream: &Arc<CudaStream>,
        work: impl FnOnce(&mut Lent<T>) -> R,
    ) -> Result<R, Error> {
        self.loaded.then(stream, |views, &len| work(&mut views.lend(stream, len)))
    }
}
