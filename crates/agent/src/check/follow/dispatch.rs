//! Gives each call to the part that follows it, on its entry and on its exit.

use super::invocation::{self, Invocation};
use super::launches::{self, Prepared};
use super::{allocations, copies, graphs, host_functions, order};
use crate::check::calls::Call;
use crate::check::state;
use inflight_races::{Clock, Work};
use std::cell::Cell;
use std::mem::ManuallyDrop;

/// What a call's entry leaves for its exit.
enum Pending {
    Call(Call),
    /// What the host will know to have ended if the call succeeds.
    Wait(Clock),
    Launch(Prepared),
    HostFunction(Work, usize),
}

thread_local! {
    // With no destructor, since CUDA is still called while a thread ends.
    static PENDING: Cell<ManuallyDrop<Option<Pending>>> = const { Cell::new(ManuallyDrop::new(None)) };
}

fn swap_pending(new: Option<Pending>) -> Option<Pending> {
    ManuallyDrop::into_inner(PENDING.replace(ManuallyDrop::new(new)))
}

pub fn enter(invocation: &Invocation, call: Option<Call>) {
    invocation::enter_driver();
    let early = call.as_ref().and_then(|call| match *call {
        Call::Order(call) => order::before(invocation, call).map(Pending::Wait),
        Call::Memory(call) => allocations::before(invocation, call).map(Pending::Wait),
        Call::Launch(ref launch) => {
            Some(Pending::Launch(Prepared::new(invocation, launch)))
        }
        Call::HostFunction { stream } => host_functions::before(invocation, stream)
            .map(|work| Pending::HostFunction(work, stream)),
        Call::Graph(call) => {
            graphs::before(call);
            None
        }
        _ => None,
    });
    swap_pending(early.or(call.map(Pending::Call)));
}

pub fn exit(invocation: &Invocation, succeeded: bool) {
    match swap_pending(None) {
        Some(Pending::HostFunction(work, stream)) => {
            host_functions::after(invocation, stream, &work)
        }
        Some(Pending::Launch(launch)) => launch.finish(succeeded),
        Some(Pending::Call(Call::Graph(call))) => {
            graphs::after(invocation, call, succeeded)
        }
        Some(Pending::Wait(ended)) if succeeded => {
            state::with(|agent| agent.learn(&ended))
        }
        Some(Pending::Call(call)) if succeeded => after(invocation, call),
        _ => {}
    }
    invocation::leave_driver();
}

fn after(invocation: &Invocation, call: Call) {
    match call {
        Call::Order(call) => order::after(invocation, call),
        Call::Memory(call) => allocations::after(invocation, call),
        Call::Copy { ends, stream } => copies::copy(invocation, ends, stream),
        Call::Memset { region, stream } => copies::memset(invocation, region, stream),
        Call::LoadModule { image } => launches::load_module(image),
        Call::UnloadModule => state::with(|agent| agent.kernels.forget_handles()),
        Call::Unmodelled => {
            state::with(|agent| agent.findings.unmodelled(invocation.name))
        }
        Call::Launch(_) | Call::HostFunction { .. } | Call::Graph(_) => {}
    }
}

/// Its work ends, and its memory and handles may be used again.
pub fn destroy_context(context: usize) {
    state::with(|agent| {
        agent.kernels.samples.lose_context();
        agent.learn(&agent.checker.end_of_context(context));
        agent.checker.destroy_context(context);
        agent.streams.retain(|_, stream| stream.context() != context);
        agent.memory.remove_context(context);
        agent.kernels.forget_handles();
    });
}
