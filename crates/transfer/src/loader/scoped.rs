//! A whole epoch in one call, so that its closures may borrow, and need name no error type.

use super::{Blank, Loader, Views};
use crate::Error;
use cudarc::driver::CudaStream;
use std::time::Duration;

/// What `?` makes of any error in the closures of [`Loader::for_each_batch`].
pub type AnyError = Box<dyn std::error::Error + Send + Sync>;

/// Why [`Loader::for_each_batch`] stopped.
#[derive(Debug, thiserror::Error)]
#[error("batch {batch} failed: {cause}")]
pub struct BatchError {
    /// The batch's number. All those before it were used.
    pub batch: usize,
    /// Your closure's error, or an [`Error`] of the loader's.
    pub cause: AnyError,
}

impl Loader {
    /// Makes the batches numbered from 0 to `count - 1` with `fill`, on the loader's threads, and
    /// gives each in turn to `work`, on this one. It stops at the first error of either.
    ///
    /// `work` queues kernels or copies on `stream`, which start after the batch's upload. The
    /// host does not wait for them. Both closures may borrow, and may use `?` on any error.
    ///
    /// It returns the time for which it was waiting for batches to be made. If that is much of the epoch
    /// and the GPU is not busy, use more workers or make `fill` cheaper. A loop that never waits for the
    /// GPU runs ahead of it, and so may wait here however fast `fill` is.
    ///
    /// ```no_run
    /// # let context = cudarc::driver::CudaContext::new(0)?;
    /// # let compute = context.new_stream()?;
    /// let dataset = vec![1.0f32; 100 * 1024];
    /// let mut latest = compute.alloc_zeros::<f32>(1024)?;
    /// inflight_transfer::Loader::new(&context)?.for_each_batch(
    ///     &compute,
    ///     100,
    ///     |step, blank| {
    ///         let (batch, room) = blank.tensor(1024)?;
    ///         room.copy_from_slice(&dataset[step * 1024..][..1024]);
    ///         Ok(batch)
    ///     },
    ///     |gpu, batch| {
    ///         compute.memcpy_dtod(&gpu.view(&batch)?, &mut latest)?;
    ///         Ok(())
    ///     },
    /// )?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn for_each_batch<V: Send + 'static>(
        &mut self,
        stream: &CudaStream,
        count: usize,
        fill: impl Fn(usize, &Blank) -> Result<V, AnyError> + Sync,
        mut work: impl FnMut(&mut Views, V) -> Result<(), AnyError>,
    ) -> Result<Duration, BatchError> {
        type Fill<'a, V> =
            &'a (dyn Fn(usize, &Blank) -> Result<V, AnyError> + Sync + 'a);
        // SAFETY: only the epoch's workers use it. The epoch never leaves this function, and its
        // drop joins them, on a panic too, since they have no source to be left waiting in.
        let fill = unsafe { std::mem::transmute::<Fill<V>, Fill<'static, V>>(&fill) };
        let in_cell = move |index, blank: &Blank| {
            fill(index, blank).map(|value| std::cell::Cell::new(Some(value)))
        };
        let epoch = self.epoch(count, in_cell);
        let mut epoch = epoch
            .map_err(|error: Error| BatchError { batch: 0, cause: error.into() })?;
        for (batch, loaded) in epoch.by_ref().enumerate() {
            let used = loaded.and_then(|mut loaded| {
                loaded.then(stream, |views, value| {
                    work(views, value.take().expect("a batch is used once"))
                })?
            });
            used.map_err(|cause| BatchError { batch, cause })?;
        }
        Ok(epoch.waited())
    }
}
