//! A download from device memory that is only borrowed, as a framework's tensor is.

use super::capture::{Relaxed, require_not_capturing};
use super::context::require_context;
use super::in_flight::InFlight;
use super::order::{Direction, follow_users, is_per_thread};
use super::{Error, Failure, PinnedBuffer};
use bytemuck::Pod;
use cudarc::driver::{CudaEvent, CudaStream, DevicePtr, SyncOnDrop};
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

type Arrived<T> = Result<PinnedBuffer<T>, Failure<PinnedBuffer<T>>>;

/// A copy from [`download_from`]. It owns the pinned buffer until the copy has ended. Wait for it,
/// or `.await` it.
///
/// Dropping it waits for the copy, unless it has been polled or its buffer is from
/// [`PinnedPool::acquire`](super::PinnedPool::acquire).
#[must_use = "dropping a download waits for it"]
pub struct BorrowedDownload<T>(InFlight<PinnedBuffer<T>>);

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
    let done = queue_borrowed(stream, device, &host);
    InFlight::new(host, done).map(BorrowedDownload)
}

fn queue_borrowed<T>(
    stream: &Arc<CudaStream>,
    device: &impl DevicePtr<T>,
    host: &PinnedBuffer<T>,
) -> Result<Arc<CudaEvent>, Error> {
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
    let (done, home) = (host.mark(stream)?, device.stream());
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
        self.0.is_done()
    }

    /// Spins until the copy has ended.
    pub fn wait(mut self) -> Arrived<T> {
        self.0.spin()
    }
}

impl<T> Unpin for BorrowedDownload<T> {}

impl<T> Future for BorrowedDownload<T> {
    type Output = Arrived<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        self.0.poll(context.waker())
    }
}

impl<T> fmt::Debug for BorrowedDownload<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("BorrowedDownload").field(&self.0.buffers()).finish()
    }
}
