//! Prices each possible cause, and puts those that cost in order.

use crate::causes::{CAUSES, Cause, Suspect};
use crate::evidence::{self, Evidence, on_the_host};
use crate::host_work::HostWork;
use crate::program::Program;
use crate::replay::{self, Change, Host};
use crate::trace::{Activity, Interval};
use crate::{shares, sites};

/// The share of a step that a finding must save to be listed.
const WORTH_NAMING: f64 = 0.01;
/// The profiler's share is only an estimate, so it may not explain away this much of a step.
const TOO_PLAIN: f64 = 0.1;
/// A graph cannot hold a wait or a free, so one that costs this much must go first.
const BEFORE_A_GRAPH: f64 = 0.08;
const FEW_WAITS: usize = 4;
const NEARLY: f64 = 0.85;
const MOST_HOST_WORK: usize = 5;
/// A general cause with so much of its time inside a known one is only that cause again.
const MOSTLY: f64 = 0.7;
/// Host work is left out if it saves under this share of what its own cause saves elsewhere or, with no known cause, of what any does.
const STRAY: f64 = 0.15;

pub struct Candidate<'a> {
    pub cause: &'static Cause,
    pub work: Option<&'a HostWork<'a>>,
    pub change: Change,
    pub saves_us: f64,
}

/// Replays the steady steps with changes.
pub struct Savings<'a> {
    program: &'a Program<'a>,
    windows: &'a [Interval],
    untraced_host: Host,
    computing: f64,
    unchanged: f64,
    pub step_us: f64,
    pub untraced_step_us: f64,
}

impl<'a> Savings<'a> {
    pub fn of(program: &'a Program<'a>, windows: &'a [Interval]) -> Self {
        let mut savings = Self {
            program,
            windows,
            untraced_host: Host::untraced(program),
            computing: shares::shares(program, windows, 0.0).kernels_us,
            // Against a replay with no change, so that the replay's own errors cancel.
            unchanged: shares::predicted(
                replay::steps(program, &Change::default(), Host::Traced),
                windows,
            ),
            step_us: shares::mean(windows),
            untraced_step_us: 0.0,
        };
        savings.untraced_step_us = savings.untraced(&Change::default());
        savings
    }

    fn on(&self, host: Host, change: &Change) -> f64 {
        let (program, steps) = (self.program, self.program.steady_steps() as f64);
        let link = evidence::link_time(program, change) / steps;
        let after =
            shares::predicted(replay::steps(program, change, host), self.windows)
                .max(link);
        let gone = program
            .steady_jobs()
            .filter(|&(at, job)| change.removes(at) && job.work.computes());
        let computing = gone
            .fold(self.computing, |rest, (_, job)| rest - job.work.time.len() / steps);
        (self.unchanged - after).min(self.step_us - computing.max(0.0)).max(0.0)
    }

    /// The step after the change, with no profiler.
    pub fn untraced(&self, change: &Change) -> f64 {
        self.step_us - self.on(self.untraced_host, change)
    }

    /// A host that the profiler has slowed can hide a fault, or make a harmless thing cost.
    fn saving(&self, change: &Change) -> f64 {
        let (traced, real) = (
            self.on(Host::Traced, change),
            self.untraced_step_us - self.untraced(change),
        );
        // Slow launches are just what the profiler adds, so they must cost without it.
        let counts = match change.launches {
            true => real >= TOO_PLAIN * self.untraced_step_us,
            false => {
                real > WORTH_NAMING * self.step_us || traced >= TOO_PLAIN * self.step_us
            }
        };
        if counts { real.max(traced) } else { 0.0 }
    }

