//! The agent's own calls to the driver. None may be made under the agent's lock.

use super::loader::Library;
use crate::sys::cuda;
use std::sync::OnceLock;

type Status = u32;
type ParameterInfo =
    unsafe extern "C" fn(usize, usize, &mut usize, &mut usize) -> Status;
/// Each one's offset and size.
pub type Parameters = Vec<(usize, usize)>;
pub type HostFunction = extern "C" fn(usize);

struct Driver {
    has_new_wait: bool,
    device_name: Option<unsafe extern "C" fn(*mut u8, i32, u32) -> Status>,
    parameter_info: [Option<ParameterInfo>; 2],
    pointer_attributes:
        Option<unsafe extern "C" fn(u32, &u32, &*mut u32, usize) -> Status>,
    register: Option<unsafe extern "C" fn(usize, usize, u32) -> Status>,
    download: Option<unsafe extern "C" fn(usize, usize, usize, usize) -> Status>,
    host_function: Option<unsafe extern "C" fn(usize, HostFunction, usize) -> Status>,
}

fn driver() -> &'static Driver {
    static DRIVER: OnceLock<Driver> = OnceLock::new();
    // Not within `get_or_init`: a thread that holds the loader's lock may be waiting there.
    if let Some(driver) = DRIVER.get() {
        return driver;
    }
    let library = Library::loaded(c"libcuda.so.1")
        .or(Library::loaded(c"libcuda.so"))
        .unwrap_or(Library::GLOBAL);
    // SAFETY: the types are those of cuda.h.
    let driver = unsafe {
        Driver {
            has_new_wait: library.address(c"cuCtxSynchronize_v2").is_some(),
            device_name: library.function(c"cuDeviceGetName"),
            parameter_info: [c"cuFuncGetParamInfo", c"cuKernelGetParamInfo"]
                .map(|name| library.function(name)),
            pointer_attributes: library.function(c"cuPointerGetAttributes"),
            register: library.function(c"cuMemHostRegister_v2"),
            download: library.function(c"cuMemcpyDtoHAsync_v2"),
            host_function: library.function(c"cuLaunchHostFunc"),
        }
    };
    DRIVER.get_or_init(|| driver)
}

/// `None` if the driver cannot say, as before CUDA 12.4. A launch takes a function or a
/// kernel, and each has its own query.
pub fn parameters(function: usize) -> Option<Parameters> {
    const PAST_THE_LAST: Status = cuda::CUDA_ERROR_INVALID_VALUE;
    let ask = |query: Option<ParameterInfo>| {
        let mut all = Vec::new();
        loop {
            let (mut offset, mut size) = (0, 0);
            // SAFETY: the driver checks the handle and the index, and fills the two places.
            match unsafe { query?(function, all.len(), &mut offset, &mut size) } {
                0 => all.push((offset, size)),
                status => {
                    return (status == PAST_THE_LAST || !all.is_empty()).then_some(all);
                }
            }
        }
    };
    let [of_function, of_kernel] = driver().parameter_info;
    match ask(of_function) {
        Some(all) if !all.is_empty() => Some(all),
        none => ask(of_kernel).or(none),
    }
}

/// Whether the runtime of CUDA 13 could wait for the device through a function that CUPTI 12 lacks.
pub fn has_new_wait() -> bool {
    driver().has_new_wait
}

pub fn device_name(device: u32) -> Option<String> {
    let mut name = [0; 256];
    // SAFETY: it fills no more than that.
    let status =
        unsafe { driver().device_name?(name.as_mut_ptr(), name.len() as i32, device) };
    let name = std::ffi::CStr::from_bytes_until_nul(&name).ok()?;
    (status == 0).then(|| name.to_string_lossy().into())
}

pub enum MemoryType {
    Pageable,
    Pinned,
    Device,
}

pub fn memory_type(address: usize) -> MemoryType {
    let mut answer = 0;
    // SAFETY: it fills one place for the one question, and takes any address.
    driver().pointer_attributes.map(|ask| unsafe {
        ask(1, &cuda::CU_POINTER_ATTRIBUTE_MEMORY_TYPE, &(&raw mut answer), address)
    });
    match answer {
        0 => MemoryType::Pageable,
        cuda::CU_MEMORYTYPE_HOST => MemoryType::Pinned,
        _ => MemoryType::Device,
    }
}

/// Pins the agent's own pages, for every context.
pub fn register(start: usize, bytes: usize) -> bool {
    driver().register.is_some_and(|register| {
        matches!(
            // SAFETY: pinning changes no byte.
            unsafe { register(start, bytes, cuda::CU_MEMHOSTREGISTER_PORTABLE) },
            0 | cuda::CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED
        )
    })
}

/// # Safety
/// `to` must be the agent's own, and stay unused until the copy has ended.
pub unsafe fn download(to: usize, from: usize, bytes: usize, stream: usize) -> bool {
    // SAFETY: the caller's promise. The driver checks the source.
    driver()
        .download
        .is_some_and(|download| unsafe { download(to, from, bytes, stream) } == 0)
}

pub fn host_function(stream: usize, function: HostFunction, data: usize) -> bool {
    // SAFETY: the function is the agent's, which is never unloaded.
    driver()
        .host_function
        .is_some_and(|queue| unsafe { queue(stream, function, data) } == 0)
}
