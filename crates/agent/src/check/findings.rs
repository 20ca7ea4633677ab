//! Decides which conflicts are races, and logs each once.

use super::log::{Counter, Log};
use super::origin::Source;
use inflight_races::{Access, Conflict, Mode, Origin, StreamName};
use inflight_wire::log::{self, Action, Race, Record, Side, Tally};
use std::collections::BTreeMap;

/// Pairs that wait to learn whether a kernel writes.
const MOST_DOUBTFUL: usize = 20_000;

/// Each side, and the place in the log of a race that supersedes it.
type Key = ([(u64, Action, Mode); 2], Option<usize>);

pub struct Findings {
    pub log: Log,
    /// With its place among the log's races.
    races: BTreeMap<Key, (Counter, usize)>,
    is_full: bool,
    doubtful: BTreeMap<Key, (Conflict<Source>, u64)>,
    /// The numbers of `Mode::Unknown` that have been sampled, and whether any sample changed.
    sampled: BTreeMap<u64, bool>,
    unmodelled: BTreeMap<&'static str, Option<Counter>>,
}

fn key(conflict: &Conflict<Source>, superseded_by: Option<usize>) -> Key {
    let side = |Access { origin: source, mode, .. }: &Access<Source>| {
        (source.site(), source.origin.action, *mode)
    };
    ([&conflict.first, &conflict.second].map(side), superseded_by)
}

fn side(access: &Access<Source>, stream: Option<StreamName>) -> Side {
    let Source { origin, replay, is_new_tensor, .. } = &access.origin;
    let stack = replay.as_ref().unwrap_or(&origin.stack);
    Side {
        action: origin.action,
        writes: access.mode == Mode::Write,
        name: origin.name.to_string(),
        operator: origin.operator.as_ref().map_or("", |one| &one.name).into(),
        is_new_tensor: *is_new_tensor && replay.is_none(),
        stream: stream.map(|stream| match stream {
            StreamName::Default => log::StreamName::Default,
            StreamName::PerThread(number) => log::StreamName::PerThread(number),
            StreamName::Created(number) => log::StreamName::Created(number),
        }),
        stack: stack.frames(),
        is_other_thread: stack.is_other_thread,
        captured: replay.as_ref().map(|_| origin.stack.frames()),
    }
}

impl Findings {
    pub fn new(log: Log) -> Self {
        let (races, doubtful, sampled, unmodelled) = Default::default();
        Self { log, races, is_full: false, doubtful, sampled, unmodelled }
    }

    pub fn unmodelled(&mut self, call: &'static str) {
        let new = || self.log.append(&Record::Unmodelled(call.into()));
        self.unmodelled
            .entry(call)
            .or_insert_with(new)
            .inspect(|counter| counter.add(1));
    }

    pub fn resolve(&self, mode: Mode) -> Mode {
        match mode {
            Mode::Unknown(argument) if self.sampled.get(&argument) == Some(&true) => {
                Mode::Write
            }
            mode => mode,
        }
    }

    fn is_unsampled(&self, key: &Key) -> bool {
        key.0.iter().any(|side| matches!(side.2, Mode::Unknown(argument) if !self.sampled.contains_key(&argument)))
    }

    /// Judges again the pairs that this sample bears on.
    pub fn learn_sample(&mut self, argument: u64, has_changed: bool) {
        if self.sampled.get(&argument).is_some_and(|&known| known >= has_changed) {
            return;
        }
        let has_it = |key: &Key, _: &mut _| {
            key.0.iter().any(|side| side.2 == Mode::Unknown(argument))
        };
        let pairs = Vec::from_iter(self.doubtful.extract_if(.., has_it));
        for (_, (_, count)) in pairs.iter().filter(|(key, _)| self.is_unsampled(key)) {
            self.log.take_back(Tally::UnsampledPairs, *count);
        }
        self.sampled.insert(argument, has_changed);
        for ((_, superseded_by), (conflict, count)) in pairs {
            self.judge_one(conflict, superseded_by, count);
        }
    }

    /// They are those of one access, in the checker's order.
    pub fn judge(&mut self, conflicts: impl IntoIterator<Item = Conflict<Source>>) {
        let mut last_race = None;
        for conflict in conflicts {
            let later = last_race.filter(|_| conflict.is_superseded);
            last_race = self.judge_one(conflict, later, 1).or(later);
        }
    }

    /// Returns its place among the log's races, if it is one.
    fn judge_one(
        &mut self,
        mut conflict: Conflict<Source>,
        superseded_by: Option<usize>,
        count: u64,
    ) -> Option<usize> {
        conflict.first.mode = self.resolve(conflict.first.mode);
        conflict.second.mode = self.resolve(conflict.second.mode);
        let (key, surely_meet) = (
            key(&conflict, superseded_by),
            conflict.first.surely_meets(&conflict.second),
        );
        if key.0.iter().all(|side| side.2 != Mode::Write) {
            if self.doubtful.len() < MOST_DOUBTFUL || self.doubtful.contains_key(&key) {
                // A pair from the same two places that may miss must not stand for one that meets.
                let (kept, total) =
                    self.doubtful.entry(key).or_insert_with(|| (conflict.clone(), 0));
                *total += count;
                if surely_meet && !kept.first.surely_meets(&kept.second) {
                    *kept = conflict;
                }
                if self.is_unsampled(&key) {
                    self.log.tally(Tally::UnsampledPairs, count);
                }
            } else {
                self.log.tally(Tally::UndecidedPairs, count);
            }
        } else if !surely_meet {
            self.log.tally(Tally::UndecidedPairs, count);
        } else if let Some((counter, place)) =
            self.races.get(&key).copied().or_else(|| self.add(key, &conflict))
        {
            counter.add(count);
            return Some(place);
        } else {
            self.log.tally(Tally::UnlistedRaces, count);
        }
        None
    }

    fn add(
        &mut self,
        key: Key,
        conflict: &Conflict<Source>,
    ) -> Option<(Counter, usize)> {
        if self.is_full {
            return None;
        }
        let Conflict { first, second, .. } = conflict;
        let race = Race {
            sides: [
                side(first, Some(conflict.first_stream)),
                side(second, conflict.second_stream),
            ],
            address: first.region.bounds().start.max(second.region.bounds().start)
                as u64,
            bytes: first.region.shared_bytes(&second.region).unwrap_or(0) as u64,
            waited_too_early: conflict.waited_too_early,
            superseded_by: key.1,
        };
        let counter = self.log.append(&Record::Race(race.into()));
        self.is_full = counter.is_none();
        let place = self.races.len();
        Some(*self.races.entry(key).or_insert((counter?, place)))
    }
}
