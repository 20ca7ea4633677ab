//! Binding a context, and waiting for it after an error.

use super::Error;
use super::capture::Relaxed;
use cudarc::driver::{CudaContext, CudaStream, DriverError, result, sys};

/// Unlike cudarc's `bind_to_thread`, this is not failed by an error that some unrelated
/// drop has left in the context, and does not swallow that error.
pub fn bind(context: &CudaContext) -> Result<(), DriverError> {
    if result::ctx::get_current()? == Some(context.cu_ctx()) {
        return Ok(());
    }
    // SAFETY: the handle is valid for as long as `context` lives.
    unsafe { result::ctx::set_current(context.cu_ctx()) }
}

pub fn require_context(
    expected: &CudaContext,
    found: &CudaContext,
) -> Result<(), Error> {
    if expected == found { Ok(()) } else { Err(Error::ForeignContext) }
}

/// After an error, waits for the whole context, which spoils any capture in it. If even that
/// fails, nothing is known, and memory that the GPU was given must never be used or freed
/// again.
#[must_use]
pub fn settle(context: &CudaContext) -> bool {
    bind(context).and_then(|()| result::ctx::synchronize()).is_ok()
}

/// As `settle`, but false only if a capture is in the way, so that it is worth trying again.
pub fn settle_unless_capturing(context: &CudaContext) -> bool {
    let _relaxed = Relaxed::enter();
    bind(context).and_then(|()| result::ctx::synchronize())
        != Err(DriverError(sys::CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED))
}

/// As `settle`, for work on one stream. Only if that cannot be waited for is the context.
#[must_use]
pub fn settle_stream(stream: &CudaStream) -> bool {
    // SAFETY: the stream is alive, and its context is bound.
    let wait = |()| unsafe { result::stream::synchronize(stream.cu_stream()) };
    bind(stream.context()).and_then(wait).is_ok() || settle(stream.context())
}
