//! Turns each driver call into the checker's terms. Work counts as queued when its call returns.
//! A wait covers what was queued when its call began.

mod allocations;
mod copies;
mod graphs;
mod host_functions;
mod order;
mod subscription;

pub use subscription::subscribe;

use crate::calls::{Call, GraphCall, Kind, OrderCall};
use crate::fields::Fields;
use crate::kernels::{self, Launch};
use crate::origin::{self, Origin};
use crate::pages::Holder;
use crate::stack::Stack;
use crate::state::{self, Agent};
use crate::torch;
use inflight_races::log::Action;
use inflight_races::{Clock, Stream, Work};
use std::cell::Cell;
use std::ffi::c_char;
use std::mem::ManuallyDrop;

pub struct Invocation {
    pub call: Call,
    pub fields: Fields,
    pub context: usize,
    /// The kernel's name, for a launch.
    pub symbol: *const c_char,
}

impl Invocation {
    /// The handle that means this stream in any function, with or without a suffix.
    pub fn handle(&self, handle: usize) -> usize {
        const PER_THREAD: usize = 2;
        if handle == 0 && self.call.is_per_thread { PER_THREAD } else { handle }
    }

    /// The stream in this argument.
    fn stream(&self, agent: &Agent, index: usize) -> Stream {
        agent.stream(self.handle(self.fields.word(index)), self.context)
    }

    /// Not for use under the lock, since it takes the stack.
    fn origin(&self, action: Action) -> Origin {
        Origin {
            operator: torch::operator(),
            ..Origin::new(action, self.call.name, Stack::of_call())
        }
    }
}

/// What a call's entry leaves for its exit.
enum Pending {
    Wait(Clock),
    Launch(Launch),
    HostFunction(Work),
}

thread_local! {
    // With no destructor, since CUDA is still called while a thread ends.
    static PENDING: Cell<ManuallyDrop<Option<Pending>>> = const { Cell::new(ManuallyDrop::new(None)) };
    static IS_IN_DRIVER: Cell<bool> = const { Cell::new(false) };
    static HOLDS_PAGES: Cell<bool> = const { Cell::new(false) };
}

fn swap_pending(new: Option<Pending>) -> Option<Pending> {
    ManuallyDrop::into_inner(PENDING.replace(ManuallyDrop::new(new)))
}

/// The driver reads a small pinned source itself. If this thread is in a driver call, this returns
/// who is to hold such pages open until the call ends.
pub fn holder() -> Option<Holder> {
    IS_IN_DRIVER.get().then(|| {
        HOLDS_PAGES.set(true);
        Holder::DriverCall(origin::thread())
    })
}

pub fn enter(invocation: &Invocation) {
    IS_IN_DRIVER.set(true);
    swap_pending(match invocation.call.kind {
        Kind::Order(call @ (OrderCall::DestroyStream | OrderCall::DestroyEvent)) => {
            order::destroy(invocation, call);
            None
        }
        Kind::Graph(call @ (GraphCall::Destroy | GraphCall::DestroyExecutable)) => {
            graphs::destroy(invocation.fields.word(0), call);
            None
        }
        Kind::Order(call) => order::awaited(invocation, call).map(Pending::Wait),
        Kind::Memory(call) => allocations::before(invocation, call).map(Pending::Wait),
        Kind::Launch | Kind::LaunchCooperative | Kind::LaunchWithConfig => {
            Launch::prepare(invocation).map(Pending::Launch)
        }
        Kind::HostFunction => {
            host_functions::before(invocation).map(Pending::HostFunction)
        }
        _ => None,
    });
}

pub fn exit(invocation: &Invocation, succeeded: bool) {
    match (swap_pending(None), invocation.call.kind) {
        (Some(Pending::HostFunction(work)), _) => {
            host_functions::after(invocation, &work)
        }
        (Some(Pending::Launch(launch)), _) => launch.finish(succeeded),
        (_, Kind::Graph(call)) => graphs::after(invocation, call, succeeded),
        _ if !succeeded => {}
        (Some(Pending::Wait(ended)), _) => state::with(|agent| agent.learn(&ended)),
        (_, Kind::Order(call)) => order::after(invocation, call),
        (_, Kind::Memory(call)) => allocations::after(invocation, call),
        (_, Kind::Copy { shape, is_async }) => {
            copies::copy(invocation, shape, is_async)
        }
        (_, Kind::Memset { element, has_rows, is_async }) => {
            copies::memset(invocation, element, has_rows, is_async)
        }
        (_, Kind::LoadModule) => {
            kernels::load_module(invocation.fields.word(1) as *const c_char)
        }
        (_, Kind::UnloadModule) => state::with(|agent| agent.kernels.forget_handles()),
        (_, Kind::Unmodelled) => {
            state::with(|agent| agent.findings.unmodelled(invocation.call.name))
        }
        _ => {}
    }
    IS_IN_DRIVER.set(false);
    if HOLDS_PAGES.take() {
        state::with(|agent| agent.pages.let_go(Holder::DriverCall(origin::thread())));
    }
}

/// Its work ends, and its memory and handles may be used again.
pub fn destroy_context(context: usize) {
    state::with(|agent| {
        agent.kernels.samples.lose_context();
        agent.learn(&agent.checker.end_of_context(context));
        agent.checker.destroy_streams(|stream| stream.context() == context);
        agent.streams.retain(|_, stream| stream.context() != context);
        agent.memory.remove_context(context);
        agent.kernels.forget_handles();
    });
}
