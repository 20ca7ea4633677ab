//! The accesses of queued work that the host has not waited for.

use crate::clock::{Clock, Epoch, Moment};
use crate::order::{Order, StreamName};
use crate::region::Region;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Past this many different accesses on one stream, the older half is forgotten.
const MOST_ACCESSES: usize = 100_000;
/// Accesses are only listed until another stream asks, or there are this many.
const MOST_UNINDEXED: usize = 8192;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Mode {
    Read,
    Write,
    /// A kernel's use of some of a buffer, which its footprint will decide. Two with one number have one footprint.
    Unknown(u64),
}

/// Whatever the caller wants to be told about an access that races.
pub trait Origin: Clone {
    /// The same for all accesses from one place in the program.
    fn site(&self) -> u64 {
        0
    }

    /// Whether one call made both accesses, and ordered them in ways that their regions do not show.
    fn is_one_call_with(&self, _later: &Self) -> bool {
        false
    }
}

impl Origin for usize {}

#[derive(Clone, Debug)]
pub struct Access<T> {
    pub region: Region,
    pub mode: Mode,
    pub origin: T,
}

impl<T: Origin> Access<T> {
    fn surely_races_with(&self, other: &Self) -> bool {
        use Mode::*;
        matches!((self.mode, other.mode), (Write, Read | Write) | (Read, Write))
    }

    pub(crate) fn likeness(&self, tells_sites_apart: bool) -> Likeness {
        let site = if tells_sites_apart { self.origin.site() } else { 0 };
        (self.region.clone(), self.mode, site)
    }
}

/// An access replaces an earlier one of the same likeness, since what follows it follows both.
pub(crate) type Likeness = (Region, Mode, u64);

/// Two accesses to the same bytes that nothing orders, and that are not both reads. It is a race
/// unless a mode is unknown.
#[derive(Clone, Debug)]
pub struct Conflict<T> {
    /// The one that was queued first.
    pub first: Access<T>,
    pub second: Access<T>,
    pub first_moment: Moment,
    /// As a `Moment`'s `sequence`.
    pub second_moment: u64,
    pub first_stream: StreamName,
    /// `None` is the CPU.
    pub second_stream: Option<StreamName>,
    /// Whether the second side has waited for earlier work of the first's stream.
    pub waited_too_early: bool,
    /// Whether the first's stream has been given nothing since, so that a wait for all of it costs no more.
    pub is_last_of_stream: bool,
    /// Whether the conflicts just before this one hold a sure race with a later access of the same
    /// stream. The wait that mends that race mends this too.
    pub is_superseded: bool,
}

pub(crate) struct Entry<T> {
    pub access: Access<T>,
    pub tick: u64,
    /// Its work's place among that of all streams.
    pub sequence: u64,
}

impl<T> Entry<T> {
    fn moment(&self, slot: usize) -> Moment {
        Moment { epoch: Epoch { slot, tick: self.tick }, sequence: self.sequence }
    }
}

/// Sorted by the logarithm of the size first, so that a search need look back only so far.
type Key = (u32, usize, Option<Likeness>);

struct Accesses<T> {
    unindexed: Vec<Entry<T>>,
    index: BTreeMap<Key, Entry<T>>,
    /// A bit for each logarithm in the index.
    classes: u64,
    /// Of all its accesses, so that most searches can pass the stream by.
    bounds: Option<Range<usize>>,
    latest: u64,
    prune_at: usize,
}

impl<T> Default for Accesses<T> {
    fn default() -> Self {
        let (unindexed, index) = Default::default();
        Self {
            unindexed,
            index,
            classes: 0,
            bounds: None,
            latest: 0,
            prune_at: MOST_UNINDEXED,
        }
    }
}

