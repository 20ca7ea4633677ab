//! What each step does to the bytes. A program with no race must leave the same bytes on a
//! GPU as it does here, one step at a time.

use super::program::{Op, Program};

pub fn write(buffer: &mut [u8], step: usize) {
    buffer.fill(step as u8);
}

pub fn checksum(buffer: &[u8]) -> u64 {
    let (words, rest) = buffer.as_chunks();
    let words = words.iter().map(|word| u64::from_le_bytes(*word));
    words.chain(rest.iter().map(|&byte| byte.into())).fold(0, u64::wrapping_add)
}

/// Leaves `buffers` as the program should, and returns what each of its reads should see.
pub fn play(program: &Program, buffers: &mut [Vec<u8>]) -> Vec<u64> {
    let places = |buffer: &[u8]| [0, buffer.len() / 2, buffer.len() - 1];
    let mut seen = Vec::new();
    for (index, step) in program.steps.iter().enumerate() {
        match &step.op {
            Op::Write { buffer } => write(&mut buffers[*buffer], index),
            Op::Read { buffer } => seen.push(checksum(&buffers[*buffer])),
            Op::Copy { to, from, .. } => {
                let [to, from] =
                    buffers.get_disjoint_mut([*to, *from]).expect("it was checked");
                to.copy_from_slice(from);
            }
            Op::Kernel { reads, writes, .. } => {
                let inputs = reads.iter().map(|&read| &buffers[read]);
                let bytes =
                    inputs.flat_map(|input| places(input).map(|place| input[place]));
                let mix = bytes.fold(index as u8, |mix, byte| {
                    mix.wrapping_mul(31).wrapping_add(byte)
                });
                for &output in writes {
                    for place in places(&buffers[output]) {
                        buffers[output][place] = mix;
                    }
                }
            }
            _ => {}
        }
    }
    seen
}
