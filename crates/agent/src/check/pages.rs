//! Protects the pinned pages of the copies in flight, so that the CPU's access to them faults.

use super::memory::{self, pages_around, pages_within};
use super::origin::Origin;
use crate::shared::inside;
use crate::shared::os::{self, PAGE};
use crate::shared::stack::Stack;
use crate::sys::libc;
use inflight_races::{Mode, Region, Work};
use inflight_wire::log::Action;
use std::ops::Range;
use std::time::{Duration, Instant};

pub const OPEN: u32 = libc::PROT_READ | libc::PROT_WRITE;

/// Each splits a mapping, and Linux allows a process about 65,000 mappings.
const MOST_WATCHES: usize = 4096;
/// Each costs two signals. After so many, a page that a copy shares is left open.
const MOST_STEPS: u32 = 64;
/// A staging ring has a busy neighbour for every copy. So a process gets this many steps, and one
/// more in each such time, which keeps them to about a twentieth of its run.
const FIRST_STEPS: u128 = 5000;
const TIME_FOR_A_STEP: Duration = Duration::from_micros(400);
/// A racing loop is stepped through for so many accesses. Then it is given a window of open pages
/// around its latest one, which doubles after each so many more.
const RACING_STEPS: u32 = 16;
const MOVES_OF_A_WINDOW: u32 = 4;

struct Watch {
    work: Work,
    region: Region,
    /// What the GPU does to it.
    mode: Mode,
    thread: u64,
    pages: Range<usize>,
    steps: u32,
    /// The stacks that have raced with it, and their faults since the last new one.
    racers: Vec<u64>,
    racing_faults: u32,
    /// Whether the GPU may use only some of it. It then stays watched after a fault.
    is_bound: bool,
    /// Whether a host function that comes before the copy is using it.
    is_suspended: bool,
    /// The bytes of an upload that lie outside `pages`, by address, to compare when it ends.
    snapshots: Vec<(usize, Vec<u8>)>,
}

impl Watch {
    fn is_raced_by(&self, region: &Region, mode: Mode) -> bool {
        [self.mode, mode].contains(&Mode::Write) && self.region.overlaps(region)
    }

    fn protects(&self, pages: &Range<usize>) -> bool {
        !self.is_suspended && !common(&self.pages, pages).is_empty()
    }
}

fn common(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.max(b.start)..a.end.min(b.end)
}

pub enum Touch {
    Race,
    /// Of other bytes on a protected page.
    Neighbour,
    Unprotected,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Holder {
    /// A thread's, as is the next.
    Instruction(u64),
    DriverCall(u64),
    Window(u64),
    SystemCall(u64),
    /// By the address of its control block.
    Aio(usize),
    /// The kernel may look at a lock or a semaphore at any time, so this lasts until the memory is freed.
    Lock,
    Snapshot,
}

#[derive(Default)]
pub struct Pages {
    watches: Vec<Watch>,
    /// Kept open whatever is watched, for an instruction, a system call or a driver call.
    holds: Vec<(Holder, Range<usize>)>,
    /// Grows with each change of protection.
    pub changes: u64,
    unwatched: u64,
    steps: u128,
    first_step: Option<Instant>,
    is_stopped: bool,
}

impl Pages {
    /// For a kernel that may use any of these bytes.
    pub fn watch_within(
        &mut self,
        work: &Work,
        region: &Region,
        mode: Mode,
        protectable: Range<usize>,
    ) {
        self.watch(work, region, mode, protectable, false);
        let is_same = |one: &&mut Watch| {
            one.region == *region && one.mode == mode && work.follows(&one.work)
        };
        self.watches
            .iter_mut()
            .rev()
            .filter(is_same)
            .take(1)
            .for_each(|one| one.is_bound = true);
    }

