//! Finds races, for `inflight check`.

mod calls;
mod decode;
mod faults;
mod findings;
mod follow;
mod forks;
mod kernels;
mod log;
mod memory;
mod origin;
mod pages;
mod signals;
mod state;
mod system_calls;
mod torch;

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

pub fn start(settings: &Settings) {
    let attach = || {
        if !settings.is_preloaded {
            return Err("LD_PRELOAD was changed on the way to it, and the check needs that variable".into());
        }
        python::find();
        kernels::signature::find_demangler();
        signals::install();
        follow::subscription::subscribe()?;
        follow::allocations::notice_libraries();
        Ok(())
    };
    match log::Log::create(&settings.folder) {
        Ok(log) => {
            state::start(log, settings.is_suppressing);
            attach().unwrap_or_else(|why: String| state::fail(&why));
        }
        Err(error) => settings.mark_unwritable(&error),
    }
}
