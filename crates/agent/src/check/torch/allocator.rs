//! Stands in front of the functions by which PyTorch hands out memory and streams. The driver sees
//! only the large allocations and the many streams that those come from.

use super::switch;
use crate::check::memory::Buffer;
use crate::check::{forks, state};
use crate::shared::loader::{self, Library};
use crate::shared::os;
use crate::shared::stack::Stack;
use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// `c10::DeviceType::CUDA`.
const CUDA: u8 = 1;

#[repr(C)]
#[derive(Clone, Copy)]
struct Device {
    kind: u8,
    index: i8,
}

/// `c10::cuda::CUDAStream`.
#[repr(C)]
struct TorchStream {
    device: Device,
    id: i64,
}

/// A function of PyTorch's, which Python loads for its own use only.
struct Real(&'static CStr, AtomicUsize);

impl Real {
    const fn new(name: &'static CStr) -> Self {
        Self(name, AtomicUsize::new(0))
    }

    /// # Safety
    /// `F` must be a pointer to a function of the symbol's type.
    unsafe fn get<F: Copy>(&self) -> Option<F> {
        const NONE: usize = 1;
        if self.1.load(Relaxed) == 0 {
            let found = os::keeping_errno(|| {
                let loaded = [c"libc10.so", c"libc10_cuda.so", c"libc10_hip.so"]
                    .into_iter()
                    .filter_map(Library::loaded);
                loaded
                    .chain([Library::NEXT])
                    .find_map(|library| library.address(self.0))
            });
            loader::clear_error();
            self.1.store(found.unwrap_or(NONE), Relaxed);
        }
        // SAFETY: the caller's promise.
        Some(self.1.load(Relaxed))
            .filter(|&found| found != NONE)
            .map(|found| unsafe { std::mem::transmute_copy(&found) })
    }
}

fn handle(stream: &TorchStream) -> Option<usize> {
    static HANDLE: Real = Real::new(c"_ZNK3c104cuda10CUDAStream6streamEv");
    // SAFETY: that is its type, and PyTorch has made the stream.
    unsafe {
        HANDLE
            .get::<unsafe extern "C" fn(&TorchStream) -> usize>()
            .map(|handle| handle(stream))
    }
}

fn current_stream(device: Device) -> Option<usize> {
    static CURRENT: Real = Real::new(c"_ZN3c104cuda20getCurrentCUDAStreamEa");
    // SAFETY: that is its type, and the device has just been allocated on.
    handle(&unsafe {
        CURRENT.get::<unsafe extern "C" fn(i8) -> TorchStream>()?(device.index)
    })
}

/// The caching allocator calls this for each block that it lends, and with a negative size for each that it gets back.
#[cfg_attr(
    not(test),
    unsafe(export_name = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE")
)]
extern "C" fn report_memory(
    start: usize,
    bytes: i64,
    allocated: usize,
    reserved: usize,
    device: Device,
) {
    static REAL: Real =
        Real::new(c"_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");
    if device.kind == CUDA
        && !forks::is_child()
        && let Some(_inside) = state::enter()
    {
        os::keeping_errno(|| match usize::try_from(bytes) {
            Ok(bytes) => {
                let (made, stream) = if switch::is_on() {
                    (Stack::of_call(), current_stream(device))
                } else {
                    (Stack::unknown(), None)
                };
                let block = Buffer {
                    is_block: true,
                    stream,
                    ..Buffer::new(start..start + bytes, made, false)
                };
                state::with(|agent| agent.memory.add_block(block));
            }
            Err(_) => state::with(|agent| agent.memory.remove_block(start)),
        });
    }
    // SAFETY: that is its type, and these are the caller's arguments.
    unsafe {
        REAL.get::<unsafe extern "C" fn(usize, i64, usize, usize, Device)>()
            .map(|real| real(start, bytes, allocated, reserved, device))
    };
}

extern "C" fn took_stream(device: Device, id: i64) -> TorchStream {
    let stream = TorchStream { device, id };
    if let Some(_inside) = state::enter()
        && let Some(handle) = handle(&stream)
    {
        let stack = os::keeping_errno(Stack::of_call);
        switch::turn_on();
        state::with(|agent| agent.streams.take_from_pool(handle, stack));
    }
    stream
}

extern "C" fn find_stream_from_pool() -> usize {
    static REAL: Real = Real::new(c"_ZN3c104cuda17getStreamFromPoolEia");
    // SAFETY: an address is as large as a pointer. Only a library that has the function calls it.
    unsafe { REAL.get().unwrap_or_default() }
}

/// What `torch.cuda.Stream()` calls. The real one can throw, and no frame of Rust's may be in the way then.
#[unsafe(naked)]
#[cfg_attr(not(test), unsafe(export_name = "_ZN3c104cuda17getStreamFromPoolEia"))]
unsafe extern "C" fn stream_from_pool(priority: i32, device: i8) -> TorchStream {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "sub rsp, 24", ".cfi_def_cfa_offset 32",
        "mov [rsp], rdi", "mov [rsp + 8], rsi", "call {find}", "mov rdi, [rsp]", "mov rsi, [rsp + 8]", "call rax",
        "add rsp, 24", ".cfi_def_cfa_offset 8",
        "mov rdi, rax", "mov rsi, rdx", "jmp {took}",
        ".cfi_endproc",
        find = sym find_stream_from_pool, took = sym took_stream,
    )
}
