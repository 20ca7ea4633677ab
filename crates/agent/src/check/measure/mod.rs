//! Measures the bytes that chosen launches touch, by patching their modules.
//!
//! The contexts have a lock of their own, since the driver is called under it. It is taken before the agent's.

mod context;
mod idle;
mod modules;
pub mod policy;
mod pool;
mod record;
pub mod results;

use super::kernels::launch::Given;
use super::kernels::registry::Kernel;
use super::sanitizer::{self, Sanitizer};
use super::{driver, state};
use crate::sys::cuda;
use context::Context;
use inflight_races::{Clock, Stream};
use policy::Need;
use results::Measured;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// How long the end of a program may wait for a kernel that a verdict needs, and for any other.
const PATIENCE_AT_THE_END: [Duration; 2] =
    [Duration::from_secs(10), Duration::from_millis(200)];

static CONTEXTS: Mutex<BTreeMap<usize, Context>> = Mutex::new(BTreeMap::new());
/// Whether any has a module or a record to look after.
static IS_ACTIVE: AtomicBool = AtomicBool::new(false);
/// Calls in progress that end a stream, a module or a context, begin a capture, or build a graph.
static PAUSES: AtomicUsize = AtomicUsize::new(0);

/// Launches that have been prepared, and that the checker has not yet been told of.
static LAUNCHING: AtomicUsize = AtomicUsize::new(0);

/// One kernel of a launch or of a graph.
pub struct Request<'a> {
    pub kernel: &'a Arc<Kernel>,
    pub given: Option<&'a Arc<Given>>,
    pub need: Need,
    pub threads: usize,
    /// Whether what it touches beyond its operands matters too.
    pub is_whole_kernel: bool,
}

pub struct Ticket {
    record: pool::Record,
    address: usize,
    module: usize,
}

/// For each function, the records of its launches in this thread's call, in order. 0 is none. Then those that were given.
type Handover = (BTreeMap<usize, VecDeque<usize>>, BTreeSet<usize>);

thread_local! {
static IS_LAUNCHING: Cell<bool> = const { Cell::new(false) };
    // With no destructor, since CUDA is still called while a thread ends.
    static HANDOVER: ManuallyDrop<RefCell<Handover>> = const { ManuallyDrop::new(RefCell::new((BTreeMap::new(), BTreeSet::new()))) };
}

/// `work` is also told whether it may call the driver.
fn with_contexts<R>(work: impl FnOnce(&mut BTreeMap<usize, Context>, bool) -> R) -> R {
    let mut all = CONTEXTS.lock().unwrap_or_else(PoisonError::into_inner);
    let is_paused = PAUSES.load(SeqCst) > 0;
    let (unloaded, is_capturing) = state::with(|agent| {
        // A context's pool goes with it.
        agent.kernels.destroyed.drain(..).for_each(|context| _ = all.remove(&context));
        (std::mem::take(&mut agent.kernels.unloaded), agent.checker.is_capturing())
    });
    for context in all.values_mut() {
        unloaded.iter().for_each(|&module| context.forget_module(module));
    }
    let result = work(&mut all, !is_paused && !is_capturing);
    IS_ACTIVE.store(all.values().any(Context::is_active), SeqCst);
    result
}

fn own<'a>(
    all: &'a mut BTreeMap<usize, Context>,
    handle: usize,
    sanitizer: &'static Sanitizer,
) -> &'a mut Context {
    all.entry(handle).or_insert_with(|| Context::new(handle, sanitizer))
}

/// While it lasts, no handle is used that the call in progress may be ending.
pub struct Pause(());

impl Pause {
    pub fn new() -> Self {
        with_contexts(|_, _| PAUSES.fetch_add(1, SeqCst));
        Self(())
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        PAUSES.fetch_sub(1, SeqCst);
    }
}

fn set_launching(is_launching: bool) {
    match (IS_LAUNCHING.replace(is_launching), is_launching) {
        (false, true) => _ = LAUNCHING.fetch_add(1, SeqCst),
        (true, false) => _ = LAUNCHING.fetch_sub(1, SeqCst),
        _ => {}
    }
}

/// Under the contexts' lock, which then holds new launches back. A kernel that slipped in before a
/// patch could wait for one of those.
fn are_others_between_launches(patience: Duration) -> bool {
    IS_ACTIVE.store(true, SeqCst);
    let deadline = Instant::now() + patience;
    let are_done = || LAUNCHING.load(SeqCst) == usize::from(IS_LAUNCHING.get());
    while !are_done() && Instant::now() < deadline {
        std::thread::yield_now();
    }
    are_done()
}

