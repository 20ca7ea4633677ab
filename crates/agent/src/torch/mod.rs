//! Learns each PyTorch operator's tensors, through the callbacks that its profiler uses.
//!
//! A kernel's arguments give addresses but no sizes, and an operator's tensors give both. The
//! offsets here are those of PyTorch's headers from 2.4 to 2.16. Each use checks them against what
//! PyTorch's own functions say, and a kernel of an operator that fails is read like any other.

pub mod callbacks;
pub mod switch;

use crate::fields::Fields;
use crate::libc;
use crate::origin::{self, Operator, Source, is_indexed};
use crate::state::{self, Inside};
use callbacks::{Callback, Callbacks, OPERATORS};
use inflight_races::log::Tally;
use inflight_races::{Mode, Region, Stream, Work};
use std::cell::RefCell;

use std::sync::OnceLock;

/// In words: an `IValue`, and how far `RecordFunction::outputs_` lies after its `inputs_`.
const VALUE: usize = 2;
const INPUTS_TO_OUTPUTS: usize = 9;
const TENSOR_TAG: u32 = 1;
/// TorchScript passes its whole stack, which ends with the operator's values.
const MOST_VALUES: usize = 4096;
const MOST_SCRATCH: usize = 64;
/// By `c10::ScalarType`. The later types take one byte.
const ELEMENT_BYTES: [usize; 30] = [
    1, 1, 2, 4, 8, 2, 4, 8, 4, 8, 16, 1, 1, 1, 4, 2, 1, 1, 1, 1, 1, 1, 2, 1, 1, 1, 1,
    2, 4, 8,
];

type Getter<T> = unsafe extern "C" fn(Fields, &mut T) -> i32;

struct Torch {
    /// The word of `RecordFunction::inputs_`, which depends on the size of a `std::string`.
    inputs: usize,
    /// That of a plain `TensorImpl`. Sparse and nested tensors have others.
    vtable: usize,
    callbacks: Callbacks,
    counts: [unsafe extern "C" fn(Fields) -> usize; 2],
    is_list: [unsafe extern "C" fn(Fields) -> bool; 2],
    dimensions: Getter<usize>,
    sizes: Getter<*const usize>,
    strides: Getter<*const isize>,
    offset: Getter<usize>,
    dtype: Getter<i32>,
}

static TORCH: OnceLock<Option<Torch>> = OnceLock::new();

/// Does nothing until PyTorch is loaded, and nothing after the first time that it is.
pub fn attach() {
    let Some(library) = TORCH.get().is_none().then(callbacks::library).flatten() else {
        return;
    };
    // SAFETY: the types are those of PyTorch's headers, with `this` as a first argument.
    let find = || unsafe {
        let setters = [
            library.function(c"_ZN2at15disableCallbackEm")?,
            library.function(c"_ZN2at16reenableCallbackEm")?,
        ];
        let callbacks = Callbacks::find()?;
        let torch = Torch {
            inputs: library
                .address(c"_ZN3c1013get_backtraceB5cxx11Emmb")
                .map_or(23, |_| 26),
            vtable: library.address(c"_ZTVN3c1010TensorImplE")? + 16,
            callbacks,
            counts: [
                library.function(c"_ZNK2at14RecordFunction10num_inputsEv")?,
                library.function(c"_ZNK2at14RecordFunction11num_outputsEv")?,
            ],
            is_list: [
                library.function(c"_ZNK3c106IValue12isTensorListEv")?,
                library.function(c"_ZNK3c106IValue20isOptionalTensorListEv")?,
            ],
            dimensions: library.function(c"aoti_torch_get_dim")?,
            sizes: library.function(c"aoti_torch_get_sizes")?,
            strides: library.function(c"aoti_torch_get_strides")?,
            offset: library.function(c"aoti_torch_get_storage_offset")?,
            dtype: library.function(c"aoti_torch_get_dtype")?,
        };
        Some((torch, (callbacks.add, setters)))
    };
    let (torch, calls) = find().unzip();
    if TORCH.set(torch).is_err() {
        return;
    }
    let Some((add, setters)) = calls else {
        return state::with(|agent| agent.tally(Tally::UnreadOperators));
    };
    switch::install(add(Callback::new(OPERATORS, start, end, true)), setters);
}

impl Torch {
    /// The last `count` of these `length` values, or `None` if they cannot be an operator's.
    fn visit(
        &self,
        values: Fields,
        length: usize,
        count: usize,
        found: &mut impl FnMut(usize, Region),
    ) -> Option<()> {
        let first = length.checked_sub(count).filter(|_| length <= MOST_VALUES)?;
        for index in 0..count {
            let value = values.skip_bytes(8 * VALUE * (first + index));
            // SAFETY: it is an `IValue`.
            let is_list = || self.is_list.iter().any(|ask| unsafe { ask(value) });
            if value.int(2) > TENSOR_TAG && is_list() {
                let list = value.follow(0);
                let items = (0..list.word(3) - list.word(2)).step_by(8 * VALUE);
                items
                    .filter_map(|offset| self.region(list.follow(2).skip_bytes(offset)))
                    .for_each(|region| found(index, region));
            } else if let Some(region) = self.region(value) {
                found(index, region);
            }
        }
        Some(())
    }

