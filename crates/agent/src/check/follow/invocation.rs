//! What a driver call has besides its arguments.

use crate::check::origin::Origin;
use crate::check::pages::Holder;
use crate::check::state::{self, Agent};
use crate::check::torch::operators;
use crate::check::waits;
use crate::shared::inside;
use crate::shared::stack::Stack;
use inflight_races::Stream;
use inflight_wire::log::Action;
use std::cell::Cell;
use std::ffi::c_char;

pub struct Invocation {
    pub name: &'static str,
    /// Whether stream 0 means the thread's own.
    pub is_per_thread: bool,
    pub context: usize,
    /// The kernel's name for a launch, or null.
    pub symbol: *const c_char,
}

impl Invocation {
    /// The handle that means this stream in any function, with or without a suffix.
    pub fn handle(&self, handle: usize) -> usize {
        const PER_THREAD: usize = 2;
        if handle == 0 && self.is_per_thread { PER_THREAD } else { handle }
    }

    pub fn stream(&self, agent: &Agent, handle: usize) -> Stream {
        agent.streams.get(self.handle(handle), self.context)
    }

    /// Not for use under the lock, since it takes the stack.
    pub fn origin(&self, action: Action) -> Origin {
        Origin {
            operator: operators::running(),
            ..Origin::new(action, self.name, Stack::of_call())
        }
    }

    /// Only `inflight waits` needs to know where the host waits.
    pub fn origin_of_wait(&self, action: Action) -> Option<Origin> {
        waits::is_on().then(|| self.origin(action))
    }
}

thread_local! {
    static IS_IN_DRIVER: Cell<bool> = const { Cell::new(false) };
    static HOLDS_PAGES: Cell<bool> = const { Cell::new(false) };
}

/// The driver reads a small pinned source itself. If this thread is in a driver call, this returns
/// who is to hold such pages open until the call ends.
pub fn holder() -> Option<Holder> {
    IS_IN_DRIVER.get().then(|| {
        HOLDS_PAGES.set(true);
        Holder::DriverCall(inside::thread())
    })
}

pub fn enter_driver() {
    IS_IN_DRIVER.set(true);
}

pub fn leave_driver() {
    IS_IN_DRIVER.set(false);
    if HOLDS_PAGES.take() {
        state::with(|agent| agent.pages.let_go(Holder::DriverCall(inside::thread())));
    }
}
