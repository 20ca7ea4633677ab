//! Ordinary memory to and from the GPU, at the speed of the link.

mod copier;
mod copy_kernel;
mod plan;
mod produce;
mod ring;
mod ring_lock;
mod segments;
mod sides;
mod sync;
mod thread_pool;
#[cfg(test)]
mod thread_pool_tests;
mod unpinned;
mod untracked;

pub(super) use copier::Copier;

use super::Error;
use super::capture::Relaxed;
use super::context::settle_stream;
use super::order::{self, Direction};
use super::stores::copy_runs;
use bytemuck::Pod;
use cudarc::driver::{CudaContext, CudaStream, DevicePtr, DevicePtrMut};
use ring::Purpose;
use ring::{Job, Piece, Ring};
use ring_lock::RingLock;
use segments::Segments;
use sides::{Ordered, Pairing, Side};
use std::cell::LazyCell;
use std::ptr::with_exposed_provenance_mut;
use std::sync::Arc;
use std::{fmt, mem, slice};
use untracked::{Untracked, is_cudarcs};

/// Enough to fill a PCIe 5.0 link with slow cores, or with work to do on each piece.
const DEFAULT_THREADS: usize = 16;
const MAX_THREADS: usize = 64;

/// Below this, one buffer is done before sleeping workers would have woken.
const WORTH_SHARING: usize = 1 << 20;

/// Above this, a buffer costs one thread more in bytes than in calls, and the driver
/// stages those bytes as fast as we could.
const WORTH_PACKING: usize = 32 << 10;

/// Copies ordinary slices to and from the GPU about as fast as if they were pinned.
///
/// It owns 64 MiB of pinned memory, however much you send, and a few threads, which sleep
/// after half a millisecond without work. Making one is slow, so keep it.
///
/// Each copy runs on your stream, [after earlier work](super#what-a-copy-waits-for), and returns when the data
/// has arrived. Threads may share a stager, and their large copies then take turns. After
/// an error, the destination may be partly written, but your slices are never touched again.
/// Pinned slices are staged like any others, so use [`upload`](super::upload) for those.
///
/// ```no_run
/// # let context = cudarc::driver::CudaContext::new(0)?;
/// # let stream = context.new_stream()?;
/// let stager = inflight_transfer::Stager::new(&context)?;
/// let mut data = vec![1.0f32; 100_000_000];
/// let mut device = stream.alloc_zeros(data.len())?;
/// stager.upload(&stream, &data, &mut device)?;
/// stager.download(&stream, &device, &mut data)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Stager {
    context: Arc<CudaContext>,
    threads: usize,
    /// Whether this GPU can reach ordinary memory as if it were pinned.
    reaches_any_memory: bool,
    ring: RingLock,
    untracked: Untracked,
}

impl Stager {
    /// A stager never pins more than this.
    pub const MAX_PINNED_BYTES: usize = plan::PINNED_BYTES;

    /// With a thread for each core that this process may use, up to 16.
    pub fn new(context: &Arc<CudaContext>) -> Result<Self, Error> {
        Self::with_threads(context, crate::cores().min(DEFAULT_THREADS))
    }

