//! The logs of all processes as one report, with each race once. These types are `races.json`.

use crate::advice::{self, Advice, Facts};
use crate::gaps::Gap;
use crate::logs::Process;
use crate::side::Side;
use crate::suppressions::Suppressions;
use inflight_attach::{Ending, Place, Places, without_home};
use inflight_report::render::{distinct, grouped};
use inflight_wire::log::{self, Record, Tally};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const RACE_STATUS: u8 = 3;

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub(crate) command: Vec<String>,
    pub(crate) status: Option<i32>,
    pub(crate) signal: Option<i32>,
    #[serde(skip)]
    pub(crate) own_ending: Option<Ending>,
    /// Why some or all of the program was not checked.
    pub(crate) failures: Vec<String>,
    pub(crate) processes: usize,
    pub(crate) copies: u64,
    pub(crate) kernels: u64,
    pub(crate) graph_launches: u64,
    pub(crate) races: Vec<Race>,
    pub(crate) suppressed: Vec<Suppressed>,
    pub(crate) not_followed: Vec<Gap>,
}

#[derive(Serialize, Deserialize)]
pub struct Suppressed {
    pub pattern: String,
    pub count: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Race {
    #[serde(flatten)]
    pub facts: Facts,
    #[serde(flatten, skip_deserializing)]
    pub advice: Advice,
    pub count: u64,
    pub processes: Vec<u32>,
    pub address: String,
    pub bytes: Option<u64>,
    pub first: Side,
    pub second: Side,
}

impl Race {
    fn new(
        race: &log::Race,
        count: u64,
        process: &Process,
        places: &mut Places,
    ) -> Self {
        let [first, second] = race.sides.each_ref().map(|side| Side::new(side, places));
        let facts = advice::facts(race, [&first, &second], process.loaded());
        Self {
            advice: advice::of(&facts, [&first, &second]),
            facts,
            count,
            processes: vec![process.id],
            address: format!("{:#x}", race.address),
            bytes: Some(race.bytes).filter(|&bytes| bytes > 0),
            first,
            second,
        }
    }
}

const UNREAD: &str = "all of its kernels ran in graphs that were built or edited node by node, and those are not read";

fn is_unread(process: &Process) -> bool {
    let tally = |wanted| {
        process
            .records
            .iter()
            .find(|(record, _)| *record == Record::Tally(wanted))
            .map_or(0, |(_, count)| *count)
    };
    tally(Tally::UnreadGraphs) > 0
        && tally(Tally::UnreadGraphs) == tally(Tally::GraphLaunches)
        && tally(Tally::Kernels) == tally(Tally::CapturedKernels)
}

impl Report {
    pub(crate) fn new(
        processes: &[Process],
        suppressions: &Suppressions,
        places: &mut Places,
    ) -> Self {
        let mut report = Self { processes: processes.len(), ..Self::default() };
        report.suppressed.extend(
            suppressions
                .0
                .iter()
                .map(|pattern| Suppressed { pattern: without_home(pattern), count: 0 }),
        );
        let (mut races, mut failures) = (Vec::new(), Vec::new());
        let (mut tallies, mut calls) =
            (BTreeMap::<_, u64>::new(), BTreeMap::<_, u64>::new());
        for process in processes {
            // For each of its races, whether that or one that supersedes it is reported.
            let mut is_covered = Vec::new();
            failures
                .extend(is_unread(process).then(|| (UNREAD, process.id.to_string())));
            for (record, count) in &process.records {
                match record {
                    Record::Failure(why) => {
                        failures.push((&**why, process.id.to_string()))
                    }
                    Record::Loaded(_) => {}
                    Record::Tally(tally) => {
                        *tallies.entry(*tally).or_default() += count
                    }
                    Record::Unmodelled(name) => {
                        *calls.entry(name).or_default() += count
                    }
                    Record::Race(race) => {
                        let later =
                            race.superseded_by.and_then(|at| is_covered.get(at));
                        if later == Some(&true) {
                            is_covered.push(true);
                            continue;
                        }
                        // A kill can come between a race's entry and its first count.
                        let race = Race::new(race, *count.max(&1), process, places);
                        let pattern = suppressions.find([&race.first, &race.second]);
                        is_covered.push(pattern.is_none());
                        match pattern {
                            Some(pattern) => {
                                report.suppressed[pattern].count += race.count
                            }
                            None => races.push(race),
                        }
                    }
                }
            }
        }
        let merge = |mut all: Race, next: Race| {
            all.count += next.count;
            all.processes = distinct(all.processes.into_iter().chain(next.processes));
            all
        };
        let alike =
            grouped(races, |race| (race.first.identity(), race.second.identity()));
        report.races.extend(
            alike.into_iter().filter_map(|(_, all)| all.into_iter().reduce(merge)),
        );
        report.failures.extend(grouped(failures, |(why, _)| *why).into_iter().map(
            |(why, all)| {
                let ids = Vec::from_iter(all.into_iter().map(|(_, id)| id));
                format!("Could not check process {}: {why}.", ids.join(", "))
            },
        ));
        let tally = |tally| tallies.get(&tally).copied().unwrap_or(0);
        [report.copies, report.kernels, report.graph_launches] =
            [Tally::Copies, Tally::Kernels, Tally::GraphLaunches].map(tally);
        report.not_followed.extend(
            tallies.iter().filter_map(|(&tally, &count)| Gap::of(tally, count)),
        );
        report
            .not_followed
            .extend(calls.iter().map(|(name, &count)| Gap::of_call(name, count)));
        report.not_followed.retain(|gap| gap.count > 0);
        if tally(Tally::UnlistedRaces) > 0 {
            report.failures.push("There were more races than the log can hold. Fix some, and check again.".into());
        }
        report
    }

