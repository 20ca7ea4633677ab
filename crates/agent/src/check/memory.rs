//! The program's device and pinned allocations, and the blocks that PyTorch cuts from them.

use crate::shared::inside;
use crate::shared::os::{self, PAGE};
use crate::shared::stack::Stack;
use inflight_races::Region;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Device,
    /// From a stream-ordered pool. Freeing it waits for nothing.
    Pooled,
    Managed,
    Pinned,
}

/// What the program takes for one piece of memory: an allocation, or a block of PyTorch's.
pub struct Buffer {
    pub bytes: Range<usize>,
    pub made: Stack,
    /// It grows with time.
    pub number: u64,
    pub is_pinned: bool,
    pub is_block: bool,
    /// The stream that a block goes back to.
    pub stream: Option<usize>,
}

impl Buffer {
    pub fn new(bytes: Range<usize>, made: Stack, is_pinned: bool) -> Self {
        Self {
            bytes,
            made,
            number: inside::new_number(),
            is_pinned,
            is_block: false,
            stream: None,
        }
    }

    pub fn region(&self) -> Region {
        Region::new(self.bytes.start, self.bytes.len())
    }
}

pub struct Allocation {
    pub kind: Kind,
    pub buffer: Arc<Buffer>,
    pub context: usize,
    /// The pages that may be protected.
    pub pages: Range<usize>,
    /// Whether a forked child gets the same memory, and not a copy.
    pub is_inherited: bool,
    /// The numbers by which other processes know it.
    pub shared_as: Vec<u64>,
    has_blocks: bool,
}

#[derive(Default)]
pub struct Memory {
    allocations: BTreeMap<usize, Allocation>,
    blocks: BTreeMap<usize, Arc<Buffer>>,
    /// Where each handle of `cuMemCreate`'s was last mapped, and that buffer's number.
    mappings: BTreeMap<u64, (usize, u64)>,
    /// Of all that there has been.
    bounds: Option<Range<usize>>,
}

/// The bounds of all that has ever been pinned, and a bit for each such page, for system calls to try
/// without the lock. Pages that lie 256 GiB apart share a bit.
static LOWEST_PINNED: AtomicUsize = AtomicUsize::new(usize::MAX);
static HIGHEST_PINNED: AtomicUsize = AtomicUsize::new(0);
static PINNED: [AtomicU64; 1 << 20] = [const { AtomicU64::new(0) }; _];

/// Each word of `PINNED` that these bytes have bits in, with those bits.
fn bits(
    bytes: &Range<usize>,
) -> impl Iterator<Item = (&'static AtomicU64, u64)> + use<> {
    let (first, end) = (bytes.start / PAGE, bytes.end.div_ceil(PAGE));
    (first / 64..end.div_ceil(64)).take(PINNED.len() + 1).map(move |word| {
        let (below, above) =
            (first.saturating_sub(64 * word), (64 * word + 64).saturating_sub(end));
        (&PINNED[word % PINNED.len()], u64::MAX << below & u64::MAX >> above)
    })
}

pub fn note_pinned(bytes: &Range<usize>) {
    bits(bytes).for_each(|(word, own)| _ = word.fetch_or(own, Relaxed));
    LOWEST_PINNED.fetch_min(pages_around(bytes).start, Relaxed);
    HIGHEST_PINNED.fetch_max(pages_around(bytes).end, Relaxed);
}

/// Whether the kernel may be given buffers that no call shows, as through io_uring. A page is then
/// protected only if all of it is one copy's.
static HAS_UNSEEN_IO: AtomicBool = AtomicBool::new(false);

pub fn note_unseen_io() {
    HAS_UNSEEN_IO.store(true, Relaxed);
}

pub fn has_unseen_io() -> bool {
    HAS_UNSEEN_IO.load(Relaxed)
}

pub fn has_ever_pinned() -> bool {
    HIGHEST_PINNED.load(Relaxed) != 0
}

pub fn may_be_pinned(bytes: &Range<usize>) -> bool {
    let within = bytes.start.max(LOWEST_PINNED.load(Relaxed))
        ..bytes.end.min(HIGHEST_PINNED.load(Relaxed));
    !within.is_empty() && bits(&within).any(|(word, own)| word.load(Relaxed) & own != 0)
}

pub fn pages_around(bytes: &Range<usize>) -> Range<usize> {
    bytes.start / PAGE * PAGE..bytes.end.saturating_add(PAGE - 1) / PAGE * PAGE
}

pub fn pages_within(bytes: &Range<usize>) -> Range<usize> {
    bytes.start.next_multiple_of(PAGE)..bytes.end / PAGE * PAGE
}

