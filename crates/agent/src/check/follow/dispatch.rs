//! Gives each call to the part that follows it, on its entry and on its exit.

use super::invocation::{self, Invocation};
use super::launches::Prepared;
use super::{allocations, copies, graphs, host_functions, order};
use crate::check::calls::{Call, Graph, Order};
use crate::check::measure::{self, Pause};
use crate::check::provoke::Looks;
use crate::check::{sanitizer, state};
use inflight_races::{Clock, Work};
use std::cell::Cell;
use std::mem::ManuallyDrop;

/// What a call's entry leaves for its exit.
struct Pending {
    call: Call,
    early: Early,
    _pause: Option<Pause>,
}

enum Early {
    Nothing,
    /// What the host will know to have ended if the call succeeds.
    Wait(Clock),
    Launch(Prepared),
    Replay(graphs::Replay),
    Copy(Looks),
    HostFunction(Work),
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
    swap_pending(call.map(|call| {
        if matches!(call, Call::EndContext) {
            crate::check::conclude();
        }
        if let Call::Graph(Graph::Instantiate { graph, .. }) = call {
            graphs::patch(invocation.context, graph);
        }
        let needs_pause = matches!(call, Call::Graph(call) if graphs::builds(call))
            || matches!(
                call,
                Call::EndContext
                    | Call::UnloadModule
                    | Call::Order(Order::DestroyStream { .. })
                    | Call::Graph(Graph::BeginCapture { .. })
            );
        Pending {
            _pause: needs_pause.then(Pause::new),
            early: before(invocation, &call).unwrap_or(Early::Nothing),
            call,
        }
    }));
}

fn before(invocation: &Invocation, call: &Call) -> Option<Early> {
    match *call {
        Call::Order(call) => order::before(invocation, call).map(Early::Wait),
        Call::Memory(call) => allocations::before(invocation, call).map(Early::Wait),
        Call::Launch(ref launch) => {
            Some(Early::Launch(Prepared::new(invocation, launch)))
        }
        Call::HostFunction { stream } => {
            host_functions::before(invocation, stream).map(Early::HostFunction)
        }
        Call::Graph(call) => graphs::before(invocation, call).map(Early::Replay),
        Call::Copy { ref ends, stream, .. } => copies::before(
            invocation,
            ends.iter().flatten().map(|end| &end.region),
            stream,
        )
        .map(Early::Copy),
        Call::Memset { ref region, stream } => {
            copies::before(invocation, [region], stream).map(Early::Copy)
        }
        _ => None,
    }
}

pub fn exit(invocation: &Invocation, succeeded: bool) {
    if let Some(Pending { call, early, _pause }) = swap_pending(None) {
        match (call, early) {
            (Call::HostFunction { stream }, Early::HostFunction(work)) => {
                host_functions::after(invocation, stream, &work)
            }
            (_, Early::Launch(launch)) => launch.finish(succeeded),
            (_, Early::Replay(replay)) => replay.finish(succeeded),
            (Call::Graph(call), _) => graphs::after(invocation, call, succeeded),
            (call, early) if succeeded => after(invocation, call, early),
            _ => {}
        }
    }
    invocation::leave_driver();
}

fn after(invocation: &Invocation, call: Call, early: Early) {
    match (call, early) {
        (call, Early::Wait(ended)) => order::waited(invocation, &call, &ended),
        (Call::Order(call), _) => order::after(invocation, call),
        (Call::Memory(call), _) => allocations::after(invocation, call),
        (Call::Copy { ends, stream, order }, early) => {
            copies::look(
                invocation,
                stream,
                if let Early::Copy(looks) = early { Some(looks) } else { None },
            );
            if copies::copy(invocation, ends, stream, order) {
                measure::after_wait(invocation.context);
            }
        }
        (Call::Memset { region, stream }, early) => {
            copies::look(
                invocation,
                stream,
                if let Early::Copy(looks) = early { Some(looks) } else { None },
            );
            copies::memset(invocation, region, stream)
        }
        // The Sanitizer API says which module goes.
        (Call::UnloadModule, _) if !sanitizer::is_present() => {
            state::with(|agent| agent.kernels.unload(None))
        }
        (Call::Unmodelled, _) => {
            state::with(|agent| agent.findings.unmodelled(invocation.name))
        }
        _ => {}
    }
}

/// Its work ends, and its memory and handles may be used again.
pub fn destroy_context(context: usize) {
    state::with(|agent| {
        agent.provoker.iter_mut().for_each(|provoker| provoker.lose_context(context));
        agent.learn(&agent.checker.end_of_context(context));
        agent.checker.destroy_context(context);
        agent.streams.remove_context(context);
        agent.memory.remove_context(context);
        agent.kernels.unload(None);
        agent.kernels.fresh.retain(|one| one[1] != context);
        agent.kernels.destroyed.push(context);
    });
}
