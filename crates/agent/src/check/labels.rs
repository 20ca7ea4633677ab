//! Which test or notebook cell is running. Its name is in the environment, so that children have it too.

use super::{forks, state};
use crate::shared::os;
use std::sync::Arc;

pub fn current() -> Arc<str> {
    std::env::var(inflight_wire::TEST_VARIABLE).unwrap_or_default().into()
}

/// The Python package calls this when it has changed the variable.
#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn inflight_next_test() {
    if let Some(_inside) = state::enter().filter(|_| !forks::is_child()) {
        os::keeping_errno(|| {
            super::conclude();
            let test = current();
            state::with(|agent| agent.findings.test = test);
        });
    }
}
