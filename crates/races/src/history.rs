//! The accesses of queued work that the host has not waited for.

use crate::clock::{Clock, Epoch};
use crate::order::{Order, StreamName};
use crate::region::Region;
use std::collections::BTreeMap;
use std::ops::Range;

/// Past this many different accesses on one stream, the older half is forgotten.
const MOST_ACCESSES: usize = 100_000;
/// Accesses are only listed until another stream asks, or there are this many.
const MOST_UNINDEXED: usize = 8192;
/// For one access and one other stream.
const MOST_DOUBTFUL: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Mode {
    Read,
    Write,
    /// A kernel's argument that may prove to be written. The number is the caller's name for it.
    Unknown(u64),
}

/// `T` is whatever the caller wants to be told about an access that races.
#[derive(Clone, Debug)]
pub struct Access<T> {
    pub region: Region,
    pub mode: Mode,
    pub origin: T,
}

/// Two accesses to the same bytes that nothing orders, and that are not both reads. It is a race if
/// either writes.
#[derive(Clone, Debug)]
pub struct Conflict<T> {
    /// The one that was queued first.
    pub first: Access<T>,
    pub second: Access<T>,
    pub first_stream: StreamName,
    /// `None` is the CPU.
    pub second_stream: Option<StreamName>,
    /// Whether the second side has waited for earlier work of the first's stream.
    pub waited_too_early: bool,
}

pub(crate) struct Entry<T> {
    pub access: Access<T>,
    pub tick: u64,
    /// Its work's place among that of all streams.
    pub sequence: u64,
}

/// Sorted by the logarithm of the size first, so that a search need look back only so far.
type Key = (u32, usize, Option<(Region, Mode)>);

struct Accesses<T> {
    unindexed: Vec<Entry<T>>,
    index: BTreeMap<Key, Entry<T>>,
    /// A bit for each logarithm in the index.
    classes: u64,
    latest: u64,
    prune_at: usize,
}

impl<T> Default for Accesses<T> {
    fn default() -> Self {
        let (unindexed, index) = Default::default();
        Self { unindexed, index, classes: 0, latest: 0, prune_at: MOST_UNINDEXED }
    }
}

impl<T> Accesses<T> {
    /// An access replaces an earlier one just like it, since what follows it follows both.
    /// Returns how many were forgotten although the host has not waited for them.
    fn index(&mut self, ended: u64) -> usize {
        for entry in self.unindexed.drain(..).filter(|entry| entry.tick > ended) {
            let Access { region, mode, .. } = &entry.access;
            let class = region.bounds().len().ilog2();
            self.classes |= 1 << class;
            let key = (class, region.bounds().start, Some((region.clone(), *mode)));
            self.index.insert(key, entry);
        }
        if self.index.len() < self.prune_at {
            return 0;
        }
        self.index.retain(|_, entry| entry.tick > ended);
        let live = self.index.len();
        if live > MOST_ACCESSES {
            let mut ticks = Vec::from_iter(self.index.values().map(|entry| entry.tick));
            let (_, &mut median, _) = ticks.select_nth_unstable(live / 2);
            self.index.retain(|_, entry| entry.tick > median);
        }
        self.prune_at = (2 * self.index.len()).clamp(MOST_UNINDEXED, 2 * MOST_ACCESSES);
        live - self.index.len()
    }

    /// The indexed accesses whose bounds overlap these.
    fn near(&self, bounds: Range<usize>) -> impl Iterator<Item = (&Key, &Entry<T>)> {
        let Range { start, end } = bounds;
        let rest = |&bits: &u64| Some(bits & bits.wrapping_sub(1));
        let classes = std::iter::successors(Some(self.classes), rest);
        let within = move |bits: u64| {
            let class = bits.trailing_zeros();
            let from = start.saturating_sub(usize::MAX >> (usize::BITS - 1 - class));
            self.index.range((class, from, None)..(class, end, None))
        };
        let all = classes.take_while(|&bits| bits != 0).flat_map(within);
        all.filter(move |(_, entry)| entry.access.region.bounds().end > start)
    }
}

