//! The harness under every example. `docs/method.md` explains its rules.
//! If you change how it measures, raise `METHOD` in `crates/fingerprint`.

mod budget;
mod compare;
mod data;
mod memory;
pub mod numbered;
mod race;
mod run;
mod trace;
mod turns;

pub use budget::{Budget, Need};
pub use compare::{Arm, Comparison, Times};
pub use data::{count_wrong, cubed, random, random_buffers, require_equal};
pub use memory::{BothKinds, HostBuffer, Memory};
pub use run::{Run, perform};
pub use trace::Trace;
pub use turns::{Traces, passes_lasting};

/// What an example imports.
pub mod prelude {
    pub use super::{
        BothKinds, Comparison, HostBuffer, Memory, Need, Run, Times, Traces,
        count_wrong, cubed, passes_lasting, random, random_buffers, require_equal,
    };
    pub use crate::gpu::{Error, Gpu, Result, Stream};
    pub use cudarc::driver::{CudaSlice, DriverError, sys};
    pub use inflight_report::recording::Role::{self, *};
    pub use inflight_report::recording::stats::{Estimate, median};
    pub use inflight_report::recording::{FigureKind, Finding, Series, Timeline, Unit};
    pub use std::time::{Duration, Instant};

    pub const KIB: usize = 1 << 10;
    pub const MIB: usize = 1 << 20;
    pub const GIB: usize = 1 << 30;
    pub const F32: usize = size_of::<f32>();

    /// CUDA's documentation of events, and of streams.
    pub const EVENTS: &str = "https://docs.nvidia.com/cuda/cuda-driver-api/cuda_driver_api/group__CUDA__EVENT.html";
    pub const STREAMS: &str = "https://docs.nvidia.com/cuda/cuda-driver-api/cuda_driver_api/group__CUDA__STREAM.html";
}
