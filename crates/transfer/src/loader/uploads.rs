//! The stream on which a loader uploads.
//!
//! cudarc tracks every launch in a context once it has made a stream there, which slows a program
//! that has made none. For such a program the loader makes its stream without cudarc, and orders it by hand.

use crate::Error;
use crate::capture::Relaxed;
use crate::context::bind;
use cudarc::driver::{CudaContext, CudaStream, result};
use std::sync::Arc;

pub struct Uploads {
    pub stream: Arc<CudaStream>,
    /// Where device buffers are allocated and freed. Their views show it to the user, who must
    /// never get a stream that cudarc does not know of.
    pub home: Arc<CudaStream>,
    /// Whether cudarc did not make the stream, which is then ours to destroy.
    is_uncounted: bool,
}

impl Uploads {
    pub fn on(stream: &Arc<CudaStream>) -> Arc<Self> {
        Arc::new(Self {
            stream: stream.clone(),
            home: stream.clone(),
            is_uncounted: false,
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
        }))
    }

    /// The legacy stream, if the user may be relying on tracking that is not running. The only streams
    /// that they then have are that one and the per-thread ones, which take turns with it.
    pub fn in_place_of_tracking(&self) -> Option<&CudaStream> {
        (self.is_uncounted && self.home.context().is_event_tracking())
            .then_some(&self.home)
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
