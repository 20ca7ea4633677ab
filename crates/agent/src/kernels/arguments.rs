//! Finds the addresses among a kernel's arguments, and how far each reaches.

use super::Hint;
use crate::fields::Fields;
use crate::memory::{Kind, Memory};
use crate::origin::is_indexed;
use crate::python;
use inflight_races::log::Tally;
use inflight_races::{Mode, Region, Stream};
use std::hash::{DefaultHasher, Hash, Hasher};

/// A smaller whole number is more likely a flag than a count or an offset.
const LEAST_COUNT: usize = 64;
const MOST_SHARED: usize = 16;
/// PyTorch's larger structs have long unused tails, whose leftovers are the same at every launch.
const LARGEST_TORCH_STRUCT: usize = 128;

/// A launch's arguments: a pointer to each, or all in one buffer, as cuBLAS passes them.
pub enum Values {
    Each(Fields),
    Packed(Fields, usize),
    None,
}

impl Values {
    /// `index` is that of `kernelParams`, which `extra` follows.
    pub fn new(fields: Fields, index: usize, has_extra: bool) -> Self {
        const BUFFER: usize = 1;
        const SIZE: usize = 2;
        if fields.word(index) != 0 {
            return Self::Each(fields.follow(index));
        } else if !has_extra || fields.word(index + 1) == 0 {
            return Self::None;
        }
        let extra = fields.follow(index + 1);
        let keys = || (0..).step_by(2).take_while(|&at| extra.word(at) != 0);
        let value = |key| {
            keys()
                .find(|&at| extra.word(at) == key && extra.word(at + 1) != 0)
                .map(|at| extra.follow(at + 1))
        };
        value(BUFFER)
            .zip(value(SIZE))
            .map_or(Self::None, |(buffer, size)| Self::Packed(buffer, size.word(0)))
    }

    fn of(&self, index: usize, parameter: &Parameter) -> Option<Fields> {
        match *self {
            Self::Each(pointers) => {
                (pointers.word(index) != 0).then(|| pointers.follow(index))
            }
            Self::Packed(buffer, size) => (parameter.offset + parameter.size <= size)
                .then(|| buffer.skip_bytes(parameter.offset)),
            Self::None => None,
        }
    }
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
fn cupy_array(value: Fields, size: usize) -> Option<Region> {
    let dimensions = (size >= 16 && size.is_multiple_of(16)).then(|| size / 16 - 1)?;
    let shape = (0..dimensions).map(|index| {
        (value.word(2 + index), value.word(2 + dimensions + index) as isize)
    });
    let count = shape
        .clone()
        .try_fold(1usize, |count, (length, _)| count.checked_mul(length))?;
    Region::strided(value.word(0), 1, (count == value.word(1)).then_some(shape)?)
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
            let Some(value) = values.of(index, parameter) else {
                gap = Some(Tally::UnreadKernels);
                continue;
            };
            let (size, hint) = (parameter.size, parameter.hint);
            numbers.extend((size == 4).then(|| value.int(0) as usize));
            parameter.words.retain(|&word| {
                let address = value.word(word);
                let kind = if address == 0 { None } else { memory.kind(address) };
                match kind {
                    Some(Kind::Pinned) => gap = Some(Tally::KernelsOnHostMemory),
                    Some(_) => pointers.push((
                        address,
                        (index, word),
                        hint,
                        cupy_array(value, size).filter(|_| word == 0),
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