    /// A copy `is_delayed` if a host function may yet fill its source.
    pub fn watch(
        &mut self,
        work: &Work,
        region: &Region,
        mode: Mode,
        protectable: Range<usize>,
        is_delayed: bool,
    ) {
        if self.is_stopped {
            return;
        }
        self.let_go_if(|holder, _| matches!(holder, Holder::Window(_)));
        let is_same = |old: &&mut Watch| {
            old.region == *region && old.mode == mode && work.follows(&old.work)
        };
        if let Some(old) = self.watches.iter_mut().find(is_same) {
            (old.work, old.thread) = (work.clone(), inside::thread());
            old.snapshots.retain(|_| !is_delayed);
            old.racers.clear();
            return;
        }
        if self.watches.len() == MOST_WATCHES {
            let oldest = self.watches.remove(0);
            self.unwatched += 1;
            self.protect(oldest.pages);
        }
        let own = match memory::has_unseen_io() {
            true if region.is_contiguous() => pages_within(&region.bounds()),
            true => 0..0,
            false => pages_around(&region.bounds()),
        };
        let pages = common(&own, &protectable);
        let is_held = |(holder, held): &(Holder, Range<usize>)| {
            matches!(holder, Holder::SystemCall(_) | Holder::Aio(_) | Holder::Lock)
                && !common(held, &pages).is_empty()
        };
        self.unwatched += u64::from(self.holds.iter().any(is_held));
        // An offloaded tensor's upload is often queued while its download is still in flight.
        let is_protected = self.watches.iter().any(|old| {
            !old.is_suspended && old.mode >= mode && common(&old.pages, &pages) == pages
        });
        self.watches.push(Watch {
            work: work.clone(),
            region: region.clone(),
            mode,
            thread: inside::thread(),
            pages: pages.clone(),
            steps: 0,
            racers: Vec::new(),
            racing_faults: 0,
            is_bound: false,
            is_suspended: false,
            snapshots: Vec::new(),
        });
        let Range { start, end } = region.bounds();
        let left_out = if pages.is_empty() {
            [start..end, 0..0]
        } else {
            [start..pages.start, pages.end..end]
        };
        self.take_snapshots(self.watches.len() - 1, left_out, is_delayed);
        if !is_protected {
            self.protect(pages);
        }
    }

    /// For bytes that the GPU itself will change.
    pub fn discard_snapshots(&mut self, region: &Region) {
        let overwritten =
            self.watches.iter_mut().filter(|old| old.region.overlaps(region));
        overwritten.for_each(|old| old.snapshots.clear());
    }

    /// Comparing bytes shows a write, though not its line. Nothing shows a read.
    fn take_snapshots(
        &mut self,
        index: usize,
        parts: impl IntoIterator<Item = Range<usize>>,
        is_delayed: bool,
    ) {
        let mut is_whole = true;
        for part in parts.into_iter().filter(|part| !part.is_empty()) {
            let Watch { region, mode, .. } = &self.watches[index];
            let is_written = |other: &Watch| {
                other.mode == Mode::Write && other.region.overlaps(region)
            };
            let can = *mode == Mode::Read
                && !is_delayed
                && region.is_contiguous()
                && part.len() <= 2 * PAGE
                && !self.watches.iter().any(is_written);
            match can.then(|| self.read(&part)).flatten() {
                Some(bytes) => self.watches[index].snapshots.push((part.start, bytes)),
                None => is_whole = false,
            }
        }
        self.unwatched += u64::from(!is_whole);
    }

    pub fn read(&mut self, bytes: &Range<usize>) -> Option<Vec<u8>> {
        self.hold(Holder::Snapshot, bytes);
        let copy = os::read_if_mapped(bytes.start, bytes.len());
        self.let_go(Holder::Snapshot);
        copy
    }

    /// A byte of each upload that `is_ending` whose snapshots show a write. Those are then dropped.
    pub fn changed_sources(
        &mut self,
        is_ending: impl Fn(&Work) -> bool,
    ) -> Vec<(Region, Origin)> {
        let mut found = Vec::new();
        for index in 0..self.watches.len() {
            if self.watches[index].snapshots.is_empty()
                || !is_ending(&self.watches[index].work)
            {
                continue;
            }
            let mut snapshots = std::mem::take(&mut self.watches[index].snapshots);
            snapshots.retain(|(start, old)| {
                let new = self.read(&(*start..start + old.len())).unwrap_or_default();
                let offset = old.iter().zip(new).position(|(old, new)| *old != new);
                found.extend(offset.map(|at| {
                    (
                        Region::at(start + at),
                        Origin::new(Action::Cpu, "", Stack::unknown()),
                    )
                }));
                offset.is_none()
            });
            self.watches[index].snapshots = snapshots;
        }
        found
    }

    /// Work that `is_delayed` waits for a host function. That function, or a thread that it waits
    /// for, may use the buffer first, so only the thread that queued the work can race with it.
    pub fn touch(
        &mut self,
        region: &Region,
        mode: Mode,
        is_delayed: impl Fn(&Work) -> bool,
    ) -> Touch {
        let pages = pages_around(&region.bounds());
        let (mut touch, mut opened) = (Touch::Unprotected, Vec::new());
        for watch in &mut self.watches {
            if !watch.is_raced_by(region, mode) {
                if watch.protects(&pages) && matches!(touch, Touch::Unprotected) {
                    touch = Touch::Neighbour;
                }
            } else if watch.thread == inside::thread() || !is_delayed(&watch.work) {
                touch = Touch::Race;
            } else if !std::mem::replace(&mut watch.is_suspended, true) {
                watch.snapshots.clear();
                opened.push(watch.pages.clone());
            }
        }
        self.protect_each(opened);
        touch
    }

