//! Finds the addresses among a kernel's arguments, and how far each reaches.

use super::hint::Hint;
use crate::check::calls::Values;
use crate::check::memory::{Kind, Memory};
use crate::check::origin::is_indexed;
use crate::shared::python;
use inflight_races::{Mode, Region, Stream};
use inflight_wire::log::Tally;
use std::hash::{DefaultHasher, Hash, Hasher};

/// A smaller whole number is more likely a flag than a count or an offset.
const LEAST_COUNT: usize = 64;
const MOST_SHARED: usize = 16;
/// PyTorch's larger structs have long unused tails, whose leftovers are the same at every launch.
const LARGEST_TORCH_STRUCT: usize = 128;

/// The bytes of one argument.
fn argument<'a>(
    values: &'a Values,
    index: usize,
    parameter: &Parameter,
) -> Option<&'a [u8]> {
    let start = match *values {
        // SAFETY: the launch has a pointer for each of the kernel's parameters.
        Values::Each(pointers) => unsafe { *pointers.add(index) }.cast_const().cast(),
        Values::Packed(buffer, size) if parameter.offset + parameter.size <= size => {
            buffer.wrapping_add(parameter.offset)
        }
        _ => return None,
    };
    // SAFETY: the driver is about to read as many bytes there.
    (!start.is_null())
        .then(|| unsafe { std::slice::from_raw_parts(start, parameter.size) })
}

fn words(argument: &[u8]) -> &[[u8; 8]] {
    argument.as_chunks().0
}

struct Parameter {
    offset: usize,
    size: usize,
    hint: Hint,
    /// The words that may hold an address. A struct's padding holds leftovers that can look like
    /// one, so a word that has ever held anything else is dropped.
    words: Vec<usize>,
}

pub struct Operand {
    pub address: usize,
    pub region: Region,
    pub mode: Mode,
    pub is_partial: bool,
    /// The bytes from `address` that are no other operand's.
    pub room: usize,
}

pub struct Found {
    pub operands: Vec<Operand>,
    pub gap: Option<Tally>,
    pub is_due_for_samples: bool,
}

/// What one launch was given.
struct Given {
    stream: Stream,
    threads: usize,
    /// Each with its parameter, and its word in that.
    addresses: Vec<(usize, (usize, usize))>,
    numbers: Vec<usize>,
}

pub struct Layout {
    name_hash: u64,
    is_from_cupy: bool,
    is_indexed: bool,
    parameters: Vec<Parameter>,
    launches: u64,
    previous: Option<Given>,
    /// Addresses that it has been given on two streams, with other arguments that differ. Those may
    /// pick a chunk, or it may use atomics. With each is whether a number differed.
    shared: Vec<(usize, bool)>,
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// CuPy passes an array as its address, size, shape and strides. The size of an element is not
/// among them, so this is the first byte of each.
fn cupy_array(argument: &[u8]) -> Option<Region> {
    let number = |word: &[u8; 8]| usize::from_ne_bytes(*word);
    let ([address, size], rest) = words(argument)
        .split_first_chunk()
        .filter(|_| argument.len().is_multiple_of(16))?;
    let (shape, strides) = rest.split_at(rest.len() / 2);
    let count = shape.iter().map(number).try_fold(1usize, usize::checked_mul)?;
    let dimensions = shape
        .iter()
        .zip(strides)
        .map(|(length, stride)| (number(length), number(stride) as isize));
    Region::strided(number(address), 1, (count == number(size)).then_some(dimensions)?)
}

impl Given {
    /// How many bytes from `address` the kernel goes over, if a number among its arguments is
    /// plainly a count of them. `rest` is what the allocation has from there.
    fn extent(&self, element: usize, rest: usize) -> Option<usize> {
        // A 0 may be the first chunk's offset, and then a count may be that of all the chunks.
        let is_covered = |count| count <= self.threads || !self.numbers.contains(&0);
        let counts = Vec::from_iter(
            self.numbers.iter().copied().filter(|&count| count > LEAST_COUNT),
        );
        if counts
            .iter()
            .any(|&count| count.checked_mul(element) == Some(rest) && is_covered(count))
        {
            return Some(rest);
        }
        // Python's libraries cut many arrays from one allocation, so its end bounds nothing.
        match counts[..] {
            [count] if !python::is_present() && !self.numbers.contains(&0) => {
                count.checked_mul(element).filter(|&bytes| bytes <= rest)
            }
            _ => None,
        }
    }

