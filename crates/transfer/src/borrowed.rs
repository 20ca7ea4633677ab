//! A download from device memory that is only borrowed, as a framework's tensor is.

use super::capture::{Relaxed, require_not_capturing};
use super::context::{require_context, settle};
use super::order::{Direction, follow_users, has_fired, is_per_thread, mark, sleep_on};
use super::watcher::{self, Watch};
use super::{Error, Failure, PinnedBuffer};
use bytemuck::Pod;
use cudarc::driver::{CudaEvent, CudaStream, DevicePtr, SyncOnDrop};
use std::sync::Arc;
use std::task::Poll;

type Arrived<T> = Result<PinnedBuffer<T>, Failure<PinnedBuffer<T>>>;

/// A copy from [`download_from`]. It owns the pinned buffer until the copy has ended, and
/// dropping it waits for that.
#[derive(Debug)]
#[must_use = "dropping a download waits for it"]
pub struct BorrowedDownload<T> {
    /// `None` only once it has been given back or leaked.
    host: Option<PinnedBuffer<T>>,
    done: Arc<CudaEvent>,
}

/// Queues a copy of all of `device` to `host`, which must be as long. `device` may be a view, or
/// the buffer that a tensor lends, and you may drop it at once.
///
/// The stream that allocated `device` waits for the copy, so work on that stream or on `stream` may
/// change it at once too. A write on a third stream waits only for the latest read, as always in cudarc.
/// To overlap the copy with later kernels, give the buffer up to [`download`](super::download).
///
/// ```no_run
/// # use inflight_transfer::*;
/// # let stream = cudarc::driver::CudaContext::new(0)?.default_stream();
/// let (device, host) = (stream.clone_htod(&[1, 2, 3])?, PinnedBuffer::zeroed(stream.context(), 2)?);
/// let download = download_from(&stream, &device.slice(1..), host)?;
/// drop(device);
/// assert_eq!(download.wait()?[..], [2, 3]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn download_from<T: Pod>(
    stream: &Arc<CudaStream>,
    device: &impl DevicePtr<T>,
    host: PinnedBuffer<T>,
) -> Result<BorrowedDownload<T>, Failure<PinnedBuffer<T>>> {
    let prepare = || {
        require_context(stream.context(), host.context())?;
        require_not_capturing(stream)?;
        if host.len() != device.len() {
            return Err(Error::LengthMismatch {
                host: host.len(),
                device: device.len(),
            });
        }
        follow_users(stream, device.stream(), Direction::Down)
    };
    if let Err(error) = prepare() {
        return Err(Failure::new(error, Some(host)));
    }
    match queue_borrowed(stream, device, &host) {
        Ok(done) => Ok(BorrowedDownload { host: Some(host), done: done.into() }),
        Err(error) => Err(give_back_if_settled(error, host)),
    }
}

/// Unless the GPU has provably stopped, the buffer is leaked.
fn give_back_if_settled<T>(
    error: Error,
    host: PinnedBuffer<T>,
) -> Failure<PinnedBuffer<T>> {
    let mut host = Some(host);
    std::mem::forget(host.take_if(|host| !settle(host.context())));
    Failure::new(error, host)
}

fn queue_borrowed<T>(
    stream: &Arc<CudaStream>,
    device: &impl DevicePtr<T>,
    host: &PinnedBuffer<T>,
) -> Result<CudaEvent, Error> {
    let _relaxed = Relaxed::enter()?;
    let (address, read) = device.device_ptr(stream);
    // cudarc keeps only the latest read, so this one must stand for the one before it too.
    if let SyncOnDrop::Record(Some((earlier, _))) = &read {
        stream.wait(earlier)?;
    }
    // This also reports a failure of the waits that cudarc has just queued.
    stream.context().bind_to_thread()?;
    // SAFETY: the two are as long. The caller puts `host` into a `BorrowedDownload`, which keeps it from
    // everyone until the copy has ended. `device` is freed on a stream that waits for the copy.
    unsafe {
        Direction::Down.queue(
            stream,
            host.start().as_ptr().cast(),
            address,
            size_of_val(&host[..]),
        )
    }?;
    let (done, home) = (mark(stream)?, device.stream());
    if is_per_thread(home) {
        // It may be freed on another thread. Every thread's stream waits for the legacy one.
        home.context().default_stream().wait(&done)?;
    } else if home != stream {
        home.wait(&done)?;
    }
    Ok(done)
}

impl<T> BorrowedDownload<T> {
    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> Result<bool, Error> {
        Ok(has_fired(&self.done)?)
    }

    /// Spins until the copy has ended.
    pub fn wait(mut self) -> Arrived<T> {
        while self.is_done() == Ok(false) {
            std::hint::spin_loop();
        }
        self.sleep_until_done()
    }

    fn sleep_until_done(&mut self) -> Arrived<T> {
        let host = self.host.take().expect("a download finishes once");
        match sleep_on(&self.done) {
            Ok(()) => Ok(host),
            Err(error) => Err(give_back_if_settled(error, host)),
        }
    }

    /// To await. Dropping the future never waits, as with an [`Arrival`](super::Arrival).
    pub fn arrival(self) -> impl Future<Output = Result<PinnedBuffer<T>, Error>>
    where
        T: Send + 'static,
    {
        let (mut pending, mut watch) =
            (PendingDownload(Some(self)), None::<Arc<Watch>>);
        std::future::poll_fn(move |context| {
            let PendingDownload(download) = &mut pending;
            let download = download.as_mut().expect("only a drop takes it");
            if download.is_done()? {
                return Poll::Ready(Ok(download
                    .host
                    .take()
                    .expect("a future is not polled once it is ready")));
            } else if !watch.as_ref().is_some_and(|old| old.renew(context.waker())) {
                watch = Some(watcher::watch(&download.done, context.waker())?);
            }
            Poll::Pending
        })
    }
}

impl<T> Drop for BorrowedDownload<T> {
    fn drop(&mut self) {
        if self.host.is_some() {
            let _ = self.sleep_until_done();
        }
    }
}

struct PendingDownload<T: Send + 'static>(Option<BorrowedDownload<T>>);

impl<T: Send + 'static> Drop for PendingDownload<T> {
    fn drop(&mut self) {
        if let Some(download) = self.0.take().filter(|download| download.host.is_some())
        {
            // With no thread to be had, this one waits.
            drop(
                std::thread::Builder::new()
                    .name("inflight-free".into())
                    .spawn(|| drop(download)),
            );
        }
    }
}