    /// With what all the fixes together would save.
    pub fn ranked<'b>(&self, work: &'b [HostWork<'b>]) -> (Vec<Candidate<'b>>, f64) {
        let program = self.program;
        let own = Vec::from_iter(work.iter().take(MOST_HOST_WORK).map(|one| {
            (
                Cause::with_id(one.known.map_or("host_work", |known| known.cause)),
                Some(one),
                one.change(program),
            )
        }));
        let general = CAUSES
            .iter()
            .filter(|cause| !matches!(cause.suspect, Suspect::Pauses))
            .map(|cause| {
                let mut change = cause.change(program);
                // A checkpoint's downloads are that cause's alone.
                for (at, goes) in change.copies.iter_mut().enumerate() {
                    *goes &= own.iter().all(|(_, _, known)| !known.removes(at));
                }
                (cause, None, change)
            });
        let general = Vec::from_iter(general);
        let all_work = Change {
            spans: Interval::union(
                work.iter().flat_map(|one| one.spans.iter().copied()),
            ),
            ..Change::default()
        };
        let mut together = Change::without(&[Activity::Profiling]);
        together.include(&all_work);
        let mut found = Vec::from_iter(general.into_iter().chain(own).map(
            |(cause, work, change)| {
                together.include(&change);
                Candidate { cause, work, saves_us: self.saving(&change), change }
            },
        ));
        found.retain(|one| one.saves_us > WORTH_NAMING * self.step_us);
        // A sample at the edge of a pause can give a little of it to another function.
        let kind = |one: &Candidate| Some(one.work?.known.map(|known| known.kind));
        let all = Vec::from_iter(found.iter().map(|one| (kind(one), one.saves_us)));
        found.retain(|one| {
            let dwarfs = |&(other, us): &(_, f64)| {
                STRAY * us > one.saves_us
                    && (other == kind(one) || kind(one) == Some(None))
            };
            one.work.is_none() || !all.iter().any(dwarfs)
        });
        let named = Interval::union(
            found.iter().filter_map(|one| one.work).flat_map(HostWork::explained),
        );
        found.retain(|one| {
            let times = Interval::union(
                on_the_host(program, &one.change).map(|(_, time)| time),
            );
            if one.change.launches {
                // A graph also saves by letting other host work start sooner, but that work is then the cause.
                return 2.0 * sites::short_gaps(program)
                    >= one.saves_us * self.windows.len() as f64;
            }
            one.work.is_some()
                || times.iter().map(|time| time.shared_with(&named)).sum::<f64>()
                    < MOSTLY * Interval::total(&times)
        });
        self.put_in_order(&mut found, &all_work);
        let saved = found
            .first()
            .map_or(0.0, |first| first.saves_us)
            .max(self.saving(&together));
        (found, saved)
    }

    fn put_in_order(&self, found: &mut [Candidate], all_work: &Change) {
        let steps = self.program.steady_steps();
        // By what each would save with no profiler, which inflates launches most.
        let worth = |one: &Candidate| {
            if one.change.launches {
                self.untraced_step_us - self.untraced(&one.change)
            } else {
                one.saves_us
            }
        };
        found.sort_by_cached_key(|one| std::cmp::Reverse(worth(one) as u64));
        // One wait a step is usual. It matters only through the host work that it exposes, if that has a name and saves as much.
        // That work may be spread over several functions.
        if let [first @ Candidate { work: None, .. }, second, ..] = &*found
            && let Evidence { count, us, .. } = Evidence::of(self.program, first)
            && count <= FEW_WAITS * steps
            && match first.cause.suspect {
                // A copy that takes next to no time is only a wait too.
                Suspect::Pageable(_) => {
                    us < (1.0 - NEARLY) * first.saves_us * steps as f64
                }
                other => matches!(other, Suspect::Scalars | Suspect::Waits),
            }
            && second.work.map_or(second.cause.is_on_the_host(), HostWork::is_named)
            && (second.saves_us >= NEARLY * first.saves_us
                || second.work.is_some()
                    && 2.0 * second.saves_us >= first.saves_us
                    && self.saving(all_work) >= NEARLY * first.saves_us)
        {
            found.swap(0, 1);
        }
        let blocker = found.iter().position(|one| {
            one.cause.holds_the_host() && one.saves_us >= BEFORE_A_GRAPH * self.step_us
        });
        if let Some(blocker) = blocker.filter(|_| found[0].change.launches) {
            found[..=blocker].rotate_right(1);
        }
    }
}
