//! The GPU that an experiment runs on, and the facts of the machine around it.

pub mod affinity;
mod driver;
mod error;
pub mod host;
pub mod machine;

use cudarc::driver::{CudaContext, CudaStream};
use std::sync::Arc;

pub use error::{Error, Result};

/// cudarc hands out streams in an `Arc`, and its copies are methods of that.
pub type Stream = Arc<CudaStream>;

pub struct Gpu {
    pub context: Arc<CudaContext>,
    /// A non-blocking stream.
    pub stream: Stream,
}

impl Gpu {
    pub fn open(device: usize) -> Result<Self> {
        let context = driver::open_context(device)?;
        // cudarc's tracking wraps every copy in hidden events and waits, which would be
        // timed with it and would hide the very ordering that the book is about.
        // SAFETY: this context is ours, and each experiment orders its own streams.
        unsafe { context.disable_event_tracking() };
        Ok(Self { stream: context.new_stream()?, context })
    }
}
