//! Keeps the agent's locks whole across a fork, and gets out of the child's way.

use super::{signals, state};
use crate::shared::{heap, os};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::Relaxed;

type Locks = (state::Locked, heap::Locked);

thread_local!(static FORKING: Cell<Option<ManuallyDrop<Locks>>> = const { Cell::new(None) });

/// The earliest handlers are the last to run before a fork. So the program's own, which may wait for
/// a thread that is in a CUDA call, have finished when these take the locks.
pub fn follow() {
    os::at_fork([before, after, in_child]);
}

extern "C" fn before() {
    if state::enter().is_some() {
        FORKING.set(Some(ManuallyDrop::new((state::lock(), heap::lock()))));
    }
}

extern "C" fn after() {
    drop(FORKING.take().map(ManuallyDrop::into_inner));
}

/// A child of a process that has started CUDA cannot use it.
extern "C" fn in_child() {
    state::IS_CHECKING.store(false, Relaxed);
    if let Some((locked, _heap)) = FORKING.take().map(ManuallyDrop::into_inner) {
        locked.agent.pages.unprotect_all();
    }
    signals::uninstall();
}
