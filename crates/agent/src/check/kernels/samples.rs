//! Learns whether a kernel writes through an argument, from the bytes there before and after it.
//! Both copies are queued on its stream, so nothing waits. A write of the same bytes is not seen.

use super::arguments::Operand;
use crate::shared::{driver, os};
use inflight_races::{Mode, Work};
use std::sync::OnceLock;

const BYTES: usize = 64;
const SLOTS: usize = 4096;
const MOST_IN_A_LAUNCH: usize = 16;

/// Pages of the agent's own, so that they can still be read once their context is gone.
fn buffer() -> Option<usize> {
    static BUFFER: OnceLock<Option<usize>> = OnceLock::new();
    *BUFFER.get_or_init(|| os::map_pages(SLOTS * 2 * BYTES, None))
}

/// Returns whether it could.
pub fn pin() -> bool {
    buffer().is_some_and(|start| driver::register(start, SLOTS * 2 * BYTES))
}

pub struct Sample {
    slot: usize,
    address: usize,
    bytes: usize,
    argument: u64,
    is_valid: bool,
}

impl Sample {
    pub fn take_before(&mut self, stream: usize) {
        // SAFETY: the slot is this sample's until its launch has ended.
        self.is_valid =
            unsafe { driver::download(self.slot, self.address, self.bytes, stream) };
    }

    pub fn take_after(&mut self, stream: usize) {
        // SAFETY: as above.
        self.is_valid &= unsafe {
            driver::download(self.slot + BYTES, self.address, self.bytes, stream)
        };
    }
}

#[derive(Default)]
pub struct Samples {
    has_tried_to_pin: bool,
    pub is_pinned: bool,
    used: usize,
    free: Vec<usize>,
    queued: Vec<(Work, Vec<Sample>)>,
}

impl Samples {
    /// True once, and again after a context has gone.
    pub fn should_pin(&mut self) -> bool {
        !std::mem::replace(&mut self.has_tried_to_pin, true)
    }

    /// Its copies may never run, and it may be the one that pinned the buffer.
    pub fn lose_context(&mut self) {
        (self.has_tried_to_pin, self.is_pinned) = (false, false);
        self.queued
            .iter_mut()
            .flat_map(|(_, all)| all)
            .for_each(|sample| sample.is_valid = false);
    }

    /// `None` if these cannot be sampled now.
    pub fn reserve(&mut self, operands: &[&Operand]) -> Option<Vec<Sample>> {
        let operands = &operands[..operands.len().min(MOST_IN_A_LAUNCH)];
        if !operands.is_empty()
            && (!self.is_pinned || self.free.len() + SLOTS - self.used < operands.len())
        {
            return None;
        }
        let sample = |&&Operand { address, mode, room, .. }: &&Operand| {
            let Mode::Unknown(argument) = mode else { return None };
            let slot = self.free.pop().or_else(|| {
                self.used += 1;
                Some(buffer()? + (self.used - 1) * 2 * BYTES)
            })?;
            Some(Sample {
                slot,
                address,
                bytes: room.min(BYTES),
                argument,
                is_valid: false,
            })
        };
        operands.iter().map(sample).collect()
    }

    pub fn await_end(&mut self, samples: Vec<Sample>, work: &Work) {
        if !samples.is_empty() {
            self.queued.push((work.clone(), samples));
        }
    }

    /// The sampled arguments of launches that have now ended, and whether each was written.
    pub fn collect(&mut self, has_ended: impl Fn(&Work) -> bool) -> Vec<(u64, bool)> {
        let mut seen = Vec::new();
        for sample in self
            .queued
            .extract_if(.., |(work, _)| has_ended(work))
            .flat_map(|(_, all)| all)
        {
            // SAFETY: the slot is in the buffer, and both copies into it have ended.
            let [before, after] = unsafe { &*(sample.slot as *const [[u8; BYTES]; 2]) };
            if sample.is_valid {
                seen.push((
                    sample.argument,
                    before[..sample.bytes] != after[..sample.bytes],
                ));
            }
            self.free.push(sample.slot);
        }
        seen
    }
}
