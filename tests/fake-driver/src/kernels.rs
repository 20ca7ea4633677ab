//! What each of the project's kernels does, by name.

use crate::habits::setting;
use crate::machine::{Machine, Status, Work};
use crate::sanitizer::Touch;
use std::ffi::{CStr, CString};
use std::slice::{from_raw_parts, from_raw_parts_mut};

/// A kernel does the work of the first of these that is in its name. Any other only passes time.
const KINDS: [&str; 10] = [
    "inflight_look",
    "inflight_hold",
    "listed",
    "cube",
    "touch",
    "train",
    "copy_runs",
    "widen",
    "gather",
    "watch",
];

pub struct Function {
    pub name: CString,
    pub kind: &'static str,
    pub module: usize,
    /// Each one's offset and size.
    pub parameters: Vec<(usize, usize)>,
}

impl Function {
    pub fn new(ptx: &str, module: usize, name: &CStr) -> Self {
        let text = name.to_string_lossy();
        let after = ptx.split_once(&format!(".entry {text}(")).unwrap_or_default().1;
        let declared =
            after.split(')').next().unwrap_or_default().split(".param").skip(1);
        let place = |end: &mut usize, one: &str| {
            let width = if one.contains("32 ") { 4 } else { 8 };
            let length =
                one.split(['[', ']']).nth(1).and_then(|bytes| bytes.parse().ok());
            let (offset, size) = (end.next_multiple_of(width), length.unwrap_or(width));
            *end = offset + size;
            Some((offset, size))
        };
        let kind =
            KINDS.into_iter().find(|kind| text.contains(kind)).unwrap_or_default();
        Self {
            name: name.into(),
            kind,
            module,
            parameters: declared.scan(0, place).collect(),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Map {
    Cube,
    /// Adds words of 8 bytes to one.
    Sum,
    Widen,
    /// Hashes every so many bytes.
    Hash(usize),
    /// Writes this word.
    Put(usize),
    /// Rows of so many 16-byte units, whose numbers are at this address.
    Gather {
        picks: usize,
        row: usize,
    },
}

impl Map {
    /// # Safety
    /// Both ranges must be as `work_of` has checked them, and aligned.
    pub unsafe fn apply(self, to: usize, from: usize, count: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Cube => (0..count).for_each(|index| {
                    let x = (from as *const f32).add(index).read();
                    (to as *mut f32).add(index).write(x * x * x);
                }),
                Self::Sum => {
                    let (to, words) =
                        (to as *mut u64, from_raw_parts(from as *const u64, count));
                    *to = words.iter().fold(*to, |sum, word| sum.wrapping_add(*word));
                }
                Self::Hash(stride) => {
                    let bytes =
                        from_raw_parts(from as *const u8, count).iter().step_by(stride);
                    (to as *mut u32).write(bytes.fold(0, |hash: u32, &byte| {
                        hash.wrapping_mul(31).wrapping_add(byte.into())
                    }))
                }
                Self::Put(word) => (to as *mut usize).write(word),
                Self::Widen => (from_raw_parts_mut(to as *mut f32, count).iter_mut())
                    .zip(from_raw_parts(from as *const u8, count))
                    .for_each(|(to, from)| *to = f32::from(*from) / 255.0),
                Self::Gather { picks, row } => {
                    let (to, from) = (to as *mut [u8; 16], from as *const [u8; 16]);
                    for (at, &pick) in from_raw_parts(picks as *const u32, count / row)
                        .iter()
                        .enumerate()
                    {
                        to.add(at * row).copy_from(from.add(pick as usize * row), row);
                    }
                }
            }
        }
    }
}

/// # Safety
/// `arguments` must be those of the kernel.
pub unsafe fn work_of(
    machine: &mut Machine,
    (kind, parameters): (&str, usize),
    blocks: u32,
    arguments: *const *const usize,
) -> Result<Vec<Work>, Status> {
    // SAFETY: the caller's promise.
    let (word, half) = unsafe {
        (
            |index| **arguments.add(index),
            |index| *(*arguments.add(index)).cast::<u32>() as usize,
        )
    };
    let mut checked = |work: Work, ranges: [(usize, usize); 2]| {
        ranges
            .iter()
            .try_for_each(|&(start, bytes)| machine.require(start, bytes))
            .map(|()| work)
    };
    let mut map = |map, (from, width), (to, bytes), count| {
        checked(
            Work::Map { map, to, from, count },
            [(from, count * width), (to, bytes)],
        )
    };
    Ok(match kind {
        "inflight_look" => {
            vec![map(Map::Hash(word(2)), (word(0), 1), (word(3), 4), word(1))?]
        }
        "inflight_hold" => {
            // SAFETY: the caller's promise. It begins at once, and ends when it must.
            unsafe { (word(1) as *mut usize).add(1).write(1) };
            vec![map(Map::Put(1), (word(1), 8), (word(1), 8), 1)?]
        }
        // Its last argument is the address of a count, and of so many touches.
        "listed" => {
            let list = word(parameters - 1) as *const usize;
            // SAFETY: the caller's promise.
            unsafe { from_raw_parts(list.add(1).cast(), *list) }
                .iter()
                .map(|&touch| Work::Marks(touch))
                .collect()
        }
        "cube" => vec![map(Map::Cube, (word(0), 4), (word(1), word(2) * 4), word(2))?],
        "widen" => {
            vec![map(Map::Widen, (word(0), 1), (word(1), word(2) * 4), word(2))?]
        }
        "watch" => {
            let lost = word(0) * setting("neighbour_percent").unwrap_or(0) / 100;
            vec![map(Map::Put(lost), (word(1), 8), (word(1), 8), 1)?]
        }
        "train" => vec![
            map(Map::Sum, (word(0), 8), (word(4), 8), word(1))?,
            map(Map::Sum, (word(2), 8), (word(4), 8), word(3))?,
        ],
        "gather" => {
            let (from, to, units, picks, row) =
                (word(0), word(1), word(2), word(3), word(4));
            let ranges = [(from, units * 16), (to, units * 16)];
            vec![match picks {
                0 => checked(Work::Copy { to, from, bytes: units * 16 }, ranges)?,
                _ => map(Map::Gather { picks, row }, (from, 0), ranges[1], units)?,
            }]
        }
        "copy_runs" => {
            checked(Work::EmptyKernel, [(word(0), blocks as usize * 16); 2])?;
            // SAFETY: that is allocated, with a run for each block.
            let runs = unsafe {
                from_raw_parts(word(0) as *const [usize; 2], blocks as usize)
            };
            let copy = |&[device, rest]: &[usize; 2]| {
                let (staged, bytes) = (word(1) + (rest & 0xFFFF_FFFF), rest >> 32);
                let (to, from) =
                    if half(2) == 1 { (device, staged) } else { (staged, device) };
                checked(Work::Copy { to, from, bytes }, [(to, bytes), (from, bytes)])
            };
            runs.iter().map(copy).collect::<Result<_, _>>()?
        }
        "touch" => {
            let [table, reads, writes, seed] = [1, 2, 3, 4].map(word);
            machine.require(table, (reads + writes) * 16)?;
            vec![Work::Touch { table, reads, writes, seed }]
        }
        _ => vec![Work::EmptyKernel],
    })
}

/// What a patch would see of a kernel's work.
pub fn touches(work: &Work) -> Vec<Touch> {
    match *work {
        Work::Marks(touch) => vec![touch],
        Work::Copy { to, from, bytes } => vec![[from, bytes, 0], [to, bytes, 1]],
        Work::Map { map, to, from, count } => {
            let [read, written] = match map {
                Map::Cube => [4 * count; 2],
                Map::Sum => [8 * count, 8],
                Map::Widen => [count, 4 * count],
                Map::Gather { .. } => [16, 16 * count],
                Map::Put(_) | Map::Hash(_) => [0, 4],
            };
            vec![[from, read, 0], [to, written, 1]]
        }
        _ => Vec::new(),
    }
}
