//! All that the agent knows of the program, behind one lock.
//!
//! A fault or a host function needs that lock while the driver holds its own. So nothing that
//! holds it may call the driver, the dynamic loader or the program.

use super::findings::Findings;
use super::follow::graphs::Graphs;
use super::kernels::registry::Kernels;
use super::log::Log;
use super::memory::Memory;
use super::origin::Source;
use super::pages::Pages;
use super::provoke::Provoker;
use super::sharing::Sharing;
use super::streams::Streams;
use super::waits::Waits;
use crate::shared::heap;
use crate::shared::inside::Inside;
use crate::shared::settings::Settings;
use inflight_races::{Checker, Clock};
use inflight_wire::Loaded;
use inflight_wire::log::Record;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

pub struct Agent {
    pub checker: Checker<Source>,
    pub findings: Findings,
    pub memory: Memory,
    pub pages: Pages,
    pub kernels: Kernels,
    pub streams: Streams,
    pub graphs: Graphs,
    pub sharing: Sharing,
    pub loaded: Loaded,
    /// All that the host has waited for, whether or not the checker is told.
    pub ended: Clock,
    /// How many accesses of the CPU's have been judged.
    pub host_accesses: u64,
    /// Whether a race may be suppressed, and so must not hide the next.
    pub is_suppressing: bool,
    pub provoker: Option<Provoker>,
    pub waits: Option<Waits>,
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

pub fn start(log: Log, settings: &Settings) {
    let (memory, pages, kernels, streams, graphs, sharing, loaded, ended) =
        Default::default();
    let agent = Agent {
        checker: Checker::new(settings.is_suppressing),
        provoker: Provoker::new(&log),
        findings: Findings::new(log),
        memory,
        pages,
        kernels,
        streams,
        graphs,
        sharing,
        loaded,
        ended,
        host_accesses: 0,
        is_suppressing: settings.is_suppressing,
        waits: settings.is_judging_waits.then(Waits::default),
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
