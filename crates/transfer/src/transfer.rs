use super::capture::{Relaxed, require_not_capturing};
use super::context::require_context;
use super::in_flight::InFlight;
use super::order::{self, Direction, follow_users};
use super::{Error, Failure, Lent, PinnedBuffer};
use bytemuck::Pod;
use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaEvent, CudaSlice, CudaStream, DevicePtr, DeviceRepr};
use std::fmt;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

/// The two ends of a transfer.
pub type Buffers<T> = (PinnedBuffer<T>, CudaSlice<T>);

type Started<T> = Result<Transfer<T>, Failure<Buffers<T>>>;
pub(super) type Finished<T> = Result<Buffers<T>, Failure<Buffers<T>>>;

/// A copy in flight. It owns both buffers, and gives them back when the copy has ended.
///
/// Dropping it waits for the copy. Forgetting it leaks the buffers, which is harmless.
/// In async code, `.await` it: see [`Arrival`](super::Arrival). If its pinned buffer is from
/// [`PinnedPool::acquire`](super::PinnedPool::acquire), dropping it never waits.
#[must_use = "dropping a transfer waits for it"]
pub struct Transfer<T> {
    pub(super) in_flight: InFlight<Buffers<T>>,
    /// The address and length of the device's side of the copy.
    copied: (CUdeviceptr, usize),
    /// Whether `done` also comes after all earlier work that reads the device buffer.
    follows_readers: bool,
}

/// Queues a copy of all of `host` to `device`, which must be as long.
///
/// Any stream may still be reading `device`, so the copy [starts after all the work](super#what-a-copy-waits-for)
/// that is already queued. To overlap it with that work, use [`upload_to_new`].
///
/// ```no_run
/// # use inflight_transfer::*;
/// # let stream = cudarc::driver::CudaContext::new(0)?.default_stream();
/// let host = PinnedBuffer::from_slice(stream.context(), &[1, 2, 3])?;
/// let (host, device) = upload(&stream, host, stream.alloc_zeros(3)?)?.wait()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn upload<T: Pod>(
    stream: &Arc<CudaStream>,
    host: PinnedBuffer<T>,
    device: CudaSlice<T>,
) -> Started<T> {
    let (from, to) = (0..host.len(), 0..device.len());
    upload_range(stream, host, from, device, to)
}

/// Queues a copy of `host` to a device buffer that it allocates on `stream`. Nothing else can
/// be using that, so the copy overlaps the work of other streams.
///
/// ```no_run
/// # use inflight_transfer::*;
/// # let stream = cudarc::driver::CudaContext::new(0)?.default_stream();
/// let host = PinnedBuffer::from_slice(stream.context(), &[1, 2, 3])?;
/// let (host, device) = upload_to_new(&stream, host)?.wait()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn upload_to_new<T: Pod + DeviceRepr>(
    stream: &Arc<CudaStream>,
    host: PinnedBuffer<T>,
) -> Result<Transfer<T>, Failure<PinnedBuffer<T>>> {
    let allocate = || {
        require_context(stream.context(), host.context())?;
        require_not_capturing(stream)?;
        let _relaxed = Relaxed::enter()?;
        // SAFETY: the context is bound, and `host` is as long. Any bytes are a valid `T`, and nobody
        // gets the buffer unless the copy has filled it.
        unsafe { super::device_memory::allocate(stream, stream, host.len()) }
    };
    let device = match allocate() {
        Ok(device) => device,
        Err(error) => return Err(Failure::new(error, Some(host))),
    };
    let len = host.len();
    start(stream, Direction::Up, (host, device), 0..len, 0).map_err(|failure| {
        Failure::new(
            failure.error().clone(),
            failure.into_buffers().map(|(host, _)| host),
        )
    })
}

/// Queues a copy of `host[from]` to `device[to]`.
///
/// ```no_run
/// # use inflight_transfer::*;
/// # let stream = cudarc::driver::CudaContext::new(0)?.default_stream();
/// let host = PinnedBuffer::from_slice(stream.context(), &[1, 2, 3])?;
/// let (_, device) = upload_range(&stream, host, 1..3, stream.alloc_zeros(3)?, 0..2)?.wait()?;
/// assert_eq!(stream.clone_dtoh(&device)?, [2, 3, 0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn upload_range<T: Pod>(
    stream: &Arc<CudaStream>,
    host: PinnedBuffer<T>,
    from: Range<usize>,
    device: CudaSlice<T>,
    to: Range<usize>,
) -> Started<T> {
    check_and_start(stream, Direction::Up, (host, device), from, to)
}

