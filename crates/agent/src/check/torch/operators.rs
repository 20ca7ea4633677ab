//! The operators that are running on this thread, and what their kernels touch.

use super::switch;
use super::tensors::Torch;
use crate::check::origin::{Operator, Source, is_indexed};
use crate::check::state;
use crate::shared::torch::{self, Callback, Callbacks, OPERATORS, Record};
use crate::shared::{inside, os};
use inflight_races::{Mode, Region, Stream, Work};
use inflight_wire::log::Tally;
use std::cell::RefCell;
use std::sync::OnceLock;

const MOST_SCRATCH: usize = 64;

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

/// An operator that has begun and not ended.
struct Running {
    record: Record,
    /// PyTorch keeps it while the operator runs.
    name: &'static str,
    arguments: usize,
    /// Where its own begin in `Thread::inputs`.
    first_input: usize,
    /// Made when it is first asked for, since most operators launch nothing.
    operator: Option<Operator>,
    /// Its last kernel on each stream.
    launches: Vec<(Stream, Work, Source)>,
    /// The empty tensors that it has made, which its kernels may use as scratch memory.
    scratch: Vec<Region>,
}

impl Running {
    fn is_in_place(&self) -> bool {
        // `x >>= n` is `__irshift__`, and `x >> n` is `__rshift__`.
        self.name.ends_with('_')
            && (!self.name.ends_with("__") || self.name.contains("::__i"))
    }

    /// Whether it writes this argument, of so many, without that being shown by its results.
    fn writes(&self, index: usize, arguments: usize, results: usize) -> bool {
        let has = |word| self.name.contains(word);
        match (self.is_in_place(), index) {
            // Some ranks only read it.
            _ if ["c10d::broadcast_", "c10d::reduce_"].contains(&self.name) => false,
            (true, 0) => true,
            // An optimiser's state.
            (true, 2) => has("::_fused_"),
            (true, 3 | 4) => has("::_fused_adam"),
            (true, _) => false,
            // An `out=` that is a list.
            (false, _) => {
                results == 0
                    && index + 1 == arguments
                    && (has("_copy") || has("_foreach"))
            }
        }
    }
}

struct Thread {
    running: Vec<Running>,
    /// Each tensor, with the index of its argument.
    inputs: Vec<(usize, Region)>,
}

thread_local!(static THREAD: RefCell<Thread> = const { RefCell::new(Thread { running: Vec::new(), inputs: Vec::new() }) });

/// `None` while the thread ends, or if reading a tensor has run another operator.
fn with_thread<R>(work: impl FnOnce(&mut Thread) -> Option<R>) -> Option<R> {
    TORCH.get()?;
    THREAD.try_with(|thread| work(&mut *thread.try_borrow_mut().ok()?)).ok()?
}

extern "C" fn start(no_context: &mut usize, record: Record) -> &mut usize {
    *no_context = 0;
    let Some((_inside, Some((torch, callbacks)))) = state::enter().zip(TORCH.get())
    else {
        return no_context;
    };
    // SAFETY: PyTorch has given the record, and its name is not used after `end`.
    let name = str::from_utf8(unsafe { callbacks.name(record) }).unwrap_or_default();
    // Any other operator may touch only a part of its tensors.
    if name.starts_with("aten::") || name.starts_with("c10d::") {
        with_thread(|Thread { running, inputs }| {
            let (first_input, mut found) =
                (inputs.len(), |index, region| inputs.push((index, region)));
            // SAFETY: the operator is starting.
            match unsafe { torch.visit(record, false, &mut found) } {
                Some(arguments) => running.push(Running {
                    arguments,
                    record,
                    name,
                    first_input,
                    operator: None,
                    launches: Vec::new(),
                    scratch: Vec::new(),
                }),
                None => state::with(|agent| agent.tally(Tally::UnreadOperators)),
            }
            Some(())
        });
    }
    no_context
}

