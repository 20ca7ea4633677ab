//! Streams, events and waits.

use super::invocation::Invocation;
use crate::check::calls::Order::{self, *};
use crate::check::state;
use crate::check::torch::switch;
use inflight_races::{Clock, Stream};

/// Returns what the host will know to have ended if the call succeeds. A destroy is followed here,
/// since another thread may be given the handle before the call returns.
pub fn before(invocation: &Invocation, call: Order) -> Option<Clock> {
    match call {
        AwaitStream { stream } => {
            return Some(state::with(|agent| {
                agent.checker.end_of_stream(invocation.stream(agent, stream))
            }));
        }
        AwaitEvents(events) => {
            return Some(state::with(|agent| agent.checker.end_of_events(&events)));
        }
        AwaitContext { context } => {
            let context = if context == 0 { invocation.context } else { context };
            return Some(state::with(|agent| agent.checker.end_of_context(context)));
        }
        DestroyStream { stream } => state::with(|agent| {
            agent.checker.destroy_stream(invocation.stream(agent, stream));
            agent.streams.remove(&stream);
        }),
        DestroyEvent { event } => {
            state::with(|agent| agent.checker.destroy_event(event))
        }
        _ => {}
    }
    None
}

pub fn after(invocation: &Invocation, call: Order) {
    let context = invocation.context;
    match call {
        CreateStream { stream, .. } => switch::note_stream(stream.get(), context),
        Wait { stream, .. } => switch::note_stream(stream, context),
        _ => {}
    }
    state::with(|agent| {
        match call {
            CreateStream { stream, is_blocking: blocking } => {
                let handle = stream.get();
                agent
                    .streams
                    .insert(handle, Stream::Created { context, handle, blocking });
            }
            Record { event, stream, is_external } => agent.checker.record(
                event,
                invocation.stream(agent, stream),
                is_external,
            ),
            Wait { stream, event, is_external } => {
                agent.checker.wait(invocation.stream(agent, stream), event, is_external)
            }
            RecordContext { context, event } => {
                agent.checker.record_context(event, context)
            }
            WaitInContext { context, event } => {
                agent.checker.wait_in_context(context, event)
            }
            // The address serves as an event. That misses a value written later, or by anyone else.
            WriteValue { stream, address } => {
                agent.checker.record(address, invocation.stream(agent, stream), false)
            }
            WaitForValue { stream, address } => {
                agent.checker.wait(invocation.stream(agent, stream), address, false)
            }
            _ => {}
        }
        if matches!(call, WriteValue { .. } | WaitForValue { .. }) {
            agent.findings.unmodelled(invocation.name);
        }
    });
}
