//! Queueing a copy, putting it after earlier work, and making sure that it is over.

use super::Error;
use super::capture::{Relaxed, require_not_capturing};
use super::context::{bind, require_context};
use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES;
use cudarc::driver::{
    CudaContext, CudaEvent, CudaStream, DriverError, SyncOnDrop, sys,
};
use std::ffi::c_void;
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{mem, ptr};

/// A wait spins for so long, which is about the shortest nap that the system gives.
const SPINNING: Duration = Duration::from_micros(50);
/// Then each nap is so small a part of the wait so far, up to a limit.
const NAPS: (u32, Duration) = (16, Duration::from_millis(1));

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Up,
    Down,
}

impl Direction {
    /// # Safety
    /// The stream's context must be bound. Both addresses must stay valid for `bytes`, and
    /// clear of conflicting accesses, until the copy has ended.
    pub unsafe fn queue(
        self,
        stream: &CudaStream,
        host: *mut u8,
        device: sys::CUdeviceptr,
        bytes: usize,
    ) -> Result<(), Error> {
        if bytes == 0 {
            return Ok(());
        }
        let (host, stream) = (host.cast(), stream.cu_stream());
        // SAFETY: the caller's promise.
        let status = unsafe {
            match self {
                Self::Up => sys::cuMemcpyHtoDAsync_v2(device, host, bytes, stream),
                Self::Down => sys::cuMemcpyDtoHAsync_v2(host, device, bytes, stream),
            }
        };
        Ok(status.result()?)
    }
}

/// That one handle names a different stream on every thread.
pub fn is_per_thread(stream: &CudaStream) -> bool {
    stream.cu_stream() as usize == 2
}

/// Orders `stream` after whatever could race with a copy in that `direction`, to or from a
/// buffer that `home` allocated. Returns whether that covers every other buffer too.
pub fn follow_users(
    stream: &CudaStream,
    home: &CudaStream,
    direction: Direction,
) -> Result<bool, Error> {
    let context = home.context();
    require_context(stream.context(), context)?;
    // cudarc remembers a buffer's last writer, but of its readers only the latest, and nothing
    // while no stream has been created. Whoever turns it off has promised to order their streams.
    let is_remembered =
        direction == Direction::Down && context.is_in_multi_stream_mode();
    if is_remembered || !context.is_event_tracking() {
        return follow_allocation(stream, home).map(|()| false);
    }
    require_not_capturing(home)?;
    require_not_capturing(&context.default_stream())?;
    let everything = context.new_event(None)?;
    match mark_context(&everything)? {
        true => stream.wait(&everything)?,
        false => context.synchronize().map_err(blame_capture)?,
    }
    Ok(true)
}

/// Allocation is itself queued work, and cudarc's tracking does not cover it.
fn follow_allocation(stream: &CudaStream, home: &CudaStream) -> Result<(), Error> {
    if is_per_thread(home) {
        // It may be another thread's. The legacy stream waits for every thread's.
        let legacy = home.context().default_stream();
        require_not_capturing(&legacy)?;
        stream.join(&legacy)?;
    } else if home != stream {
        // Waiting on a captured stream's event would draw `stream` into the capture.
        require_not_capturing(home)?;
        stream.join(home)?;
    }
    Ok(())
}

pub fn has_fired(event: &CudaEvent) -> Result<bool, DriverError> {
    let _relaxed = Relaxed::enter()?;
    bind(event.context())?;
    event.try_is_complete()
}

/// For any event. One that a thread could sleep on would slow every small copy by a fifth, and a
/// busy server by a quarter.
pub fn nap_until(event: &CudaEvent) -> Result<(), Error> {
    nap_after(SPINNING, event)
}

/// Spins for `spinning` first.
pub fn nap_after(spinning: Duration, event: &CudaEvent) -> Result<(), Error> {
    let start = Instant::now();
    while !has_fired(event)? {
        let waited = start.elapsed();
        if waited > spinning {
            std::thread::sleep((waited / NAPS.0).min(NAPS.1));
        }
    }
    Ok(())
}

/// Records `event` behind all the work that is queued in its context, on any stream. False before
/// CUDA 12.5. It spoils any capture in the context.
pub fn mark_context(event: &CudaEvent) -> Result<bool, Error> {
    type Record = unsafe extern "C" fn(sys::CUcontext, sys::CUevent) -> sys::CUresult;
    const SINCE: i32 = 12_050;
    static RECORD: OnceLock<Record> = OnceLock::new();
    let mut version = 0;
    // SAFETY: it writes one integer.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result()?;
    if version < SINCE {
        return Ok(false);
    }
    // By name, because cudarc has this function only if it is built for CUDA 12.5 or later.
    let record = match RECORD.get() {
        Some(record) => record,
        None => {
            let (name, mut found) = (c"cuCtxRecordEvent".as_ptr(), ptr::null_mut());
            // SAFETY: the name ends in a zero byte, and the answer is null or that function.
            let found = unsafe {
                sys::cuGetProcAddress_v2(name, &mut found, SINCE, 0, ptr::null_mut())
                    .result()?;
                mem::transmute::<*mut c_void, Option<Record>>(found)
            };
            let Some(found) = found else { return Ok(false) };
            RECORD.get_or_init(|| found)
        }
    };
    bind(event.context())?;
    // SAFETY: both handles are alive, and the event is the context's.
    unsafe { record(event.context().cu_ctx(), event.cu_event()) }
        .result()
        .map_err(blame_capture)?;
    Ok(true)
}

fn blame_capture(error: DriverError) -> Error {
    match error.0 {
        sys::CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED => Error::Capturing,
        _ => error.into(),
    }
}

/// For a use that ends before anyone else can have the buffer. Recording a read would make
/// cudarc forget the reader before it, which a later write still has to wait for.
pub fn unrecorded(read: SyncOnDrop) -> Option<SyncOnDrop> {
    if matches!(read, SyncOnDrop::Record(_)) {
        mem::forget(read);
        return None;
    }
    Some(read)
}

/// Whether the driver would use this memory after a copy's call has returned. It takes the
/// bytes of ordinary memory, or delivers them, during the call.
pub fn is_reached_directly(address: u64) -> Result<bool, DriverError> {
    let mut question = sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    let mut kind = 0u32;
    let mut answer = (&raw mut kind).cast();
    // SAFETY: there is one question and room for its answer. The address is only looked up.
    unsafe { sys::cuPointerGetAttributes(1, &mut question, &mut answer, address) }
        .result()?;
    Ok(kind != 0)
}

/// Whether this GPU could use ordinary memory after a copy's call has returned, as one that shares the CPU's page tables can.
pub fn reaches_any_memory(context: &CudaContext) -> Result<bool, DriverError> {
    Ok(context
        .attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES)?
        != 0)
}
