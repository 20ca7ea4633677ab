//! Finds the addresses among a kernel's arguments.

use super::registry::Kernel;
use crate::check::calls::{self, Values};
use crate::check::memory::{Buffer, Memory};
use crate::shared::stack::mix;
use inflight_races::{Mode, Region};
use std::sync::Arc;

const TENSOR_MAP_BYTES: usize = 128;
/// The bits of a role that say whether another operand has its address, and its buffer. `x += y` must
/// not teach that the first input is written.
pub const NEIGHBOURS: u64 = 3;

/// Some memory that a kernel may touch.
#[derive(Clone)]
pub struct Operand {
    pub pointer: usize,
    pub buffer: Arc<Buffer>,
    /// Its buffer, or its tensor.
    pub region: Region,
    /// The same at each launch in which it plays the same part.
    pub role: u64,
    /// A struct's padding holds leftovers that can look like addresses.
    pub may_be_leftover: bool,
    /// If an operator says that some of the region is used, and how.
    pub mode: Option<Mode>,
}

pub struct Arguments {
    /// In the order of their addresses.
    pub operands: Vec<Operand>,
    /// The same for two launches that differ only in where their buffers lie.
    pub signature: u64,
}

/// The bytes of one argument. A packed buffer may end within the last.
fn argument(
    values: &Values,
    index: usize,
    (offset, size): (usize, usize),
) -> Option<&[u8]> {
    let (start, size) = match *values {
        Values::Each(pointers) => {
            // SAFETY: the launch has a pointer for each of the kernel's parameters.
            (unsafe { *pointers.add(index) }.cast_const().cast(), size)
        }
        Values::Packed(buffer, all) => {
            (buffer.wrapping_add(offset), size.min(all.checked_sub(offset)?))
        }
        Values::None => return None,
    };
    // SAFETY: the driver is about to read as many bytes there.
    (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start, size) })
}

/// `None` if they cannot be read. `is_arena` says whether a buffer may hold unrelated arrays.
pub fn read(
    kernel: &Kernel,
    launch: &calls::Launch,
    memory: &Memory,
    is_arena: impl Fn(&Operand) -> bool,
) -> Option<Arguments> {
    let mut signature =
        launch.shape.into_iter().fold(1, |hash, size| mix(hash, size as usize));
    let mut operands = Vec::with_capacity(8);
    for (index, &(offset, size)) in kernel.parameters.as_ref()?.iter().enumerate() {
        let (words, rest) =
            argument(&launch.values, index, (offset, size))?.as_chunks();
        signature = rest.iter().fold(signature, |hash, &byte| mix(hash, byte.into()));
        for (at, &word) in words.iter().enumerate() {
            let (pointer, place) = (usize::from_ne_bytes(word), offset + 8 * at);
            let Some(buffer) = memory.buffer(pointer) else {
                signature = mix(signature, pointer);
                continue;
            };
            signature = mix(signature, place);
            operands.push(Operand {
                pointer,
                buffer: buffer.clone(),
                region: buffer.region(),
                role: 4 * place as u64,
                may_be_leftover: size > 8 && (size, at) != (TENSOR_MAP_BYTES, 0),
                mode: None,
            });
        }
    }
    operands.sort_by_key(|one| one.pointer);
    for at in 1..operands.len() {
        let [low, high] = operands.get_disjoint_mut([at - 1, at]).expect("they differ");
        let distance = high.pointer - low.pointer;
        // Views of one buffer can interleave, and then one's bytes are seen as the other's.
        if distance == 0 || Arc::ptr_eq(&low.buffer, &high.buffer) && !is_arena(high) {
            signature = [low.role as usize, high.role as usize, distance]
                .into_iter()
                .fold(signature, mix);
            let kind = if distance == 0 { 1 } else { 2 };
            (low.role, high.role) = (low.role | kind, high.role | kind);
        }
    }
    Some(Arguments { operands, signature })
}
