//! Decides which conflicts are races, and logs each once.

use crate::log::{Counter, Log};
use crate::origin::Source;
use crate::search;
use inflight_races::log::{Action, Race, Record, Side, Tally};
use inflight_races::{Access, Conflict, Mode, StreamName};
use std::collections::BTreeMap;

/// Pairs that wait to learn whether a kernel writes.
const MOST_DOUBTFUL: usize = 20_000;

type Key = [(u64, u64, Action, Mode); 2];

pub struct Findings {
    pub log: Log,
    races: BTreeMap<Key, Counter>,
    is_full: bool,
    doubtful: BTreeMap<Key, (Conflict<Source>, u64)>,
    /// The numbers of `Mode::Unknown` that have been sampled, and whether any sample changed.
    sampled: BTreeMap<u64, bool>,
    unmodelled: BTreeMap<&'static str, Option<Counter>>,
}

fn key(conflict: &Conflict<Source>) -> Key {
    [&conflict.first, &conflict.second].map(
        |Access { origin: source, mode, .. }| {
            let replay = source.replay.as_ref().map_or(0, |stack| stack.id());
            (source.origin.stack.id(), replay, source.origin.action, *mode)
        },
    )
}

/// An access to some part of a buffer is sure to meet only an access to all of it.
fn surely_meet(one: &Access<Source>, other: &Access<Source>) -> bool {
    let covers = other.region.bounds().len() > 1 && other.region.covers(&one.region);
    !one.origin.is_partial || !other.origin.is_partial && covers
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
        stream,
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
        key.iter().any(|side| matches!(side.3, Mode::Unknown(argument) if !self.sampled.contains_key(&argument)))
    }

    /// Judges again the pairs that this sample bears on.
    pub fn learn_sample(&mut self, argument: u64, has_changed: bool) {
        if self.sampled.get(&argument).is_some_and(|&known| known >= has_changed) {
            return;
        }
        let has_it = |key: &Key, _: &mut _| {
            key.iter().any(|side| side.3 == Mode::Unknown(argument))
        };
        let pairs = Vec::from_iter(self.doubtful.extract_if(.., has_it));
        for (_, (_, count)) in pairs.iter().filter(|(key, _)| self.is_unsampled(key)) {
            self.log.take_back(Tally::UnsampledPairs, *count);
        }
        self.sampled.insert(argument, has_changed);
        for (_, (conflict, count)) in pairs {
            self.judge_repeated(conflict, count);
        }
    }

    pub fn judge(&mut self, conflict: Conflict<Source>) {
        let [first, second] = [&conflict.first.origin, &conflict.second.origin];
        let call =
            |source: &Source| source.origin.operator.as_ref().map(|one| one.call);
        // cuDNN splits one operator over several streams, each of which is given all its tensors.
        if call(first).is_some()
            && call(first) == call(second)
            && second.replay.is_none()
        {
            return;
        }
        self.judge_repeated(conflict, 1);
    }

    fn judge_repeated(&mut self, mut conflict: Conflict<Source>, count: u64) {
        conflict.first.mode = self.resolve(conflict.first.mode);
        conflict.second.mode = self.resolve(conflict.second.mode);
        let key = key(&conflict);
        if key.iter().all(|side| side.3 != Mode::Write) {
            if self.doubtful.len() < MOST_DOUBTFUL || self.doubtful.contains_key(&key) {
                self.doubtful.entry(key).or_insert((conflict, 0)).1 += count;
                if self.is_unsampled(&key) {
                    self.log.tally(Tally::UnsampledPairs, count);
                }
            } else {
                self.log.tally(Tally::UndecidedPairs, count);
            }
        } else if !surely_meet(&conflict.first, &conflict.second)
            || !surely_meet(&conflict.second, &conflict.first)
        {
            self.log.tally(Tally::UndecidedPairs, count);
        } else {
            match self.races.get(&key).copied().or_else(|| self.add(key, &conflict)) {
                Some(counter) => counter.add(count),
                None => self.log.tally(Tally::UnlistedRaces, count),
            }
        }
    }

    fn add(&mut self, key: Key, conflict: &Conflict<Source>) -> Option<Counter> {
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
            framework: search::framework(),
        };
        let counter = self.log.append(&Record::Race(race.into()));
        self.is_full = counter.is_none();
        self.races.extend(counter.map(|counter| (key, counter)));
        counter
    }
}
