//! Awaiting a transfer.

use super::Transfer;
use super::transfer::Finished;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

/// A [`Transfer`] as a future, for any executor. `transfer.await` makes one.
///
/// For its first 100 µs it yields to the executor, and looks again. After that one thread watches
/// for them all. While any is pending it naps for tens of microseconds between looks, and otherwise it sleeps.
///
/// Dropping one never waits. Its buffers go to another thread, which frees them or returns
/// them to their pool once the GPU has finished. Take the pinned buffer with
/// [`PinnedPool::acquire`](super::PinnedPool::acquire). Then the same is true of a `Transfer` that
/// you have yet to await, and of the buffer itself, while you keep the pool.
///
/// ```no_run
/// # use inflight_transfer::*;
/// # use cudarc::driver::*;
/// async fn fetch(
///     stream: &std::sync::Arc<CudaStream>,
///     pool: &PinnedPool,
///     answer: CudaSlice<f32>,
/// ) -> Result<Vec<f32>, Error> {
///     let host = pool.acquire(answer.len()).await?;
///     let (host, _) = download(stream, answer, host)?.await?;
///     Ok(host.to_vec())
/// }
/// ```
#[must_use = "dropping it gives up the buffers"]
pub struct Arrival<T: Send + 'static>(Transfer<T>);

impl<T: Send + 'static> IntoFuture for Transfer<T> {
    type Output = Finished<T>;
    type IntoFuture = Arrival<T>;

    fn into_future(mut self) -> Arrival<T> {
        self.in_flight.is_async = true;
        Arrival(self)
    }
}

impl<T: Send + 'static> Unpin for Arrival<T> {}

impl<T: Send + 'static> Future for Arrival<T> {
    type Output = Finished<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        self.0.in_flight.poll(context.waker())
    }
}

impl<T: Send + 'static> fmt::Debug for Arrival<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Arrival").field(&self.0).finish()
    }
}