impl<T: Origin> Accesses<T> {
    /// Returns how many were forgotten although the host has not waited for them.
    fn index(&mut self, ended: u64, tells_sites_apart: bool) -> usize {
        for entry in self.unindexed.drain(..).filter(|entry| entry.tick > ended) {
            let bounds = entry.access.region.bounds();
            let class = bounds.len().ilog2();
            self.classes |= 1 << class;
            let key =
                (class, bounds.start, Some(entry.access.likeness(tells_sites_apart)));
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

    fn may_overlap(&self, other: &Range<usize>) -> bool {
        self.bounds
            .as_ref()
            .is_some_and(|own| own.start < other.end && other.start < own.end)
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
    /// Only streams with work that the host has not waited for.
    by_slot: BTreeMap<usize, Accesses<T>>,
    pub tells_sites_apart: bool,
    pub forgotten: u64,
}

impl<T: Origin> History<T> {
    pub fn new(tells_sites_apart: bool) -> Self {
        Self { by_slot: BTreeMap::new(), tells_sites_apart, forgotten: 0 }
    }

    pub fn add(&mut self, slot: usize, entry: Entry<T>, host: &Clock) {
        let own = self.by_slot.entry(slot).or_default();
        let new = entry.access.region.bounds();
        let old = own.bounds.get_or_insert(new.clone());
        *old = old.start.min(new.start)..old.end.max(new.end);
        own.latest = own.latest.max(entry.tick);
        own.unindexed.push(entry);
        if own.unindexed.len() >= MOST_UNINDEXED {
            self.forgotten += own.index(host.get(slot), self.tells_sites_apart) as u64;
        }
    }

    pub fn drop_ended(&mut self, host: &Clock) {
        self.by_slot
            .retain(|&slot, own| !host.covers(Epoch { slot, tick: own.latest }));
    }

    pub fn forget_in(
        &mut self,
        slot: usize,
        is_forgotten: impl Fn(&Access<T>) -> bool,
    ) {
        if let Some(own) = self.by_slot.get_mut(&slot) {
            own.unindexed.retain(|entry| !is_forgotten(&entry.access));
            own.index.retain(|_, entry| !is_forgotten(&entry.access));
        }
    }

    /// Forgets the accesses to these bytes, and returns whether any may not have ended.
    pub fn forget(&mut self, bounds: Range<usize>, host: &Clock) -> bool {
        let mut was_in_use = false;
        for (&slot, own) in
            self.by_slot.iter_mut().filter(|(_, own)| own.may_overlap(&bounds))
        {
            self.forgotten += own.index(host.get(slot), self.tells_sites_apart) as u64;
            let keys =
                Vec::from_iter(own.near(bounds.clone()).map(|(key, _)| key.clone()));
            for entry in keys.iter().filter_map(|key| own.index.remove(key)) {
                was_in_use |= entry.tick > host.get(slot);
            }
        }
        was_in_use
    }

    pub fn in_flight(
        &mut self,
        bounds: Range<usize>,
        host: &Clock,
    ) -> Vec<(Moment, Access<T>)> {
        let mut all = Vec::new();
        for (&slot, own) in
            self.by_slot.iter_mut().filter(|(_, own)| own.may_overlap(&bounds))
        {
            self.forgotten += own.index(host.get(slot), self.tells_sites_apart) as u64;
            let near = own.near(bounds.clone()).map(|(_, entry)| entry);
            let running = near.filter(|entry| entry.tick > host.get(slot));
            all.extend(running.map(|entry| (entry.moment(slot), entry.access.clone())));
        }
        all
    }

    /// For each stream, the last access queued before `sequence` that surely races with `second`.
    /// Where there is none, or where sites are told apart, the last of each other kind too.
    pub fn conflicts(
        &mut self,
        order: &Order,
        second: &Access<T>,
        (second_stream, clock, sequence): (Option<StreamName>, &Clock, u64),
    ) -> Vec<Conflict<T>> {
        let (mut conflicts, tells_sites_apart) = (Vec::new(), self.tells_sites_apart);
        for (&slot, own) in &mut self.by_slot {
            if !own.may_overlap(&second.region.bounds())
                || clock.covers(Epoch { slot, tick: own.latest })
            {
                continue;
            }
            self.forgotten += own.index(order.host.get(slot), tells_sites_apart) as u64;
            let is_unordered = |first: &&Entry<T>| {
                first.tick > clock.get(slot)
                    && first.sequence < sequence
                    && (first.access.mode, second.mode) != (Mode::Read, Mode::Read)
                    && !first.access.origin.is_one_call_with(&second.origin)
                    && first.access.region.overlaps(&second.region)
            };
            let near = own.near(second.region.bounds()).map(|(_, entry)| entry);
            let mut found = Vec::from_iter(near.filter(is_unordered));
            found.sort_by_key(|Entry { access, tick, .. }| {
                Reverse((
                    access.surely_races_with(second),
                    *tick,
                    access.mode == Mode::Write,
                ))
            });
            let has_race =
                found.first().is_some_and(|last| last.access.surely_races_with(second));
            if has_race && !tells_sites_apart {
                found.truncate(1);
            }
            let mut kinds = BTreeSet::new();
            found.retain(|Entry { access, .. }| {
                kinds.insert((access.mode, access.origin.site()))
            });
            conflicts.extend((0..).zip(found).map(|(place, first)| Conflict {
                first: first.access.clone(),
                second: second.clone(),
                first_moment: first.moment(slot),
                second_moment: sequence,
                is_last_of_stream: first.tick == order.last_tick(slot),
                first_stream: order.name(slot),
                second_stream,
                waited_too_early: order.has_waited(clock, slot),
                is_superseded: has_race && place > 0,
            }));
        }
        conflicts
    }
}
