//! Decides which conflicts are races, and logs each once.

mod indirect;
mod races;
mod sides;
mod verdicts;

use super::labels;
use super::log::{Counter, Log};
use super::origin::Source;
use inflight_races::{Access, StreamName, Work};
use inflight_wire::log::Record;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

pub use verdicts::Case;

pub struct Findings {
    pub log: Log,
    pub test: Arc<str>,
    /// With its place among the log's races.
    races: BTreeMap<races::Key, (Counter, usize)>,
    is_full: bool,
    /// For each first stream and second, the last race that no earlier wait would remove: when its second side was queued, and its place.
    leaders: BTreeMap<(StreamName, Option<StreamName>), (u64, usize)>,
    /// The CPU touches a buffer many times in one race.
    last_on_host: Option<(usize, u64)>,
    undecided: Vec<verdicts::Undecided>,
    /// The latest accesses, for a kernel that proves to have touched more than it was given.
    journal: VecDeque<(Work, Access<Source>)>,
    unmodelled: BTreeMap<&'static str, Option<Counter>>,
}

impl Findings {
    pub fn new(log: Log) -> Self {
        let (races, leaders, undecided, journal, unmodelled) = Default::default();
        Self {
            log,
            test: labels::current(),
            races,
            is_full: false,
            leaders,
            last_on_host: None,
            undecided,
            journal,
            unmodelled,
        }
    }

    pub fn unmodelled(&mut self, call: &'static str) {
        let new = || self.log.append(&Record::Unmodelled(call.into()));
        self.unmodelled
            .entry(call)
            .or_insert_with(new)
            .inspect(|counter| counter.add(1));
    }

    pub fn has_undecided(&self) -> bool {
        !self.undecided.is_empty()
    }
}
