//! A batch as its maker sees it, and as its user does.

use super::slot::Slot;
use super::slot_pool::PooledSlot;
use super::uploads::Uploads;
use crate::block::bytes_of;
use crate::capture::require_not_capturing;
use crate::context::require_context;
use crate::{Error, Lent};
use bytemuck::Pod;
use cudarc::driver::{CudaSlice, CudaStream, CudaView, CudaViewMut};
use std::cell::RefCell;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fmt, slice};

/// A batch that is being filled.
pub struct Blank<'a> {
    uploads: &'a Arc<Uploads>,
    slot: RefCell<&'a mut Slot>,
    pub(super) id: u64,
}

/// The handle of one tensor of one batch. [`Views`] turns it into memory on the GPU.
#[derive(Debug)]
pub struct Tensor<T> {
    batch: u64,
    index: usize,
    len: usize,
    element: PhantomData<fn() -> T>,
}

impl<T> Tensor<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

impl<'a> Blank<'a> {
    pub(super) fn new(uploads: &'a Arc<Uploads>, slot: &'a mut Slot) -> Self {
        static BATCHES: AtomicU64 = AtomicU64::new(0);
        Self { uploads, slot: RefCell::new(slot), id: BATCHES.fetch_add(1, Relaxed) }
    }

    /// Adds a tensor of `len` elements. Returns its handle, and pinned memory for you to
    /// fill, which holds zeros.
    pub fn tensor<T: Pod>(&self, len: usize) -> Result<(Tensor<T>, &mut [T]), Error> {
        self.add(len, true)
    }

    /// As [`tensor`](Self::tensor), but the memory may hold an earlier batch's bytes. It saves a
    /// pass over the memory when you will write all of it, padding too.
    pub fn tensor_unzeroed<T: Pod>(
        &self,
        len: usize,
    ) -> Result<(Tensor<T>, &mut [T]), Error> {
        self.add(len, false)
    }

    #[allow(
        clippy::mut_from_ref,
        reason = "each call gives other memory, as in an arena"
    )]
    fn add<T: Pod>(
        &self,
        len: usize,
        zeroed: bool,
    ) -> Result<(Tensor<T>, &mut [T]), Error> {
        let (index, start) =
            self.slot.borrow_mut().add(self.uploads, bytes_of::<T>(len)?, zeroed)?;
        // SAFETY: the memory is initialised, aligned as `bytes_of` demands, and long enough.
        // None of our copies is using it, and the slot neither frees it nor gives it out again while
        // it is borrowed by `self`.
        let room = unsafe { slice::from_raw_parts_mut(start.as_ptr().cast(), len) };
        Ok((Tensor { batch: self.id, index, len, element: PhantomData }, room))
    }
}

/// A batch that is ready for use on the GPU. Drop it once its work is queued, which does not wait:
/// its buffers are used again when that work has ended.
pub struct Loaded<V> {
    value: V,
    slot: PooledSlot,
    id: u64,
    uploads: Arc<Uploads>,
}

impl<V> Loaded<V> {
    pub(super) fn new(
        value: V,
        mut slot: PooledSlot,
        id: u64,
        uploads: &Arc<Uploads>,
    ) -> Self {
        slot.give_to_user();
        Self { value, slot, id, uploads: uploads.clone() }
    }

    /// What your `fill` returned.
    pub fn value(&self) -> &V {
        &self.value
    }

    /// Takes what your `fill` returned, and gives the batch's buffers back to the loader.
    pub fn into_value(self) -> V {
        self.value
    }

    /// Lets `work` queue kernels or copies on `stream` that use the batch's tensors. They
    /// start after the upload. The host waits only if the driver's queue is full, as for a launch.
    ///
    /// You may use the views on other streams too. cudarc's event tracking then puts each use after
    /// the one before, and the buffers are not refilled until all have ended. That has
    /// [limits](crate#what-cudarc-does-not-track).
    pub fn then<R>(
        &mut self,
        stream: &CudaStream,
        work: impl FnOnce(&mut Views, &V) -> R,
    ) -> Result<R, Error> {
        let Self { slot: PooledSlot { slot, .. }, id, uploads, .. } = self;
        require_context(uploads.stream.context(), stream.context())?;
        require_not_capturing(stream)?;
        slot.begin_use(stream)?;
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            work(&mut Views { slot, batch: *id, uploads }, &self.value)
        }));
        // Even work that panicked may have queued something first.
        let marked = slot.end_use(stream);
        let result = outcome.unwrap_or_else(|panic| resume_unwind(panic));
        marked.map(|()| result)
    }
}

/// A batch's tensors on the GPU, for as long as [`Loaded::then`] lasts.
pub struct Views<'a> {
    slot: &'a mut Slot,
    batch: u64,
    uploads: &'a Uploads,
}

impl Views<'_> {
    /// The first tensor, for one stream alone. It must have `len` elements of `T`.
    pub(crate) fn lend<'s, T>(
        &'s mut self,
        stream: &'s Arc<CudaStream>,
        len: usize,
    ) -> Lent<'s, T> {
        Lent::new(stream, (self.slot.device(0).map_or(0, |device| device.address), len))
    }

    /// To slice, or to pass to a kernel or a copy. Any number may exist at once.
    pub fn view<T: Pod>(&self, tensor: &Tensor<T>) -> Result<CudaView<'_, T>, Error> {
        self.uploads.start_tracking()?;
        let buffer = self.slot.device(self.index_of(tensor)?)?;
        // SAFETY: the upload wrote `len` elements of `T` at the start of the allocation.
        unsafe { buffer.view().transmute(tensor.len) }.ok_or(Error::ForeignTensor)
    }

    /// For a kernel that changes a tensor in place.
    pub fn view_mut<T: Pod>(
        &mut self,
        tensor: &Tensor<T>,
    ) -> Result<CudaViewMut<'_, T>, Error> {
        self.uploads.start_tracking()?;
        let buffer = self.slot.device_mut(self.index_of(tensor)?)?;
        // SAFETY: as in `view`.
        unsafe { buffer.view_mut(tensor.len) }.ok_or(Error::ForeignTensor)
    }

    /// Gives you a tensor's memory to keep, with no copy, for a framework such as candle that must own
    /// its buffers. It is as if you had allocated it on `stream` and uploaded to it there.
    ///
    /// The loader allocates a new buffer in its place. It takes the handle, which
    /// [`Loader::for_each_batch`](super::Loader::for_each_batch) gives you.
    pub fn take_slice<T: Pod>(
        &mut self,
        stream: &Arc<CudaStream>,
        tensor: Tensor<T>,
    ) -> Result<CudaSlice<T>, Error> {
        let index = self.index_of(&tensor)?;
        require_context(self.uploads.home.context(), stream.context())?;
        require_not_capturing(stream)?;
        let _relaxed = crate::capture::Relaxed::enter()?;
        let buffer = self.slot.take_device(index, stream)?;
        // SAFETY: the upload wrote `len` elements of `T`, and `stream` now follows it and every use.
        unsafe { buffer.into_slice(stream, tensor.len) }
    }

    fn index_of<T>(&self, tensor: &Tensor<T>) -> Result<usize, Error> {
        if tensor.batch == self.batch {
            Ok(tensor.index)
        } else {
            Err(Error::ForeignTensor)
        }
    }
}

impl fmt::Debug for Blank<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Blank").finish_non_exhaustive()
    }
}

impl fmt::Debug for Views<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Views").finish_non_exhaustive()
    }
}

impl<V: fmt::Debug> fmt::Debug for Loaded<V> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Loaded").field(&self.value).finish()
    }
}
