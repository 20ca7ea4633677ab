//! Device memory for which cudarc's tracking remembers every stream that has used it.
//!
//! A `CudaSlice` has two events. A read waits for the one and records the other, so each reader
//! hides the one before it. Here both are the same event. Every use then comes after the last,
//! and whoever waits for the event has waited for them all.

use super::uploads::Uploads;
use crate::Error;
use crate::capture::require_not_capturing;
use crate::device_memory::{allocate, own};
use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{
    CudaEvent, CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut,
    SyncOnDrop,
};
use std::sync::Arc;
use std::{mem, ptr};

pub struct DeviceBuffer {
    /// Never replaced, and moved out only once it has its own event back.
    slice: CudaSlice<u8>,
    pub address: CUdeviceptr,
    /// The slice's own event for reads, and its offset within the slice. `None` with tracking off.
    displaced: Option<(CudaEvent, usize)>,
    /// Dropped after the slice, whose own drop waits for its users only while tracking runs.
    _uploads: Arc<Uploads>,
}

/// The address of the event that the guard would record.
fn event_of(guard: SyncOnDrop) -> Option<usize> {
    let SyncOnDrop::Record(Some((event, _))) = guard else { return None };
    mem::forget(guard);
    Some(ptr::from_ref(event).addr())
}

impl DeviceBuffer {
    /// Its bytes are not initialised, so lend out only those that have been written. The allocation
    /// is queued on the uploads' stream, and must have ended before the buffer is dropped.
    pub fn new(uploads: &Arc<Uploads>, bytes: usize) -> Result<Self, Error> {
        let stream = &uploads.stream;
        require_not_capturing(stream)?;
        // Allocating at home would queue work on the legacy stream, which holds up the user's.
        // SAFETY: the context is bound, and any bytes are valid.
        let mut slice = unsafe { allocate::<u8>(stream, &uploads.home, bytes) }?;
        let (address, read) = slice.device_ptr(stream);
        let events = [event_of(read), event_of(slice.device_ptr_mut(stream).1)];
        let start = &raw mut slice;
        let offsets = events.map(|event| {
            let offset = event?.wrapping_sub(start.addr());
            assert!(
                offset < size_of::<CudaSlice<u8>>(),
                "a CudaSlice holds its events within itself"
            );
            Some(offset)
        });
        let displaced = offsets[0].zip(offsets[1]).map(|(read, write)| {
            let event_at = |offset| start.wrapping_byte_add(offset).cast::<CudaEvent>();
            // SAFETY: cudarc has just shown a `CudaEvent` at each offset, and nothing borrows the
            // slice now. The duplicate is never dropped: `drop` writes over it first.
            (unsafe { event_at(read).replace(event_at(write).read()) }, read)
        });
        Ok(Self { slice, address, displaced, _uploads: uploads.clone() })
    }

    /// It is used here by hand, since cudarc leaves it alone while it has made no stream.
    fn event(&self) -> Option<&CudaEvent> {
        let (_, offset) = self.displaced.as_ref()?;
        // SAFETY: the duplicate is at that offset until `displaced` is taken.
        Some(unsafe { &*(&raw const self.slice).byte_add(*offset).cast() })
    }

    pub fn is_tracked(&self) -> bool {
        self.displaced.is_some()
    }

    /// Puts `stream` after every use so far.
    pub fn make_follow(&self, stream: &CudaStream) -> Result<(), Error> {
        Ok(self.event().map_or(Ok(()), |event| stream.wait(event))?)
    }

    /// Puts later uses after what is now queued on `stream`.
    pub fn note_use(&self, stream: &CudaStream) -> Result<(), Error> {
        Ok(self.event().map_or(Ok(()), |event| event.record(stream))?)
    }

    pub fn view(&self) -> CudaView<'_, u8> {
        self.slice.as_view()
    }

    /// `None` if `len` elements do not fit.
    ///
    /// # Safety
    /// The bytes must be valid as `T`.
    pub unsafe fn view_mut<T>(&mut self, len: usize) -> Option<CudaViewMut<'_, T>> {
        // SAFETY: the caller's promise.
        unsafe { self.slice.transmute_mut(len) }
    }

    /// The memory, with `stream` for its home.
    ///
    /// # Safety
    /// Its first `len` elements must be valid as `T`, and `stream` must follow every use so far.
    pub unsafe fn into_slice<T>(
        self,
        stream: &Arc<CudaStream>,
        len: usize,
    ) -> Result<CudaSlice<T>, Error> {
        let mut old = mem::ManuallyDrop::new(self);
        // SAFETY: `old` is never dropped or used again, and its slice has its own event back, as in `drop`.
        // The memory then has one owner, and is as the caller promised.
        let mut owned = unsafe {
            if let Some((event, offset)) = old.displaced.take() {
                (&raw mut old.slice).byte_add(offset).cast::<CudaEvent>().write(event);
            }
            let (slice, _uploads) = (ptr::read(&old.slice), ptr::read(&old._uploads));
            own(slice.leak(), stream, stream, len)
        }?;
        // Now cudarc orders a use on any other stream after the upload too, even one that is made later.
        if let SyncOnDrop::Record(Some((written, _))) = &owned.device_ptr_mut(stream).1
        {
            written.record(stream)?;
        }
        Ok(owned)
    }
}

impl Drop for DeviceBuffer {
    fn drop(&mut self) {
        if let Some((event, offset)) = self.displaced.take() {
            // SAFETY: the duplicate is at that offset, and `write` does not drop it.
            unsafe {
                (&raw mut self.slice).byte_add(offset).cast::<CudaEvent>().write(event)
            };
        }
    }
}
