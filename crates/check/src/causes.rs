//! From each process's races to their causes: one for all those that the same edit removes.

use crate::advice::Kind;
use crate::libraries::Libraries;
use crate::logs::Process;
use crate::race::Race;
use crate::shared;
use crate::suppressions::Suppressions;
use inflight_attach::Places;
use inflight_report::render::distinct;
use inflight_wire::log::{self, Record};
use std::collections::HashMap;
use std::hash::Hash;

const MOST_RELATED: usize = 20;

/// A race once for each pair of lines, with the place of an earlier one whose wait removes it.
struct Found(Race, Option<usize>);

/// The races that are not suppressed, of this test or of all. `suppressed` is given the others' patterns and counts.
pub fn of(
    processes: &[Process],
    test: Option<&str>,
    (suppressions, places): (&Suppressions, &mut Places),
    mut suppressed: impl FnMut(usize, u64),
) -> Vec<Race> {
    let (mut all, mut by_lines, mut libraries) =
        (Vec::<Found>::new(), HashMap::new(), Libraries::default());
    // Returns its place in `all`, if it is not suppressed.
    let mut add = |race: &log::Race,
                   count: u64,
                   owners: [&Process; 2],
                   follows: Option<usize>| {
        let new = Race::new(race, count, owners, places, &mut libraries);
        if let Some(pattern) = suppressions.find(new.sides()) {
            suppressed(pattern, count);
            return None;
        }
        let key = (
            new.first.identity(),
            new.second.identity(),
            new.test.clone(),
            new.doubt.is_some(),
        );
        let place = *by_lines.entry(key).or_insert(all.len());
        match all.get_mut(place) {
            Some(Found(old, _)) => old.count_again(new),
            None => all.push(Found(new, follows)),
        }
        Some(place)
    };
    for process in processes {
        // For each of its races, where that or one that supersedes it is reported.
        let mut reported: Vec<Option<usize>> = Vec::new();
        for (record, count) in &process.records {
            let Record::Race(race) = record else { continue };
            let earlier = |place: Option<usize>| *reported.get(place?)?;
            let is_open = race.ordered_by.is_empty()
                && (*count > 0 || race.doubt.is_none())
                && test.is_none_or(|test| test == race.test);
            // A kill can come between a race's entry and its first count.
            let own = || {
                is_open.then(|| {
                    add(race, *count.max(&1), [process; 2], earlier(race.follows))
                })?
            };
            reported.push(earlier(race.superseded_by).or_else(own));
        }
    }
    for (race, count, owners) in
        shared::races(processes).into_iter().filter(|_| test.is_none())
    {
        add(&race, count, owners, None);
    }
    // A pair of lines that is known to race need not be given as possible too.
    let is_known = |race: &Race| {
        by_lines.contains_key(&(
            race.first.identity(),
            race.second.identity(),
            race.test.clone(),
            false,
        ))
    };

    let (mut causes, mut cause_of) = (Vec::<Race>::new(), Vec::<Option<usize>>::new());
    for Found(race, follows) in all {
        let leader = follows
            .and_then(|at| *cause_of.get(at)?)
            .filter(|&at| causes[at].test == race.test);
        cause_of.push(
            (race.doubt.is_none() || !is_known(&race))
                .then_some(leader.unwrap_or(causes.len())),
        );
        match cause_of.last().copied().flatten().map(|at| causes.get_mut(at)) {
            Some(Some(cause)) => {
                cause.needs_whole_stream = true;
                cause.absorb(race);
            }
            Some(None) => causes.push(race),
            None => {}
        }
    }
    // The user edits no library, and needs only to know which of its functions is at fault.
    (0..2).fold(causes, |causes, side| {
        merged(causes, |race| {
            let place = &race.library.as_ref()?.places[side];
            Some((
                place.file.clone(),
                place.function.clone(),
                race.facts.kind == Kind::MemoryReused,
            ))
        })
    })
}

/// Each race with a key is absorbed by the first that has the same.
pub fn merged<K: Eq + Hash>(
    races: Vec<Race>,
    key: impl Fn(&Race) -> Option<K>,
) -> Vec<Race> {
    let (mut causes, mut firsts) = (Vec::<Race>::new(), HashMap::new());
    for race in races {
        let own = key(&race).map(|key| (key, race.test.clone(), race.doubt.is_some()));
        let place =
            own.map_or(causes.len(), |own| *firsts.entry(own).or_insert(causes.len()));
        match causes.get_mut(place) {
            Some(cause) => cause.absorb(race),
            None => causes.push(race),
        }
    }
    causes
}

impl Race {
    fn count_again(&mut self, other: Self) {
        self.count += other.count;
        self.processes =
            distinct(self.processes.iter().copied().chain(other.processes));
        self.needs_whole_stream &= other.needs_whole_stream;
        self.aims.extend(other.aims);
    }

    fn absorb(&mut self, mut other: Self) {
        self.related_count += 1 + std::mem::take(&mut other.related_count);
        let its_own = std::mem::take(&mut other.related);
        self.related.extend([other].into_iter().chain(its_own));
        self.related.truncate(MOST_RELATED);
    }
}
