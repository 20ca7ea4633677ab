//! Where the steps' time goes.

use super::Shares;
use super::program::Program;
use super::trace::{Interval, Work};
use inflight_wire::CallKind;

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
