//! The driver's entry points. Callers must keep to CUDA's own rules for each.
#![allow(non_snake_case)]

use crate::habits::{self, has, setting};
use crate::kernels::{self, Function};
use crate::machine::*;
use crate::sanitizer::{self, Touch};
use crate::{activity, cupti};
use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const NAME: &CStr = c"Fake CUDA driver";
const INJECTED: Status = 999;
const NO_DEVICE: Status = 100;
const NOT_SUPPORTED: Status = 801;
/// The handle of an event that another process has shared.
const OPENED: usize = 1;

const CAPTURE_UNSUPPORTED: Status = 900;
const CAPTURE_INVALIDATED: Status = 901;
const CAPTURE_IMPLICIT: Status = 906;
const GLOBAL: u32 = 0;
const RELAXED: u32 = 2;

/// What a capture forbids on every stream, to a thread that is not relaxed.
const UNSAFE_IN_CAPTURE: [&str; 10] = [
    "cuStreamSynchronize",
    "cuEventSynchronize",
    "cuEventQuery",
    "cuMemHostAlloc",
    "cuMemFreeHost",
    "cuMemHostRegister_v2",
    "cuMemHostUnregister",
    "cuMemAllocAsync",
    "cuMemFreeAsync",
    "cuMemFree_v2",
];

struct Capture {
    stream: usize,
    mode: u32,
    thread: std::thread::ThreadId,
    invalid: bool,
    work: Vec<Work>,
    kernels: Vec<Launched>,
}

/// A function, its module, and what it touches.
type Launched = (usize, usize, Vec<Touch>);

#[repr(C)]
#[derive(Clone, Copy)]
struct IpcHandle([usize; 8]);

impl Capture {
    fn forbids(&self, call: &str) -> bool {
        let own = self.thread == std::thread::current().id() && self.mode != RELAXED;
        let binds = match CAPTURE_MODE.get() {
            GLOBAL => own || self.mode == GLOBAL,
            RELAXED => false,
            _ => own,
        };
        ["cuCtxSynchronize", "cuCtxRecordEvent"].contains(&call)
            || (binds && UNSAFE_IN_CAPTURE.contains(&call))
    }
}

#[derive(Default)]
struct Driver {
    machine: Machine,
    handles: usize,
    calls: u64,
    /// Records of events that a thread can sleep on, each of which a real GPU answers with an interrupt.
    interrupts: u64,
    version: i32,
    /// How many polls of an event it takes to get its work done.
    patience: u32,
    /// Whether a copy reads ordinary memory when it runs, and not during its call.
    reaches_any_memory: bool,
    stream_polls: u32,
    capture: Option<Capture>,
    /// A graph and its executable form share a handle.
    graphs: HashMap<usize, (Vec<Work>, Vec<Launched>)>,
    /// The kernels of the call in progress, for the Sanitizer API.
    launched: Vec<Launched>,
    /// Events whose records have not been submitted, and the one that is shared.
    held: Vec<usize>,
    shared: usize,
    spare_events: Vec<usize>,
    failing: std::ops::Range<u64>,
    /// A handle of either is its place here, plus 1.
    modules: Vec<String>,
    functions: Vec<Function>,
}

static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(|| {
    let failing =
        setting("fail_call").map_or(0..0, |call| call as u64..call as u64 + 1);
    let version = setting("version").unwrap_or(12_050) as i32;
    Mutex::new(Driver {
        handles: 1000,
        version,
        patience: 3,
        reaches_any_memory: false,
        failing,
        ..Driver::default()
    })
});

// Read once, because waits and records are frequent.
static BATCHING: LazyLock<bool> = LazyLock::new(|| has("batching"));
static REUSES_EVENTS: LazyLock<bool> = LazyLock::new(|| has("reuses_events"));

thread_local! {
    static CONTEXT: Cell<usize> = const { Cell::new(0) };
    static CAPTURE_MODE: Cell<u32> = const { Cell::new(GLOBAL) };
    static THREAD: Cell<usize> = const { Cell::new(0) };
}

fn driver() -> MutexGuard<'static, Driver> {
    DRIVER.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn has_kernels() -> bool {
    driver().machine.has_kernels(CONTEXT.get())
}

