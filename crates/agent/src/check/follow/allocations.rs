//! Allocating and freeing.

use super::invocation::Invocation;
use crate::check::calls::Memory::{self, *};
use crate::check::kernels::samples;
use crate::check::memory::Kind;
use crate::check::state;
use crate::check::torch::operators;
use crate::shared::{python, search};
use inflight_races::{Clock, Mode, Region};
use inflight_wire::log::{Action, Tally};

/// Frees are followed on entry, since another thread may be given the address before they return.
/// Returns what the host will then have waited for.
pub fn before(invocation: &Invocation, call: Memory) -> Option<Clock> {
    let (Free { start } | FreeOnStream { start, .. } | Unmap { start, .. }) = call
    else {
        return None;
    };
    let origin = invocation.origin(Action::Free);
    state::with(|agent| {
        let allocation = agent.memory.at(start)?;
        let (kind, context) = (allocation.kind, allocation.context);
        let bytes = if let Unmap { bytes, .. } = call {
            bytes
        } else {
            allocation.bytes.end - start
        };
        let region = Region::new(start, bytes);
        agent.memory.remove(region.bounds());
        if let FreeOnStream { stream, .. } = call {
            let work = agent.checker.enqueue(invocation.stream(agent, stream));
            agent.access(&work, region, Mode::Write, origin.into());
            return None;
        }
        // CUDA says that a device buffer's free may wait, and programs rely on it. It says nothing
        // of the kind for pinned memory, and the opposite for a pool's.
        if matches!(kind, Kind::Pinned | Kind::Pooled) {
            agent.access_on_host(region.clone(), Mode::Write, origin);
            agent.pages.forget(&region);
        }
        agent.checker.forget(&region);
        (kind != Kind::Pooled && matches!(call, Free { .. }))
            .then(|| agent.checker.end_of_context(context))
    })
}

pub fn after(invocation: &Invocation, call: Memory) {
    let (kind, region) = match call {
        Allocate { kind, start, bytes } => (kind, Region::new(start.get(), bytes)),
        AllocateRows { start, pitch, rows } => {
            (Kind::Device, Region::new(start.get(), pitch.get().saturating_mul(rows)))
        }
        AllocateOnStream { start, bytes, .. } => {
            (Kind::Pooled, Region::new(start.get(), bytes))
        }
        Map { start, bytes } => (Kind::Device, Region::new(start, bytes)),
        Register { start, bytes, .. } => (Kind::Pinned, Region::new(start, bytes)),
        Free { .. } | FreeOnStream { .. } | Unmap { .. } => return,
    };
    if let AllocateOnStream { stream, .. } = call {
        let origin = invocation.origin(Action::Allocation);
        state::with(|agent| {
            let work = agent.checker.enqueue(invocation.stream(agent, stream));
            agent.checker.allocate(&work, region.clone(), origin.into());
        });
    }
    let is_first = state::with(|agent| {
        match call {
            Register { is_writable, .. } => {
                agent.memory.register(region.bounds(), is_writable, invocation.context)
            }
            _ => agent.memory.add(kind, region.bounds(), invocation.context),
        }
        if kind == Kind::Managed {
            agent.tally(Tally::ManagedAllocations);
        }
        !agent.checker.is_capturing() && agent.kernels.samples.should_pin()
    });
    // Pinning can wait for the GPU, which is most likely idle now.
    if is_first {
        let is_pinned = samples::pin();
        state::with(|agent| agent.kernels.samples.is_pinned = is_pinned);
    }
    // Python may import a framework after another library has started CUDA.
    if python::is_present() && kind != Kind::Pooled {
        notice_libraries();
    }
}

pub fn notice_libraries() {
    operators::attach();
    if let Some(loaded) = search::loaded_if_changed() {
        state::with(|agent| {
            agent.findings.log.append(&inflight_wire::log::Record::Loaded(loaded))
        });
    }
}