    /// For when a host function has returned.
    pub fn resume(&mut self) {
        let resumed = |watch: &mut Watch| {
            std::mem::take(&mut watch.is_suspended).then(|| watch.pages.clone())
        };
        let resumed = self.watches.iter_mut().filter_map(resumed).collect();
        self.protect_each(resumed);
    }

    /// Counts a step over a neighbour's access, and gives up on the page after too many.
    pub fn count_step(&mut self, address: usize, is_delayed: impl Fn(&Work) -> bool) {
        let page = pages_around(&(address..address + 1));
        let elapsed = self.first_step.get_or_insert_with(Instant::now).elapsed();
        let can_step =
            self.steps < FIRST_STEPS + elapsed.as_nanos() / TIME_FOR_A_STEP.as_nanos();
        self.steps += u128::from(can_step);
        for index in 0..self.watches.len() {
            let watch = &mut self.watches[index];
            watch.steps += u32::from(watch.protects(&page));
            if !watch.protects(&page) || can_step && watch.steps < MOST_STEPS {
                continue;
            }
            let Range { start, end } = watch.pages;
            let (kept, opened) = match page.clone() {
                page if page.start == start => (page.end..end, page),
                page if page.end == end => (start..page.start, page),
                _ => (0..0, start..end),
            };
            (watch.pages, watch.steps) = (kept, 0);
            let (left_out, is_delayed) =
                (common(&opened, &watch.region.bounds()), is_delayed(&watch.work));
            self.take_snapshots(index, [left_out], is_delayed);
            self.protect(opened);
        }
    }

    /// All the pages of the copies that keep this address's page protected.
    pub fn protected_with(&self, address: usize) -> Option<Range<usize>> {
        let page = pages_around(&(address..address + 1));
        let all = self.watches.iter().filter(|watch| watch.protects(&page));
        all.map(|watch| watch.pages.clone())
            .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
    }

    /// Whether a download keeps this address's page from being read.
    pub fn is_unreadable(&self, address: usize) -> bool {
        let page = pages_around(&(address..address + 1));
        self.watches
            .iter()
            .any(|watch| watch.mode == Mode::Write && watch.protects(&page))
    }

    /// Notes that this stack races with the copies there. Returns whether it had not yet, and whether any other had.
    pub fn note_racer(
        &mut self,
        region: &Region,
        mode: Mode,
        stack: u64,
    ) -> (bool, bool) {
        let (mut is_new, mut has_others) = (false, false);
        for watch in
            self.watches.iter_mut().filter(|watch| watch.is_raced_by(region, mode))
        {
            has_others |= !watch.racers.is_empty();
            is_new |= watch.is_bound;
            if !watch.is_bound && !watch.racers.contains(&stack) {
                watch.racers.push(stack);
                (watch.racing_faults, is_new) = (0, true);
            }
        }
        (is_new, has_others)
    }

    /// Lets a racing access through, if its bytes are still watched. Returns whether it is to be stepped.
    pub fn pass_racer(&mut self, address: usize, mode: Mode) -> bool {
        let raced = self
            .watches
            .iter_mut()
            .filter(|watch| watch.is_raced_by(&Region::at(address), mode));
        let count = |watch: &mut Watch| {
            watch.racing_faults += 1;
            watch.racing_faults
        };
        let Some(faults) = raced.map(count).max() else { return false };
        let window = Holder::Window(inside::thread());
        self.let_go(window);
        let Some(moves) = faults.checked_sub(RACING_STEPS) else { return true };
        let reach = PAGE << (moves / MOVES_OF_A_WINDOW).min(32);
        self.unwatched += u64::from(moves == 0);
        self.hold(window, &(address.saturating_sub(reach)..address + reach));
        false
    }

    pub fn hold(&mut self, holder: Holder, bytes: &Range<usize>) {
        let (hold, outlasts_its_call) = (
            (holder, pages_around(bytes)),
            matches!(holder, Holder::Aio(_) | Holder::Lock),
        );
        if !(outlasts_its_call && self.holds.contains(&hold)) {
            self.unwatched += u64::from(
                outlasts_its_call
                    && self.watches.iter().any(|watch| watch.protects(&hold.1)),
            );
            self.holds.push(hold);
            self.protect_if_watched(pages_around(bytes));
        }
    }

    pub fn let_go(&mut self, holder: Holder) {
        self.let_go_if(|own, _| own == holder);
    }

    fn let_go_if(&mut self, is_over: impl Fn(Holder, &Range<usize>) -> bool) {
        for (_, pages) in Vec::from_iter(
            self.holds.extract_if(.., |(holder, pages)| is_over(*holder, pages)),
        ) {
            self.protect_if_watched(pages);
        }
    }