/// Queues a copy of all of `device` to `host`, which must be as long.
///
/// ```no_run
/// # use inflight_transfer::*;
/// # let stream = cudarc::driver::CudaContext::new(0)?.default_stream();
/// let host = PinnedBuffer::zeroed(stream.context(), 3)?;
/// let (host, _) = download(&stream, stream.clone_htod(&[1, 2, 3])?, host)?.wait()?;
/// assert_eq!(host[..], [1, 2, 3]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn download<T: Pod>(
    stream: &Arc<CudaStream>,
    device: CudaSlice<T>,
    host: PinnedBuffer<T>,
) -> Started<T> {
    let (from, to) = (0..device.len(), 0..host.len());
    download_range(stream, device, from, host, to)
}

/// Queues a copy of `device[from]` to `host[to]`.
///
/// ```no_run
/// # use inflight_transfer::*;
/// # let stream = cudarc::driver::CudaContext::new(0)?.default_stream();
/// let (device, host) = (stream.clone_htod(&[1, 2, 3])?, PinnedBuffer::zeroed(stream.context(), 1)?);
/// let (last, _) = download_range(&stream, device, 2..3, host, 0..1)?.wait()?;
/// assert_eq!(last[0], 3);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn download_range<T: Pod>(
    stream: &Arc<CudaStream>,
    device: CudaSlice<T>,
    from: Range<usize>,
    host: PinnedBuffer<T>,
    to: Range<usize>,
) -> Started<T> {
    check_and_start(stream, Direction::Down, (host, device), to, from)
}

fn check_and_start<T: Pod>(
    stream: &CudaStream,
    direction: Direction,
    buffers: Buffers<T>,
    on_host: Range<usize>,
    on_device: Range<usize>,
) -> Started<T> {
    let ordered = check(stream, &buffers, &on_host, &on_device)
        .and_then(|()| follow_users(stream, buffers.1.stream(), direction));
    match ordered {
        Ok(_) => start(stream, direction, buffers, on_host, on_device.start),
        Err(error) => Err(Failure::new(error, Some(buffers))),
    }
}

fn start<T: Pod>(
    stream: &CudaStream,
    direction: Direction,
    mut buffers: Buffers<T>,
    on_host: Range<usize>,
    device_start: usize,
) -> Started<T> {
    let len = on_host.len();
    let queued = queue(stream, direction, &mut buffers, on_host, device_start);
    let copied = (queued.as_ref().map_or(0, |(_, address)| *address), len);
    let in_flight = InFlight::new(buffers, queued.map(|(done, _)| done))?;
    Ok(Transfer { in_flight, copied, follows_readers: direction == Direction::Up })
}

fn check<T>(
    stream: &CudaStream,
    (host, device): &Buffers<T>,
    on_host: &Range<usize>,
    on_device: &Range<usize>,
) -> Result<(), Error> {
    require_context(stream.context(), host.context())?;
    require_context(stream.context(), device.context())?;
    require_not_capturing(stream)?;
    for (range, len) in [(on_host, host.len()), (on_device, device.len())] {
        if range.start > range.end || range.end > len {
            return Err(Error::OutOfRange { range: range.clone(), len });
        }
    }
    if on_host.len() != on_device.len() {
        return Err(Error::LengthMismatch {
            host: on_host.len(),
            device: on_device.len(),
        });
    }
    Ok(())
}

/// Returns the event behind the copy, and the device address that it starts at.
fn queue<T: Pod>(
    stream: &CudaStream,
    direction: Direction,
    (host, device): &mut Buffers<T>,
    on_host: Range<usize>,
    device_start: usize,
) -> Result<(Arc<CudaEvent>, CUdeviceptr), Error> {
    let _relaxed = Relaxed::enter()?;
    // The transfer keeps the buffer from everyone until the copy has ended, so it leaves no record.
    // An upload has already been put after the buffer's readers.
    let (base, read) = DevicePtr::device_ptr(&*device, stream);
    let _tracking = order::unrecorded(read);
    // This also reports a failure of the waits that cudarc has just queued.
    stream.context().bind_to_thread()?;
    let address = base + (device_start * size_of::<T>()) as CUdeviceptr;
    // SAFETY: both ranges have been checked, and the caller puts the buffers into a
    // `Transfer`, which keeps them from everyone until the copy has ended.
    unsafe {
        let host = host.start().add(on_host.start).as_ptr().cast();
        direction.queue(stream, host, address, on_host.len() * size_of::<T>())?;
    }
    Ok((host.mark(stream)?, address))
}

