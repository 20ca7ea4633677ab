//! The library that `inflight check` and `inflight diagnose` put into a program. The dynamic loader preloads it, so that
//! it sees signal handlers and system calls. The driver then starts it, and it follows every CUDA
//! call through CUPTI. `docs/maintaining/agent.md` has the design.
#![cfg(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu"))]
#![cfg_attr(test, allow(dead_code, reason = "tests leave out the exported functions"))]

mod calls;
mod cupti;
mod driver;
mod faults;
mod fields;
mod findings;
mod follow;
mod heap;
mod kernels;
mod libc;
mod log;
mod memory;
mod origin;
mod pages;
mod python;
mod search;
mod signals;
mod stack;
mod state;
mod system_calls;
mod torch;
mod trace;

use inflight_races::log::trace::WINDOW_VARIABLE;
use inflight_races::log::{FOLDER_VARIABLE, LOADED};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static IS_PRELOADED: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

/// This runs in every process that the command starts, with or without CUDA.
extern "C" fn on_load() {
    libc::keeping_errno(|| {
        signals::resolve();
        system_calls::resolve();
        let Some(folder) = std::env::var_os(FOLDER_VARIABLE) else { return };
        let preloaded = std::env::var_os("LD_PRELOAD").unwrap_or_default();
        IS_PRELOADED.store(
            preloaded.to_string_lossy().contains(&*folder.to_string_lossy()),
            Relaxed,
        );
        let _ = std::fs::File::create_new(Path::new(&folder).join(LOADED));
        cupti::check_at_exit();
        state::follow_forks();
    });
}

fn start() -> Result<(), String> {
    if !IS_PRELOADED.load(Relaxed) {
        return Err("LD_PRELOAD was changed on the way to it, and the check needs that variable".into());
    }
    python::find();
    kernels::signature::find_demangler();
    signals::install();
    follow::subscribe()?;
    torch::attach();
    Ok(())
}

/// The driver calls this from `cuInit`. A process that cannot be checked runs on, and says why
/// in its log.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> i32 {
    if state::has_started() {
        return 1;
    }
    let _inside = state::Inside::enter();
    let Some(folder) = std::env::var_os(FOLDER_VARIABLE) else { return 1 };
    if let Ok(window) = std::env::var(WINDOW_VARIABLE) {
        trace::start(folder.as_ref(), &window);
        return 1;
    }
    match log::Log::create(folder.as_ref()) {
        Ok(log) => {
            if state::start(log)
                && let Err(why) = start()
            {
                state::fail(&why);
            }
        }
        Err(error) => log::mark_unwritable(folder.as_ref(), &error),
    }
    1
}
