//! Runs the command a second time, with the first side of each race held back.

use crate::race::Race;
use crate::report::Report;
use crate::session::{Options, Session};
use inflight_wire::log::{Aim, Effect, Record};
use inflight_wire::{AIMS_FILE, Field};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashSet};
use std::process::Command;

/// How often the first side was held back, and how often its bytes were then seen to be each of these.
#[derive(Default, Serialize, Deserialize)]
pub struct Provoked {
    pub held: u64,
    pub changed: u64,
    pub stale: u64,
    pub same: u64,
}

impl Provoked {
    pub fn sentence(&self) -> String {
        let Self { held, changed, stale, same } = self;
        let of = |seen: &u64| match changed + stale + same {
            1 => "the one time that they were looked at".into(),
            all => format!("{seen} of the {all} times that they were looked at"),
        };
        match () {
            _ if *held == 0 => "(1) was not held back. That would have hidden an earlier race, or the second run did not reach it.".into(),
            _ if *changed > 0 => format!("With (1) held back, its bytes really were changed before it ran, {}.", of(changed)),
            _ if *stale > 0 => format!("With (1) held back, (2) met bytes that really were stale, {}.", of(stale)),
            _ if *same > 0 => format!("With (1) held back, the bytes were the same either way, {}. It looks harmless with this data, unless the GPU kept (2) waiting too.", of(same)),
            _ => "(1) was held back, but what became of its bytes could not be seen.".into(),
        }
    }
}

/// Holding both streams of a pair back would leave them in their usual order. So the earlier race is preferred.
fn aims(races: &[Race]) -> Vec<Aim> {
    let (mut held, mut free, mut aims) =
        (HashSet::new(), HashSet::new(), BTreeMap::<u64, Aim>::new());
    for race in races.iter().flat_map(|race| [race].into_iter().chain(&race.related)) {
        let (first, second) = (
            (&race.test, race.processes.first(), &race.first.stream),
            (&race.test, race.processes.last(), &race.second.stream),
        );
        if !free.contains(&first) && !held.contains(&second) {
            held.insert(first);
            free.insert(second);
            race.aims
                .iter()
                .for_each(|aim| _ = aims.entry(aim.site).or_insert(aim.clone()));
        }
    }
    aims.into_values().collect()
}

/// Adds what became of each race to the first run's report, which takes the second run's ending.
pub fn provoke(
    report: &mut Report,
    options: &Options,
    command: &mut Command,
) -> Result<(), String> {
    let (session, aims) = (Session::new(options)?, aims(&report.races));
    let failed = |error| format!("cannot run the command again: {error}");
    std::fs::write(session.agent.folder().join(AIMS_FILE), aims.encode())
        .map_err(failed)?;
    // A kernel's first launch otherwise loads it, and that waits for the delay to end.
    if aims.iter().any(|aim| aim.has_load_between) {
        command.env("CUDA_MODULE_LOADING", "EAGER");
    }
    let second = session.run(command, |_| {}).map_err(failed)?;
    let mut counts = BTreeMap::<_, u64>::new();
    for (record, count) in
        session.processes().into_iter().flat_map(|process| process.records)
    {
        if let Record::Provoked(site, effect) = record {
            *counts.entry((site, effect)).or_default() += count;
        }
    }
    for race in &mut report.races {
        let sites = HashSet::<u64>::from_iter(race.aims.iter().map(|aim| aim.site));
        let [held, changed, stale, same] =
            [Effect::Held, Effect::Changed, Effect::Stale, Effect::Same].map(
                |effect| {
                    sites.iter().filter_map(|&site| counts.get(&(site, effect))).sum()
                },
            );
        race.provoked = Some(Provoked { held, changed, stale, same });
    }
    (report.status, report.signal, report.own_ending) =
        (second.status, second.signal, second.own_ending);
    report.failures.extend(
        second
            .failures
            .into_iter()
            .map(|failure| format!("In the second run: {failure}")),
    );
    Ok(())
}
