//! The operators that are running on this thread, and what their kernels touch.

use super::effects::Signature;
use super::tensors::{Shape, Tensor, Torch, Visited};
use super::{switch, uses};
use crate::check::kernels::arguments::Operand;
use crate::check::kernels::registry::Kernel;
use crate::check::origin::{Operator, Origin, Source};
use crate::check::{forks, state, waits};
use crate::shared::stack::Stack;
use crate::shared::torch::{self, Callback, Callbacks, OPERATORS, Record};
use crate::shared::{inside, os, python};
use inflight_races::{Mode, Region, Stream, Work};
use inflight_wire::log::{Action, Tally};
use std::cell::RefCell;
use std::sync::{Arc, OnceLock};

static TORCH: OnceLock<Option<(Torch, Callbacks)>> = OnceLock::new();

/// Does nothing until PyTorch is loaded, and nothing after the first time that it is.
pub fn attach() {
    let Some(library) = TORCH.get().is_none().then(torch::library).flatten() else {
        return;
    };
    // SAFETY: the types are those of record_function.h.
    let setters = unsafe {
        library
            .function(c"_ZN2at15disableCallbackEm")
            .zip(library.function(c"_ZN2at16reenableCallbackEm"))
    };
    let callbacks = Callbacks::find();
    let found = Torch::find(library).zip(callbacks);
    let is_readable = found.is_some();
    if TORCH.set(found).is_ok() {
        match callbacks.zip(setters).filter(|_| is_readable) {
            Some((callbacks, setters)) => switch::install(
                (callbacks.add)(Callback::new(OPERATORS, start, end, true)),
                setters.into(),
            ),
            None => state::with(|agent| agent.tally(Tally::UnreadOperators)),
        }
    }
}

/// A kernel that an operator has launched.
pub struct Launched {
    pub stream: Stream,
    pub work: Work,
    pub source: Source,
    pub kernel: Arc<Kernel>,
    pub operands: Vec<Operand>,
}

/// An operator that has begun and not ended.
pub(super) struct Running {
    record: Record,
    /// PyTorch keeps it while the operator runs.
    name: &'static str,
    visited: Visited,
    /// Where its own begin in `Thread::inputs`.
    first_input: usize,
    /// A hook can run Python within an operator. What that does is none of the operator's work.
    position: [usize; 2],
    /// As a buffer's.
    pub number: u64,
    /// Made when it is first asked for, since most operators launch nothing.
    shared_name: Option<Arc<str>>,
    pub launches: Vec<Launched>,
}

impl Running {
    pub fn signature(&self) -> Signature<'_> {
        Signature {
            name: self.name,
            arguments: self.visited.count,
            words: &self.visited.words,
        }
    }
}

struct Thread {
    running: Vec<Running>,
    inputs: Vec<Tensor>,
}

thread_local!(static THREAD: RefCell<Thread> = const { RefCell::new(Thread { running: Vec::new(), inputs: Vec::new() }) });

/// `None` while the thread ends, or if reading a tensor has run another operator.
fn with_thread<R>(work: impl FnOnce(&mut Thread) -> Option<R>) -> Option<R> {
    TORCH.get()?;
    THREAD.try_with(|thread| work(&mut *thread.try_borrow_mut().ok()?)).ok()?
}

extern "C" fn start(no_context: &mut usize, record: Record) -> &mut usize {
    *no_context = 0;
    let Some((_inside, Some((torch, callbacks)))) =
        state::enter().filter(|_| !forks::is_child()).zip(TORCH.get())
    else {
        return no_context;
    };
    // SAFETY: PyTorch has given the record, and its name is not used after `end`.
    let name = str::from_utf8(unsafe { callbacks.name(record) }).unwrap_or_default();
    // Any other operator may touch only a part of its tensors.
    if name.starts_with("aten::") || name.starts_with("c10d::") {
        with_thread(|Thread { running, inputs }| {
            let (first_input, position) = (inputs.len(), python::position());
            // SAFETY: the operator is starting.
            let Some(visited) = (unsafe { torch.visit(record, false, inputs) }) else {
                state::with(|agent| agent.tally(Tally::UnreadOperators));
                return None;
            };
            if waits::is_on()
                && running.last().is_none_or(|outer| outer.position != position)
            {
                os::keeping_errno(|| read_on_host(name, &inputs[first_input..]));
            }
            let number = inside::new_number();
            running.push(Running {
                record,
                name,
                visited,
                first_input,
                position,
                number,
                shared_name: None,
                launches: Vec::new(),
            });
            Some(())
        });
    }
    no_context
}

