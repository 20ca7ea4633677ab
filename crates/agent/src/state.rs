//! All that the agent knows of the program, behind one lock.
//!
//! A fault or a host function needs that lock while the driver holds its own. So nothing that
//! holds it may call the driver, the dynamic loader or the program.

use crate::findings::Findings;
use crate::kernels::Kernels;
use crate::log::Log;
use crate::memory::Memory;
use crate::origin::{Origin, Source};
use crate::pages::Pages;
use crate::{heap, libc, signals};
use inflight_races::log::{Action, Record, Tally};
use inflight_races::{
    Access, Checker, Clock, Conflict, Graph, Mode, Region, Stream, Work,
};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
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
}

type Locks = (MutexGuard<'static, Agent>, heap::Locked);

static AGENT: OnceLock<Mutex<Agent>> = OnceLock::new();
/// Whether a fault has opened a page without the lock.
pub static PAGE_WAS_FORCED: AtomicBool = AtomicBool::new(false);
static IS_CHECKING: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
    static HOLDS_LOCK: Cell<bool> = const { Cell::new(false) };
    /// Kept from before a fork until after it.
    static FORKING: Cell<Option<ManuallyDrop<Locks>>> = const { Cell::new(None) };
}

/// While it lasts, this thread's CUDA calls and system calls are the agent's own, or those of a
/// signal handler that interrupted it. They pass through unseen.
pub struct Inside {
    pub was_inside: bool,
}

impl Inside {
    pub fn enter() -> Self {
        Self { was_inside: IS_INSIDE.replace(true) }
    }

    /// `None` if there is nothing for the agent to do.
    pub fn if_checking() -> Option<Self> {
        (IS_CHECKING.load(Relaxed) && !IS_INSIDE.get()).then(Self::enter)
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        IS_INSIDE.set(self.was_inside);
    }
}

/// Returns whether this is the first start.
pub fn start(log: Log) -> bool {
    let (checker, memory, pages, kernels, streams, graphs, executables) =
        Default::default();
    let findings = Findings::new(log);
    let agent = Agent {
        checker,
        findings,
        memory,
        pages,
        kernels,
        streams,
        graphs,
        executables,
        has_captured_host_function: false,
        host_accesses: 0,
    };
    let is_first = AGENT.set(Mutex::new(agent)).is_ok();
    if is_first {
        IS_CHECKING.store(true, Relaxed);
    }
    is_first
}

pub fn has_started() -> bool {
    AGENT.get().is_some()
}

fn lock() -> MutexGuard<'static, Agent> {
    let agent = AGENT.get().expect("nothing is followed before the start");
    agent.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn with<R>(work: impl FnOnce(&mut Agent) -> R) -> R {
    let _inside = Inside::enter();
    HOLDS_LOCK.set(true);
    let mut agent = lock();
    let result = work(&mut agent);
    if PAGE_WAS_FORCED.load(Relaxed) && PAGE_WAS_FORCED.swap(false, Relaxed) {
        agent.pages.protect_all();
    }
    drop(agent);
    HOLDS_LOCK.set(false);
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

/// The earliest handlers are the last to run before a fork. So the program's own, which may wait for
/// a thread that is in a CUDA call, have finished when these take the locks.
pub fn follow_forks() {
    libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(in_child));
}

extern "C" fn before_fork() {
    if let Some(inside) = Inside::if_checking() {
        std::mem::forget(inside);
        HOLDS_LOCK.set(true);
        FORKING.set(Some(ManuallyDrop::new((lock(), heap::lock()))));
    }
}

fn end_fork(work: impl FnOnce(&Agent)) {
    if let Some(locks) = FORKING.take() {
        let locks = ManuallyDrop::into_inner(locks);
        work(&locks.0);
        drop(locks);
        HOLDS_LOCK.set(false);
        IS_INSIDE.set(false);
    }
}

extern "C" fn after_fork() {
    end_fork(|_| {});
}

/// A child of a process that has started CUDA cannot use it, so the agent gets out of its way.
extern "C" fn in_child() {
    IS_CHECKING.store(false, Relaxed);
    end_fork(|agent| agent.pages.unprotect_all());
    signals::uninstall();
}

impl Agent {
    pub fn tally(&self, tally: Tally) {
        self.findings.log.tally(tally, 1);
    }

    /// Handles 0 to 2 are CUDA's names for the default streams.
    pub fn stream(&self, handle: usize, context: usize) -> Stream {
        match handle {
            0 | 1 => Stream::Legacy { context },
            2 => Stream::PerThread { context, thread: crate::origin::thread() },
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
        for conflict in
            self.checker.access(work, Access { region, mode, origin: source })
        {
            self.findings.judge(conflict);
        }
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

    /// Reports what the CPU's access races with. Those copies need no more watching.
    pub fn judge_on_host(
        &mut self,
        conflicts: Vec<Conflict<Source>>,
        access: &Access<Source>,
    ) {
        for conflict in conflicts {
            self.findings.judge(Conflict { second: access.clone(), ..conflict });
        }
        self.pages.unwatch(&access.region, access.mode);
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
