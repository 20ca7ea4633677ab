//! Logs the accesses to memory that another process can reach, for `inflight` to compare.

pub mod messages;

use super::kernels::footprints;
use super::origin::Source;
use super::state::Agent;
use crate::shared::mapped::MappedFile;
use crate::shared::os;
use inflight_races::{
    Access, Clock, Extent, Moment, NEVER, Origin, Stream, StreamName, Touch, Use, Work,
};
use inflight_wire::log::{Record, Tally};
use inflight_wire::shared::{ENTRY_BYTES, EXTENSION, MOST_BYTES, Word};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::Ordering::Release;

/// PyTorch asks for a new handle each time that it shares a tensor. Most are the same.
const MOST_NAMES: usize = 8;

#[derive(Default)]
pub struct Sharing {
    file: Option<Option<MappedFile>>,
    used: usize,
    sides: BTreeMap<(u64, Option<StreamName>), usize>,
    /// The events that processes share.
    pub events: BTreeSet<usize>,
    /// Each stream's last wait for one of those and its time, which is `None` for a collective. Then the host's.
    awaited: BTreeMap<Stream, (Moment, Option<u64>)>,
    awaited_by_host: u64,
    /// Entries that lack a time, by their places in the file.
    running: Vec<(usize, Moment)>,
    unsignalled: Vec<(usize, Moment)>,
    unreleased: Vec<usize>,
    /// Those whose footprint is due, with their allocation's start.
    unsettled: Vec<(usize, usize, Access<Source>)>,
}

impl Sharing {
    pub fn is_unused(&self) -> bool {
        self.file.is_none()
    }

    fn set(&self, entry: usize, word: Word, value: u64) {
        if let Some(Some(file)) = &self.file {
            file.word(entry + 8 * word as usize).store(value, Release);
        }
    }

    /// An entry holds one range: that of the writes if there are any.
    fn set_bytes(&self, entry: usize, base: usize, touches: &[Touch]) {
        let writes = touches.iter().any(|touch| touch.how != Use::Read);
        let extents = touches
            .iter()
            .filter(|touch| (touch.how != Use::Read) == writes)
            .map(|touch| &touch.extent);
        let hull = extents
            .clone()
            .map(Extent::bounds)
            .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let is_exact = extents
            .clone()
            .any(|extent| extent.is_dense() && Some(extent.bounds()) == hull);
        let Range { start, end } = hull.unwrap_or(base..base);
        for (word, value) in [
            (Word::Start, start.saturating_sub(base)),
            (Word::End, end.saturating_sub(base)),
            (Word::Writes, writes.into()),
            (Word::IsExact, is_exact.into()),
        ] {
            self.set(entry, word, value as u64);
        }
    }

    fn end(&mut self, entry: usize) {
        self.set(entry, Word::Ended, os::now());
        self.unreleased.push(entry);
        messages::await_send();
    }

    pub fn learn(&mut self, ended: &Clock) {
        for (entry, _) in Vec::from_iter(
            self.running.extract_if(.., |(_, moment)| ended.is_past(*moment)),
        ) {
            self.end(entry);
        }
    }

    /// The process is about to send something.
    fn release(&mut self) {
        let (now, released) =
            (os::now(), BTreeSet::from_iter(self.unreleased.drain(..)));
        released.iter().for_each(|&entry| self.set(entry, Word::Released, now));
        self.unsignalled.retain(|(entry, _)| !released.contains(entry));
    }

    /// A shared event, or a collective, has been queued behind this work.
    pub fn signal(&mut self, covered: &Clock) {
        for (entry, _) in Vec::from_iter(
            self.unsignalled.extract_if(.., |(_, moment)| covered.is_past(*moment)),
        ) {
            self.set(entry, Word::Signalled, os::now());
        }
    }

    pub fn await_event(&mut self, on: Option<(Stream, &Work)>) {
        match on {
            Some((stream, work)) => {
                _ = self.awaited.insert(stream, (work.moment(), Some(os::now())))
            }
            None => self.awaited_by_host = os::now(),
        }
    }

    /// It ends only after every rank has queued its own.
    pub fn take_part_in_collective(&mut self, stream: Stream, work: &Work) {
        self.signal(work.end());
        self.awaited.insert(stream, (work.moment(), None));
    }
}

