//! Reading a device buffer's address without the two waits that cudarc's tracking queues for it.
//!
//! For a thousand small buffers those take several times as long as the copy, and they add nothing
//! once the stream follows the whole context. cudarc has no way to ask for the address alone, but
//! it makes no call on a stream whose context is holding an error. Were that to change, or when two threads
//! meet in that check, a wait goes to the legacy stream, and costs only time.

use crate::capture::Relaxed;
use cudarc::driver::{
    CudaContext, CudaSlice, CudaStream, CudaViewMut, DriverError, sys,
};
use std::any::type_name;
use std::sync::Arc;

/// Any other type of buffer runs the user's code when it is asked for its address.
pub fn is_cudarcs<T, D>() -> bool {
    // By name, since `TypeId` is not for types that borrow.
    [type_name::<CudaSlice<T>>(), type_name::<CudaViewMut<T>>()]
        .contains(&type_name::<D>())
}

/// A stream that is only shown to buffers, and never given work.
pub struct Untracked(Option<Arc<CudaStream>>);

impl Untracked {
    pub fn new(context: &CudaContext) -> Result<Self, DriverError> {
        // Only a primary context can have a second handle, with an error of its own.
        if !context.is_primary() {
            return Ok(Self(None));
        }
        let _relaxed = Relaxed::enter()?;
        let handle = CudaContext::new(context.ordinal())?;
        handle.record_err::<()>(Err(DriverError(
            sys::CUresult::CUDA_ERROR_NOT_PERMITTED,
        )));
        Ok(Self(Some(handle.default_stream())))
    }

    /// Only for cudarc's own buffers. Any other may need the stream that it will be used on.
    pub fn stream_for<T, D>(&self) -> Option<&CudaStream> {
        self.0.as_deref().filter(|_| is_cudarcs::<T, D>())
    }
}