/// For a launch that is about to be made on this stream, with this handle. There is a place for each request, or for none.
pub fn prepare(
    requests: &[Request],
    stream: Stream,
    handle: usize,
) -> Vec<Option<Ticket>> {
    set_launching(true);
    let has_work =
        IS_ACTIVE.load(SeqCst) || requests.iter().any(|one| one.need != Need::No);
    let Some(sanitizer) = sanitizer::get().filter(|_| has_work) else {
        return Vec::new();
    };
    set_launching(false);
    let tickets = with_contexts(|all, may_call| {
        let own = own(all, stream.context(), sanitizer);
        let tickets = driver::in_context(stream.context(), || {
            own.prepare(requests, (stream, handle), may_call)
        });
        set_launching(true);
        tickets.unwrap_or_default()
    });
    if tickets.iter().any(Option::is_some) {
        HANDOVER.with(|handover| {
            for (request, ticket) in requests.iter().zip(&tickets) {
                let address = ticket.as_ref().map_or(0, |ticket| ticket.address);
                handover
                    .borrow_mut()
                    .0
                    .entry(request.kernel.function)
                    .or_default()
                    .push_back(address);
            }
        });
    }
    tickets
}

/// The Sanitizer API calls this within the launch's own call. A graph's node has no record of its own
/// until it is given one, not even a null one.
///
/// # Safety
/// As for `Sanitizer::set_record`.
pub unsafe fn hand_over(launch: &cuda::Sanitizer_LaunchData, is_upload: bool) {
    let Some(sanitizer) =
        sanitizer::get().filter(|api| api.is_patched(launch.module as usize))
    else {
        return;
    };
    HANDOVER.with(|handover| {
        let (due, given) = &mut *handover.borrow_mut();
        let record = due
            .get_mut(&(launch.function as usize))
            .filter(|_| !is_upload)
            .and_then(VecDeque::pop_front);
        // SAFETY: the caller's promise. A record that is given is kept until its launch has ended.
        if unsafe { sanitizer.set_record(launch, record.unwrap_or(0)) } {
            given.extend(record);
        }
    });
}

/// For when an executable graph is about to be made, since nothing can be patched for it afterwards.
pub fn before_graph(context: usize, kernels: &[Arc<Kernel>]) {
    if let Some(sanitizer) =
        sanitizer::get().filter(|_| !kernels.is_empty() && !super::provoke::is_on())
    {
        with_contexts(|all, may_call| {
            may_call.then(|| own(all, context, sanitizer).patch_for_graph(kernels))
        });
    }
}

/// For when an executable graph has been made or changed with kernels of these modules.
pub fn enter_graph(context: usize, modules: &[usize]) {
    if let Some(sanitizer) = sanitizer::get() {
        with_contexts(|all, _| own(all, context, sanitizer).enter_graph(modules));
    }
}

/// For when the call has returned: which of these tickets' launches have their records.
pub fn handed_over(tickets: &[Option<Ticket>]) -> Vec<bool> {
    let (_, given) = if tickets.is_empty() {
        Handover::default()
    } else {
        HANDOVER.with(|handover| handover.take())
    };
    tickets
        .iter()
        .map(|ticket| {
            ticket.as_ref().is_some_and(|ticket| given.contains(&ticket.address))
        })
        .collect()
}

pub fn launched(
    context: usize,
    all: impl IntoIterator<Item = (Ticket, Option<Measured>)>,
) {
    set_launching(false);
    let mut all = all.into_iter().peekable();
    if all.peek().is_some() {
        with_contexts(|contexts, _| {
            contexts.get_mut(&context).map(|own| {
                all.for_each(|(ticket, measured)| own.launched(ticket, measured))
            })
        });
    }
}

/// For when the host has waited, since the GPU may then be idle.
pub fn after_wait(context: usize) {
    if IS_ACTIVE.load(SeqCst) {
        with_contexts(|all, may_call| {
            if let Some(own) = all.get_mut(&context).filter(|_| may_call) {
                own.repatch(BTreeSet::new(), None);
                own.collect(false);
            }
        });
    }
}

/// Gives the kernels that still run a while to end, and reads their records.
pub fn finish() {
    // Nothing more is coming that a kernel could be waiting for.
    state::with(|agent| agent.kernels.may_wait.clear());
    let patience = PATIENCE_AT_THE_END
        [usize::from(!state::with(|agent| agent.findings.has_undecided()))];
    with_contexts(|all, may_call| {
        for (&handle, context) in
            all.iter_mut().filter(|(_, one)| may_call && one.has_results_due())
        {
            driver::in_context(handle, || context.finish(patience));
        }
    });
}

/// Waits a while for a context's work, and returns what has then ended.
pub fn await_idle(context: usize) -> Option<Clock> {
    let wait = || {
        let mut progress = idle::Progress::new(context);
        progress.is_idle(PATIENCE_AT_THE_END[0], None).then_some(progress.ended)
    };
    with_contexts(|_, may_call| may_call.then(|| driver::in_context(context, wait)))??
}