/// Pageable memory cannot be protected. So for `inflight waits`, any operator that is given some counts as reading it.
fn read_on_host(name: &str, inputs: &[Tensor]) {
    let read = inputs.iter().filter(|one| name != "aten::copy_" || one.index > 0);
    let pageable = state::with(|agent| {
        Vec::from_iter(
            read.filter(|one| agent.memory.at(one.region.bounds().start).is_none()),
        )
    });
    for Tensor { region, .. } in pageable {
        let origin = Origin::new(Action::Cpu, name, Stack::of_call());
        state::with(|agent| agent.access_on_host(region.clone(), Mode::Read, origin));
    }
}

extern "C" fn end(record: Record, _context: usize) {
    let Some((_inside, Some((torch, _)))) = state::enter().zip(TORCH.get()) else {
        return;
    };
    with_thread(|Thread { running, inputs }| {
        let (ended, mut outputs) =
            (running.pop_if(|last| last.record == record)?, Vec::new());
        let is_new = ended.name.starts_with("aten::empty");
        if is_new || !ended.launches.is_empty() {
            // SAFETY: the operator is ending.
            let results = unsafe { torch.visit(record, true, &mut outputs) };
            os::keeping_errno(|| match is_new {
                true => uses::note_new(&outputs),
                false => state::with(|agent| {
                    uses::submit(
                        agent,
                        &ended,
                        &inputs[ended.first_input..],
                        &outputs,
                        results,
                    )
                }),
            });
        }
        inputs.truncate(ended.first_input);
        Some(())
    });
}

impl Thread {
    /// The innermost operator, unless Python is running within it.
    fn innermost(&self) -> Option<&Running> {
        self.running.last().filter(|last| last.position == python::position())
    }
}

/// The operator that the program called, if this thread is in one.
pub fn running() -> Option<Operator> {
    with_thread(|thread| {
        let &Running { position, number: call, .. } = thread.innermost()?;
        let Running { name, shared_name, .. } =
            thread.running.iter_mut().find(|one| one.position == position)?;
        Some(Operator {
            name: shared_name.get_or_insert_with(|| (*name).into()).clone(),
            call,
        })
    })
}

/// That of the running operator's tensor which begins where these bytes do.
pub fn shape_at(region: &Region) -> Option<Shape> {
    with_thread(|thread| {
        thread.inputs.iter().rfind(|one| one.region.bounds() == region.bounds())?.shape
    })
}

/// What the running operator says of a kernel that it launches.
pub struct Plan {
    pub is_collective: bool,
    /// Tensors of which only a measurement can show what is used, with the mode if that is known.
    pub measured: Vec<(Region, Option<Shape>, Option<Mode>)>,
    /// The same for calls in which those are used alike.
    pub role: u64,
}

/// `None` if no operator's tensors say what the kernel touches.
pub fn plan() -> Option<Plan> {
    with_thread(|thread| {
        let running = thread.innermost().filter(|one| !one.visited.has_odd_tensor)?;
        let (signature, words) = (running.signature(), running.visited.words);
        let mode = (!signature.has_root())
            .then(|| if signature.writes(0, 1) { Mode::Write } else { Mode::Read });
        let first = thread.inputs[running.first_input..]
            .iter()
            .take_while(|one| one.index == 0 && uses::is_measured(&signature));
        Some(Plan {
            is_collective: signature.is_collective(),
            measured: first.map(|one| (one.region.clone(), one.shape, mode)).collect(),
            // A collective's group and root.
            role: if signature.has_root() {
                inside::hash((
                    running.name,
                    words[1],
                    words[2 + usize::from(running.name == "c10d::reduce_")],
                ))
            } else {
                u64::MAX
            },
        })
    })
}

/// The kernel's accesses are known when its operator ends, with its outputs.
pub fn launched(launch: Launched) {
    with_thread(|thread| {
        thread.running.last_mut().map(|last| last.launches.push(launch))
    });
}
