//! A host function knows that all before it in its stream has ended, and may tell any thread. So
//! the agent queues one of its own on each side of the program's.

use super::Invocation;
use crate::state::{self, Inside};
use crate::{driver, libc};
use inflight_races::log::Tally;
use inflight_races::{Clock, Work};

pub fn before(invocation: &Invocation) -> Option<Work> {
    let work = state::with(|agent| {
        let work = agent.checker.enqueue_host_function(invocation.stream(agent, 0));
        if work.is_captured() {
            agent.has_captured_host_function = true;
            agent.tally(Tally::CapturedHostFunctions);
        }
        (!work.is_captured()).then_some(work)
    })?;
    queue(invocation, work.beginning());
    Some(work)
}

pub fn after(invocation: &Invocation, work: &Work) {
    queue(invocation, work.end().clone());
}

fn queue(invocation: &Invocation, ended: Clock) {
    let data = Box::into_raw(Box::new(ended));
    if !driver::host_function(
        invocation.handle(invocation.fields.word(0)),
        reached,
        data as usize,
    ) {
        // SAFETY: the driver did not take it.
        drop(unsafe { Box::from_raw(data) });
        state::with(|agent| agent.findings.unmodelled(invocation.call.name));
    }
}

extern "C" fn reached(data: usize) {
    let Some(_inside) = Inside::if_checking() else { return };
    // SAFETY: `queue` made it, and the driver calls this once.
    let ended = unsafe { Box::from_raw(data as *mut Clock) };
    libc::keeping_errno(|| {
        state::with(|agent| {
            agent.learn(&ended);
            agent.pages.resume();
        })
    });
}
