//! As much of the Sanitizer API as the agent uses. A patched launch marks its record as the real patches would.
#![allow(non_snake_case)]

use crate::cupti::{self, Callback};
use crate::habits::{has, setting};
use crate::machine::Status;
use std::cell::Cell;
use std::sync::Mutex;

const NOT_SUPPORTED: Status = 14;
const LAUNCH: u32 = 5;
const GRAPHS: u32 = 10;
const CHUNK_BYTES: usize = 1 << 21;

static PATCHED: Mutex<Vec<usize>> = Mutex::new(Vec::new());
thread_local!(static RECORD: Cell<usize> = const { Cell::new(0) });

/// Its start, its size, and 0 for a read, 1 for a write, 2 for an atomic or 3 for a tensor map.
pub type Touch = [usize; 3];

#[unsafe(no_mangle)]
extern "C" fn sanitizerSubscribe(
    handle: &mut usize,
    callback: Callback,
    _data: usize,
) -> Status {
    if has("no_sanitizer") || setting("cupti").is_some() {
        return NOT_SUPPORTED;
    }
    *handle = 1;
    cupti::subscribe_sanitizer(callback);
    0
}

#[unsafe(no_mangle)]
extern "C" fn sanitizerUnsubscribe(_handle: usize) -> Status {
    0
}

#[unsafe(no_mangle)]
extern "C" fn sanitizerEnableCallback(
    _on: u32,
    _handle: usize,
    _domain: u32,
    _id: u32,
) -> Status {
    0
}

#[unsafe(no_mangle)]
extern "C" fn sanitizerEnableDomain(_on: u32, _handle: usize, _domain: u32) -> Status {
    0
}

#[unsafe(no_mangle)]
extern "C" fn sanitizerGetCallbackState(
    is_on: &mut u32,
    _handle: usize,
    _domain: u32,
    _id: u32,
) -> Status {
    *is_on = cupti::sanitizer().is_some().into();
    0
}

#[unsafe(no_mangle)]
extern "C" fn sanitizerAddPatches(_image: usize, _context: usize) -> Status {
    0
}

#[unsafe(no_mangle)]
extern "C" fn sanitizerPatchInstructions(
    _kind: u32,
    _module: usize,
    _name: usize,
) -> Status {
    0
}

/// The real ones wait for the GPU, so the agent may call these only with no kernel queued. Another
/// thread's copy may slip in, since it cannot be waiting for a launch that the agent holds back.
#[unsafe(no_mangle)]
extern "C" fn sanitizerPatchModule(module: usize) -> Status {
    assert!(!crate::api::has_kernels());
    PATCHED.lock().unwrap().push(module);
    0
}

#[unsafe(no_mangle)]
extern "C" fn sanitizerUnpatchModule(module: usize) -> Status {
    assert!(!crate::api::has_kernels());
    PATCHED.lock().unwrap().retain(|&other| other != module);
    0
}

#[unsafe(no_mangle)]
extern "C" fn sanitizerSetLaunchCallbackData(
    _launch: usize,
    _function: usize,
    _stream: usize,
    record: usize,
) -> Status {
    RECORD.set(record);
    0
}

#[unsafe(no_mangle)]
extern "C" fn fake_patched_modules() -> usize {
    PATCHED.lock().unwrap().len()
}

pub fn loaded(context: usize, module: usize) {
    const RESOURCE: u32 = 3;
    if let Some(callback) = cupti::sanitizer() {
        // SAFETY: the data begins as the real data does.
        unsafe { callback(0, RESOURCE, 9, [context, module, 0, 0, 0].as_ptr().cast()) }
    }
}

/// # Safety
/// The record must be one that the agent has planned, in the fake driver's memory.
unsafe fn mark(record: *mut usize, [start, bytes, how]: Touch) {
    // SAFETY: the caller's promise. `crates/agent/kernels/patches.cu` has the layout.
    unsafe {
        let word = |at: usize| &mut *record.add(at);
        let plan = record.wrapping_byte_add(
            *((record as usize / CHUNK_BYTES * CHUNK_BYTES) as *const usize),
        );
        let (given, spare) = (*plan, *plan.add(1));
        if std::mem::replace(word(3), 2) == 0 {
            (0..given + spare).for_each(|at| {
                record.add(4 + 16 * at).copy_from(plan.add(4 + 16 * at), 4)
            });
        }
        *word(2) |= usize::from(how == 3);
        let (mut from, end) = (start, if how == 3 { start } else { start + bytes });
        while from < end {
            let spans = || (0..given + spare).map(|at| 4 + 16 * at);
            let holds =
                |&span: &usize| from.wrapping_sub(*word(span)) < *word(span + 1);
            let Some(span) =
                spans().find(holds).or_else(|| spans().find(|&span| *word(span) == 0))
            else {
                return;
            };
            *word(span) = if *word(span) == 0 {
                from / CHUNK_BYTES * CHUNK_BYTES
            } else {
                *word(span)
            };
            let ([base, size, shift, marks], totals) =
                (std::array::from_fn(|at| *word(span + at)), span + 4 + 4 * how);
            let (low, high) = (from - base, size.min(end - base));
            (*word(totals), *word(totals + 1)) =
                (!low.min(!*word(totals)), high.max(*word(totals + 1)));
            (*word(totals + 2), *word(totals + 3)) =
                (*word(totals + 2) + high - low, *word(totals + 3) | low | high);
            let marks = marks + how * (((size - 1) >> shift) / 64 + 1);
            (low >> shift..=(high - 1) >> shift)
                .for_each(|granule| *word(marks + granule / 64) |= 1 << (granule % 64));
            from = base + high;
        }
    }
}

/// Tells the subscriber of a launch, or of a graph's node. The record is marked at once.
pub fn launch(function: usize, module: usize, is_node: bool, touches: &[Touch]) {
    let Some(callback) = cupti::sanitizer() else { return };
    let mut node = [0; 48];
    // A node's data has four words before its launch's.
    (node[4 + 3], node[4 + 4]) = (module, function);
    let (domain, id, data) =
        if is_node { (GRAPHS, 4, &node[..]) } else { (LAUNCH, 1, &node[4..]) };
    // SAFETY: the data is laid out as the real data is.
    unsafe { callback(0, domain, id, data.as_ptr().cast()) };
    let record = RECORD.take();
    if record != 0 && PATCHED.lock().unwrap().contains(&module) {
        // SAFETY: the agent has given it.
        touches.iter().for_each(|&touch| unsafe { mark(record as *mut usize, touch) });
    }
}