    /// Whether it has a thread for each element of all these bytes.
    fn has_threads_for(&self, element: usize, bytes: usize) -> bool {
        self.numbers.iter().any(|&count| {
            count <= self.threads && count.checked_mul(element) == Some(bytes)
        })
    }
}

impl Layout {
    pub fn new(name: &str, parameters: &[(usize, usize)], hints: &[Hint]) -> Self {
        let hints = if hints.len() == parameters.len() { hints } else { &[] };
        let parameter = |(index, &(offset, size)): (usize, &(usize, usize))| {
            let is_read = offset % 8 == 0
                && (size <= LARGEST_TORCH_STRUCT || !name.starts_with("_ZN2at6native"));
            let words = if is_read { (0..size / 8).collect() } else { Vec::new() };
            Parameter {
                offset,
                size,
                hint: hints.get(index).copied().unwrap_or_default(),
                words,
            }
        };
        let is_from_cupy = name.starts_with("cupy_");
        Self {
            name_hash: hash((name, parameters)),
            is_from_cupy,
            is_indexed: is_from_cupy && is_indexed(name),
            parameters: parameters.iter().enumerate().map(parameter).collect(),
            launches: 0,
            previous: None,
            shared: Vec::new(),
        }
    }

    /// Its entry in `shared`, if it has one by now.
    fn note_sharing(&mut self, given: &Given, address: usize) -> Option<bool> {
        if let Some(&(_, numbers_differ)) =
            self.shared.iter().find(|(other, _)| *other == address)
        {
            return Some(numbers_differ);
        }
        let previous = self.previous.as_ref().filter(|one| {
            // In another parameter, it is one launch's result and the other's input.
            let mut own = given.addresses.iter().filter(|(other, _)| *other == address);
            one.stream != given.stream && own.any(|place| one.addresses.contains(place))
        })?;
        let numbers_differ = previous.numbers != given.numbers;
        (numbers_differ || previous.addresses != given.addresses).then(|| {
            self.shared.truncate(MOST_SHARED);
            self.shared.insert(0, (address, numbers_differ));
            numbers_differ
        })
    }

    pub fn operands(
        &mut self,
        values: &Values,
        memory: &Memory,
        stream: Stream,
        threads: usize,
    ) -> Found {
        let (mut gap, mut numbers) = (None, Vec::new());
        // Each address, its place among the arguments, its hint, and its array if it is CuPy's.
        let mut pointers = Vec::new();
        for (index, parameter) in self.parameters.iter_mut().enumerate() {
            let Some(value) = argument(values, index, parameter) else {
                gap = Some(Tally::UnreadKernels);
                continue;
            };
            let (size, hint) = (parameter.size, parameter.hint);
            numbers.extend(
                value.try_into().map(|number| u32::from_ne_bytes(number) as usize),
            );
            parameter.words.retain(|&word| {
                let address = usize::from_ne_bytes(words(value)[word]);
                let kind = if address == 0 { None } else { memory.kind(address) };
                match kind {
                    Some(Kind::Pinned) => gap = Some(Tally::KernelsOnHostMemory),
                    Some(_) => pointers.push((
                        address,
                        (index, word),
                        hint,
                        (word == 0).then(|| cupy_array(value)).flatten(),
                    )),
                    None => numbers.extend((size == 8).then_some(address)),
                }
                size == 8 || address == 0 || kind.is_some()
            });
        }
        // CuPy's own kernels take their outputs last.
        if self.is_from_cupy
            && let Some((.., hint, _)) =
                pointers.iter_mut().rfind(|(.., array)| array.is_some())
        {
            hint.mode = Some(Mode::Write);
        }
        pointers.sort_by_key(|&(address, place, ..)| (address, place));
        let given = Given {
            stream,
            threads,
            addresses: pointers.iter().map(|one| (one.0, one.1)).collect(),
            numbers,
        };

        let mut operands = Vec::new();
        for aliases in pointers.chunk_by(|a, b| a.0 == b.0) {
            let address = aliases[0].0;
            let rest = memory
                .at(address)
                .map_or(1, |allocation| allocation.bytes.end - address);
            let shared = self.note_sharing(&given, address);
            // `x += y` gives one address twice, and must not teach that its first input is written.
            let unknown = || {
                Mode::Unknown(hash((
                    self.name_hash,
                    Vec::from_iter(aliases.iter().map(|one| one.1)),
                )))
            };
            let next =
                given.addresses.iter().map(|one| one.0).find(|&other| other > address);
            for (_, _, hint, array) in aliases {
                let array =
                    array.clone().filter(|array| array.bounds().end <= address + rest);
                let is_whole = given.has_threads_for(hint.element.unwrap_or(4), rest);
                let shared = shared.filter(|_| array.is_none() && !is_whole);
                let bytes = match shared {
                    Some(numbers_differ) => numbers_differ.then_some(rest),
                    None => {
                        hint.element.and_then(|element| given.extent(element, rest))
                    }
                };
                operands.push(Operand {
                    address,
                    region: array.unwrap_or(Region::new(address, bytes.unwrap_or(1))),
                    mode: hint.mode.unwrap_or_else(unknown),
                    is_partial: self.is_indexed || hint.is_atomic || shared.is_some(),
                    room: next.map_or(rest, |next| rest.min(next - address)),
                });
            }
        }
        self.launches += 1;
        self.previous = Some(given);
        Found {
            operands,
            gap,
            is_due_for_samples: self.launches <= 8 || self.launches.is_power_of_two(),
        }
    }
}