impl<T> Transfer<T> {
    /// Whether [`wait`](Self::wait) would return at once.
    ///
    /// ```no_run
    /// # fn f(transfer: inflight_transfer::Transfer<f32>) -> Result<(), inflight_transfer::Error> {
    /// while !transfer.is_done()? {
    ///     // Do something useful.
    /// }
    /// let (host, device) = transfer.wait()?;
    /// # Ok(()) }
    /// ```
    pub fn is_done(&self) -> Result<bool, Error> {
        self.in_flight.is_done()
    }

    /// Spins until the copy has ended, which uses a core but notices soonest.
    pub fn wait(mut self) -> Finished<T> {
        self.in_flight.spin()
    }

    /// Sleeps until the copy has ended, which leaves the core free but wakes a little late: by
    /// about a sixteenth of the wait, and a millisecond at most. It spins for the first 50 µs.
    ///
    /// ```no_run
    /// # fn f(transfer: inflight_transfer::Transfer<f32>) -> Result<(), inflight_transfer::Error> {
    /// let (host, device) = transfer.wait_sleeping()?;
    /// # Ok(()) }
    /// ```
    pub fn wait_sleeping(mut self) -> Finished<T> {
        self.in_flight.sleep()
    }

    /// Makes all later work on `stream` wait for this transfer. The host does not wait.
    ///
    /// ```no_run
    /// # fn f(transfer: inflight_transfer::Transfer<f32>, other: &cudarc::driver::CudaStream) -> Result<(), inflight_transfer::Error> {
    /// transfer.make_wait(other)?;
    /// # Ok(()) }
    /// ```
    pub fn make_wait(&self, stream: &CudaStream) -> Result<(), Error> {
        let done = self.in_flight.event()?;
        require_context(done.context(), stream.context())?;
        require_not_capturing(stream)?;
        Ok(stream.wait(done)?)
    }

    /// Lets `work` queue kernels or copies on `stream` that use the copied range of the
    /// device buffer. The host does not wait.
    ///
    /// They start after the copy and the buffer's earlier readers, and the transfer is not done
    /// until they have ended, so the buffer can be neither read too early nor reused too soon.
    ///
    /// ```no_run
    /// # use cudarc::driver::*;
    /// # fn f(mut transfer: inflight_transfer::Transfer<f32>, compute: &std::sync::Arc<CudaStream>,
    /// #     kernel: &CudaFunction, config: LaunchConfig) -> Result<(), inflight_transfer::Error> {
    /// transfer.then(compute, |input| {
    ///     // SAFETY: the kernel takes one buffer, and is launched on the stream it is lent to.
    ///     unsafe { compute.launch_builder(kernel).arg(input).launch(config) }
    /// })??;
    /// # Ok(()) }
    /// ```
    pub fn then<R>(
        &mut self,
        stream: &Arc<CudaStream>,
        work: impl FnOnce(&mut Lent<T>) -> R,
    ) -> Result<R, Error> {
        // ANCHOR: then
        self.make_wait(stream)?;
        self.follow_readers(stream)?;
        let mut lent = Lent::new(stream, self.copied);
        let outcome = catch_unwind(AssertUnwindSafe(|| work(&mut lent)));
        // Even work that panicked may have queued something first.
        self.in_flight.extend_to(stream);
        let result = outcome.unwrap_or_else(|panic| resume_unwind(panic));
        // ANCHOR_END: then
        self.in_flight.event().map(|_| result)
    }

    /// Lent memory may be written to, and a download has waited only for the last writer.
    fn follow_readers(&mut self, stream: &CudaStream) -> Result<(), Error> {
        if let Some((_, device)) = self.in_flight.buffers()
            && !self.follows_readers
            && device.context().is_event_tracking()
        {
            follow_users(stream, device.stream(), Direction::Up)?;
            self.follows_readers = true;
        }
        Ok(())
    }
}

impl<T> fmt::Debug for Transfer<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Transfer").field("len", &self.copied.1).finish_non_exhaustive()
    }
}
