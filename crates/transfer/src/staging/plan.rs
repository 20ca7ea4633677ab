//! How one transfer is cut up. The sizes were tuned on Xeon hosts with PCIe 5.0.

use super::sync::WINDOW;
use crate::order::Direction;
use crate::stores::Stores;
use std::ops::Range;

pub const PINNED_BYTES: usize = 64 << 20;
/// The copy kernel's list of runs is in pinned memory, since a launch with long arguments is twice as slow.
pub const TABLE_BYTES: usize = 256 << 10;
pub const RING_BYTES: usize = PINNED_BYTES - TABLE_BYTES;

/// The part of the ring that cached stores go round: larger than the threads' private caches
/// together, for the reason under `TAIL`, and small enough to stay in the shared one.
const CACHED_LAP: usize = 32 << 20;

/// A copy engine is slow to read lines that a core still holds. In a long upload, later
/// pieces push earlier ones out in time, but nothing pushes out the last ones.
const TAIL: usize = 16 << 20;

/// Below this, an upload is over before cached stores have paid for warming the ring.
const WORTH_CACHING: usize = 128 << 20;

/// A piece holds whole elements, and is never longer than this.
pub const LARGEST_ELEMENT: usize = 256 << 10;

/// With fewer threads each core is the limit, and streams faster than it caches. With this
/// many, RAM is the limit, and a ring that stays in the shared cache spares it.
const THREADS_THAT_FILL_RAM: usize = 9;

/// Demoting costs each core speed, so it takes this many to fill the link.
const THREADS_THAT_DEMOTE: usize = 14;

/// Below this, an upload is over before its streaming stores have slowed the link's reads of RAM.
const WORTH_DEMOTING: usize = 6 << 20;

/// Who writes the pieces of an upload.
#[derive(Clone, Copy)]
pub struct Writers {
    pub threads: usize,
    /// False for the user's own code, for which demoting would be a second pass.
    pub can_demote: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    bytes: usize,
    /// Bytes that one thread copies at a time.
    piece: usize,
    /// Pieces that the ring holds.
    pub slots: usize,
    /// Pieces in one copy across the link, at most.
    batch: usize,
    /// Near the end a copy takes half of what is left, but no fewer pieces than this.
    last_batch: usize,
    /// How many times as much must be ready for each copy as has been sent, until that is a batch.
    pub growth: usize,
    /// Where in the ring the first byte goes.
    start: usize,
    /// Bytes before this one are written through the cache.
    cached: usize,
    /// How the rest are written.
    rest: Stores,
}

impl Plan {
    /// `cursor` is where the last transfer ended. Cores may still hold what lies before it.
    pub fn new(
        direction: Direction,
        bytes: usize,
        element: usize,
        Writers { threads, can_demote }: Writers,
        cursor: &mut usize,
    ) -> Self {
        if direction == Direction::Up
            && can_demote
            && threads >= THREADS_THAT_DEMOTE
            && bytes >= WORTH_DEMOTING
        {
            return Self::demoting(bytes, element);
        }
        let piece = piece_of(bytes / 256, element);
        let (batch, cached) = match direction {
            Direction::Up
                if threads >= THREADS_THAT_FILL_RAM && bytes >= WORTH_CACHING =>
            {
                (8 << 20, bytes - TAIL)
            }
            // When the cores set the pace, the last batch crosses with nothing to hide it.
            Direction::Up => ((bytes / 16).clamp(2 << 20, 8 << 20), 0),
            // Nothing can be copied out until a whole batch has landed.
            Direction::Down => ((bytes / 8).clamp(256 << 10, 8 << 20), 0),
        };
        let start = if bytes <= RING_BYTES - *cursor { *cursor } else { 0 };
        *cursor = (start + bytes).min(RING_BYTES).next_multiple_of(4096);
        let lap = if cached > 0 { CACHED_LAP } else { RING_BYTES };
        let slots = (lap / piece).min(WINDOW);
        let batch = batch / piece;
        Self {
            bytes,
            piece,
            slots,
            batch,
            last_batch: batch,
            growth: 2,
            start,
            cached,
            rest: Stores::Streaming,
        }
    }

    /// The same few megabytes are used again and again, so that they stay in the shared cache.
    fn demoting(bytes: usize, element: usize) -> Self {
        let piece = piece_of(bytes / 1024, element);
        let batch = (bytes / 16).clamp(2 << 20, 8 << 20) / piece;
        Self {
            bytes,
            piece,
            slots: 4 * batch,
            batch,
            last_batch: batch,
            growth: 2,
            start: 0,
            cached: 0,
            rest: Stores::Demoted,
        }
    }

    /// A launch leaves the link idle for longer than a copy does, so there should be fewer.
    pub fn for_the_copy_kernel(self, direction: Direction) -> Self {
        let batch = self.batch.max((4 << 20) / self.piece).min(self.slots / 2);
        let last_batch = match direction {
            Direction::Up => batch,
            // Nothing hides the emptying of the last.
            Direction::Down => (1 << 20) / self.piece,
        };
        Self { batch, last_batch, growth: 4, ..self }
    }

    pub fn pieces(&self) -> usize {
        self.bytes.div_ceil(self.piece)
    }

    pub fn bytes_of(&self, pieces: Range<usize>) -> Range<usize> {
        pieces.start * self.piece..self.bytes.min(pieces.end * self.piece)
    }

    /// Where in the ring the byte at `offset` passes through.
    pub fn place(&self, offset: usize) -> usize {
        self.start + offset % (self.piece * self.slots)
    }

    /// The end of the longest copy that can start at `piece`. It cannot wrap round the ring.
    pub fn batch_end(&self, piece: usize) -> usize {
        let half = self.pieces().saturating_sub(piece) / 2;
        (piece + half.max(self.last_batch).min(self.batch))
            .min((piece + 1).next_multiple_of(self.slots))
            .min(self.pieces())
    }

    pub fn stores(&self, piece: usize) -> Stores {
        if piece * self.piece < self.cached { Stores::Cached } else { self.rest }
    }
}

fn piece_of(about: usize, element: usize) -> usize {
    let piece = about.next_power_of_two().clamp(64 << 10, LARGEST_ELEMENT);
    (piece / element).max(1) * element
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_batch_is_one_run_within_the_ring() {
        let (mut random, mut cursor) = (fastrand::Rng::with_seed(10), 0);
        for _ in 0..5000 {
            let direction = if random.bool() { Direction::Up } else { Direction::Down };
            let bytes = 1 + (random.usize(..1 << 29) >> random.u32(..16));
            let element = (random.usize(..=LARGEST_ELEMENT) >> random.u32(..24)).max(1);
            let bytes = bytes.next_multiple_of(element);
            let writers =
                Writers { threads: random.usize(1..20), can_demote: random.bool() };
            let plan = Plan::new(direction, bytes, element, writers, &mut cursor);
            let plan =
                if random.bool() { plan.for_the_copy_kernel(direction) } else { plan };
            assert!(plan.slots <= WINDOW);
            let mut piece = 0;
            while piece < plan.pieces() {
                let end = random.usize(piece + 1..=plan.batch_end(piece));
                let run = plan.bytes_of(piece..end);
                assert_eq!(
                    plan.place(run.end - 1),
                    plan.place(run.start) + run.len() - 1
                );
                assert!(plan.place(run.end - 1) < RING_BYTES);
                assert!(
                    run.len().is_multiple_of(element)
                        && (plan.place(run.start) - plan.start).is_multiple_of(element)
                );
                piece = end;
            }
            assert_eq!(plan.bytes_of(0..piece), 0..bytes);
        }
    }
}
