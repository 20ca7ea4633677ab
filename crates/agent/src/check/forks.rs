//! Keeps the agent's locks whole across a fork. The child cannot use CUDA, but it has the same pinned
//! memory as its parent, so its use of that is watched.

use super::findings::Findings;
use super::log::Log;
use super::sharing::messages;
use super::signals;
use super::state::{self, Agent};
use crate::shared::{heap, inside, os, stack};
use inflight_races::{Mode, Stream};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::MutexGuard;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

type Locks = (state::Locked, MutexGuard<'static, stack::Known>, heap::Locked);

/// A child that writes a large buffer out makes many system calls, and each watch costs some faults.
const BETWEEN_WATCHES_NS: u64 = 20_000_000;

thread_local!(static FORKING: Cell<Option<ManuallyDrop<Locks>>> = const { Cell::new(None) });
// The child may not run until long after.
thread_local!(static FORKED_AT: Cell<u64> = const { Cell::new(0) });
static IS_CHILD: AtomicBool = AtomicBool::new(false);

pub fn is_child() -> bool {
    IS_CHILD.load(Relaxed)
}

/// The earliest handlers are the last to run before a fork. So the program's own, which may wait for
/// a thread that is in a CUDA call, have finished when these take the locks.
pub fn follow() {
    os::at_fork([before, after, in_child]);
}

extern "C" fn before() {
    if state::enter().is_none() {
        return;
    }
    state::with(|agent| {
        let new = agent
            .memory
            .all()
            .filter(|one| one.is_inherited && one.shared_as.is_empty());
        for buffer in Vec::from_iter(new.map(|one| one.buffer.clone())) {
            agent.share(
                buffer.bytes.start,
                inside::hash((std::process::id(), buffer.number)),
            );
        }
    });
    messages::send();
    FORKED_AT.set(os::now());
    FORKING.set(Some(ManuallyDrop::new((state::lock(), stack::known(), heap::lock()))));
}

extern "C" fn after() {
    drop(FORKING.take().map(ManuallyDrop::into_inner));
}

extern "C" fn in_child() {
    let Some((mut locked, stacks, heap)) = FORKING.take().map(ManuallyDrop::into_inner)
    else {
        state::IS_CHECKING.store(false, Relaxed);
        return signals::uninstall();
    };
    drop((stacks, heap));
    IS_CHILD.store(true, Relaxed);
    signals::adopt();
    messages::receive(FORKED_AT.get());
    os::keeping_errno(|| start_afresh(&mut locked.agent));
}

/// The parent's files are still mapped, and must not be written.
fn start_afresh(agent: &mut Agent) {
    let log = Log::new(agent.findings.log.settings);
    // Dropping them would only copy the pages that they lie on.
    std::mem::forget((
        std::mem::replace(&mut agent.findings, Findings::new(log)),
        std::mem::take(&mut agent.sharing),
    ));
    agent.waits = None;
    agent.pages.clear();
    let work = agent.checker.enqueue(Stream::Legacy { context: 0 });
    for allocation in agent.memory.all().filter(|one| one.is_inherited) {
        agent.pages.watch_within(
            &work,
            &allocation.buffer.region(),
            Mode::Write,
            allocation.pages.clone(),
        );
    }
}

/// For when a child has sent or received something, since what it touches next is ordered afresh.
pub fn watch_again() {
    static LAST: AtomicU64 = AtomicU64::new(0);
    if is_child()
        && os::now() - LAST.load(Relaxed) > BETWEEN_WATCHES_NS
        && let Some(_inside) = state::enter()
    {
        LAST.store(os::now(), Relaxed);
        os::keeping_errno(|| state::with(|agent| agent.pages.close_windows()));
    }
}