impl Agent {
    /// From now on, other processes know the allocation at this address by this number.
    pub fn share(&mut self, address: usize, name: u64) {
        let Some(allocation) =
            self.memory.at_mut(address).filter(|one| !one.shared_as.contains(&name))
        else {
            return;
        };
        let (bytes, names) =
            (allocation.buffer.bytes.clone(), &mut allocation.shared_as);
        names.drain(..usize::from(names.len() == MOST_NAMES));
        names.push(name);
        messages::follow();
        for (moment, stream, access) in self.checker.in_flight(bytes.clone()) {
            self.log_shared((name, bytes.start), &access, Some((moment, stream)), 0);
        }
    }

    /// With no `work`, it is the CPU's.
    pub fn note_shared(&mut self, work: Option<&Work>, access: &Access<Source>) {
        let allocation = messages::is_followed()
            .then(|| self.memory.at(access.region.bounds().start))
            .flatten();
        let Some(allocation) = allocation.filter(|one| !one.shared_as.is_empty())
        else {
            return;
        };
        let (base, clock) = (
            allocation.buffer.bytes.start,
            work.map_or(self.checker.ended(), Work::end),
        );
        let awaited =
            self.sharing.awaited.values().filter(|(moment, _)| clock.is_past(*moment));
        let awaited = awaited
            .map(|(_, time)| time.unwrap_or_else(os::now))
            .fold(self.sharing.awaited_by_host, u64::max);
        let on = work.map(|work| (work.moment(), self.checker.name_of(work)));
        for name in allocation.shared_as.clone() {
            self.log_shared((name, base), access, on, awaited);
        }
    }

    fn new_entry(
        &mut self,
        source: &Source,
        stream: Option<StreamName>,
    ) -> Option<[usize; 2]> {
        // The file comes first, since a log with such a side and no file counts as damaged.
        let (sharing, beside) = (&mut self.sharing, self.findings.log.file()?);
        let file = sharing
            .file
            .get_or_insert_with(|| {
                MappedFile::beside(beside, EXTENSION, MOST_BYTES).ok()
            })
            .as_mut()?;
        file.grow_to((sharing.used + ENTRY_BYTES).next_power_of_two()).ok()?;
        let key = (source.site(), stream);
        if !self.sharing.sides.contains_key(&key) {
            let side = self.side(source, false, stream)?;
            self.findings.log.append(&Record::Shared(side.into()))?;
            self.sharing.sides.insert(key, self.sharing.sides.len());
        }
        self.sharing.used += ENTRY_BYTES;
        Some([self.sharing.used - ENTRY_BYTES, self.sharing.sides[&key]])
    }

    fn log_shared(
        &mut self,
        (name, base): (u64, usize),
        access: &Access<Source>,
        on: Option<(Moment, StreamName)>,
        awaited: u64,
    ) {
        let Some([entry, side]) =
            self.new_entry(&access.origin, on.map(|(_, stream)| stream))
        else {
            return self.tally(Tally::ForgottenAccesses);
        };
        let (sharing, known) = (&mut self.sharing, footprints::of(access, self.loaded));
        sharing
            .unsettled
            .extend(known.is_none().then(|| (entry, base, access.clone())));
        sharing.set_bytes(
            entry,
            base,
            &known.map_or_else(|| footprints::at_most(access), |known| known.touches),
        );
        let unknown =
            [Word::Ended, Word::Released, Word::Signalled].map(|word| (word, NEVER));
        let words = [
            (Word::Side, side as u64),
            (Word::Buffer, name),
            (Word::Received, messages::last_received()),
            (Word::Awaited, awaited),
        ];
        for (word, value) in
            unknown.into_iter().chain(words).chain([(Word::Queued, access.origin.time)])
        {
            sharing.set(entry, word, value);
        }
        match on {
            Some((moment, _)) => [&mut sharing.running, &mut sharing.unsignalled]
                .into_iter()
                .for_each(|all| all.push((entry, moment))),
            None => sharing.end(entry),
        }
    }

    pub fn settle_shared(&mut self) {
        for (entry, base, access) in std::mem::take(&mut self.sharing.unsettled) {
            match footprints::of(&access, self.loaded) {
                Some(known) => self.sharing.set_bytes(entry, base, &known.touches),
                None => self.sharing.unsettled.push((entry, base, access)),
            }
        }
    }
}
