//! The program's device and pinned allocations.

use crate::shared::os::{self, PAGE};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Device,
    /// From a stream-ordered pool. Freeing it waits for nothing.
    Pooled,
    Managed,
    Pinned,
}

#[derive(Clone)]
pub struct Allocation {
    pub kind: Kind,
    pub bytes: Range<usize>,
    pub context: usize,
    /// The pages that may be protected.
    pages: Range<usize>,
}

#[derive(Default)]
pub struct Memory(BTreeMap<usize, Allocation>);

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
    pub fn add(&mut self, kind: Kind, bytes: Range<usize>, context: usize) {
        let pages = if kind == Kind::Pinned { pages_around(&bytes) } else { 0..0 };
        self.insert(Allocation { kind, bytes, context, pages });
    }

    /// The rest of a page at either end may hold anything, such as a lock, and be given to any
    /// system call. That would fail on a protected page.
    pub fn register(&mut self, bytes: Range<usize>, is_writable: bool, context: usize) {
        let pages = match is_writable {
            false => 0..0,
            true if has_own_mapping(&bytes) => pages_around(&bytes),
            true => pages_within(&bytes),
        };
        self.insert(Allocation { kind: Kind::Pinned, bytes, context, pages });
    }

    fn insert(&mut self, allocation: Allocation) {
        if allocation.bytes.is_empty() {
            return;
        }
        if allocation.kind == Kind::Pinned {
            note_pinned(&allocation.bytes);
        }
        self.remove(allocation.bytes.clone());
        self.0.insert(allocation.bytes.start, allocation);
    }

    pub fn remove(&mut self, bytes: Range<usize>) {
        while let Some(start) = self.last_in(&bytes).map(|one| one.bytes.start) {
            self.0.remove(&start);
        }
    }

    pub fn remove_context(&mut self, context: usize) {
        self.0.retain(|_, one| one.context != context);
    }

    fn last_in(&self, bytes: &Range<usize>) -> Option<&Allocation> {
        let (_, last) = self.0.range(..bytes.end).next_back()?;
        (last.bytes.end > bytes.start).then_some(last)
    }

    pub fn at(&self, address: usize) -> Option<&Allocation> {
        self.last_in(&(address..address.checked_add(1)?))
    }

    pub fn kind(&self, address: usize) -> Option<Kind> {
        self.at(address).map(|one| one.kind)
    }

    pub fn is_on_device(&self, address: usize) -> bool {
        self.kind(address).is_some_and(|kind| kind != Kind::Pinned)
    }

    /// For a pinned address, the pages of its allocation that may be protected.
    pub fn protectable(&self, address: usize) -> Option<Range<usize>> {
        self.at(address)
            .filter(|one| one.kind == Kind::Pinned)
            .map(|one| one.pages.clone())
    }
}
