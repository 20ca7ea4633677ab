//! Finds races, for `inflight check` and `inflight waits`.

mod accesses;
mod calls;
mod decode;
mod driver;
mod faults;
mod findings;
mod follow;
mod forks;
mod kernels;
mod labels;
mod log;
mod measure;
mod memory;
mod origin;
mod pages;
mod provoke;
mod sanitizer;
mod sharing;
mod signals;
mod state;
mod streams;
mod system_calls;
mod torch;
mod waits;

use crate::shared::settings::Settings;
use crate::shared::{loader, python};
pub use follow::subscription::lose_cupti;

pub fn on_load() {
    signals::resolve();
    system_calls::resolve();
    loader::clear_error();
    follow::subscription::check_at_exit();
    forks::follow();
}

pub fn start(settings: &'static Settings) {
    let attach = || {
        if !settings.is_preloaded {
            return Err("LD_PRELOAD was changed on the way to it, and the check needs that variable".into());
        }
        python::find();
        signals::install();
        follow::subscription::subscribe()?;
        follow::allocations::notice_libraries();
        Ok(())
    };
    let mut log = log::Log::new(settings);
    if log.open() {
        let program = std::env::current_exe().unwrap_or_default();
        log.append(&inflight_wire::log::Record::Program(
            program.to_string_lossy().into(),
        ));
        state::start(log, settings);
        attach().unwrap_or_else(|why: String| state::fail(&why));
    }
}

/// Decides all that waits for a kernel to end. For when the program, or one of its tests, is over.
fn conclude() {
    measure::finish();
    provoke::conclude();
}
