//! Finding the driver. cudarc panics on a missing library or symbol, so look first.

use super::{Error, Result};
use cudarc::driver::{CudaContext, sys};
use std::sync::Arc;

const OLDEST_CUDA: i32 = 12_000;

/// What opening a device calls, and the newest of what the experiments call.
const REQUIRED_SYMBOLS: [&str; 8] = [
    "cuInit",
    "cuDriverGetVersion",
    "cuDeviceGetCount",
    "cuDevicePrimaryCtxRetain",
    "cuDevicePrimaryCtxRelease_v2",
    "cuMemAllocAsync",
    "cuMemFreeAsync",
    "cuModuleLoadData",
];

pub fn open_context(device: usize) -> Result<Arc<CudaContext>> {
    // SAFETY: this only loads the system's CUDA library, which every later call does too.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::NoDriver);
    }
    for symbol in REQUIRED_SYMBOLS {
        // SAFETY: the library is present, and the symbol is looked up but never called.
        if unsafe { sys::culib().get::<*const ()>(symbol.as_bytes()) }.is_err() {
            return Err(Error::OldDriver(format!("it lacks {symbol}")));
        }
    }
    let count = CudaContext::device_count()? as usize;
    let version = cuda_version()?;
    if version < OLDEST_CUDA {
        return Err(Error::OldDriver(format!("it supports CUDA {}", dotted(version))));
    }
    match count {
        0 => Err(Error::NoDevice),
        _ if device >= count => Err(Error::NoSuchDevice { asked: device, count }),
        _ => Ok(CudaContext::new(device)?),
    }
}

pub fn cuda_version() -> Result<i32> {
    let mut version = 0;
    // SAFETY: `version` is a valid place for the result.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result()?;
    Ok(version)
}

pub fn dotted(version: i32) -> String {
    format!("{}.{}", version / 1000, version % 1000 / 10)
}
