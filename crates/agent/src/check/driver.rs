//! What the checker asks of the driver. Handles are plain numbers, which the driver checks.

use crate::shared::driver::{Function, Status};
use crate::shared::os;
use crate::sys::cuda;
use std::ffi::{CStr, c_char};

/// Each use must give that function the arguments that cuda.h asks for.
macro_rules! call {
    ($name:literal $(, $argument:expr)*) => {{
        static FUNCTION: Function = Function::new($name);
        let arguments = [$($argument as usize),*];
        // SAFETY: each pointer is to a place of the caller's that has the right type, or the caller's promise covers it.
        unsafe { FUNCTION.call(arguments) }
    }};
}

/// For a function whose first argument is where it puts a word.
macro_rules! made {
    ($name:literal $(, $argument:expr)*) => {{
        let mut word = 0usize;
        call!($name, &raw mut word $(, $argument)*).ok().map(|()| word)
    }};
}

/// Each one's offset and size.
pub type Parameters = Vec<(usize, usize)>;

/// A launch takes a function, or a kernel that has one in each context. Either is loaded by then.
pub fn function_and_module(handle: usize) -> Option<[usize; 2]> {
    let with_module = |function| Some([function, made!(c"cuFuncGetModule", function)?]);
    let both = with_module(handle)
        .or_else(|| with_module(made!(c"cuKernelGetFunction", handle)?))?;
    let _ = call!(c"cuFuncLoad", both[0]);
    Some(both)
}

/// This and the next need CUDA 12.4.
pub fn name(function: usize) -> Option<String> {
    // SAFETY: the name lasts as long as the function's module, which the launch in progress needs.
    made!(c"cuFuncGetName", function)
        .map(|name| unsafe { os::text(name as *const c_char) })
}

pub fn parameters(function: usize) -> Option<Parameters> {
    const PAST_THE_LAST: Status = cuda::CUDA_ERROR_INVALID_VALUE;
    let mut all = Vec::new();
    loop {
        let (mut offset, mut size) = (0usize, 0usize);
        match call!(
            c"cuFuncGetParamInfo",
            function,
            all.len(),
            &raw mut offset,
            &raw mut size
        ) {
            Ok(()) => all.push((offset, size)),
            Err(status) => return (status == PAST_THE_LAST).then_some(all),
        }
    }
}

pub fn attribute(function: usize, attribute: u32) -> usize {
    made!(c"cuFuncGetAttribute", attribute, function).unwrap_or(0)
}

/// Whether the runtime of CUDA 13 could wait for the device through a function that CUDA 12's tools lack.
pub fn has_new_wait() -> bool {
    Function::new(c"cuCtxSynchronize_v2").exists()
}

#[derive(PartialEq)]
pub enum MemoryType {
    Pageable,
    Pinned,
    Device,
}

pub fn memory_type(address: usize) -> MemoryType {
    let (question, mut answer) = (cuda::CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 0u32);
    let place = &raw mut answer;
    let _ = call!(
        c"cuPointerGetAttributes",
        1,
        &raw const question,
        &raw const place,
        address
    );
    match answer {
        0 => MemoryType::Pageable,
        cuda::CU_MEMORYTYPE_HOST => MemoryType::Pinned,
        _ => MemoryType::Device,
    }
}

pub fn allocation_size(address: usize) -> Option<usize> {
    let mut bytes = 0usize;
    made!(c"cuMemGetAddressRange_v2", &raw mut bytes, address).map(|_| bytes)
}

pub fn host_function(
    stream: usize,
    function: extern "C" fn(usize),
    data: usize,
) -> bool {
    call!(c"cuLaunchHostFunc", stream, function, data).is_ok()
}

/// These last as long as the current context.
pub fn allocate(bytes: usize) -> Option<usize> {
    made!(c"cuMemAlloc_v2", bytes)
}

pub fn allocate_pinned(bytes: usize) -> Option<usize> {
    made!(c"cuMemHostAlloc", bytes, cuda::CU_MEMHOSTALLOC_DEVICEMAP)
}

pub fn new_stream() -> Option<usize> {
    made!(c"cuStreamCreate", cuda::CU_STREAM_NON_BLOCKING)
}

pub fn new_event() -> Option<usize> {
    made!(c"cuEventCreate", cuda::CU_EVENT_DISABLE_TIMING)
}

/// The module stays loaded.
pub fn load<const N: usize>(ptx: &CStr, names: [&CStr; N]) -> Option<[usize; N]> {
    let module = made!(c"cuModuleLoadData", ptx.as_ptr())?;
    let functions = names.map(|name| {
        made!(c"cuModuleGetFunction", module, name.as_ptr())
            .and_then(function_and_module)
            .map(|both| both[0])
    });
    functions
        .iter()
        .all(Option::is_some)
        .then(|| functions.map(Option::unwrap_or_default))
}

/// One block of so many threads.
///
/// # Safety
/// The words must be that kernel's arguments, and all that it writes must be the agent's own.
pub unsafe fn launch<const N: usize>(
    function: usize,
    threads: usize,
    stream: usize,
    words: [usize; N],
) -> bool {
    let pointers = words.each_ref();
    call!(
        c"cuLaunchKernel",
        function,
        1,
        1,
        1,
        threads,
        1,
        1,
        0,
        stream,
        pointers.as_ptr(),
        0
    )
    .is_ok()
}

/// # Safety
/// The target must be the agent's own, and stay unused until the copy has ended. So for the next two.
pub unsafe fn download(to: usize, from: usize, bytes: usize, stream: usize) -> bool {
    call!(c"cuMemcpyDtoHAsync_v2", to, from, bytes, stream).is_ok()
}

/// # Safety
/// As for `download`.
pub unsafe fn upload(to: usize, from: usize, bytes: usize, stream: usize) -> bool {
    call!(c"cuMemcpyHtoDAsync_v2", to, from, bytes, stream).is_ok()
}

/// # Safety
/// As for `download`.
pub unsafe fn clear(start: usize, bytes: usize, stream: usize) -> bool {
    call!(c"cuMemsetD8Async", start, 0, bytes, stream).is_ok()
}

pub fn record(event: usize, stream: usize) -> bool {
    call!(c"cuEventRecord", event, stream).is_ok()
}

/// It needs CUDA 12.5.
pub fn record_context(event: usize, context: usize) -> bool {
    call!(c"cuCtxRecordEvent", context, event).is_ok()
}

/// `None` is an error, which waiting will not mend.
fn has_ended(answer: Result<(), Status>) -> Option<bool> {
    answer.map_or_else(
        |status| (status == cuda::CUDA_ERROR_NOT_READY).then_some(false),
        |()| Some(true),
    )
}

pub fn query_event(event: usize) -> Option<bool> {
    has_ended(call!(c"cuEventQuery", event))
}

pub fn query_stream(stream: usize) -> Option<bool> {
    has_ended(call!(c"cuStreamQuery", stream))
}

/// Only for the agent's own stream.
pub fn synchronize(stream: usize) -> bool {
    call!(c"cuStreamSynchronize", stream).is_ok()
}

pub fn in_context<R>(context: usize, work: impl FnOnce() -> R) -> Option<R> {
    let before = made!(c"cuCtxGetCurrent")?;
    if before == context {
        return Some(work());
    }
    call!(c"cuCtxSetCurrent", context).ok()?;
    let result = work();
    let _ = call!(c"cuCtxSetCurrent", before);
    Some(result)
}
