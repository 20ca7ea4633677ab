//! What can go wrong in an experiment. Each message ends with the next step.

use cudarc::driver::{DriverError, sys::CUresult};
use inflight_transfer as transfer;

pub type Result<T = (), E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("no NVIDIA driver was found")]
    NoDriver,
    #[error("the NVIDIA driver found no GPU")]
    NoDevice,
    #[error(
        "the NVIDIA driver is too old: {0}. Install one for CUDA 12.0 or later \
         (release 525 or later)"
    )]
    OldDriver(String),
    #[error(
        "there is no device {asked}: this machine has {count}, numbered from 0. Pick \
         one of them with --device"
    )]
    NoSuchDevice { asked: usize, count: usize },
    /// Holds the code and not the `DriverError`, which panics if printed with no driver.
    #[error("the driver reported {0:?}. {advice}", advice = advice(*.0))]
    Driver(CUresult),
    #[error(
        "too little {kind} memory: the smallest workload needs {needed} bytes, and \
         {allowed} may be used. Free some, or raise --max-pinned if you set it"
    )]
    TooLittleMemory { kind: &'static str, needed: u64, allowed: u64 },
    #[error(
        "{wrong} of {of} elements arrived wrong, so the timings mean nothing. If you \
         edited the example, look for a missing copy or wait"
    )]
    WrongData { wrong: usize, of: usize },
    #[error("the operating system refused: {0}")]
    System(#[from] std::io::Error),
    #[error("{0}")]
    Other(String),
}

impl Error {
    /// Whether this machine simply has no GPU, as opposed to a broken one.
    pub(crate) fn is_absent_gpu(&self) -> bool {
        matches!(self, Self::NoDriver | Self::NoDevice)
    }
}

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Self {
        match error.0 {
            CUresult::CUDA_ERROR_NO_DEVICE => Self::NoDevice,
            code => Self::Driver(code),
        }
    }
}

impl From<transfer::Error> for Error {
    fn from(error: transfer::Error) -> Self {
        match error {
            transfer::Error::Driver(error) => error.into(),
            other => Self::Other(other.to_string()),
        }
    }
}

impl<B> From<transfer::Failure<B>> for Error {
    fn from(failure: transfer::Failure<B>) -> Self {
        transfer::Error::from(failure).into()
    }
}

fn advice(code: CUresult) -> &'static str {
    match code {
        CUresult::CUDA_ERROR_STUB_LIBRARY => {
            "The CUDA library that was loaded is the toolkit's stub. Take its `stubs` \
             folder out of LD_LIBRARY_PATH"
        }
        CUresult::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH => {
            "The CUDA library and the kernel module differ in version. Reboot, or \
             reinstall the driver"
        }
        CUresult::CUDA_ERROR_DEVICE_UNAVAILABLE => {
            "The GPU takes one process at a time, and has one. Wait for it, or pick \
             another with --device"
        }
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
            "GPU memory or pinned memory ran out. Close other GPU programs, or shrink the \
             workload with --max-pinned 256"
        }
        _ => {
            "Check that `nvidia-smi` works, or pass --recorded to see the book's result"
        }
    }
}
