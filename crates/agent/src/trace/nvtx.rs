//! The program's NVTX ranges. NVTX loads the agent at its first call, which may be before CUDA's.

use super::{now, record};
use crate::fields::Fields;
use crate::libc;
use inflight_races::log::trace::HostKind;
use std::cell::RefCell;
use std::ffi::c_char;
use std::sync::{Mutex, PoisonError};

/// These libraries mark their own calls, which are not the program's steps.
const LIBRARIES: [&str; 9] = [
    "nccl", "cccl", "cub", "cudnn", "cufft", "cusparse", "cutensor", "tsl", "tensorrt",
];
const LIBRARY_DOMAIN: usize = 1;
const OWN_DOMAIN: usize = 2;
const MOST_OPEN: usize = 1024;

/// Its name and start.
type Range = (Vec<u8>, u64);

thread_local!(static PUSHED: RefCell<Vec<Range>> = const { RefCell::new(Vec::new()) });
/// Ranges that any thread may end. Each is known by its start.
static STARTED: Mutex<Vec<Range>> = Mutex::new(Vec::new());

/// # Safety
/// NVTX calls it, with its function for finding its tables.
#[cfg_attr(not(test), unsafe(export_name = "InitializeInjectionNvtx2"))]
unsafe extern "C" fn initialize(export_table: extern "C" fn(u32) -> Fields) -> i32 {
    const CALLBACKS: u32 = 1;
    const CORE: u32 = 1;
    const CORE2: u32 = 5;
    type Table = *const *mut *const ();
    let core = [
        (4, start_event as *const ()),
        (5, start_text as _),
        (7, end as _),
        (8, push_event as _),
        (9, push_text as _),
        (11, pop as _),
    ];
    let core2 = [
        (2, start_in as *const ()),
        (3, end_in as _),
        (4, push_in as _),
        (5, pop_in as _),
        (10, register as _),
        (12, create_domain as _),
    ];
    for (module, functions) in [(CORE, core), (CORE2, core2)] {
        let (mut table, mut size) = (std::ptr::null(), 0);
        // SAFETY: the types and places are those of nvtxTypes.h, and the table has `size` more.
        unsafe {
            let find: extern "C" fn(u32, &mut Table, &mut u32) -> i32 =
                std::mem::transmute(export_table(CALLBACKS).word(1));
            if find(module, &mut table, &mut size) != 0 {
                for (place, function) in
                    functions.into_iter().filter(|(place, _)| *place < size as usize)
                {
                    **table.add(place) = function;
                }
            }
        }
    }
    1
}

/// The text in an `nvtxEventAttributes_t`.
fn message(attributes: Fields) -> *const c_char {
    const ASCII: u32 = 1;
    const REGISTERED: u32 = 3;
    let has_text =
        attributes.address() != 0 && matches!(attributes.int(8), ASCII | REGISTERED);
    if has_text { attributes.word(5) as *const c_char } else { std::ptr::null() }
}

fn open(name: *const c_char) -> Option<Range> {
    // SAFETY: NVTX's callers give text that ends in NUL, or null.
    now().map(|start| (unsafe { libc::bytes(name) }.to_vec(), start))
}

fn add(all: &mut Vec<Range>, range: Range) {
    all.drain(..all.len().saturating_sub(MOST_OPEN));
    all.push(range);
}

fn close(range: Option<Range>) {
    if let Some((name, start)) = range {
        libc::keeping_errno(|| record(HostKind::Nvtx, &name, start, 0, 0));
    }
}

extern "C" fn push_text(name: *const c_char) -> i32 {
    // A range that began before the recording still has its pop, but that finds nothing.
    if let Some(range) = open(name) {
        let _ = PUSHED.try_with(|all| add(&mut all.borrow_mut(), range));
    }
    0
}

extern "C" fn pop() -> i32 {
    if now().is_some() {
        close(PUSHED.try_with(|all| all.borrow_mut().pop()).ok().flatten());
    }
    0
}

extern "C" fn start_text(name: *const c_char) -> u64 {
    open(name).map_or(0, |(name, start)| {
        add(&mut STARTED.lock().unwrap_or_else(PoisonError::into_inner), (name, start));
        start
    })
}

extern "C" fn end(id: u64) {
    if now().is_some() {
        let ended = STARTED
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .extract_if(.., |(_, start)| *start == id)
            .next();
        close(ended);
    }
}

extern "C" fn push_event(attributes: Fields) -> i32 {
    push_text(message(attributes))
}

extern "C" fn start_event(attributes: Fields) -> u64 {
    start_text(message(attributes))
}

extern "C" fn push_in(domain: usize, attributes: Fields) -> i32 {
    if domain == LIBRARY_DOMAIN { 0 } else { push_event(attributes) }
}

extern "C" fn pop_in(domain: usize) -> i32 {
    if domain == LIBRARY_DOMAIN { 0 } else { pop() }
}

extern "C" fn start_in(domain: usize, attributes: Fields) -> u64 {
    if domain == LIBRARY_DOMAIN { 0 } else { start_event(attributes) }
}

extern "C" fn end_in(_domain: usize, id: u64) {
    end(id)
}

/// The handle is a copy of the text.
extern "C" fn register(domain: usize, text: *const c_char) -> *const c_char {
    if domain == LIBRARY_DOMAIN || text.is_null() {
        c"".as_ptr()
    } else {
        // SAFETY: NVTX's callers give text that ends in NUL.
        unsafe { libc::strdup(text) }
    }
}

extern "C" fn create_domain(name: *const c_char) -> usize {
    // SAFETY: NVTX's callers give text that ends in NUL, or null.
    let name = unsafe { libc::bytes(name) };
    let is_its = |library: &&str| {
        name.get(..library.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(library.as_bytes()))
    };
    if LIBRARIES.iter().any(is_its) { LIBRARY_DOMAIN } else { OWN_DOMAIN }
}
