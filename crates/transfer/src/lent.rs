use super::capture::require_not_capturing;
use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{
    CudaStream, DevicePtr, DevicePtrMut, DeviceSlice, LaunchArgs, PushKernelArg,
    SyncOnDrop,
};
use std::marker::PhantomData;
use std::sync::Arc;

/// Device memory that [`Transfer::then`](super::Transfer::then) has lent to one stream.
///
/// cudarc's copies and kernel launches accept it. To any other stream, and to one that is
/// being captured, it gives a null address, so a copy there fails with a driver error. A
/// launch is `unsafe`, and part of what you promise is that it is on the right stream.
///
/// It stays on its thread:
///
/// ```compile_fail,E0277
/// fn require_send<T: Send>() {}
/// require_send::<&mut inflight_transfer::Lent<f32>>();
/// ```
#[derive(Debug)]
pub struct Lent<'a, T> {
    stream: &'a Arc<CudaStream>,
    /// What `DeviceSlice::stream` gives. To copy to another context, cudarc asks for the
    /// address on that stream and then uses a different one, so it must be recognised.
    decoy: Arc<CudaStream>,
    address: CUdeviceptr,
    len: usize,
    /// Not `Send`: on another thread, the per-thread stream is another stream. Invariant
    /// in `'a`, so that the memory of two transfers cannot be swapped.
    _marker: PhantomData<*mut &'a T>,
}

impl<'a, T> Lent<'a, T> {
    pub(super) fn new(
        stream: &'a Arc<CudaStream>,
        (address, len): (CUdeviceptr, usize),
    ) -> Self {
        let decoy = stream.context().default_stream();
        Self { stream, decoy, address, len, _marker: PhantomData }
    }
}

impl<T> DeviceSlice<T> for Lent<'_, T> {
    fn len(&self) -> usize {
        self.len
    }

    /// Good only for its context. Use the stream that you passed to `then`.
    fn stream(&self) -> &Arc<CudaStream> {
        &self.decoy
    }
}

impl<T> DevicePtr<T> for Lent<'_, T> {
    fn device_ptr<'a>(
        &'a self,
        stream: &'a CudaStream,
    ) -> (CUdeviceptr, SyncOnDrop<'a>) {
        let covered = stream == &**self.stream
            && !std::ptr::eq(stream, &*self.decoy)
            && require_not_capturing(stream).is_ok();
        // There is no way to return an error here, but the driver refuses a null address.
        (if covered { self.address } else { 0 }, SyncOnDrop::Sync(None))
    }
}

impl<T> DevicePtrMut<T> for Lent<'_, T> {
    fn device_ptr_mut<'a>(
        &'a mut self,
        stream: &'a CudaStream,
    ) -> (CUdeviceptr, SyncOnDrop<'a>) {
        self.device_ptr(stream)
    }
}

// SAFETY: the argument is a device address, as for a `CudaSlice`, and outlives the launch call.
unsafe impl<'a, 'b: 'a, T> PushKernelArg<&'b Lent<'_, T>> for LaunchArgs<'a> {
    fn arg(&mut self, lent: &'b Lent<T>) -> &mut Self {
        self.arg(&lent.address)
    }
}

// SAFETY: as above.
unsafe impl<'a, 'b: 'a, T> PushKernelArg<&'b mut Lent<'_, T>> for LaunchArgs<'a> {
    fn arg(&mut self, lent: &'b mut Lent<T>) -> &mut Self {
        self.arg(&lent.address)
    }
}