pub(crate) struct History<T> {
    by_slot: Vec<Accesses<T>>,
    pub forgotten: u64,
}

impl<T> Default for History<T> {
    fn default() -> Self {
        Self { by_slot: Vec::new(), forgotten: 0 }
    }
}

impl<T: Clone> History<T> {
    pub fn add(&mut self, slot: usize, entry: Entry<T>, host: &Clock) {
        self.by_slot.resize_with(self.by_slot.len().max(slot + 1), Default::default);
        let own = &mut self.by_slot[slot];
        own.latest = own.latest.max(entry.tick);
        own.unindexed.push(entry);
        if own.unindexed.len() >= MOST_UNINDEXED {
            self.forgotten += own.index(host.get(slot)) as u64;
        }
    }

    pub fn drop_ended(&mut self, host: &Clock) {
        for (slot, own) in self.by_slot.iter_mut().enumerate() {
            if host.covers(Epoch { slot, tick: own.latest }) {
                own.unindexed.clear();
                own.index.clear();
                own.classes = 0;
            }
        }
    }

    pub fn forget_in(
        &mut self,
        slot: usize,
        is_forgotten: impl Fn(&Access<T>) -> bool,
    ) {
        if let Some(own) = self.by_slot.get_mut(slot) {
            own.unindexed.retain(|entry| !is_forgotten(&entry.access));
            own.index.retain(|_, entry| !is_forgotten(&entry.access));
        }
    }

    /// Forgets the accesses to these bytes, and returns whether any may not have ended.
    pub fn forget(&mut self, bounds: Range<usize>, host: &Clock) -> bool {
        let mut was_in_use = false;
        for (slot, own) in self.by_slot.iter_mut().enumerate() {
            self.forgotten += own.index(host.get(slot)) as u64;
            let keys =
                Vec::from_iter(own.near(bounds.clone()).map(|(key, _)| key.clone()));
            for entry in keys.iter().filter_map(|key| own.index.remove(key)) {
                was_in_use |= entry.tick > host.get(slot);
            }
        }
        was_in_use
    }

    /// For each stream, the last access queued before `sequence` that surely races with `second`.
    /// Where there is none, a few of those that may.
    pub fn conflicts(
        &mut self,
        order: &Order,
        second: &Access<T>,
        (second_stream, clock, sequence): (Option<StreamName>, &Clock, u64),
    ) -> Vec<Conflict<T>> {
        let mut conflicts = Vec::new();
        for (slot, own) in self.by_slot.iter_mut().enumerate() {
            if clock.covers(Epoch { slot, tick: own.latest }) {
                continue;
            }
            self.forgotten += own.index(order.host.get(slot)) as u64;
            let mut found = Vec::from_iter(
                own.near(second.region.bounds()).map(|(_, entry)| entry).filter(
                    |first| {
                        first.tick > clock.get(slot)
                            && first.sequence < sequence
                            && (first.access.mode, second.mode)
                                != (Mode::Read, Mode::Read)
                            && first.access.region.overlaps(&second.region)
                    },
                ),
            );
            let is_sure = |first: &Entry<T>| {
                [first.access.mode, second.mode].contains(&Mode::Write)
            };
            found.sort_by_key(|first| {
                (is_sure(first), first.tick, first.access.mode == Mode::Write)
            });
            let most = if found.last().is_some_and(|last| is_sure(last)) {
                1
            } else {
                MOST_DOUBTFUL
            };
            conflicts.extend(found.iter().rev().take(most).map(|first| Conflict {
                first: first.access.clone(),
                second: second.clone(),
                first_stream: order.name(slot),
                second_stream,
                waited_too_early: order.has_waited(clock, slot),
            }));
        }
        conflicts
    }
}
