//! The agent's own calls to the driver. None may be made under the agent's lock.

use super::loader::Library;
use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub type Status = u32;
/// What a function that this driver lacks gives.
const MISSING: Status = crate::sys::cuda::CUDA_ERROR_NOT_SUPPORTED;

/// One of the driver's functions. They all take words, and give a status.
pub struct Function(&'static CStr, AtomicUsize);

impl Function {
    pub const fn new(name: &'static CStr) -> Self {
        Self(name, AtomicUsize::new(0))
    }

    fn address(&self) -> Option<usize> {
        const NONE: usize = 1;
        if self.1.load(Relaxed) == 0 {
            let library =
                Library::loaded(c"libcuda.so.1").or(Library::loaded(c"libcuda.so"));
            self.1.store(
                library.unwrap_or(Library::GLOBAL).address(self.0).unwrap_or(NONE),
                Relaxed,
            );
        }
        Some(self.1.load(Relaxed)).filter(|&address| address != NONE)
    }

    pub fn exists(&self) -> bool {
        self.address().is_some()
    }

    /// # Safety
    /// The arguments must suit that function, as cuda.h gives it.
    pub unsafe fn call<const N: usize>(
        &self,
        arguments: [usize; N],
    ) -> Result<(), Status> {
        type Word = usize;
        type Longest = unsafe extern "C" fn(
            Word,
            Word,
            Word,
            Word,
            Word,
            Word,
            Word,
            Word,
            Word,
            Word,
            Word,
        ) -> Status;
        let [a, b, c, d, e, f, g, h, i, j, k] =
            std::array::from_fn(|at| *arguments.get(at).unwrap_or(&0));
        // SAFETY: the caller's promise. A function does not look at arguments that it does not take.
        match unsafe {
            std::mem::transmute::<usize, Longest>(self.address().ok_or(MISSING)?)(
                a, b, c, d, e, f, g, h, i, j, k,
            )
        } {
            0 => Ok(()),
            status => Err(status),
        }
    }
}

pub fn device_name(device: u32) -> Option<String> {
    static NAME: Function = Function::new(c"cuDeviceGetName");
    let mut name = [0; 256];
    // SAFETY: it fills no more than that.
    unsafe { NAME.call([name.as_mut_ptr() as usize, name.len(), device as usize]) }
        .ok()?;
    Some(CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy().into())
}