    /// From its `races.json`, with today's advice.
    pub fn parse(json: &str) -> serde_json::Result<Self> {
        let mut report: Self = serde_json::from_str(json)?;
        for race in &mut report.races {
            race.advice = advice::of(&race.facts, [&race.first, &race.second]);
        }
        Ok(report)
    }

    /// For each race, every frame of both its sides.
    pub fn frames(&self) -> impl Iterator<Item = impl Iterator<Item = &Place>> {
        self.races.iter().map(|race| race.first.stack.iter().chain(&race.second.stack))
    }

    pub fn followed_all(&self) -> bool {
        self.failures.is_empty() && self.not_followed.is_empty()
    }

    /// 3 for a race, unless Ctrl-C ended it. Otherwise the command's own, or 1 if that is success and it was not wholly checked.
    pub fn ending(&self) -> Ending {
        match self.own_ending.unwrap_or(Ending::Status(1)) {
            own if self.races.is_empty() || own.is_interrupt() => {
                own.or_failure(!self.failures.is_empty())
            }
            _ => Ending::Status(RACE_STATUS),
        }
    }

    pub(crate) fn verdict(&self) -> String {
        let counted = |count: u64, one: &str, many: &str| {
            format!("{count} {}", if count == 1 { one } else { many })
        };
        let mut work = vec![
            counted(self.copies, "copy", "copies"),
            counted(self.kernels, "kernel", "kernels"),
        ];
        work.extend(
            (self.graph_launches > 0).then(|| {
                counted(self.graph_launches, "graph launch", "graph launches")
            }),
        );
        let last = work.pop().unwrap_or_default();
        let among = if self.processes > 1 {
            format!(", in {} processes", self.processes)
        } else {
            String::new()
        };
        let work = format!("{} and {last}{among}", work.join(", "));
        let other =
            if self.suppressed.iter().any(|one| one.count > 0) { "other " } else { "" };
        let mut verdict = match (
            self.races.len(),
            self.failures.is_empty(),
            self.not_followed.is_empty(),
        ) {
            (0, false, _) => "The check failed, so the program may have races.".into(),
            (0, _, true) => format!("No {other}race found in {work}."),
            (0, _, false) => format!(
                "No {other}race found in {work}, but some of the work could not be followed."
            ),
            (races, ..) => {
                format!("Found {} in {work}.", counted(races as u64, "race", "races"))
            }
        };
        verdict.extend(self.status.filter(|&status| status != 0).map(|status| format!(" The command failed with status {status}, and only what it ran was checked.")));
        verdict.extend(self.signal.map(|signal| format!(" The command was ended by signal {signal}, and only what it ran was checked.")));
        verdict
    }
}
