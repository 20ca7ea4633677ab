use super::block::{Block, bytes_of};
use super::cache::PooledBlock;
use super::capture::{Relaxed, require_not_capturing};
use super::context::{bind, settle};
use super::{Error, Failure};
use bytemuck::Pod;
use cudarc::driver::{
    CudaContext, CudaEvent, CudaStream, DriverError, HostSlice, SyncOnDrop, result, sys,
};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::{fmt, mem, slice};

pub(super) enum Storage<T> {
    /// No bytes, so nothing is pinned.
    Empty,
    Own(Block),
    Pooled(PooledBlock),
    Registered(Vec<T>),
}

/// Host memory that the GPU can reach directly. It is initialised and cacheable, and
/// derefs to a slice.
///
/// Allocating one is slow, and dropping one can wait for the GPU. Keep it, or take it from
/// a [`PinnedPool`](super::PinnedPool). [`upload`](super::upload) and
/// [`download`](super::download) copy it without waiting. cudarc's own copies take it too, and
/// return when the data has arrived:
///
/// ```no_run
/// # let stream = cudarc::driver::CudaContext::new(0)?.default_stream();
/// let mut buffer = inflight_transfer::PinnedBuffer::zeroed(stream.context(), 3)?;
/// stream.memcpy_dtoh(&stream.clone_htod(&[1, 2, 3])?, &mut buffer)?;
/// assert_eq!(buffer[..], [1, 2, 3]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Give them the buffer, and not `&mut buffer[..]`: cudarc [never waits for a plain slice](super#plain-slices-of-pinned-memory).
pub struct PinnedBuffer<T> {
    start: NonNull<T>,
    len: usize,
    storage: Storage<T>,
    context: Arc<CudaContext>,
    /// Whether async code took it, so that dropping a transfer of it must not wait.
    pub(super) is_async: bool,
    /// Whether cudarc has had it for a copy since it was last used.
    was_lent: AtomicBool,
}

// SAFETY: it owns its elements, as a `Vec` does, and binds its context before driver calls.
unsafe impl<T: Send> Send for PinnedBuffer<T> {}
// SAFETY: `&PinnedBuffer` gives only `&[T]`.
unsafe impl<T: Sync> Sync for PinnedBuffer<T> {}

impl<T: Pod> PinnedBuffer<T> {
    /// Allocates `len` zeroed elements.
    ///
    /// ```no_run
    /// # let context = cudarc::driver::CudaContext::new(0)?;
    /// let mut pixels = inflight_transfer::PinnedBuffer::<u8>::zeroed(&context, 1 << 20)?;
    /// pixels[0] = 255;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn zeroed(context: &Arc<CudaContext>, len: usize) -> Result<Self, Error> {
        let storage = match bytes_of::<T>(len)? {
            0 => Storage::Empty,
            bytes => Storage::Own(Block::zeroed(context, bytes)?),
        };
        Ok(Self::within(context, storage, len))
    }

    /// Allocates a pinned copy of `data`.
    ///
    /// ```no_run
    /// # let context = cudarc::driver::CudaContext::new(0)?;
    /// let primes = inflight_transfer::PinnedBuffer::from_slice(&context, &[2, 3, 5])?;
    /// assert_eq!(primes[..], [2, 3, 5]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_slice(context: &Arc<CudaContext>, data: &[T]) -> Result<Self, Error> {
        let storage = match bytes_of::<T>(data.len())? {
            0 => Storage::Empty,
            _ => Storage::Own(Block::holding(context, bytemuck::cast_slice(data))?),
        };
        Ok(Self::within(context, storage, data.len()))
    }

    /// Pins `data` where it lies, with no copy. [`into_vec`](Self::into_vec) undoes it.
    ///
    /// ```no_run
    /// # let context = cudarc::driver::CudaContext::new(0)?;
    /// let pinned = inflight_transfer::PinnedBuffer::from_vec(&context, vec![7u32; 1 << 20])?;
    /// let ordinary: Vec<u32> = pinned.into_vec()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_vec(
        context: &Arc<CudaContext>,
        mut data: Vec<T>,
    ) -> Result<Self, Failure<Vec<T>>> {
        let (len, bytes) = (data.len(), size_of_val(&data[..]));
        if bytes == 0 {
            return Ok(Self::within(context, Storage::Empty, len));
        }
        let start = data.as_mut_ptr().cast();
        // SAFETY: the buffer owns `data`, never resizes it, and unregisters it before it
        // is freed.
        let register =
            |()| unsafe { sys::cuMemHostRegister_v2(start, bytes, 0) }.result();
        match Relaxed::enter().and_then(|_relaxed| bind(context).and_then(register)) {
            Ok(()) => Ok(Self::within(context, Storage::Registered(data), len)),
            Err(error) => Err(Failure::new(error, Some(data))),
        }
    }

    /// The elements in ordinary memory: the same `Vec` if this came from
    /// [`from_vec`](Self::from_vec), and otherwise a copy.
    pub fn into_vec(mut self) -> Result<Vec<T>, Failure<Self>> {
        if let Err(error) = self.unregister() {
            return Err(Failure::new(error, Some(self)));
        }
        match mem::replace(&mut self.storage, Storage::Empty) {
            Storage::Registered(data) => Ok(data),
            // The binding keeps the memory alive while it is copied.
            _storage => Ok(self.to_vec()),
        }
    }

    /// `storage` must have room for `len` elements.
    pub(super) fn within(
        context: &Arc<CudaContext>,
        mut storage: Storage<T>,
        len: usize,
    ) -> Self {
        let start = match &mut storage {
            Storage::Empty => None,
            Storage::Own(block) => Some(block.start.cast()),
            Storage::Pooled(block) => Some(block.block().start.cast()),
            Storage::Registered(data) => NonNull::new(data.as_mut_ptr()),
        };
        Self {
            start: start.unwrap_or(NonNull::dangling()),
            len,
            storage,
            context: context.clone(),
            is_async: false,
            was_lent: AtomicBool::new(false),
        }
    }
}