    /// For memory that is freed.
    pub fn forget(&mut self, region: &Region) {
        self.unwatch(region, Mode::Write, true);
        self.let_go_if(|holder, pages| {
            holder == Holder::Lock && !common(pages, &region.bounds()).is_empty()
        });
    }

    /// A kernel that may use any of its bytes stays watched, unless the access `is_race`.
    pub fn unwatch(&mut self, region: &Region, mode: Mode, is_race: bool) {
        self.remove(|watch| {
            watch.is_raced_by(region, mode) && (is_race || !watch.is_bound)
        });
    }

    /// As `unwatch`, for copies that have not been seen to race.
    pub fn give_up(&mut self, address: usize) {
        let (page, before) =
            (pages_around(&(address..address + 1)), self.watches.len());
        self.remove(|watch| watch.protects(&page));
        self.unwatched += (before - self.watches.len()) as u64;
    }

    pub fn release(&mut self, has_ended: impl Fn(&Work) -> bool) {
        self.remove(|watch| has_ended(&watch.work));
    }

    pub fn stop(&mut self) {
        self.is_stopped = true;
        self.remove(|_| true);
    }

    pub fn protect_all(&mut self) {
        self.protect_if_watched(0..usize::MAX);
    }

    /// For a forked child, which has none of its parent's other threads.
    pub fn clear(&mut self) {
        self.holds.retain(|(holder, _)| *holder == Holder::Lock);
        self.remove(|_| true);
    }

    pub fn close_windows(&mut self) {
        self.watches.iter_mut().for_each(|watch| watch.racing_faults = 0);
        self.let_go_if(|holder, _| matches!(holder, Holder::Window(_)));
    }

    /// How many copies have had bytes that were not watched, since this was last asked.
    pub fn take_unwatched(&mut self) -> u64 {
        std::mem::take(&mut self.unwatched)
    }

    fn remove(&mut self, is_over: impl Fn(&Watch) -> bool) {
        let over = self.watches.extract_if(.., |watch| is_over(watch));
        let opened = over.map(|watch| watch.pages).collect();
        self.protect_each(opened);
    }

    /// The pages around a hold may be anyone's, so this leaves alone those that no copy covers.
    fn protect_if_watched(&mut self, pages: Range<usize>) {
        let watched = self.watches.iter().map(|watch| common(&watch.pages, &pages));
        self.protect_each(watched.filter(|pages| !pages.is_empty()).collect());
    }

    fn protect_each(&mut self, mut all: Vec<Range<usize>>) {
        all.retain(|pages| !pages.is_empty());
        all.sort_unstable_by_key(|pages| pages.start);
        all.dedup_by(|next, merged| {
            let is_joined = next.start <= merged.end;
            merged.end = merged.end.max(if is_joined { next.end } else { 0 });
            is_joined
        });
        all.into_iter().for_each(|pages| self.protect(pages));
    }

    /// Gives each of these pages the protection that the watches and holds call for.
    fn protect(&mut self, pages: Range<usize>) {
        if pages.is_empty() {
            return;
        }
        self.changes += 1;
        let watched = self.watches.iter().filter(|watch| !watch.is_suspended);
        let watched =
            watched.map(|watch| (&watch.pages, usize::from(watch.mode == Mode::Write)));
        let held = self.holds.iter().map(|(_, held)| (held, 2));
        // Where each upload (0), download (1) and hold (2) begins and ends.
        let mut edges = vec![(pages.end, 2, 0)];
        for (range, kind) in
            watched.chain(held).map(|(range, kind)| (common(range, &pages), kind))
        {
            if !range.is_empty() {
                edges.extend([(range.start, kind, 1), (range.end, kind, -1)]);
            }
        }
        edges.sort_unstable();
        let (mut from, mut current, mut counts) = (pages.start, OPEN, [0; 3]);
        for here in edges.chunk_by(|a, b| a.0 == b.0) {
            here.iter().for_each(|&(_, kind, change)| counts[kind] += change);
            let wanted = match counts.map(|count| count > 0) {
                [_, true, false] => libc::PROT_NONE,
                [true, _, false] => libc::PROT_READ,
                _ => OPEN,
            };
            let at = here[0].0;
            if wanted != current || at == pages.end {
                let failed = at > from && !set_protection(&(from..at), current);
                self.unwatched += u64::from(failed && current != OPEN);
                (from, current) = (at, wanted);
            }
        }
    }
}

pub fn set_protection(pages: &Range<usize>, protection: u32) -> bool {
    // SAFETY: no memory of the agent's is on these pages. The program's accesses to them are let
    // through by `faults` and `system_calls`, if they go through glibc.
    unsafe {
        libc::mprotect(pages.start as *mut _, pages.len(), protection as i32) == 0
    }
}
