//! How many of a loop's first steps are start-up.

use crate::program::{Job, Program};
use crate::shares::{longest, median};
use crate::trace::{Activity, Direction, Interval, Kind};

const MOST: usize = 5;
/// A leading step may be start-up if it is so many times as long as the steady ones.
const OUTLIER: f64 = 1.5;

/// Of steps that were found. A recording can begin within a step, so the first is never trusted.
pub(super) fn of_found(steps: &[Interval]) -> usize {
    let (first, later) = steps.split_at(MOST.min(steps.len() / 2));
    // A later one may be a checkpoint, but then others are as long.
    let is_slow = |step: &Interval| step.len() > OUTLIER * longest(later).len();
    first.iter().rposition(is_slow).map_or(first.len().min(1), |last| last + 1)
}

/// Of steps that have marks. A checkpoint or a stall that happens to fall in the
/// first step is not start-up, so the excess must be in compiling, allocating, first launches or uploads.
pub fn of_marked(program: &Program, steps: &[Interval]) -> usize {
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
        let all = scopes.map(|scope| scope.time).chain(uploads);
        Interval::total(&Interval::union(all.filter_map(|time| time.within(step))))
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
