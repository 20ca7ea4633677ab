//! Which steps are judged, and where their time goes.

use super::Shares;
use super::program::{Job, Program};
use super::trace::{Activity, Direction, Interval, Kind, Work};
use inflight_wire::CallKind;

/// A leading step is start-up if it is so many times as long as any steady one, for a reason of start-up's.
const OUTLIER: f64 = 1.5;
/// Up to this, a gap between two kernels that were both queued is the GPU's own turnaround.
const TURNAROUND: f64 = 10.0;
/// Work that stays queued for longer on an idle GPU is behind something that the trace lacks.
const UNRECORDED: f64 = 1000.0;

pub fn mean(steps: &[Interval]) -> f64 {
    steps.iter().fold(0.0, |total, step| total + step.len()) / steps.len().max(1) as f64
}

/// The step of median length: of two, the shorter, since disturbances only add.
pub fn median(steps: &[Interval]) -> Interval {
    let mut steps = steps.to_vec();
    steps.sort_by(|a, b| a.len().total_cmp(&b.len()));
    steps.get(steps.len().saturating_sub(1) / 2).copied().unwrap_or_default()
}

/// The mean of a replay's steps. Its first begins with the queue that the fault had left, which the
/// fixed loop would have filled. So that step may exceed the others only as it did in the trace.
pub fn predicted(mut replayed: Vec<Interval>, traced: &[Interval]) -> f64 {
    if let ([first, rest @ ..], [was, were @ ..]) = (&mut replayed[..], traced)
        && !rest.is_empty()
    {
        let most = median(rest).len() + (was.len() - median(were).len()).max(0.0);
        first.end = first.end.min(first.start + most);
    }
    mean(&replayed)
}

pub fn longest(steps: &[Interval]) -> Interval {
    steps.iter().copied().max_by(|a, b| a.len().total_cmp(&b.len())).unwrap_or_default()
}

/// How many of the first steps are start-up. A checkpoint or a stall that happens to fall in the
/// first step is not, so the excess must be in compiling, allocating, first launches or uploads.
pub fn start_up(program: &Program, steps: &[Interval]) -> usize {
    const MOST: usize = 5;
    let first_calls = |step: Interval| {
        let scopes = program.trace.scopes.iter().filter(|scope| {
            matches!(
                scope.activity,
                Activity::Starting | Activity::Allocating | Activity::Pinning
            )
        });
        let is_upload =
            |job: &&Job| matches!(job.work.kind, Kind::Copy(Direction::Upload, _));
        let uploads = program.jobs.iter().filter(is_upload).map(|job| job.work.time);
        let mut all = Vec::from_iter(
            scopes
                .map(|scope| scope.time)
                .chain(uploads)
                .filter_map(|time| time.within(step)),
        );
        all.sort_by(|a, b| a.start.total_cmp(&b.start));
        Interval::joined(all.into_iter())
            .into_iter()
            .fold(0.0, |total, time| total + time.len())
    };
    let is_start_up = |&count: &usize| {
        let (last, steady) = (steps[count - 1], &steps[count..]);
        let usual = median(steady);
        let (own, usually) = (first_calls(last), first_calls(usual));
        let recurs = || first_calls(longest(steady)) > usually + (own - usually) / 2.0;
        last.len() > OUTLIER * usual.len()
            && own - usually > (last.len() - usual.len()) / 2.0
            && !recurs()
    };
    (1..=MOST.min(steps.len() / 2)).rfind(is_start_up).unwrap_or(0)
}

/// As means over `steps`. `saved` is what all the fixes together would save.
pub fn shares(program: &Program, steps: &[Interval], saved: f64) -> Shares {
    let each = |all: Vec<Interval>| {
        let within = |time: &Interval| {
            let later =
                steps[steps.partition_point(|step| step.end <= time.start)..].iter();
            let parts = later
                .take_while(|step| step.start < time.end)
                .filter_map(|step| time.within(*step));
            parts.fold(0.0, |total, part| total + part.len())
        };
        all.iter().fold(0.0, |total, time| total + within(time))
            / steps.len().max(1) as f64
    };
    let covered = |counts: &dyn Fn(&Work) -> bool| each(program.running(counts));
    let kernels = covered(&Work::computes);
    let own = covered(&|work| !work.crosses_the_link() && !work.is_collective);
    let with_collectives = covered(&|work| !work.crosses_the_link());
    let busy = covered(&|_| true);

    // The idle stretches before work that had already been queued.
    let (mut turnarounds, mut unrecorded, mut busy_until) =
        (Vec::new(), Vec::new(), f64::NEG_INFINITY);
    for job in &program.jobs {
        let gap = Interval { start: busy_until, end: job.work.time.start };
        let queued = job.call.map_or(gap.end, |call| call.time.end);
        let waited = Interval { start: queued.max(gap.start), ..gap };
        // A profiler slows a graph's launch, by a microsecond or so for each node.
        let is_in_launch = job.call.is_some_and(|call| {
            call.time.start <= gap.start
                && gap.start < call.time.end.min(gap.end)
                && call.kind == CallKind::GraphLaunch
        });
        if (0.0..TURNAROUND).contains(&gap.len()) || is_in_launch {
            turnarounds.push(gap);
        } else if waited.len() > UNRECORDED {
            unrecorded.push(waited);
        }
        busy_until = busy_until.max(job.work.time.end);
    }
    let all_idle = (mean(steps) - busy).max(0.0);
    let unrecorded_us = each(unrecorded).min(all_idle);
    let idle = all_idle - unrecorded_us;
    let turnaround_us = each(turnarounds);
    let explained = ((saved - (busy - own)).max(0.0) + turnaround_us).min(idle);
    Shares {
        kernels_us: kernels,
        exposed_copies_us: (busy - with_collectives).max(0.0),
        exposed_communication_us: (with_collectives - own).max(0.0),
        device_copies_us: (own - kernels).max(0.0),
        unrecorded_us,
        explained_idle_us: explained,
        // To the nanosecond, since the rest is rounding.
        unexplained_idle_us: ((idle - explained) * 1e3).round() / 1e3,
        turnaround_us,
    }
}
