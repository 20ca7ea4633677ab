//! Working beside a CUDA graph capture without spoiling it, or being refused by it.

use super::Error;
use super::context::bind;
use cudarc::driver::sys::{self, CUresult, CUstreamCaptureMode, CUstreamCaptureStatus};
use cudarc::driver::{CudaStream, DriverError, result};
use std::marker::PhantomData;

/// While it lives, this thread may wait, query, allocate and free during a capture.
///
/// By default the driver refuses those calls, on any stream, and invalidates the capture,
/// in case the graph was meant to depend on them. Ours never concern a captured stream.
pub struct Relaxed {
    before: CUstreamCaptureMode,
    /// The mode belongs to a thread.
    _not_send: PhantomData<*const ()>,
}

impl Relaxed {
    pub fn enter() -> Result<Self, DriverError> {
        let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: `mode` is a valid place, and receives one of the enum's values.
        unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) }.result()?;
        Ok(Self { before: mode, _not_send: PhantomData })
    }
}

impl Drop for Relaxed {
    fn drop(&mut self) {
        // SAFETY: as in `enter`. A failure leaves the thread only more permissive.
        let _ = unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut self.before) };
    }
}

/// Binds the stream's context.
pub fn require_not_capturing(stream: &CudaStream) -> Result<(), Error> {
    require_none(stream.capture_status())
}

/// For a thread of ours, which must not take an error that cudarc is keeping for the user.
pub fn is_captured(stream: &CudaStream) -> bool {
    // SAFETY: the stream is alive, and its context is bound.
    let ask = |()| unsafe { result::stream::is_capturing(stream.cu_stream()) };
    require_none(bind(stream.context()).and_then(ask)) == Err(Error::Capturing)
}

fn require_none(
    status: Result<CUstreamCaptureStatus, DriverError>,
) -> Result<(), Error> {
    match status {
        Ok(CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE) => Ok(()),
        // The legacy stream is unusable while a blocking stream is captured.
        Ok(_) | Err(DriverError(CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)) => {
            Err(Error::Capturing)
        }
        Err(other) => Err(other.into()),
    }
}
