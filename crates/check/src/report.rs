//! The logs of all processes as one report, with each race once. These types are `races.json`.

use crate::gaps::Gap;
use crate::logs::Process;
use crate::race::Race;
use crate::suppressions::Suppressions;
use crate::{causes, edits};
use inflight_attach::{Ending, Place, Places, without_home};
use inflight_report::render::grouped;
use inflight_wire::log::{Record, Tally};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Of races, and of possible ones.
const MOST_LISTED: usize = 500;
const RACE_STATUS: u8 = 3;

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub command: Vec<String>,
    pub status: Option<i32>,
    pub signal: Option<i32>,
    #[serde(skip)]
    pub own_ending: Option<Ending>,
    /// Why some or all of the program was not checked.
    pub failures: Vec<String>,
    pub(crate) processes: usize,
    pub(crate) copies: u64,
    pub(crate) kernels: u64,
    pub(crate) graph_launches: u64,
    pub races: Vec<Race>,
    #[serde(default)]
    pub possible_races: Vec<Race>,
    /// How many more of either there are.
    #[serde(default)]
    pub(crate) unlisted: usize,
    pub(crate) suppressed: Vec<Suppressed>,
    pub not_followed: Vec<Gap>,
}

#[derive(Serialize, Deserialize)]
pub struct Suppressed {
    pub pattern: String,
    pub count: u64,
}

const UNREAD: &str = "all of its kernels ran in graphs that were built or edited node by node, and those are not read";

fn is_unread(process: &Process) -> bool {
    let tally = |wanted| process.tally(wanted);
    tally(Tally::UnreadGraphs) > 0
        && tally(Tally::UnreadGraphs) == tally(Tally::GraphLaunches)
        && tally(Tally::Kernels) == tally(Tally::CapturedKernels)
}

impl Report {
    /// With the races of this test alone, if one is named. It suggests no edit yet.
    pub(crate) fn new(
        processes: &[Process],
        test: Option<&str>,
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
        let all =
            causes::of(processes, test, (suppressions, places), |pattern, count| {
                report.suppressed[pattern].count += count
            });
        (report.races, report.possible_races) =
            all.into_iter().partition(|race| race.doubt.is_none());
        let mut failures = Vec::new();
        let (mut tallies, mut calls) =
            (BTreeMap::<_, u64>::new(), BTreeMap::<_, u64>::new());
        for process in processes {
            failures
                .extend(is_unread(process).then(|| (UNREAD, process.id.to_string())));
            for (record, count) in &process.records {
                match record {
                    Record::Failure(why) => {
                        failures.push((&**why, process.id.to_string()))
                    }
                    Record::Tally(tally) => {
                        *tallies.entry(*tally).or_default() += count
                    }
                    Record::Unmodelled(name) => {
                        *calls.entry(name).or_default() += count
                    }
                    _ => {}
                }
            }
        }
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

    /// Suggests the edits, and gives those that are the same once.
    pub(crate) fn add_edits(&mut self, places: &mut Places) {
        edits::suggest(&mut self.races, places);
        edits::suggest(&mut self.possible_races, places);
        for all in [&mut self.races, &mut self.possible_races] {
            *all = causes::merged(std::mem::take(all), |race| {
                Some(race.edits.clone()).filter(|edits| !edits.is_empty())
            });
            self.unlisted += all.drain(MOST_LISTED.min(all.len())..).count();
        }
    }

    /// From its `races.json`, with today's advice.
    pub fn parse(json: &str) -> serde_json::Result<Self> {
        let mut report: Self = serde_json::from_str(json)?;
        report
            .races
            .iter_mut()
            .chain(&mut report.possible_races)
            .for_each(Race::advise);
        Ok(report)
    }

    /// The races, and then the possible ones.
    pub fn all(&self) -> impl Iterator<Item = &Race> {
        self.races.iter().chain(&self.possible_races)
    }

    /// Every frame of both sides of every race that is sure.
    pub fn frames(&self) -> impl Iterator<Item = &Place> {
        let all =
            self.races.iter().flat_map(|race| [race].into_iter().chain(&race.related));
        all.flat_map(Race::sides).flat_map(|side| &side.stack)
    }

    pub fn followed_all(&self) -> bool {
        self.failures.is_empty() && self.not_followed.is_empty()
    }

    /// 3 for a race, unless Ctrl-C ended it. Otherwise the command's own, or 1 if that is success and a race is possible or it was not wholly checked.
    pub fn ending(&self) -> Ending {
        match self.own_ending.unwrap_or(Ending::Status(1)) {
            own if self.races.is_empty() || own.is_interrupt() => own.or_failure(
                !self.failures.is_empty() || !self.possible_races.is_empty(),
            ),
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
        let more = if self.unlisted > 0 { "over " } else { "" };
        let found = [
            (&self.races, "race", "races"),
            (&self.possible_races, "possible race", "possible races"),
        ];
        let found = found.into_iter().filter(|(all, ..)| !all.is_empty());
        let found = Vec::from_iter(
            found.map(|(all, one, many)| counted(all.len() as u64, one, many)),
        );
        let mut verdict = match (
            found.len(),
            self.failures.is_empty(),
            self.not_followed.is_empty(),
        ) {
            (0, false, _) => "The check failed, so the program may have races.".into(),
            (0, _, true) => format!("No {other}race found in {work}."),
            (0, _, false) => format!(
                "No {other}race found in {work}, but some of the work could not be followed."
            ),
            _ => format!("Found {more}{} in {work}.", found.join(" and ")),
        };
        verdict.extend(self.status.filter(|&status| status != 0).map(|status| format!(" The command failed with status {status}, and only what it ran was checked.")));
        verdict.extend(self.signal.map(|signal| format!(" The command was ended by signal {signal}, and only what it ran was checked.")));
        verdict
    }
}
