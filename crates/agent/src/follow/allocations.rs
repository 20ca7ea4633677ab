//! Allocating and freeing.

use super::Invocation;
use crate::calls::MemoryCall;
use crate::kernels::samples;
use crate::memory::Kind;
use crate::{python, state, torch};
use inflight_races::log::{Action, Tally};
use inflight_races::{Clock, Mode, Region};

const IO_OR_READ_ONLY: u32 = 0x4 | 0x8;

/// Frees are followed on entry, since another thread may be given the address before they return.
/// Returns what the host will then have waited for.
pub fn before(invocation: &Invocation, call: MemoryCall) -> Option<Clock> {
    if !matches!(call, MemoryCall::Free | MemoryCall::FreeOnStream | MemoryCall::Unmap)
    {
        return None;
    }
    let (start, origin) = (invocation.fields.word(0), invocation.origin(Action::Free));
    state::with(|agent| {
        let allocation = agent.memory.at(start)?;
        let (kind, context) = (allocation.kind, allocation.context);
        let bytes = if call == MemoryCall::Unmap {
            invocation.fields.word(1)
        } else {
            allocation.bytes.end - start
        };
        let region = Region::new(start, bytes);
        agent.memory.remove(region.bounds());
        if call == MemoryCall::FreeOnStream {
            let work = agent.checker.enqueue(invocation.stream(agent, 1));
            agent.access(&work, region, Mode::Write, origin.into());
            return None;
        }
        // CUDA says that a device buffer's free may wait, and programs rely on it. It says nothing
        // of the kind for pinned memory, and the opposite for a pool's.
        if matches!(kind, Kind::Pinned | Kind::Pooled) {
            agent.access_on_host(region.clone(), Mode::Write, origin);
        }
        agent.checker.forget(&region);
        (kind != Kind::Pooled && call == MemoryCall::Free)
            .then(|| agent.checker.end_of_context(context))
    })
}

pub fn after(invocation: &Invocation, call: MemoryCall) {
    let Invocation { fields, context, .. } = *invocation;
    let given = |index| fields.follow(index).word(0);
    let (kind, region) = match call {
        MemoryCall::Allocate(kind) => (kind, Region::new(given(0), fields.word(1))),
        MemoryCall::AllocateRows => (
            Kind::Device,
            Region::new(given(0), given(1).saturating_mul(fields.word(3))),
        ),
        MemoryCall::AllocateOnStream(_) => {
            (Kind::Pooled, Region::new(given(0), fields.word(1)))
        }
        MemoryCall::Map => (Kind::Device, Region::new(fields.word(0), fields.word(1))),
        MemoryCall::Register => {
            (Kind::Pinned, Region::new(fields.word(0), fields.word(1)))
        }
        MemoryCall::Free | MemoryCall::FreeOnStream | MemoryCall::Unmap => return,
    };
    if let MemoryCall::AllocateOnStream(stream) = call {
        let origin = invocation.origin(Action::Allocation);
        state::with(|agent| {
            let work = agent.checker.enqueue(invocation.stream(agent, stream));
            agent.checker.allocate(&work, region.clone(), origin.into());
        });
    }
    let is_first = state::with(|agent| {
        match call {
            MemoryCall::Register => agent.memory.register(
                region.bounds(),
                fields.int(4) & IO_OR_READ_ONLY == 0,
                context,
            ),
            _ => agent.memory.add(kind, region.bounds(), context),
        }
        if kind == Kind::Managed {
            agent.tally(Tally::ManagedAllocations);
        }
        !agent.checker.is_capturing() && agent.kernels.samples.should_pin()
    });
    // Pinning can wait for the GPU, which is most likely idle now.
    if is_first {
        samples::pin();
    }
    // Python may import PyTorch after another library has started CUDA.
    if python::is_present() && !matches!(call, MemoryCall::AllocateOnStream(_)) {
        torch::attach();
    }
}
