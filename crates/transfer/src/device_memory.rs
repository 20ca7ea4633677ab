//! Making a `CudaSlice`. cudarc's own `alloc` loses the memory if the driver then refuses it an event.

use super::Error;
use super::context::settle_stream;
use cudarc::driver::sys::{CUdeviceptr, CUresult};
use cudarc::driver::{CudaSlice, CudaStream, DriverError, result};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

/// Queues the allocation on `stream`, for a slice that frees it on `home`.
///
/// # Safety
/// The context must be bound, and the bytes of `len` elements must fit a `usize`. They are not initialised.
pub unsafe fn allocate<T>(
    stream: &CudaStream,
    home: &Arc<CudaStream>,
    len: usize,
) -> Result<CudaSlice<T>, Error> {
    let bytes = len * size_of::<T>();
    // SAFETY: the caller's promise, and only `stream` has used the memory.
    unsafe {
        let address = match stream.context().has_async_alloc() {
            true => result::malloc_async(stream.cu_stream(), bytes),
            false => result::malloc_sync(bytes),
        };
        own(address?, stream, home, len)
    }
}

/// Gives the memory to a slice that frees it on `home`, or else frees it.
///
/// # Safety
/// It must hold `len` elements of `T` and have no owner, and `last_user` must follow every use so far.
pub unsafe fn own<T>(
    address: CUdeviceptr,
    last_user: &CudaStream,
    home: &Arc<CudaStream>,
    len: usize,
) -> Result<CudaSlice<T>, Error> {
    // SAFETY: the caller's promise.
    let upgrade = || unsafe { home.upgrade_device_ptr(address, len) };
    // cudarc panics if the driver gives it no events.
    catch_unwind(AssertUnwindSafe(upgrade)).map_err(|_| {
        if last_user.context().has_async_alloc() {
            // SAFETY: it follows every use, and nothing owns the memory. Async callers must not wait.
            let _ = unsafe { result::free_async(address, last_user.cu_stream()) };
        } else if settle_stream(last_user) {
            // SAFETY: every use has ended, and nothing owns the memory.
            let _ = unsafe { result::free_sync(address) };
        }
        DriverError(CUresult::CUDA_ERROR_UNKNOWN).into()
    })
}