    fn visit_results(
        &self,
        record: Fields,
        found: &mut impl FnMut(usize, Region),
    ) -> Option<()> {
        let at = self.inputs + INPUTS_TO_OUTPUTS;
        let length = record.word(at + 1).wrapping_sub(record.word(at)) / (8 * VALUE);
        // SAFETY: it is a `RecordFunction` that is ending.
        self.visit(record.follow(at), length, unsafe { self.counts[1](record) }, found)
    }

    /// The bytes of an `IValue` that is a dense tensor with storage.
    fn region(&self, value: Fields) -> Option<Region> {
        let tensor = (value.int(2) == TENSOR_TAG).then(|| value.follow(0))?;
        let storage = (tensor.word(0) == self.vtable && tensor.word(2) != 0)
            .then(|| tensor.follow(2))?;
        let data = Some(storage.word(2)).filter(|&data| data != 0)?;
        let (mut count, mut offset, mut dtype) = (0, 0, 0);
        let (mut sizes, mut strides) = (std::ptr::null(), std::ptr::null());
        // SAFETY: an `IValue` begins with its `Tensor`, which is what these take. They give arrays of
        // `count` numbers, which last as long as the tensor is unchanged.
        unsafe {
            let failed = (self.dimensions)(value, &mut count)
                | (self.sizes)(value, &mut sizes)
                | (self.strides)(value, &mut strides)
                | (self.offset)(value, &mut offset)
                | (self.dtype)(value, &mut dtype);
            let element = (failed == 0)
                .then(|| *ELEMENT_BYTES.get(dtype as usize).unwrap_or(&1))?;
            let dimension = |index| {
                (
                    *sizes.add(index),
                    (*strides.add(index)).wrapping_mul(element as isize),
                )
            };
            Region::strided(
                data.checked_add(offset.checked_mul(element)?)?,
                element,
                (0..count).map(dimension),
            )
        }
    }
}

/// An operator that has begun and not ended.
struct Running {
    record: Fields,
    /// PyTorch keeps it while the operator runs.
    name: &'static str,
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

extern "C" fn start(no_context: &mut usize, record: Fields) -> &mut usize {
    *no_context = 0;
    let Some((_inside, Some(torch))) = Inside::if_checking().zip(TORCH.get()) else {
        return no_context;
    };
    // SAFETY: PyTorch has given a `RecordFunction`, and its name lasts until `end`.
    let name = str::from_utf8(unsafe { libc::bytes((torch.callbacks.name)(record)) })
        .unwrap_or_default();
    // Any other operator may touch only a part of its tensors.
    if name.starts_with("aten::") || name.starts_with("c10d::") {
        with_thread(|Thread { running, inputs }| {
            // SAFETY: as above.
            let (first_input, count) =
                (inputs.len(), unsafe { torch.counts[0](record) });
            let values = (record.follow(torch.inputs), record.word(torch.inputs + 1));
            match torch.visit(values.0, values.1, count, &mut |index, region| {
                inputs.push((index, region))
            }) {
                Some(()) => running.push(Running {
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

extern "C" fn end(record: Fields, _context: usize) {
    let Some((_inside, Some(torch))) = Inside::if_checking().zip(TORCH.get()) else {
        return;
    };
    with_thread(|thread| {
        let ended = thread.running.last().filter(|last| last.record == record)?;
        if !ended.launches.is_empty() {
            libc::keeping_errno(|| thread.submit(torch, ended));
        }
        thread.inputs.truncate(ended.first_input);
        let is_empty = thread.running.pop()?.name.starts_with("aten::empty");
        let outer = thread
            .running
            .last_mut()
            .filter(|outer| is_empty && outer.scratch.len() < MOST_SCRATCH)?;
        torch.visit_results(record, &mut |_, region| outer.scratch.push(region))
    });
}

impl Thread {
    fn submit(&self, torch: &Torch, ended: &Running) {
        // SAFETY: it is the `RecordFunction` that is ending.
        let [arguments, results] =
            torch.counts.map(|count| unsafe { count(ended.record) });
        let mut outputs = Vec::new();
        let has_outputs = torch
            .visit_results(ended.record, &mut |_, region| outputs.push(region))
            .is_some();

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
pub fn operator() -> Option<Operator> {
    with_thread(|thread| {
        let Running { name, operator, .. } = thread.running.first_mut()?;
        Some(
            operator
                .get_or_insert_with(|| Operator {
                    name: (*name).into(),
                    call: origin::new_number(),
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
