//! All that the agent knows of the program, behind one lock.
//!
//! A fault or a host function needs that lock while the driver holds its own. So nothing that
//! holds it may call the driver, the dynamic loader or the program.

use super::findings::Findings;
use super::kernels::registry::Kernels;
use super::log::Log;
use super::memory::Memory;
use super::origin::{Origin, Source};
use super::pages::Pages;
use crate::shared::heap;
use crate::shared::inside::{self, Inside};
use inflight_races::{
    Access, Checker, Clock, Conflict, Graph, Mode, Region, Stream, Work,
};
use inflight_wire::log::{Action, Record, Tally};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

pub struct Agent {
    pub checker: Checker<Source>,
    pub findings: Findings,
    pub memory: Memory,
    pub pages: Pages,
    pub kernels: Kernels,
    /// By handle, as are the graphs and their executable forms.
    pub streams: BTreeMap<usize, Stream>,
    pub graphs: BTreeMap<usize, Arc<Graph<Source>>>,
    pub executables: BTreeMap<usize, Arc<Graph<Source>>>,
    pub has_captured_host_function: bool,
    /// How many accesses of the CPU's have been judged.
    pub host_accesses: u64,
    /// Whether a race may be suppressed, and so must not hide the next.
    pub is_suppressing: bool,
}

static AGENT: OnceLock<Mutex<Agent>> = OnceLock::new();
/// Whether a fault has opened a page without the lock.
pub static PAGE_WAS_FORCED: AtomicBool = AtomicBool::new(false);
pub static IS_CHECKING: AtomicBool = AtomicBool::new(false);

thread_local! {
    static HOLDS_LOCK: Cell<bool> = const { Cell::new(false) };
}

/// `None` if there is nothing for the checker to do.
pub fn enter() -> Option<Inside> {
    IS_CHECKING.load(Relaxed).then(Inside::enter).filter(|inside| !inside.was_inside)
}

pub fn start(log: Log, is_suppressing: bool) {
    let (memory, pages, kernels, streams, graphs, executables) = Default::default();
    let agent = Agent {
        checker: Checker::new(is_suppressing),
        findings: Findings::new(log),
        memory,
        pages,
        kernels,
        streams,
        graphs,
        executables,
        has_captured_host_function: false,
        host_accesses: 0,
        is_suppressing,
    };
    AGENT.get_or_init(|| Mutex::new(agent));
    IS_CHECKING.store(true, Relaxed);
}

/// Its fields are dropped in this order, so the flag outlasts the lock.
pub struct Locked {
    pub agent: MutexGuard<'static, Agent>,
    _holding: Holding,
    _inside: Inside,
}

struct Holding;

impl Drop for Holding {
    fn drop(&mut self) {
        HOLDS_LOCK.set(false);
    }
}

pub fn lock() -> Locked {
    let _inside = Inside::enter();
    HOLDS_LOCK.set(true);
    let agent = AGENT.get().expect("nothing is followed before the start");
    Locked {
        agent: agent.lock().unwrap_or_else(PoisonError::into_inner),
        _holding: Holding,
        _inside,
    }
}

pub fn with<R>(work: impl FnOnce(&mut Agent) -> R) -> R {
    let mut locked = lock();
    let result = work(&mut locked.agent);
    if PAGE_WAS_FORCED.load(Relaxed) && PAGE_WAS_FORCED.swap(false, Relaxed) {
        locked.agent.pages.protect_all();
    }
    result
}

/// Whether a signal has interrupted this thread where it cannot call `with`.
pub fn holds_lock() -> bool {
    HOLDS_LOCK.get() || heap::holds_lock()
}

/// Ends the check of this process, which runs on.
pub fn fail(why: &str) {
    if IS_CHECKING.swap(false, Relaxed) {
        with(|agent| {
            agent.findings.log.append(&Record::Failure(why.into()));
            agent.pages.stop();
        });
    }
}

impl Agent {
    pub fn tally(&self, tally: Tally) {
        self.findings.log.tally(tally, 1);
    }

    /// Handles 0 to 2 are CUDA's names for the default streams.
    pub fn stream(&self, handle: usize, context: usize) -> Stream {
        match handle {
            0 | 1 => Stream::Legacy { context },
            2 => Stream::PerThread { context, thread: inside::thread() },
            // One that was made before the agent started, or by a call that it does not know.
            _ => (self.streams.get(&handle).copied()).unwrap_or(Stream::Created {
                context,
                handle,
                blocking: true,
            }),
        }
    }

    pub fn access(&mut self, work: &Work, region: Region, mode: Mode, source: Source) {
        let mode = self.findings.resolve(mode);
        if mode == Mode::Write && source.origin.action != Action::Kernel {
            self.pages.discard_snapshots(&region);
        }
        self.findings
            .judge(self.checker.access(work, Access { region, mode, origin: source }));
        let abandoned =
            self.checker.abandoned().inspect(|abandoned| self.learn(abandoned));
        let forgotten = self.checker.take_forgotten() + u64::from(abandoned.is_some());
        if forgotten > 0 {
            self.findings.log.tally(Tally::ForgottenAccesses, forgotten);
        }
    }

    /// Watches the CPU's side of a copy, whose `protectable` pages are pinned.
    pub fn watch(
        &mut self,
        work: &Work,
        region: &Region,
        mode: Mode,
        protectable: Range<usize>,
    ) {
        if !work.is_captured() {
            let is_delayed = self.checker.awaits_host_function(work);
            self.pages.watch(work, region, mode, protectable, is_delayed);
            self.count_unwatched();
        }
    }

    pub fn count_unwatched(&mut self) {
        self.findings.log.tally(Tally::UnwatchedCopies, self.pages.take_unwatched());
    }

    pub fn access_on_host(&mut self, region: Region, mode: Mode, origin: Origin) {
        let access = Access { region, mode, origin: origin.into() };
        let conflicts = self.checker.access_on_host(&access);
        self.judge_on_host(conflicts, &access);
    }

    /// Reports what the CPU's access races with. The wait that mends that race mends any later one
    /// with those copies, so they need no more watching unless it may be suppressed.
    pub fn judge_on_host(
        &mut self,
        conflicts: Vec<Conflict<Source>>,
        access: &Access<Source>,
    ) {
        self.findings.judge(
            conflicts.into_iter().map(|one| Conflict { second: access.clone(), ..one }),
        );
        if !self.is_suppressing {
            self.pages.unwatch(&access.region, access.mode);
        }
        self.host_accesses += 1;
    }

    /// The host has waited for this work.
    pub fn learn(&mut self, ended: &Clock) {
        for (region, origin) in
            self.pages.changed_sources(|work| work.has_ended_by(ended))
        {
            self.access_on_host(region, Mode::Write, origin);
        }
        if self.checker.learn(ended) {
            self.pages.release(|work| self.checker.has_ended(work));
            for (argument, has_changed) in
                self.kernels.samples.collect(|work| self.checker.has_ended(work))
            {
                self.findings.learn_sample(argument, has_changed);
            }
        }
        self.count_unwatched();
    }
}