fn limit(on_device: bool) -> usize {
    setting(if on_device { "device_memory" } else { "pinned_memory" })
        .unwrap_or(8 << 30)
}

impl Driver {
    fn handle(&mut self) -> usize {
        self.handles += 16;
        self.handles
    }

    fn context(&self) -> Result<usize, Status> {
        Some(CONTEXT.get()).filter(|&context| context != 0).ok_or(INVALID_CONTEXT)
    }

    /// Handles 0 and 1 mean the context's legacy stream, and 2 the thread's own.
    fn stream(&mut self, handle: usize) -> Result<usize, Status> {
        if handle > 2 {
            return self
                .machine
                .streams
                .contains_key(&handle)
                .then_some(handle)
                .ok_or(INVALID_HANDLE);
        }
        if THREAD.get() == 0 {
            THREAD.set(self.handle());
        }
        let (context, legacy) = (self.context()?, handle < 2);
        let id = context + if legacy { 0 } else { THREAD.get() };
        let stream = self.machine.streams.entry(id).or_default();
        (stream.context, stream.legacy, stream.blocking) = (context, legacy, !legacy);
        Ok(id)
    }

    fn new_stream(&mut self, flags: u32) -> Result<usize, Status> {
        let (context, handle) = (self.context()?, self.handle());
        let stream = self.machine.streams.entry(handle).or_default();
        (stream.context, stream.blocking) = (context, flags & 1 == 0);
        Ok(handle)
    }

    fn function(&self, handle: usize) -> Result<&Function, Status> {
        self.functions.get(handle.wrapping_sub(1)).ok_or(INVALID_HANDLE)
    }

    fn event(&mut self, handle: usize) -> Result<&mut Event, Status> {
        self.machine.events.get_mut(&handle).ok_or(INVALID_HANDLE)
    }

    fn room(&self, on_device: bool, bytes: usize) -> Result<(), Status> {
        self.context()?;
        let fits =
            self.machine.used(on_device).saturating_add(bytes) <= limit(on_device);
        fits.then_some(()).ok_or(OUT_OF_MEMORY)
    }

    fn allocate(&mut self, kind: Memory, bytes: usize) -> Result<usize, Status> {
        self.room(kind == Memory::Device, bytes)?;
        Ok(if bytes == 0 { 0 } else { self.machine.allocate(kind, bytes) })
    }

    fn enqueue(&mut self, stream: usize, work: Work) -> Result<(), Status> {
        if let Some(capture) = self.capture_of(stream) {
            capture.work.push(work);
            return Ok(());
        }
        let stream = self.stream(stream)?;
        self.machine.enqueue(stream, work);
        Ok(())
    }

    fn capture_of(&mut self, stream: usize) -> Option<&mut Capture> {
        self.capture.as_mut().filter(|capture| capture.stream == stream)
    }

    /// With `batching`, an event's time is when it was submitted, and not before.
    fn flush(&mut self) {
        for handle in std::mem::take(&mut self.held) {
            if handle == self.shared {
                habits::announce_shared_event(true);
            }
            if let Ok(event) = self.event(handle) {
                event.submitted = Some(Instant::now());
            }
        }
    }

    fn drain(&mut self, stream: usize) -> Result<(), Status> {
        self.flush();
        let stream = self.stream(stream)?;
        self.machine.enqueue(stream, Work::Nothing);
        self.machine.run_to(self.machine.end_of(stream));
        Ok(())
    }

    /// # Safety
    /// `from` must be readable for `bytes`.
    unsafe fn upload(
        &mut self,
        to: usize,
        from: usize,
        bytes: usize,
        stream: usize,
    ) -> Result<(), Status> {
        self.machine.require(to, bytes)?;
        let work = if bytes == 0 {
            Work::Nothing
        } else if self.reaches_any_memory
            || self.machine.knows(from, bytes)
            || self.capture_of(stream).is_some()
        {
            Work::Copy { to, from, bytes }
        } else {
            // SAFETY: the caller's promise.
            let data = unsafe { std::slice::from_raw_parts(from as *const u8, bytes) };
            Work::Write { to, data: data.to_vec() }
        };
        self.enqueue(stream, work)
    }
}

/// While it is shut, the calls that wait for a real GPU do not return.
static GATE_SHUT: AtomicBool = AtomicBool::new(false);

