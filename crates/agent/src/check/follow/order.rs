//! Streams, events and waits.

use super::invocation::Invocation;
use crate::check::calls::Call;
use crate::check::calls::Order::{self, *};
use crate::check::torch::{operators, switch};
use crate::check::{measure, state};
use crate::shared::stack::Stack;
use inflight_races::Clock;
use inflight_wire::log::Action;

/// Returns what the host will know to have ended if the call succeeds. A destroy is followed here,
/// since another thread may be given the handle before the call returns.
pub fn before(invocation: &Invocation, call: Order) -> Option<Clock> {
    state::with(|agent| {
        match call {
            AwaitStream { stream, .. } => {
                return Some(
                    agent.checker.end_of_stream(invocation.stream(agent, stream)),
                );
            }
            AwaitEvent { event, .. } => {
                return Some(agent.checker.end_of_events(&[event]));
            }
            TimeEvents(events) => return Some(agent.checker.end_of_events(&events)),
            AwaitContext { context: 0 } => {
                return Some(agent.checker.end_of_context(invocation.context));
            }
            AwaitContext { context } => {
                return Some(agent.checker.end_of_context(context));
            }
            DestroyStream { stream } => {
                agent.checker.destroy_stream(invocation.stream(agent, stream));
                agent.streams.remove(stream);
            }
            DestroyEvent { event } => {
                agent.checker.destroy_event(event);
                agent.sharing.events.remove(&event);
            }
            _ => {}
        }
        None
    })
}

pub fn waited(invocation: &Invocation, call: &Call, ended: &Clock) {
    let is_query = matches!(
        call,
        Call::Order(
            AwaitStream { is_query: true, .. } | AwaitEvent { is_query: true, .. }
        )
    );
    let origin = invocation.origin_of_wait(if matches!(call, Call::Order(_)) {
        Action::Wait
    } else {
        Action::Free
    });
    state::with(|agent| {
        if let Call::Order(AwaitEvent { event, .. }) = call
            && agent.sharing.events.contains(event)
        {
            agent.sharing.await_event(None);
        }
        match (call, origin) {
            (Call::Order(TimeEvents(events)), Some(origin)) => {
                events.iter().for_each(|&event| agent.require_ended(event, &origin))
            }
            (_, Some(origin)) if is_query => {
                agent.query_without_learning(ended, &origin)
            }
            (_, origin) => agent.wait(ended, origin),
        }
    });
    // Allocators and watchdogs ask all the time, and the GPU is seldom idle then.
    if !is_query {
        measure::after_wait(invocation.context);
    }
}

pub fn after(invocation: &Invocation, call: Order) {
    let context = invocation.context;
    let made = matches!(call, CreateStream { .. }).then(Stack::of_call);
    match call {
        // cuDNN makes streams that it seldom uses.
        CreateStream { .. } if operators::running().is_none() => switch::turn_on(),
        Wait { stream, .. } => switch::note_stream(invocation.handle(stream), context),
        _ => {}
    }
    state::with(|agent| {
        match (call, made) {
            (CreateStream { stream, is_blocking }, Some(made)) => {
                agent.streams.add(stream.get(), context, is_blocking, made)
            }
            (ShareEvent { event }, _) => _ = agent.sharing.events.insert(event.get()),
            (Record { event, stream, is_external }, _) => {
                agent.checker.record(
                    event,
                    invocation.stream(agent, stream),
                    is_external,
                );
                if agent.sharing.events.contains(&event) {
                    agent.sharing.signal(&agent.checker.end_of_events(&[event]));
                }
            }
            (Wait { stream, event, is_external }, _) => {
                let stream = invocation.stream(agent, stream);
                agent.checker.wait(stream, event, is_external);
                if agent.sharing.events.contains(&event)
                    && agent.checker.capture_of(stream).is_none()
                {
                    agent
                        .sharing
                        .await_event(Some((stream, &agent.checker.enqueue(stream))));
                }
            }
            (RecordContext { context, event }, _) => {
                agent.checker.record_context(event, context)
            }
            (WaitInContext { context, event }, _) => agent
                .checker
                .join_context(context, &agent.checker.end_of_events(&[event])),
            // The address serves as an event. That misses a value written later, or by anyone else.
            (WriteValue { stream, address }, _) => {
                agent.checker.record(address, invocation.stream(agent, stream), false)
            }
            (WaitForValue { stream, address }, _) => {
                agent.checker.wait(invocation.stream(agent, stream), address, false)
            }
            _ => {}
        }
        if matches!(call, WriteValue { .. } | WaitForValue { .. }) {
            agent.findings.unmodelled(invocation.name);
            agent.kernels.is_progress_guessed = true;
        }
    });
}