impl<T> PinnedBuffer<T> {
    /// The context that it is pinned for.
    pub fn context(&self) -> &Arc<CudaContext> {
        &self.context
    }

    /// An event behind the work that is queued on `stream`, for a transfer that holds this buffer.
    pub(super) fn mark(&self, stream: &CudaStream) -> Result<Arc<CudaEvent>, Error> {
        require_not_capturing(stream)?;
        let event = match &self.storage {
            Storage::Own(block) => block.event()?,
            Storage::Pooled(block) => block.block().event()?,
            Storage::Empty | Storage::Registered(_) => {
                Arc::new(self.context.new_event(None)?)
            }
        };
        event.record(stream)?;
        Ok(event)
    }

    /// A pointer that stays valid when the buffer is moved.
    pub(super) fn start(&self) -> NonNull<T> {
        assert!(
            self.reclaim(),
            "a copy of this buffer may still be running, and the GPU cannot be waited for"
        );
        self.start
    }

    /// Makes sure that a copy of cudarc's has ended, or returns false. cudarc skips its own wait, and
    /// still returns `Ok`, if some other driver call has left an error in the context.
    fn reclaim(&self) -> bool {
        if !self.was_lent.load(SeqCst) {
            return true;
        }
        // Any later call may have taken that error away. Whoever has turned tracking off has taken on
        // the ordering, and may be capturing, so for them only an error that is still there counts.
        let stored = self.context.check_err();
        self.context.record_err(stored);
        let has_ended = stored.is_ok() && !self.context.is_event_tracking()
            || settle(&self.context);
        self.was_lent.fetch_and(!has_ended, SeqCst);
        has_ended
    }

    fn unregister(&self) -> Result<(), DriverError> {
        self.reclaim()
            .then_some(())
            .ok_or(DriverError(sys::CUresult::CUDA_ERROR_UNKNOWN))?;
        let Storage::Registered(_) = self.storage else { return Ok(()) };
        let _relaxed = Relaxed::enter()?;
        // cudarc may have a copy queued on a slice of it, and the heap gets the memory next.
        match self.context.is_event_tracking() {
            true => bind(&self.context).and_then(|()| result::ctx::synchronize())?,
            false => bind(&self.context)?,
        }
        // SAFETY: it was registered at this address, and no transfer holds the buffer.
        unsafe { sys::cuMemHostUnregister(self.start.as_ptr().cast()) }.result()
    }
}

impl<T> Drop for PinnedBuffer<T> {
    fn drop(&mut self) {
        if self.unregister().is_err() {
            // Nothing must reuse pages that the driver may still use, or believes are these.
            mem::forget(mem::replace(&mut self.storage, Storage::Empty));
        }
    }
}

impl<T> Deref for PinnedBuffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the storage holds `len` aligned, initialised elements, for which any
        // bytes are valid. Each of our copies owns the buffer until it has ended, and `start` waits for cudarc's.
        unsafe { slice::from_raw_parts(self.start().as_ptr(), self.len) }
    }
}

impl<T> DerefMut for PinnedBuffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and `&mut self` excludes other references.
        unsafe { slice::from_raw_parts_mut(self.start().as_ptr(), self.len) }
    }
}

impl<T> HostSlice<T> for PinnedBuffer<T> {
    fn len(&self) -> usize {
        self.len
    }

    unsafe fn stream_synced_slice<'a>(
        &'a self,
        stream: &'a CudaStream,
    ) -> (&'a [T], SyncOnDrop<'a>) {
        let elements = &self[..];
        self.was_lent.store(true, SeqCst);
        (elements, SyncOnDrop::sync_stream(stream))
    }

    unsafe fn stream_synced_mut_slice<'a>(
        &'a mut self,
        stream: &'a CudaStream,
    ) -> (&'a mut [T], SyncOnDrop<'a>) {
        // SAFETY: as in `deref_mut`.
        let elements =
            unsafe { slice::from_raw_parts_mut(self.start().as_ptr(), self.len) };
        *self.was_lent.get_mut() = true;
        (elements, SyncOnDrop::sync_stream(stream))
    }
}

impl<T> fmt::Debug for PinnedBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("PinnedBuffer").field("len", &self.len).finish_non_exhaustive()
    }
}
