//! Awaiting a transfer.

use super::in_flight::Finished;
use super::watcher::{self, Watch};
use super::{Failure, Transfer};
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

/// A [`Transfer`] as a future, for any executor. `transfer.await` makes one.
///
/// One thread serves them all. While any is pending it naps for tens of microseconds
/// between looks, and otherwise it sleeps.
///
/// Dropping one never waits. Its buffers go to another thread, which frees them or returns
/// them to their pool once the GPU has finished. A `Transfer` that has not become an
/// `Arrival` still waits when it is dropped, so call `into_future` before you hold one
/// across another `await`. Take its pinned buffer from a [`PinnedPool`](super::PinnedPool),
/// since freeing any other kind waits for the GPU.
///
/// ```no_run
/// # use inflight_transfer::*;
/// # use cudarc::driver::*;
/// async fn fetch(
///     stream: &std::sync::Arc<CudaStream>,
///     pool: &PinnedPool,
///     answer: CudaSlice<f32>,
/// ) -> Result<Vec<f32>, Error> {
///     let host = pool.try_take(answer.len())?;
///     let (host, _) = download(stream, answer, host)?.await?;
///     Ok(host.to_vec())
/// }
/// ```
#[must_use = "dropping it gives up the buffers"]
pub struct Arrival<T: Send + 'static> {
    transfer: Option<Transfer<T>>,
    watch: Option<Arc<Watch>>,
}

impl<T: Send + 'static> IntoFuture for Transfer<T> {
    type Output = Finished<T>;
    type IntoFuture = Arrival<T>;

    fn into_future(self) -> Arrival<T> {
        Arrival { transfer: Some(self), watch: None }
    }
}

impl<T: Send + 'static> Unpin for Arrival<T> {}

impl<T: Send + 'static> Future for Arrival<T> {
    type Output = Finished<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        let transfer =
            self.transfer.take().expect("a future is not polled once it is ready");
        let watch = match transfer.is_done() {
            Ok(true) => return Poll::Ready(Ok(transfer.into_buffers())),
            Ok(false)
                if self
                    .watch
                    .as_ref()
                    .is_some_and(|old| old.renew(context.waker())) =>
            {
                Ok(self.watch.take())
            }
            Ok(false) => transfer
                .event()
                .and_then(|event| watcher::watch(event, context.waker()))
                .map(Some),
            Err(error) => Err(error),
        };
        match watch {
            Ok(watch) => {
                (self.transfer, self.watch) = (Some(transfer), watch);
                Poll::Pending
            }
            // Finding out whether the buffers are safe to give back would block.
            Err(error) => {
                watcher::dispose(transfer);
                Poll::Ready(Err(Failure::new(error, None)))
            }
        }
    }
}

impl<T: Send + 'static> Drop for Arrival<T> {
    fn drop(&mut self) {
        self.transfer.take().into_iter().for_each(watcher::dispose);
    }
}

impl<T: Send + 'static> fmt::Debug for Arrival<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Arrival").field(&self.transfer).finish()
    }
}
