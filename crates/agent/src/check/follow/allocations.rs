//! Allocating, sharing and freeing.

use super::invocation::Invocation;
use crate::check::calls::Memory::{self, *};
use crate::check::driver::{self, MemoryType};
use crate::check::memory::{self, Kind};
use crate::check::sharing::messages;
use crate::check::torch::operators;
use crate::check::{provoke, state};
use crate::shared::loader::{self, Library};
use crate::shared::{inside, os, search};
use inflight_races::{Clock, Mode, Region};
use inflight_wire::log::{Action, Record, Tally};

/// Frees are followed on entry, since another thread may be given the address before they return.
/// Returns what the host will then have waited for.
pub fn before(invocation: &Invocation, call: Memory) -> Option<Clock> {
    let (Free { start }
    | FreeOnStream { start, .. }
    | Unmap { start, .. }
    | Close { start }) = call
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
            allocation.buffer.bytes.end - start
        };
        let region = Region::new(start, bytes);
        if let FreeOnStream { stream, .. } = call {
            let work = agent.checker.enqueue(invocation.stream(agent, stream));
            agent.access(&work, region.clone(), Mode::Write, origin.into());
            agent.memory.remove(region.bounds());
            return None;
        }
        agent.memory.remove(region.bounds());
        // CUDA says that a device buffer's free may wait, and programs rely on it. It says nothing
        // of the kind for pinned memory or a mapping, and the opposite for a pool's.
        if matches!(kind, Kind::Pinned | Kind::Pooled) || matches!(call, Unmap { .. }) {
            agent.access_on_host(region.clone(), Mode::Write, origin);
            agent.pages.forget(&region);
        }
        agent.checker.forget(&region);
        (kind != Kind::Pooled && !matches!(call, Unmap { .. }))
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
            let is_on_host = invocation.name.contains("Pool")
                && driver::memory_type(start.get()) == MemoryType::Pinned;
            (
                if is_on_host { Kind::Pinned } else { Kind::Pooled },
                Region::new(start.get(), bytes),
            )
        }
        Map { start, bytes, .. } => (Kind::Device, Region::new(start, bytes)),
        Import { start, .. } => (
            Kind::Device,
            Region::new(start.get(), driver::allocation_size(start.get()).unwrap_or(0)),
        ),
        Register { start, bytes, .. } => (Kind::Pinned, Region::new(start, bytes)),
        Export { start, handle } => {
            // SAFETY: the call has just filled it.
            let name = inside::hash(unsafe { handle.read_unaligned() });
            return state::with(|agent| agent.share(start, name));
        }
        Free { .. } | FreeOnStream { .. } | Unmap { .. } | Close { .. } => return,
    };
    let (origin, bytes, context) =
        (invocation.origin(Action::Allocation), region.bounds(), invocation.context);
    state::with(|agent| {
        match call {
            Register { is_writable, .. } => agent.memory.register(
                bytes.clone(),
                is_writable,
                context,
                origin.stack.clone(),
            ),
            _ => agent.memory.add(kind, bytes.clone(), context, origin.stack.clone()),
        }
        match call {
            AllocateOnStream { stream, .. } => {
                let work = agent.checker.enqueue(invocation.stream(agent, stream));
                agent.checker.allocate(&work, region, origin.into());
                agent
                    .memory
                    .at_mut(bytes.start)
                    .into_iter()
                    .for_each(|one| one.is_inherited = false);
            }
            Import { name, .. } => {
                messages::receive(os::now());
                agent.share(bytes.start, name);
            }
            Map { handle, .. } if agent.memory.is_mapped_twice(bytes.start, handle) => {
                agent.findings.unmodelled("cuMemMap of one handle at two addresses")
            }
            Allocate { kind: Kind::Managed, .. } => {
                agent.tally(Tally::ManagedAllocations)
            }
            _ => {}
        }
    });
    provoke::load(context);
    // A program may load a library after another has started CUDA.
    if kind != Kind::Pooled {
        notice_libraries();
    }
}

pub fn notice_libraries() {
    operators::attach();
    if let Some(loaded) = search::loaded_if_changed() {
        // Go and liburing make their system calls themselves.
        let has = |symbol| Library::GLOBAL.address(symbol).is_some();
        if has(c"crosscall2")
            || has(c"_cgo_topofstack")
            || has(c"io_uring_queue_init")
            || search::has_library("liburing")
        {
            memory::note_unseen_io();
        }
        loader::clear_error();
        state::with(|agent| {
            agent.loaded = loaded;
            agent.findings.log.append(&Record::Loaded(loaded))
        });
    }
}
