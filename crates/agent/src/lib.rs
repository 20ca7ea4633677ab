//! The library that `inflight check` and `inflight diagnose` put into a program. The dynamic loader
//! preloads it, so that it stands in front of glibc. The driver then starts it, and it follows every
//! CUDA call through CUPTI.
//!
//! | Module | Holds |
//! |---|---|
//! | `check` | The half that finds races. Its state is one `Agent`, and it decodes each driver call into a `Call` |
//! | `record` | The half that times calls and kernels, into a `Queue` of events |
//! | `shared` | What both need: `Settings`, CUPTI's `Subscriber`, a call's `Stack`, and a `MappedFile` to write to |
//! | `sys` | Generated declarations for CUDA, glibc and CPython |
//!
//! Only this file knows both halves. `docs/maintaining/agent.md` has the rules that they keep.
#![cfg(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu"))]
#![cfg_attr(test, allow(dead_code, reason = "tests leave out the exported functions"))]

mod check;
mod record;
mod shared;
mod sys;

use shared::inside::Inside;
use shared::{cupti, environment, os, settings};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const HAS_PROFILER: &str = "it runs a profiler of its own, and CUPTI serves one tool at a time. Turn that profiler off, or diagnose the file that it writes";

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

/// This runs in every process that the command starts, with or without CUDA.
extern "C" fn on_load() {
    os::keeping_errno(|| {
        environment::on_load();
        check::on_load();
        settings::read();
    });
}

/// The driver calls this from `cuInit`. A process that cannot be followed runs on, and says why
/// in its file.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> i32 {
    static HAS_STARTED: AtomicBool = AtomicBool::new(false);
    if let Some(settings) = settings::get().filter(|_| !HAS_STARTED.swap(true, Relaxed))
    {
        let _inside = Inside::enter();
        match settings.window {
            Some(window) => record::start(settings, window),
            None => check::start(settings),
        }
    }
    1
}

/// A profiler calls this when it ends, and that ends every subscription.
#[cfg_attr(not(test), unsafe(export_name = "cuptiFinalize"))]
extern "C" fn finalize() -> u32 {
    check::lose_cupti();
    record::fail(HAS_PROFILER);
    // SAFETY: it takes nothing.
    unsafe { cupti::pass_on(c"cuptiFinalize", [0; 3]) }
}

/// # Safety
/// As for CUPTI's.
#[cfg_attr(not(test), unsafe(export_name = "cuptiSubscribe"))]
unsafe extern "C" fn subscribe(handle: usize, callback: usize, data: usize) -> u32 {
    record::fail(HAS_PROFILER);
    // SAFETY: the caller's promise.
    unsafe { cupti::pass_on(c"cuptiSubscribe", [handle, callback, data]) }
}

/// This takes the GPU's records from whoever had them.
///
/// # Safety
/// As for CUPTI's.
#[cfg_attr(not(test), unsafe(export_name = "cuptiActivityRegisterCallbacks"))]
unsafe extern "C" fn register(request: usize, complete: usize) -> u32 {
    record::fail(HAS_PROFILER);
    // SAFETY: the caller's promise.
    unsafe { cupti::pass_on(c"cuptiActivityRegisterCallbacks", [request, complete, 0]) }
}
