//! Counts what shows a copy to be needless: bytes that were uploaded before, a download that nothing
//! reads, and an upload that brings one back.

use crate::check::log::Counter;
use crate::check::origin::Source;
use crate::check::state::Agent;
use crate::shared::inside;
use crate::shared::stack::Stack;
use inflight_races::{Origin, Region};
use inflight_wire::Frame;
use inflight_wire::log::{CopyCount, Record};
use std::collections::{BTreeMap, BTreeSet};

/// A larger upload counts as new.
const MOST_HASHED_BYTES: usize = 256 << 20;
const MOST_HASHES: usize = 100_000;
const MOST_DOWNLOADS: usize = 100_000;

#[derive(Default)]
pub struct Copies {
    counters: BTreeMap<(u64, CopyCount), Option<Counter>>,
    /// Each site with a hash of what it has uploaded.
    uploaded: BTreeSet<(u64, u64)>,
    /// The downloads that nothing has read yet, by their starts.
    unread: BTreeMap<usize, (Region, Source)>,
    /// The last download's size, the count of launches at the time, and its stack.
    last: Option<(usize, u64, Stack)>,
}

/// Whether the second comes later in the same turn of a loop, by the lines at which their Python parts.
fn is_further_on(first: &Stack, second: &Stack) -> bool {
    let mut pairs =
        first.shared_frames().iter().rev().zip(second.shared_frames().iter().rev());
    match pairs.find(|(a, b)| a != b).map(|(a, b)| (&**a, &**b)) {
        Some((
            Frame::Python { line: earlier, .. },
            Frame::Python { line: later, .. },
        )) => earlier < later,
        other => other.is_none(),
    }
}

impl Agent {
    fn count_copy(
        &mut self,
        source: &Source,
        bytes: usize,
        count: CopyCount,
    ) -> Option<()> {
        let key = (source.site(), count);
        if !self.waits.as_ref()?.copies.counters.contains_key(&key) {
            let counter = self.side(source, false, None).and_then(|side| {
                self.findings.log.append(&Record::Copies(side.into(), bytes, count))
            });
            self.waits.as_mut()?.copies.counters.insert(key, counter);
        }
        self.waits.as_ref()?.copies.counters[&key].map(|counter| counter.add(1))
    }

    pub fn note_upload(&mut self, source: &Source, from: &Region) -> Option<()> {
        let (bytes, last) = (from.bounds(), self.waits.as_mut()?.copies.last.take());
        self.count_copy(source, bytes.len(), CopyCount::Made);
        // The CPU may have worked on a copy of it, in NumPy say.
        let is_next = last.is_some_and(|(size, launches, stack)| {
            (size, launches) == (bytes.len(), self.kernels.launches)
                && is_further_on(&stack, source.stack())
        });
        if self.note_read(from) || is_next {
            self.count_copy(source, bytes.len(), CopyCount::Returned);
        }
        let hash = (bytes.len() <= MOST_HASHED_BYTES)
            .then(|| self.pages.read(&bytes))
            .flatten()
            .map(inside::hash);
        let uploaded = &mut self.waits.as_mut()?.copies.uploaded;
        let is_new = hash.is_none_or(|hash| {
            uploaded.len() == MOST_HASHES || uploaded.insert((source.site(), hash))
        });
        is_new.then(|| self.count_copy(source, bytes.len(), CopyCount::NewBytes))?
    }

    pub fn note_download(&mut self, source: &Source, to: &Region) -> Option<()> {
        let copies = &mut self.waits.as_mut()?.copies;
        copies.last =
            Some((to.bounds().len(), self.kernels.launches, source.stack().clone()));
        if copies.unread.len() < MOST_DOWNLOADS {
            copies.unread.insert(to.bounds().start, (to.clone(), source.clone()));
        }
        self.count_copy(source, to.bounds().len(), CopyCount::Made)
    }

    fn take_unread(&mut self, region: &Region) -> Vec<(Region, Source)> {
        let Some(unread) = self.waits.as_mut().map(|waits| &mut waits.copies.unread)
        else {
            return Vec::new();
        };
        let near = unread
            .range(..region.bounds().end)
            .rev()
            .take_while(|(_, (own, _))| own.bounds().end > region.bounds().start);
        let starts = Vec::from_iter(near.map(|(&start, _)| start));
        starts.iter().filter_map(|start| unread.remove(start)).collect()
    }

    /// For host memory. Returns whether a download had filled any of it.
    pub fn note_read(&mut self, region: &Region) -> bool {
        let read = self.take_unread(region);
        read.iter().for_each(|(own, source)| {
            _ = self.count_copy(source, own.bounds().len(), CopyCount::Read)
        });
        !read.is_empty()
    }

    /// PyTorch has given this host memory to a new tensor. It would have waited for any copy first.
    pub fn note_new_host_tensor(&mut self, region: &Region) {
        if self.waits.is_some() {
            self.take_unread(region);
            self.checker.forget(region);
            self.pages.forget(region);
        }
    }
}