fn pass_gate(call: &str) {
    while GATE_SHUT.load(SeqCst)
        && (call == "cuMemFreeHost" || call.ends_with("Synchronize"))
    {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Each function counts as a call and can be the one that fails, before it has effect.
macro_rules! entry_points {
    ($driver:ident; $($name:ident($($argument:ident: $type:ty),*) $body:block)*) => {
        /// CUPTI numbers each function by its place here.
        pub const NAMES: &[&str] = &[$(concat!(stringify!($name), "\0")),*];
        $(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($argument: $type),*) -> Status {
                #[repr(C)]
                struct Parameters { $($argument: $type,)* _end: usize }
                let parameters = Parameters { $($argument,)* _end: 0 };
                #[allow(unused_unsafe, unused_variables, clippy::macro_metavars_in_unsafe)]
                call(stringify!($name), (&raw const parameters).cast(), &mut |$driver| {
                    // SAFETY: the pointers are as valid as the real function requires.
                    unsafe { $body };
                    Ok(())
                })
            }
        )*
    };
}

/// `parameters` is a struct of the call's arguments, and is a word long at least.
fn call(
    name: &str,
    parameters: *const (),
    body: &mut dyn FnMut(&mut Driver) -> Result<(), Status>,
) -> Status {
    if name == "cuInit" {
        cupti::inject();
    }
    let state = || {
        // SAFETY: a launch's first argument is its function.
        let function =
            (name == "cuLaunchKernel").then(|| unsafe { *parameters.cast::<usize>() });
        let symbol = function
            .and_then(|function| Some(driver().function(function).ok()?.name.as_ptr()));
        (CONTEXT.get(), symbol.unwrap_or_default())
    };
    static CALLS: AtomicU32 = AtomicU32::new(1);
    let (mut scratch, correlation) = (0, CALLS.fetch_add(1, SeqCst));
    cupti::announce(name, parameters, (&mut scratch, correlation), None, state);
    pass_gate(name);
    let mut run = |driver: &mut Driver| {
        driver.calls += 1;
        if driver.failing.contains(&driver.calls) {
            return Err(INJECTED);
        }
        if let Some(capture) = driver.capture.as_mut().filter(|one| one.forbids(name)) {
            capture.invalid = true;
            return Err(CAPTURE_UNSUPPORTED);
        }
        body(driver)
    };
    let (status, launched) = {
        let driver = &mut driver();
        (run(driver).err().unwrap_or(0), std::mem::take(&mut driver.launched))
    };
    for (function, module, touches) in launched {
        sanitizer::launch(function, module, name == "cuGraphLaunch", &touches);
    }
    if name == "cuModuleLoadData" && status == 0 {
        // SAFETY: its first argument is where it has put the module.
        sanitizer::loaded(CONTEXT.get(), unsafe {
            **parameters.cast::<*const usize>()
        });
    }
    if name == "cuEventDestroy_v2" && *REUSES_EVENTS {
        std::thread::sleep(Duration::from_millis(400));
    }
    activity::add(correlation, || {
        let is_upload = name.starts_with("cuMemcpyHtoD");
        if is_upload || name.starts_with("cuMemcpyDtoH") {
            // SAFETY: a copy's first arguments are its target, its source and its size.
            let [to, from, bytes] = unsafe { *parameters.cast::<[usize; 3]>() };
            let is_pinned =
                driver().machine.knows(if is_upload { from } else { to }, bytes);
            return Some(activity::Work::Copy { is_upload, is_pinned, bytes });
        }
        (name == "cuLaunchKernel").then(|| activity::Work::Kernel(state().1))
    });
    cupti::announce(name, parameters, (&mut scratch, correlation), Some(status), state);
    status
}

entry_points! { d;
    cuInit(_flags: u32) {
        std::thread::sleep(Duration::from_secs(setting("init_seconds").unwrap_or(0) as u64));
        if setting("abort") == Some(1) { std::process::abort() }
        if setting("devices") == Some(0) { return Err(NO_DEVICE) }
        setting("init").map_or(Ok(()), |code| Err(code as Status))?
    }
    cuDriverGetVersion(out: *mut i32) { *out = d.version }
    cuGetProcAddress_v2(name: *const c_char, out: *mut usize, _version: i32, _flags: u64, _status: usize) {
        if CStr::from_ptr(name) != c"cuCtxRecordEvent" { return Err(NOT_SUPPORTED) }
        *out = cuCtxRecordEvent as *const () as usize
    }
    cuDeviceGetCount(out: *mut i32) { *out = setting("devices").unwrap_or(2) as i32 }
    cuDeviceGet(out: *mut i32, ordinal: i32) { *out = ordinal }
    cuDeviceGetName(out: *mut c_char, _room: i32, _device: i32) {
        out.copy_from(NAME.as_ptr(), NAME.count_bytes() + 1)
    }
    cuDeviceGetUuid_v2(out: *mut u128, device: i32) { out.write_unaligned(setting("box").unwrap_or(1) as u128 * 16 + device as u128) }
    cuDeviceGetUuid(out: *mut u128, device: i32) { out.write_unaligned(setting("box").unwrap_or(1) as u128 * 16 + device as u128) }
    cuDeviceTotalMem_v2(out: *mut usize, _device: i32) { *out = limit(true) }
    cuDeviceGetAttribute(out: *mut i32, attribute: i32, device: i32) {
        *out = match attribute {
            16 => 2, // Multiprocessors.
            18 => has("integrated").into(),
            33 => device, // The PCI bus.
            40 => setting("copy_engines").unwrap_or(2) as i32,
            41 => 1, // Unified addressing.
            86 => has("coherent").into(),
            99 => (!has("no_registering")).into(),
            100 => d.reaches_any_memory.into(),
            115 => 1, // Memory pools.
            _ => 0,
        }
    }
    cuDevicePrimaryCtxRetain(out: *mut usize, device: i32) {
        habits::claim_device()?;
        *out = (device as usize + 1) << 40
    }
    cuDevicePrimaryCtxRelease_v2(_device: i32) {}
    cuCtxCreate_v3(out: *mut usize, _limits: usize, _count: i32, _flags: u32, _device: i32) {
        *out = d.handle() << 40;
        CONTEXT.set(*out)
    }
    cuCtxDestroy_v2(_context: usize) {}
    cuCtxGetCurrent(out: *mut usize) { *out = CONTEXT.get() }
    cuCtxSetCurrent(context: usize) { CONTEXT.set(context) }
    cuCtxSynchronize() { let context = d.context()?; d.flush(); d.machine.run_all(context) }
    cuCtxGetStreamPriorityRange(least: *mut i32, greatest: *mut i32) { (*least, *greatest) = (0, -5) }

    cuMemGetInfo_v2(free: *mut usize, total: *mut usize) {
        (*free, *total) = (limit(true) - d.machine.used(true), limit(true))
    }
    cuMemAlloc_v2(out: *mut usize, bytes: usize) { *out = d.allocate(Memory::Device, bytes)? }
    cuMemAllocAsync(out: *mut usize, bytes: usize, _stream: usize) {
        *out = d.allocate(Memory::Device, bytes)?
    }
    cuMemFree_v2(start: usize) { d.machine.free(Memory::Device, start)? }
    cuMemFreeAsync(start: usize, stream: usize) {
        if start != 0 { d.enqueue(stream, Work::Free(start))? }
    }
    cuMemHostAlloc(out: *mut usize, bytes: usize, _flags: u32) {
        *out = d.allocate(Memory::Pinned, bytes)?
    }
    cuMemFreeHost(start: usize) { d.context()?; d.machine.free(Memory::Pinned, start)? }
    cuMemHostRegister_v2(start: usize, bytes: usize, _flags: u32) {
        if has("no_registering") { return Err(NOT_SUPPORTED) }
        d.room(false, bytes)?;
        if bytes == 0 { return Err(INVALID_VALUE) }
        d.machine.register(start, bytes)?
    }
    cuMemHostUnregister(start: usize) { d.context()?; d.machine.free(Memory::Registered, start)? }

    cuMemHostGetDevicePointer_v2(out: *mut usize, address: usize, _flags: u32) {
        if !d.machine.knows(address, 1) { return Err(INVALID_VALUE) }
        *out = address
    }
    cuPointerGetAttributes(_count: u32, _questions: usize, answers: *const *mut u32, address: usize) {
        // The memory type only: 1 is the host's pinned memory, and 0 is unknown.
        **answers = d.machine.knows(address, 1).into()
    }

    cuMemsetD8Async(to: usize, value: u8, bytes: usize, stream: usize) {
        d.machine.require(to, bytes)?;
        if bytes > 0 { d.enqueue(stream, Work::Set { to, value, bytes })? }
    }
    cuMemcpyHtoDAsync_v2(to: usize, from: usize, bytes: usize, stream: usize) {
        d.upload(to, from, bytes, stream)?
    }
    cuMemcpyHtoD_v2(to: usize, from: usize, bytes: usize) {
        // From pageable memory it returns once the data is staged, not once it has arrived.
        d.drain(0)?;
        d.upload(to, from, bytes, 0)?;
        if d.machine.knows(from, bytes) { d.drain(0)? }
    }
    cuMemcpyDtoHAsync_v2(to: usize, from: usize, bytes: usize, stream: usize) {
        d.machine.require(from, bytes)?;
        if bytes > 0 {
            d.enqueue(stream, Work::Copy { to, from, bytes })?;
            if !d.machine.knows(to, bytes) && d.capture_of(stream).is_none() { d.drain(stream)? }
        }
    }
    cuMemcpyDtoH_v2(to: usize, from: usize, bytes: usize) {
        d.machine.require(from, bytes)?;
        d.enqueue(0, Work::Copy { to, from, bytes })?;
        d.drain(0)?
    }
    cuMemcpyDtoDAsync_v2(to: usize, from: usize, bytes: usize, stream: usize) {
        d.machine.require(to, bytes)?;
        d.machine.require(from, bytes)?;
        if bytes > 0 { d.enqueue(stream, Work::Copy { to, from, bytes })? }
    }
    cuMemcpyPeerAsync(to: usize, _there: usize, from: usize, _here: usize, bytes: usize, stream: usize) {
        d.machine.require(from, bytes)?;
        d.enqueue(stream, Work::Copy { to, from, bytes })?
    }
    cuMemcpy2DAsync_v2(copy: *const [usize; 16], stream: usize) {
        // Host to device only. These are the fields of CUDA_MEMCPY2D, a word each.
        let [_, _, _, from, _, _, from_pitch, _, _, _, _, to, _, to_pitch, width, rows] = *copy;
        for row in 0..rows {
            d.upload(to + row * to_pitch, from + row * from_pitch, width, stream)?
        }
    }

    cuStreamCreate(out: *mut usize, flags: u32) { *out = d.new_stream(flags)? }
    cuStreamCreateWithPriority(out: *mut usize, flags: u32, _priority: i32) {
        *out = d.new_stream(flags)?
    }
    cuStreamGetPriority(_stream: usize, out: *mut i32) { *out = 0 }
    cuStreamBeginCapture_v2(stream: usize, mode: u32) {
        let thread = std::thread::current().id();
        d.capture = Some(Capture { stream, mode, thread, invalid: false, work: Vec::new(), kernels: Vec::new() })
    }
    cuStreamEndCapture(_stream: usize, graph: *mut usize) {
        *graph = 0;
        let capture = d.capture.take().ok_or(INVALID_VALUE)?;
        if capture.invalid { return Err(CAPTURE_INVALIDATED) }
        *graph = d.handle();
        d.graphs.insert(*graph, (capture.work, capture.kernels));
    }
    cuGraphCreate(out: *mut usize, _flags: u32) { *out = d.handle(); d.graphs.insert(*out, Default::default()); }
    cuGraphAddEmptyNode(_node: usize, _graph: usize, _after: usize, _count: usize) {}
    cuGraphInstantiateWithFlags(out: *mut usize, graph: usize, _flags: u64) { *out = graph }
    cuGraphLaunch(graph: usize, stream: usize) {
        let all;
        (all, d.launched) = d.graphs.get(&graph).ok_or(INVALID_HANDLE)?.clone();
        for work in all { d.enqueue(stream, work)? }
    }
    cuGraphExecDestroy(graph: usize) { d.graphs.remove(&graph); }
    cuGraphDestroy(_graph: usize) {}
    cuStreamIsCapturing(stream: usize, out: *mut u32) {
        if stream < 2 && d.capture_of(2).is_some() { return Err(CAPTURE_IMPLICIT) }
        *out = d.capture_of(stream).is_some().into()
    }
    cuThreadExchangeStreamCaptureMode(mode: *mut u32) { *mode = CAPTURE_MODE.replace(*mode) }
    cuStreamDestroy_v2(stream: usize) { d.stream(stream)?; }
    cuStreamSynchronize(stream: usize) { d.drain(stream)? }
    cuStreamQuery(stream: usize) {
        // Enough polls do the work, as for an event.
        let own = d.stream(stream)?;
        d.stream_polls += u32::from(!d.machine.reached(d.machine.end_of(own)));
        if d.stream_polls % 3 == 0 { d.machine.run_to(d.machine.end_of(own)) }
        if !d.machine.reached(d.machine.end_of(own)) { return Err(NOT_READY) }
    }
    cuStreamWaitEvent(stream: usize, event: usize, _flags: u32) {
        if let Some(mark) = d.event(event)?.mark { d.enqueue(stream, Work::Wait(mark))? }
    }

    cuEventCreate(out: *mut usize, flags: u32) {
        let event = Event { context: d.context()?, timed: flags & 2 == 0, flags, ..Event::default() };
        *out = d.spare_events.pop().unwrap_or_else(|| d.handle());
        d.machine.events.insert(*out, event);
    }
    cuEventDestroy_v2(event: usize) {
        if d.machine.events.remove(&event).is_none() { d.machine.violations += 1 }
        d.spare_events.extend(REUSES_EVENTS.then_some(event))
    }
    cuEventRecord(event: usize, stream: usize) {
        let stream = d.stream(stream)?;
        if d.event(event)?.context != d.machine.streams[&stream].context {
            return Err(INVALID_HANDLE);
        }
        d.machine.enqueue(stream, Work::Stamp { event });
        if *BATCHING { d.held.push(event) }
        d.interrupts += u64::from(d.event(event)?.flags & 1);
        let mark = d.machine.end_of(stream);
        let event = d.event(event)?;
        (event.mark, event.polls) = (Some(mark), 0)
    }
    cuCtxRecordEvent(context: usize, event: usize) {
        let mark = d.machine.join_all(context);
        let event = d.event(event)?;
        (event.mark, event.polls) = (Some(mark), 0)
    }
    cuEventSynchronize(event: usize) {
        if event == OPENED { habits::await_shared_event(); return Ok(()) }
        d.flush();
        if let Some(mark) = d.event(event)?.mark { d.machine.run_to(mark) }
    }
    cuEventQuery(event: usize) {
        if event == OPENED { return Err(NOT_READY) }
        d.flush();
        let patience = d.patience;
        let event = d.event(event)?;
        event.polls += 1;
        // Enough polls do the work, or a polling loop would never end.
        let (patient, Some(mark)) = (event.polls >= patience, event.mark) else { return Ok(()) };
        if patient { d.machine.run_to(mark) }
        if !d.machine.reached(mark) { return Err(NOT_READY) }
    }
    cuEventElapsedTime(out: *mut f32, start: usize, end: usize) {
        let mut time = |event| {
            let event = d.event(event)?;
            event.submitted.or(event.fired).filter(|_| event.timed).ok_or(INVALID_HANDLE)
        };
        *out = time(end)?.saturating_duration_since(time(start)?).as_secs_f32() * 1e3
    }
    cuIpcGetEventHandle(_out: usize, event: usize) {
        if !*BATCHING && !has("exclusive") { return Err(NOT_SUPPORTED) }
        // Untimed and interprocess.
        if d.event(event)?.flags & 6 != 6 { return Err(INVALID_HANDLE) }
        d.shared = event;
        habits::announce_shared_event(false)
    }
    // The bytes are not really shared.
    cuIpcGetMemHandle(out: *mut IpcHandle, start: usize) { out.write_unaligned(IpcHandle([start; 8])) }
    cuIpcOpenMemHandle_v2(out: *mut usize, _handle: IpcHandle, _flags: u32) { *out = d.allocate(Memory::Device, 1 << 18)? }
    cuMemGetAddressRange_v2(start: *mut usize, bytes: *mut usize, address: usize) { (*start, *bytes) = (address, 1 << 18) }
    cuMemMap(start: usize, bytes: usize, _offset: usize, _handle: u64, _flags: u64) { d.machine.register(start, bytes)? }
    cuMemUnmap(start: usize, _bytes: usize) { d.machine.free(Memory::Registered, start)? }
    cuIpcOpenEventHandle(out: *mut usize) { *out = OPENED }

    cuModuleLoadData(out: *mut usize, ptx: *const c_char) {
        d.modules.push(CStr::from_ptr(ptx).to_string_lossy().into());
        *out = d.modules.len()
    }
    cuModuleUnload(_module: usize) {}
    cuModuleGetFunction(out: *mut usize, module: usize, name: *const c_char) {
        let ptx = d.modules.get(module.wrapping_sub(1)).ok_or(INVALID_HANDLE)?;
        d.functions.push(Function::new(ptx, module, CStr::from_ptr(name)));
        *out = d.functions.len()
    }
    cuFuncGetParamInfo(function: usize, index: usize, offset: *mut usize, size: *mut usize) {
        (*offset, *size) = *d.function(function)?.parameters.get(index).ok_or(INVALID_VALUE)?
    }
    cuFuncGetModule(out: *mut usize, function: usize) { *out = d.function(function)?.module }
    cuFuncGetName(out: *mut *const c_char, function: usize) { *out = d.function(function)?.name.as_ptr() }
    cuFuncGetAttribute(out: *mut i32, attribute: u32, _function: usize) { *out = if attribute == 6 { 90 } else { 0 } } // It is for Hopper.
    cuLaunchHostFunc(stream: usize, function: extern "C" fn(usize), data: usize) {
        d.enqueue(stream, Work::HostFunction(function, data))?
    }
    cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
        out: *mut i32, _function: usize, _threads: i32, _shared: usize, _flags: u32
    ) { *out = 1 }
    cuLaunchKernel(
        function: usize, blocks: u32, _y: u32, _z: u32, _i: u32, _j: u32, _k: u32, _shared: u32,
        stream: usize, arguments: *const *const usize, _extra: usize
    ) {
        let Function { kind, module, ref parameters, .. } = *d.function(function)?;
        let parameters = parameters.len();
        let all = kernels::work_of(&mut d.machine, (kind, parameters), blocks, arguments)?;
        let launched = (function, module, all.iter().flat_map(kernels::touches).collect());
        match d.capture_of(stream) {
            Some(capture) => capture.kernels.push(launched),
            None => d.launched.push(launched),
        }
        for work in all { d.enqueue(stream, work)? }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGetErrorString(
    status: Status,
    out: *mut *const c_char,
) -> Status {
    let text = match status {
        NO_DEVICE => c"the fake driver has no GPU",
        _ => c"reported by the fake driver",
    };
    // SAFETY: the caller passes a place for one pointer.
    unsafe { *out = text.as_ptr() };
    0
}

/// Makes `count` calls fail, after the next `spared` have worked.
#[unsafe(no_mangle)]
extern "C" fn fake_fail(spared: u64, count: u64) {
    let mut driver = driver();
    let first = driver.calls + spared + 1;
    driver.failing = first..first.saturating_add(count);
}

#[unsafe(no_mangle)]
extern "C" fn fake_shut_gate(shut: bool) {
    GATE_SHUT.store(shut, SeqCst);
}

#[unsafe(no_mangle)]
extern "C" fn fake_version(version: i32) {
    driver().version = version;
}

#[unsafe(no_mangle)]
extern "C" fn fake_reach_any_memory(reaches: bool) {
    driver().reaches_any_memory = reaches;
}

#[unsafe(no_mangle)]
extern "C" fn fake_patience(polls: u32) {
    driver().patience = polls;
}

/// Calls, violations, pinned bytes, the most pinned bytes since last asked, events and interrupts.
#[unsafe(no_mangle)]
extern "C" fn fake_counters(out: &mut [u64; 6]) {
    let Driver { machine, calls, interrupts, .. } = &mut *driver();
    let pinned = machine.used(false);
    let peak = std::mem::replace(&mut machine.peak_pinned, pinned);
    *out = [
        *calls,
        machine.violations,
        pinned as u64,
        peak as u64,
        machine.events.len() as u64,
        *interrupts,
    ];
}
