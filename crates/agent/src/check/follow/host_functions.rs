//! A host function knows that all before it in its stream has ended, and may tell any thread. So
//! the agent queues one of its own on each side of the program's.

use super::invocation::Invocation;
use crate::check::{driver, state};
use crate::shared::os;
use inflight_races::{Clock, Work};
use inflight_wire::log::Tally;

pub fn before(invocation: &Invocation, stream: usize) -> Option<Work> {
    let work = state::with(|agent| {
        let work =
            agent.checker.enqueue_host_function(invocation.stream(agent, stream));
        if work.is_captured() {
            agent.graphs.has_captured_host_function = true;
            agent.tally(Tally::CapturedHostFunctions);
        }
        (!work.is_captured()).then_some(work)
    })?;
    queue(invocation, stream, work.beginning());
    Some(work)
}

pub fn after(invocation: &Invocation, stream: usize, work: &Work) {
    queue(invocation, stream, work.end().clone());
}

fn queue(invocation: &Invocation, stream: usize, ended: Clock) {
    let data = Box::into_raw(Box::new(ended));
    if !driver::host_function(invocation.handle(stream), reached, data as usize) {
        // SAFETY: the driver did not take it.
        drop(unsafe { Box::from_raw(data) });
        state::with(|agent| agent.findings.unmodelled(invocation.name));
    }
}

extern "C" fn reached(data: usize) {
    let Some(_inside) = state::enter() else { return };
    // SAFETY: `queue` made it, and the driver calls this once.
    let ended = unsafe { Box::from_raw(data as *mut Clock) };
    os::keeping_errno(|| {
        state::with(|agent| {
            agent.learn(&ended);
            agent.pages.resume();
        })
    });
}
