//! The program's NVTX ranges. NVTX loads the agent at its first call, which may be before CUDA's.

use super::queue::{now, record};
use crate::shared::os;
use crate::sys::{cuda, libc};
use inflight_wire::events::{Host, HostKind};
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
unsafe extern "C" fn initialize(
    export_table: extern "C" fn(u32) -> *const cuda::NvtxExportTableCallbacks,
) -> i32 {
    let core = [
        (cuda::NVTX_CBID_CORE_RangeStartEx, start_event as *const ()),
        (cuda::NVTX_CBID_CORE_RangeStartA, start_text as _),
        (cuda::NVTX_CBID_CORE_RangeEnd, end as _),
        (cuda::NVTX_CBID_CORE_RangePushEx, push_event as _),
        (cuda::NVTX_CBID_CORE_RangePushA, push_text as _),
        (cuda::NVTX_CBID_CORE_RangePop, pop as _),
    ];
    let core2 = [
        (cuda::NVTX_CBID_CORE2_DomainRangeStartEx, start_in as *const ()),
        (cuda::NVTX_CBID_CORE2_DomainRangeEnd, end_in as _),
        (cuda::NVTX_CBID_CORE2_DomainRangePushEx, push_in as _),
        (cuda::NVTX_CBID_CORE2_DomainRangePop, pop_in as _),
        (cuda::NVTX_CBID_CORE2_DomainRegisterStringA, register as _),
        (cuda::NVTX_CBID_CORE2_DomainCreateA, create_domain as _),
    ];
    for (module, functions) in
        [(cuda::NVTX_CB_MODULE_CORE, core), (cuda::NVTX_CB_MODULE_CORE2, core2)]
    {
        let (mut table, mut size) = (std::ptr::null_mut(), 0);
        // SAFETY: the table has `size` places. NVTX casts each function back to the type of its place.
        unsafe {
            let find =
                (*export_table(cuda::NVTX_ETID_CALLBACKS)).GetModuleFunctionTable;
            if find.is_some_and(|find| find(module, &mut table, &mut size) != 0) {
                for (place, function) in
                    functions.into_iter().filter(|(place, _)| *place < size)
                {
                    *(*table.add(place as usize)).cast() = function;
                }
            }
        }
    }
    1
}

type Attributes<'a> = Option<&'a cuda::nvtxEventAttributes_t>;

fn message(attributes: Attributes) -> *const c_char {
    let kinds = [cuda::NVTX_MESSAGE_TYPE_ASCII, cuda::NVTX_MESSAGE_TYPE_REGISTERED];
    let with_text = attributes.filter(|one| kinds.contains(&(one.messageType as u32)));
    // SAFETY: a registered handle is text too, from `register`.
    with_text.map_or(std::ptr::null(), |one| unsafe { one.message.ascii })
}

fn open(name: *const c_char) -> Option<Range> {
    // SAFETY: NVTX's callers give text that ends in NUL, or null.
    now().map(|start| (unsafe { os::bytes(name) }.to_vec(), start))
}

fn add(all: &mut Vec<Range>, range: Range) {
    all.drain(..all.len().saturating_sub(MOST_OPEN));
    all.push(range);
}

fn close(range: Option<Range>) {
    if let Some((name, start)) = range {
        os::keeping_errno(|| record(&name, Host::new(HostKind::Nvtx, start)));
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

extern "C" fn push_event(attributes: Attributes) -> i32 {
    push_text(message(attributes))
}

extern "C" fn start_event(attributes: Attributes) -> u64 {
    start_text(message(attributes))
}

extern "C" fn push_in(domain: usize, attributes: Attributes) -> i32 {
    if domain == LIBRARY_DOMAIN { 0 } else { push_event(attributes) }
}

extern "C" fn pop_in(domain: usize) -> i32 {
    if domain == LIBRARY_DOMAIN { 0 } else { pop() }
}

extern "C" fn start_in(domain: usize, attributes: Attributes) -> u64 {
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
    let name = unsafe { os::bytes(name) };
    let is_its = |library: &&str| {
        name.get(..library.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(library.as_bytes()))
    };
    if LIBRARIES.iter().any(is_its) { LIBRARY_DOMAIN } else { OWN_DOMAIN }
}