/// Whether glibc's `malloc` gave this block a mapping to itself, by the header before it.
fn has_own_mapping(bytes: &Range<usize>) -> bool {
    const IS_MMAPPED: usize = 2;
    let header = os::read_if_mapped(bytes.start.wrapping_sub(8), 8);
    header
        .and_then(|header| header.try_into().ok())
        .map(usize::from_ne_bytes)
        .is_some_and(|header| {
            let end = bytes.start.wrapping_sub(16).wrapping_add(header & !7);
            header & 7 == IS_MMAPPED && end == pages_around(&(0..bytes.end + 8)).end
        })
}

impl Memory {
    pub fn add(
        &mut self,
        kind: Kind,
        bytes: Range<usize>,
        context: usize,
        made: Stack,
    ) {
        let is_pinned = kind == Kind::Pinned;
        let pages = if is_pinned { pages_around(&bytes) } else { 0..0 };
        if bytes.is_empty() {
            return;
        } else if is_pinned {
            note_pinned(&bytes);
        }
        let old = self.bounds.get_or_insert(bytes.clone());
        *old = old.start.min(bytes.start)..old.end.max(bytes.end);
        self.remove(bytes.clone());
        let (start, buffer) = (bytes.start, Buffer::new(bytes, made, is_pinned).into());
        let new = Allocation {
            kind,
            buffer,
            context,
            pages,
            is_inherited: is_pinned,
            shared_as: Vec::new(),
            has_blocks: false,
        };
        self.allocations.insert(start, new);
    }

    /// The rest of a page at either end may hold anything, such as a lock, and be given to any
    /// system call. That would fail on a protected page.
    pub fn register(
        &mut self,
        bytes: Range<usize>,
        is_writable: bool,
        context: usize,
        made: Stack,
    ) {
        let pages = match is_writable {
            false => 0..0,
            true if has_own_mapping(&bytes) => pages_around(&bytes),
            true => pages_within(&bytes),
        };
        self.add(Kind::Pinned, bytes.clone(), context, made);
        self.allocations
            .entry(bytes.start)
            .and_modify(|one| (one.pages, one.is_inherited) = (pages, false));
    }

    /// For a new mapping. Returns whether the same memory is still mapped elsewhere.
    pub fn is_mapped_twice(&mut self, start: usize, handle: u64) -> bool {
        let number =
            |memory: &Self, start| memory.at(start).map_or(0, |one| one.buffer.number);
        let old = self.mappings.insert(handle, (start, number(self, start)));
        old.is_some_and(|(other, its)| number(self, other) == its)
    }

    pub fn add_block(&mut self, block: Buffer) {
        let around =
            self.allocations.range_mut(..block.bytes.end).rev().map(|(_, one)| one);
        around
            .take_while(|one| one.buffer.bytes.end > block.bytes.start)
            .for_each(|one| one.has_blocks = true);
        self.blocks.insert(block.bytes.start, block.into());
    }

    pub fn remove_block(&mut self, start: usize) {
        self.blocks.remove(&start);
    }

    pub fn remove(&mut self, bytes: Range<usize>) {
        while let Some(start) = self.last_in(&bytes).map(|one| one.buffer.bytes.start) {
            self.allocations.remove(&start);
        }
    }

    pub fn remove_context(&mut self, context: usize) {
        self.allocations.retain(|_, one| one.context != context);
    }

    fn last_in(&self, bytes: &Range<usize>) -> Option<&Allocation> {
        let (_, last) = self.allocations.range(..bytes.end).next_back()?;
        (last.buffer.bytes.end > bytes.start).then_some(last)
    }

    pub fn at(&self, address: usize) -> Option<&Allocation> {
        self.last_in(&(address..address.checked_add(1)?))
    }

    pub fn at_mut(&mut self, address: usize) -> Option<&mut Allocation> {
        let start = self.at(address)?.buffer.bytes.start;
        self.allocations.get_mut(&start)
    }

    pub fn all(&mut self) -> impl Iterator<Item = &mut Allocation> {
        self.allocations.values_mut()
    }

    /// `None` too for memory that PyTorch holds and has not lent.
    pub fn buffer(&self, address: usize) -> Option<&Arc<Buffer>> {
        self.bounds.as_ref().filter(|bounds| bounds.contains(&address))?;
        let block = self.blocks.range(..=address).next_back().map(|(_, block)| block);
        let whole =
            || self.at(address).filter(|one| !one.has_blocks).map(|one| &one.buffer);
        block.filter(|block| address < block.bytes.end).or_else(whole)
    }

    pub fn is_on_device(&self, address: usize) -> bool {
        self.at(address).is_some_and(|one| one.kind != Kind::Pinned)
    }

    /// For a pinned address, the pages of its allocation that may be protected.
    pub fn protectable(&self, address: usize) -> Option<Range<usize>> {
        self.at(address)
            .filter(|one| one.kind == Kind::Pinned)
            .map(|one| one.pages.clone())
    }
}