    /// With `threads` copying at once, counting the caller's. It is kept within 1 to 64.
    ///
    /// ```no_run
    /// # let context = cudarc::driver::CudaContext::new(0)?;
    /// let stager = inflight_transfer::Stager::with_threads(&context, 4)?;
    /// assert_eq!(stager.threads(), 4);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn with_threads(
        context: &Arc<CudaContext>,
        threads: usize,
    ) -> Result<Self, Error> {
        let threads = threads.clamp(1, MAX_THREADS);
        let ring = RingLock::new(Ring::new(context, threads - 1)?);
        let reaches_any_memory = order::reaches_any_memory(context)?;
        let untracked = Untracked::new(context)?;
        Ok(Self {
            context: context.clone(),
            threads,
            reaches_any_memory,
            ring,
            untracked,
        })
    }

    /// How many threads copy at once, counting the caller's.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Copies `source` to `device`, which must be as long.
    pub fn upload<T: Pod>(
        &self,
        stream: &CudaStream,
        source: &[T],
        device: &mut impl DevicePtrMut<T>,
    ) -> Result<(), Error> {
        self.upload_packed(stream, &[source], device)
    }

    /// Copies `sources`, end to end, to `device`, which must be as long as all of them.
    ///
    /// Give a kernel one of them with `device.slice(range)`.
    ///
    /// ```no_run
    /// # let stream = cudarc::driver::CudaContext::new(0)?.default_stream();
    /// # let stager = inflight_transfer::Stager::new(stream.context())?;
    /// let rows = [vec![1, 2], vec![3], vec![4, 5, 6]];
    /// let mut device = stream.alloc_zeros::<i32>(6)?;
    /// stager.upload_packed(&stream, &rows, &mut device)?;
    /// let last_row = device.slice(3..6);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn upload_packed<T: Pod>(
        &self,
        stream: &CudaStream,
        sources: &[impl AsRef<[T]>],
        device: &mut impl DevicePtrMut<T>,
    ) -> Result<(), Error> {
        self.send(stream, Pairing::Packed, sources, slice::from_mut(device))
    }

    /// Copies each of `sources` to the device buffer of the same index and length.
    ///
    /// Many small buffers cross together, in a short kernel. Unlike a copy engine, that has to
    /// wait while other streams' kernels fill the GPU. Where the driver will not compile it,
    /// each buffer takes a plain copy.
    ///
    /// ```no_run
    /// # let stream = cudarc::driver::CudaContext::new(0)?.default_stream();
    /// # let stager = inflight_transfer::Stager::new(stream.context())?;
    /// let layers = [vec![0.5f32; 1 << 24], vec![0.0; 4096]];
    /// let mut devices = [stream.alloc_zeros(1 << 24)?, stream.alloc_zeros(4096)?];
    /// stager.upload_each(&stream, &layers, &mut devices)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn upload_each<T: Pod>(
        &self,
        stream: &CudaStream,
        sources: &[impl AsRef<[T]>],
        devices: &mut [impl DevicePtrMut<T>],
    ) -> Result<(), Error> {
        self.send(stream, Pairing::Each, sources, devices)
    }

    /// Copies `device` to `destination`, which must be as long.
    pub fn download<T: Pod>(
        &self,
        stream: &CudaStream,
        device: &impl DevicePtr<T>,
        destination: &mut [T],
    ) -> Result<(), Error> {
        self.download_packed(stream, device, &mut [destination])
    }

    /// Copies `device` to `destinations`, end to end, which together must be as long.
    ///
    /// ```no_run
    /// # let stream = cudarc::driver::CudaContext::new(0)?.default_stream();
    /// # let stager = inflight_transfer::Stager::new(stream.context())?;
    /// let mut rows = [vec![0; 2], vec![0; 1]];
    /// stager.download_packed(&stream, &stream.clone_htod(&[1, 2, 3])?, &mut rows)?;
    /// assert_eq!(rows, [vec![1, 2], vec![3]]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn download_packed<T: Pod>(
        &self,
        stream: &CudaStream,
        device: &impl DevicePtr<T>,
        destinations: &mut [impl AsMut<[T]>],
    ) -> Result<(), Error> {
        self.fetch(stream, Pairing::Packed, slice::from_ref(device), destinations)
    }

    /// Copies each of `devices` to the destination of the same index and length. Small ones
    /// cross as in [`upload_each`](Self::upload_each).
    ///
    /// ```no_run
    /// # let stream = cudarc::driver::CudaContext::new(0)?.default_stream();
    /// # let stager = inflight_transfer::Stager::new(stream.context())?;
    /// let devices = [stream.clone_htod(&[1, 2])?, stream.clone_htod(&[3])?];
    /// let mut rows = [vec![0; 2], vec![0; 1]];
    /// stager.download_each(&stream, &devices, &mut rows)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn download_each<T: Pod>(
        &self,
        stream: &CudaStream,
        devices: &[impl DevicePtr<T>],
        destinations: &mut [impl AsMut<[T]>],
    ) -> Result<(), Error> {
        self.fetch(stream, Pairing::Each, devices, destinations)
    }

    fn send<T: Pod, D: DevicePtrMut<T>>(
        &self,
        stream: &CudaStream,
        pairing: Pairing,
        sources: &[impl AsRef<[T]>],
        devices: &mut [D],
    ) -> Result<(), Error> {
        let _relaxed = Relaxed::enter()?;
        let ordered = Ordered::after_users(self, stream, devices, Direction::Up)?;
        let (host, ends) =
            (Side::reading(sources), LazyCell::new(|| ordered.writing(devices)));
        if !is_cudarcs::<T, D>() {
            // The user's code may panic, or use this stager, so it must not run in a turn with the ring.
            LazyCell::force(&ends);
        }
        let locate = || host.paired_with(ends.as_ref().map_err(Error::clone)?, pairing);
        // SAFETY: both sides are borrowed, the destination mutably, until this returns.
        unsafe { self.transfer(stream, Direction::Up, &host.segments, locate) }
    }

    fn fetch<T: Pod>(
        &self,
        stream: &CudaStream,
        pairing: Pairing,
        devices: &[impl DevicePtr<T>],
        destinations: &mut [impl AsMut<[T]>],
    ) -> Result<(), Error> {
        let _relaxed = Relaxed::enter()?;
        let ordered = Ordered::after_users(self, stream, devices, Direction::Down)?;
        let (host, ends) = (Side::writing(destinations), ordered.reading(devices)?);
        let device = host.paired_with(&ends, pairing)?;
        // SAFETY: as in `send`, and any bytes are a valid `T`.
        unsafe { self.transfer(stream, Direction::Down, &host.segments, || Ok(device)) }
    }

    /// # Safety
    /// `locate` gives the device's side, which must be as long. The source must stay readable,
    /// and the destination ours alone, until this returns.
    unsafe fn transfer<'a>(
        &self,
        stream: &CudaStream,
        direction: Direction,
        host: &Segments,
        locate: impl FnOnce() -> Result<&'a Segments, Error>,
    ) -> Result<(), Error> {
        if self.driver_is_as_fast(host) && self.driver_will_stage(host)? {
            let device = locate()?;
            let queued = host.runs(0..host.bytes()).try_for_each(|(start, whole)| {
                device.runs(whole.clone()).try_for_each(|(address, run)| {
                    let ordinary = with_exposed_provenance_mut(
                        start as usize + (run.start - whole.start),
                    );
                    // SAFETY: the run is within both sides, and the driver has finished
                    // with the ordinary side when the call returns.
                    unsafe { direction.queue(stream, ordinary, address, run.len()) }
                })
            });
            let waited = queued.and_then(|()| Ok(stream.synchronize()?));
            return waited.inspect_err(|_| _ = settle_stream(stream));
        }

        let copy = |Piece { bytes, staged, stores }| {
            let runs = host.runs(bytes.clone()).map(|(address, run)| {
                let ordinary = with_exposed_provenance_mut::<u8>(address as usize);
                let staged = staged.wrapping_add(run.start - bytes.start);
                match direction {
                    Direction::Up => (ordinary.cast_const(), staged, run.len()),
                    Direction::Down => (staged.cast_const(), ordinary, run.len()),
                }
            });
            // SAFETY: the piece is this thread's alone, and the caller vouches for the rest.
            unsafe { copy_runs(runs, stores) };
            true
        };
        let job = Job {
            stream,
            direction,
            bytes: host.bytes(),
            element: 1,
            purpose: Purpose::Copy,
            work: &copy,
        };
        // SAFETY: the caller's promise.
        unsafe { self.through_ring(job, locate) }
    }

    /// # Safety
    /// What `locate` gives must have the job's length, and stay valid until this returns. If it is written, it must be ours alone.
    unsafe fn through_ring<'a>(
        &self,
        job: Job,
        locate: impl FnOnce() -> Result<&'a Segments, Error>,
    ) -> Result<(), Error> {
        let Some(mut turn) = self.ring.take(job.purpose) else {
            // SAFETY: the caller's promise.
            return unsafe { unpinned::transfer(job, locate()?) };
        };
        let ring = turn
            .ring
            .take()
            .map_or_else(|| Ring::new(&self.context, self.threads - 1), Ok)?;
        // Leaked unless the GPU is known to have finished with it.
        let mut ring = mem::ManuallyDrop::new(ring);
        let mut may_have_queued = false;
        let locate = || locate().inspect(|_| may_have_queued = true);
        // SAFETY: the caller's promise, and the wait that follows.
        let queued = unsafe { ring.transfer(job, locate) };
        let outcome = queued.and_then(|()| Ok(job.stream.synchronize()?));
        match (
            outcome.is_ok() || !may_have_queued || settle_stream(job.stream),
            mem::ManuallyDrop::into_inner(ring),
        ) {
            (true, ring) => turn.ring = Some(ring),
            (false, ring) => ring.leak_memory(),
        }
        outcome
    }

    /// The caller's memory cannot be leaked if a wait is refused, as the ring's can. So the
    /// GPU is never given its address.
    fn driver_will_stage(&self, host: &Segments) -> Result<bool, Error> {
        for (address, _) in host.runs(0..host.bytes()) {
            if self.reaches_any_memory || order::is_reached_directly(address)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn driver_is_as_fast(&self, host: &Segments) -> bool {
        let worth_packing = host.count > 1 && host.bytes() / host.count < WORTH_PACKING;
        let worth_sharing = self.threads > 1 && host.bytes() >= WORTH_SHARING;
        !worth_sharing && !worth_packing
    }
}

impl fmt::Debug for Stager {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Stager").field("threads", &self.threads).finish_non_exhaustive()
    }
}
