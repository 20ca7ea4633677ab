//! Streams, events and waits.

use super::Invocation;
use crate::calls::OrderCall;
use crate::state;
use crate::torch::switch;
use inflight_races::{Clock, Stream};

const NON_BLOCKING: u32 = 1;
const EXTERNAL: u32 = 1;

/// What the host will know to have ended if this call succeeds. A query that succeeds is a wait.
pub fn awaited(invocation: &Invocation, call: OrderCall) -> Option<Clock> {
    let Invocation { fields, context, .. } = *invocation;
    Some(match call {
        OrderCall::AwaitStream => state::with(|agent| {
            agent.checker.end_of_stream(invocation.stream(agent, 0))
        }),
        OrderCall::AwaitEvent => {
            state::with(|agent| agent.checker.end_of_events(&[fields.word(0)]))
        }
        OrderCall::AwaitTwoEvents => state::with(|agent| {
            agent.checker.end_of_events(&[fields.word(1), fields.word(2)])
        }),
        OrderCall::AwaitContext { is_named } => {
            let named = if is_named { fields.word(0) } else { 0 };
            state::with(|agent| {
                agent.checker.end_of_context(if named == 0 { context } else { named })
            })
        }
        _ => return None,
    })
}

/// On entry, since another thread may be given the handle before the call returns.
pub fn destroy(invocation: &Invocation, call: OrderCall) {
    let handle = invocation.fields.word(0);
    state::with(|agent| match call {
        OrderCall::DestroyStream => {
            let gone = invocation.stream(agent, 0);
            agent.streams.remove(&handle);
            agent.checker.destroy_streams(|stream| stream == gone);
        }
        _ => agent.checker.destroy_event(handle),
    });
}

pub fn after(invocation: &Invocation, call: OrderCall) {
    let Invocation { fields, context, .. } = *invocation;
    match call {
        OrderCall::CreateStream(_) => {
            switch::note_stream(fields.follow(0).word(0), context)
        }
        OrderCall::Wait => switch::note_stream(fields.word(0), context),
        _ => {}
    }
    let is_set = |index: usize, flag: u32| fields.int(2 * index) & flag != 0;
    state::with(|agent| match call {
        OrderCall::CreateStream(flags) => {
            let (handle, blocking) =
                (fields.follow(0).word(0), !is_set(flags, NON_BLOCKING));
            agent.streams.insert(handle, Stream::Created { context, handle, blocking });
        }
        OrderCall::Record { has_flags } => {
            let stream = invocation.stream(agent, 1);
            agent.checker.record(
                fields.word(0),
                stream,
                has_flags && is_set(2, EXTERNAL),
            );
        }
        OrderCall::Wait => {
            let stream = invocation.stream(agent, 0);
            agent.checker.wait(stream, fields.word(1), is_set(2, EXTERNAL));
        }
        OrderCall::RecordContext => {
            agent.checker.record_context(fields.word(1), fields.word(0))
        }
        OrderCall::WaitInContext => {
            agent.checker.wait_in_context(fields.word(0), fields.word(1))
        }
        // The address serves as an event. That misses a value written later, or by anyone else.
        OrderCall::WriteValue | OrderCall::WaitForValue => {
            let stream = invocation.stream(agent, 0);
            match call {
                OrderCall::WriteValue => {
                    agent.checker.record(fields.word(1), stream, false)
                }
                _ => agent.checker.wait(stream, fields.word(1), false),
            }
            agent.findings.unmodelled(invocation.call.name);
        }

        _ => {}
    });
}