extern "C" fn end(record: Record, _context: usize) {
    let Some((_inside, Some((torch, _)))) = state::enter().zip(TORCH.get()) else {
        return;
    };
    with_thread(|thread| {
        let ended = thread.running.last().filter(|last| last.record == record)?;
        if !ended.launches.is_empty() {
            os::keeping_errno(|| thread.submit(torch, ended));
        }
        thread.inputs.truncate(ended.first_input);
        let is_empty = thread.running.pop()?.name.starts_with("aten::empty");
        let outer = thread
            .running
            .last_mut()
            .filter(|outer| is_empty && outer.scratch.len() < MOST_SCRATCH)?;
        // SAFETY: the operator is ending.
        unsafe {
            torch.visit(record, true, &mut |_, region| outer.scratch.push(region))
        }
    });
}

impl Thread {
    fn submit(&self, torch: &Torch, ended: &Running) {
        let mut outputs = Vec::new();
        // SAFETY: the operator is ending.
        let results = unsafe {
            torch.visit(ended.record, true, &mut |_, region| outputs.push(region))
        };
        let (has_outputs, arguments, results) =
            (results.is_some(), ended.arguments, results.unwrap_or(0));

        let inputs = &self.inputs[ended.first_input..];
        let is_indexed = ended.name.starts_with("aten::") && is_indexed(ended.name);
        let given = inputs.iter().map(|(index, region)| {
            // An `out=` comes last. Any other input that is returned has only been passed on.
            let is_out = index + results >= arguments && outputs.contains(region);
            (
                region,
                is_out || ended.writes(*index, arguments, results),
                *index == 0 && is_indexed,
            )
        });
        let scratch = ended.scratch.iter().filter(|region| !outputs.contains(region));
        let made = outputs
            .iter()
            .chain(scratch)
            .filter(|region| inputs.iter().all(|(_, input)| input != *region));
        state::with(|agent| {
            for (region, is_written, is_partial) in
                given.chain(made.map(|region| (region, true, false)))
            {
                let start = region.bounds().start;
                if region.is_empty() || !agent.memory.is_on_device(start) {
                    continue;
                }
                let (mode, is_new_tensor) = if is_written {
                    (Mode::Write, self.is_new(region))
                } else {
                    (Mode::Read, false)
                };
                for (_, work, source) in &ended.launches {
                    let region = region.clone();
                    agent.access(
                        work,
                        region,
                        mode,
                        Source { is_partial, is_new_tensor, ..source.clone() },
                    );
                }
            }
            if !has_outputs {
                agent.tally(Tally::UnreadOperators);
            }
        });
    }

    fn is_new(&self, region: &Region) -> bool {
        let given = self
            .running
            .get(1)
            .map_or(&self.inputs[..], |inner| &self.inputs[..inner.first_input]);
        self.running.first().is_some_and(|outermost| {
            !outermost.is_in_place()
                && !given.iter().any(|(_, input)| input.overlaps(region))
        })
    }
}

/// The operator that the program called, if this thread is in one.
pub fn running() -> Option<Operator> {
    with_thread(|thread| {
        let Running { name, operator, .. } = thread.running.first_mut()?;
        Some(
            operator
                .get_or_insert_with(|| Operator {
                    name: (*name).into(),
                    call: inside::new_number(),
                })
                .clone(),
        )
    })
}

/// Whether that operator has allocated these bytes, and was not given them.
pub fn is_new(region: &Region) -> bool {
    with_thread(|thread| Some(thread.is_new(region))).unwrap_or(false)
}

/// The kernel's accesses are known when its operator ends, with its outputs.
pub fn launched(stream: Stream, work: Work, source: Source) {
    with_thread(|thread| {
        let launches = &mut thread.running.last_mut()?.launches;
        launches.retain(|(other, ..)| *other != stream);
        launches.push((stream, work, source));
        Some(())
    });
}
