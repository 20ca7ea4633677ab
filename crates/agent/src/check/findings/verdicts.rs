//! From a conflict to a race, a possible race or none. The footprints that decide it may come later.

use super::races;
use crate::check::kernels::footprints::{self, Basis};
use crate::check::log::Counter;
use crate::check::origin::Source;
use crate::check::state::Agent;
use inflight_races::{Collision, Conflict, collision, meet_at_an_atomic};
use inflight_wire::log::{Doubt, Tally};
use std::sync::Arc;

/// Any more stay possible races.
const MOST_UNDECIDED: usize = 100_000;

/// A conflict, with what was so when it arose.
pub struct Case {
    pub conflict: Conflict<Source>,
    pub superseded_by: Option<usize>,
    pub test: Arc<str>,
    pub ordered_by: Vec<usize>,
    pub last_load: u64,
}

/// It stands in the log as a possible race meanwhile, in case the process dies.
pub struct Undecided(Case, Option<Counter>);

enum Verdict {
    Later,
    /// With what must be said of how that is known.
    Apart(Option<Tally>),
    Race(Collision, Option<Doubt>),
}

impl Agent {
    /// They are those of one access, in the checker's order. Returns whether any is a race.
    pub fn judge(
        &mut self,
        conflicts: impl IntoIterator<Item = Conflict<Source>>,
        is_captured: bool,
    ) -> bool {
        let mut last_race = None;
        let mut has_race = false;
        for conflict in conflicts {
            if let Some(provoker) = &mut self.provoker {
                provoker.note(&conflict);
                continue;
            }
            let ordered_by = match self.waits.as_mut().filter(|_| !is_captured) {
                Some(waits) => {
                    waits.that_order(&conflict, races::is_new_block(&conflict))
                }
                None => Some(Vec::new()),
            };
            let Some(ordered_by) = ordered_by else { continue };
            let superseded_by = last_race.filter(|_| conflict.is_superseded);
            let (test, last_load) =
                (self.findings.test.clone(), self.kernels.last_load);
            let place = self.open_case(Case {
                conflict,
                superseded_by,
                test,
                ordered_by,
                last_load,
            });
            last_race = place.or(superseded_by);
            has_race |= place.is_some();
        }
        has_race
    }

    /// Returns its place among the log's races, if it is one.
    pub fn open_case(&mut self, case: Case) -> Option<usize> {
        let sides = [&case.conflict.first, &case.conflict.second];
        let [first, second] = sides.map(footprints::at_most);
        let at_most = collision(&first, &second)?;
        if at_most.is_sure {
            return self.count_race(&case, &at_most, None).map(|(_, place)| place);
        }
        for launch in sides.iter().filter_map(|side| side.origin.launch.as_ref()) {
            let mut seen = launch.given.kernel.seen();
            seen.needed_at = Some(seen.launches);
        }
        let verdict = self.verdict(&case.conflict);
        if matches!(verdict, Verdict::Later) {
            let counter = self
                .count_race(&case, &at_most, Some(Doubt::Unfinished))
                .map(|(counter, _)| counter);
            let undecided = &mut self.findings.undecided;
            undecided.extend(
                (undecided.len() < MOST_UNDECIDED).then_some(Undecided(case, counter)),
            );
            return None;
        }
        self.close_case(&case, verdict)
    }

    fn verdict(
        &self,
        Conflict { first, second, second_stream, .. }: &Conflict<Source>,
    ) -> Verdict {
        let [Some(own), Some(its)] =
            [first, second].map(|side| footprints::of(side, self.loaded))
        else {
            return Verdict::Later;
        };
        let polls = first
            .origin
            .launch
            .as_ref()
            .is_some_and(|launch| launch.given.kernel.seen().polls_the_host);
        if polls && second_stream.is_none() {
            return Verdict::Apart(Some(Tally::MeetingPairs));
        }
        let basis = own.basis.max(its.basis);
        let Some(found) = collision(&own.touches, &its.touches) else {
            return Verdict::Apart(
                (basis != Basis::Exact).then_some(Tally::InferredPairs),
            );
        };
        let whole = [first, second].map(|side| {
            let launch = side
                .origin
                .launch
                .as_ref()
                .filter(|launch| !launch.given.is_indexed())?;
            footprints::of_launch(launch, None, self.loaded)
        });
        if matches!(&whole, [Some(a), Some(b)] if meet_at_an_atomic(&a.touches, &b.touches))
        {
            return Verdict::Apart(Some(Tally::MeetingPairs));
        }
        let doubt = (!found.is_sure).then_some(match basis {
            Basis::Exact => Doubt::TooFine,
            Basis::OtherLaunches => Doubt::Unmeasured,
            Basis::Bound(doubt) => doubt,
        });
        Verdict::Race(found, doubt)
    }

    fn close_case(&mut self, case: &Case, verdict: Verdict) -> Option<usize> {
        match verdict {
            Verdict::Race(found, doubt) => self
                .count_race(case, &found, doubt)
                .filter(|_| doubt.is_none())
                .map(|one| one.1),
            Verdict::Apart(Some(tally)) => {
                self.tally(tally);
                None
            }
            Verdict::Apart(None) | Verdict::Later => None,
        }
    }

    /// For when some footprints have come. `is_complete` if no other is due.
    pub fn settle(&mut self, is_complete: bool) {
        for undecided in std::mem::take(&mut self.findings.undecided) {
            match self.verdict(&undecided.0.conflict) {
                Verdict::Later => self.findings.undecided.push(undecided),
                verdict => {
                    undecided.1.inspect(|counter| counter.take_back(1));
                    self.close_case(&undecided.0, verdict);
                }
            }
        }
        self.settle_shared();
        if is_complete {
            self.findings.journal.retain(|(work, _)| !self.checker.has_ended(work));
        }
    }
}
