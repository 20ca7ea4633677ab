//! The stream on which a loader uploads.
//!
//! cudarc tracks every launch in a context once it has made a stream there, which slows a program
//! that has made none. For such a program the loader makes its stream without cudarc, and orders it by hand,
//! until the first view is lent.

use crate::Error;
use crate::capture::{Relaxed, require_not_capturing};
use crate::context::bind;
use cudarc::driver::{CudaContext, CudaStream, result};
use std::sync::{Arc, OnceLock};

pub struct Uploads {
    pub stream: Arc<CudaStream>,
    /// Where device buffers are freed. Their views show it to the user, who must
    /// never get a stream that cudarc does not know of.
    pub home: Arc<CudaStream>,
    /// Whether cudarc did not make the stream, which is then ours to destroy.
    is_uncounted: bool,
    /// It is never used, and only keeps tracking running.
    counted: OnceLock<Arc<CudaStream>>,
}

impl Uploads {
    pub fn on(stream: &Arc<CudaStream>) -> Arc<Self> {
        Arc::new(Self {
            stream: stream.clone(),
            home: stream.clone(),
            is_uncounted: false,
            counted: OnceLock::new(),
        })
    }

    pub fn new(context: &Arc<CudaContext>) -> Result<Arc<Self>, Error> {
        if context.is_in_multi_stream_mode() || !context.is_event_tracking() {
            return Ok(Self::on(&context.new_stream()?));
        }
        let _relaxed = Relaxed::enter()?;
        context.bind_to_thread()?;
        let handle = result::stream::create(result::stream::StreamKind::NonBlocking)?;
        // SAFETY: the handle is this context's. Only `self` keeps the wrapper, and destroys the handle when it is dropped.
        let stream = unsafe { context.wrap_borrowed_stream(handle) };
        Ok(Arc::new(Self {
            stream,
            home: context.default_stream(),
            is_uncounted: true,
            counted: OnceLock::new(),
        }))
    }

    /// A view may be used on any stream, and only cudarc's tracking can order that. It runs for as
    /// long as a stream that cudarc made is alive.
    pub fn start_tracking(&self) -> Result<(), Error> {
        let context = self.home.context();
        if self.is_uncounted
            && context.is_event_tracking()
            && self.counted.get().is_none()
        {
            // cudarc waits for the whole context when it makes the first, which no capture survives.
            require_not_capturing(&self.home)?;
            let _ = self.counted.set(context.new_stream()?);
        }
        Ok(())
    }
}

impl Drop for Uploads {
    fn drop(&mut self) {
        if self.is_uncounted && bind(self.stream.context()).is_ok() {
            // SAFETY: nothing uses the handle again, and work that is queued on it still runs.
            let _ = unsafe { result::stream::destroy(self.stream.cu_stream()) };
        }
    }
}
