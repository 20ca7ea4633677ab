//! Times the driver's calls that queue work, wait for it, allocate or load code.

use super::{now, operators, record};
use crate::cupti::{CallbackData, DRIVER_API, Subscriber};
use crate::libc;
use inflight_races::log::trace::HostKind;
use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const STARTS: [&str; 18] = [
    "cuLaunch",
    "cuGraphLaunch",
    "cuGraphInstantiate",
    "cuMemcpy",
    "cuMemset",
    "cuMemAlloc",
    "cuMemFree",
    "cuMemHostAlloc",
    "cuMemHostRegister",
    "cuMemHostUnregister",
    "cuMemCreate",
    "cuMemRelease",
    "cuMemMap",
    "cuMemUnmap",
    "cuMemSetAccess",
    "cuModuleLoad",
    "cuLibraryLoad",
    "cuMemPrefetch",
];

/// By CUPTI's number for each function.
static NAMES: OnceLock<Vec<Option<&str>>> = OnceLock::new();

static HAS_LAUNCHED: AtomicBool = AtomicBool::new(false);

/// Since the recording began.
pub fn has_launched() -> bool {
    HAS_LAUNCHED.load(Relaxed)
}

pub fn enable(subscriber: Subscriber) -> Result<(), String> {
    let is_wanted = |name: &&str| {
        name.contains("Synchronize")
            || STARTS.iter().any(|start| name.starts_with(start))
    };
    subscriber.enable_calls(NAMES.get_or_init(|| {
        subscriber.names().map(|name| name.filter(is_wanted)).collect()
    }))
}

/// # Safety
/// CUPTI calls it, with the data that its headers give for that domain.
pub unsafe extern "C" fn callback(
    _: usize,
    domain: u32,
    id: u32,
    data: *const CallbackData,
) {
    thread_local!(static BUSY: Cell<u64> = const { Cell::new(0) });
    let name = NAMES.get().and_then(|all| *all.get(id as usize)?);
    let Some(name) = name.filter(|_| domain == DRIVER_API) else { return };
    // SAFETY: the caller's promise.
    let (data, start) = unsafe { (&*data, &mut *(*data).scratch) };
    if data.is_exit == 0 {
        *start = now().unwrap_or(0);
        return;
    }
    libc::keeping_errno(|| {
        if name.starts_with("cuMemAlloc_") || name == "cuMemCreate" {
            // Python may import PyTorch after another library has started CUDA.
            operators::attach();
        }
        if *start == 0 {
            return;
        }
        if !name.starts_with("cuLaunch") {
            operators::keep_running_one();
        } else if !has_launched() {
            HAS_LAUNCHED.store(true, Relaxed);
        }
        let busy = name
            .starts_with("cuMemcpyHtoD")
            .then(libc::thread_cpu_time)
            .map_or(0, |time| time - BUSY.replace(time));
        record(HostKind::Call, name.as_bytes(), *start, data.correlation, busy);
    });
}
