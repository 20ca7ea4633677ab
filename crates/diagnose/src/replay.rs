//! Runs a program again on paper, with some of its copies and host work taken out.
//!
//! All else keeps its length. So a wait for kernels costs nothing here, and what a wait does
//! cost appears by itself: the time for which the GPU then had nothing queued.

use super::program::{Job, Moment, PROMPT, Program};
use super::trace::{Activity, Interval, Kind};
use std::collections::HashMap;

/// From one kernel to the next on a stream that has both queued.
const TURNAROUND: f64 = 2.0;
/// From a call's start to its work's, on a stream that is idle.
const LATENCY: f64 = 8.0;
/// The profiler's own share of the host's time from one launch to the next.
const PROFILING: f64 = 1.0 / 3.0;
/// A longer pause is some other work, which the profiler does not slow.
const LONGEST_PAUSE: f64 = 1000.0;

/// Whether the host goes at the pace that it had in the trace.
#[derive(Clone, Copy, PartialEq)]
pub enum Host {
    Traced,
    Untraced,
}

/// What a remedy takes out of the step.
#[derive(Default)]
pub struct Change {
    /// For each job, or empty for none. A copy takes its call and its wait with it.
    pub copies: Vec<bool>,
    /// Whether the host's work between one such copy and the next goes too.
    pub packs: bool,
    pub activities: Vec<Activity>,
}

impl Change {
    pub fn removes(&self, job: usize) -> bool {
        self.copies.get(job) == Some(&true)
    }

    /// Whether it takes out copies, and only ones that `other` does.
    pub fn is_part_of(&self, other: &Self) -> bool {
        self.copies.contains(&true)
            && (0..self.copies.len())
                .all(|job| !self.removes(job) || other.removes(job))
    }

    pub fn include(&mut self, other: &Self) {
        self.copies.resize(self.copies.len().max(other.copies.len()), false);
        self.copies
            .iter_mut()
            .zip(&other.copies)
            .for_each(|(own, other)| *own |= other);
        self.packs |= other.packs && other.copies.contains(&true);
        self.activities.extend(&other.activities);
    }
}

/// Turns the trace's times on the host into the replay's.
struct Clock {
    shift: f64,
    /// The trace's time up to which `shift` has been settled.
    settled: f64,
}

impl Clock {
    fn at(&self, time: f64) -> f64 {
        time.max(self.settled) + self.shift
    }

    /// What ended at `traced` now ends at `replayed`.
    fn set(&mut self, traced: f64, replayed: f64) {
        if traced > self.settled {
            (self.settled, self.shift) = (traced, replayed - traced);
        }
    }

    fn skip(&mut self, time: Interval) {
        self.set(time.end, self.at(time.start));
    }

    fn hasten(&mut self, between_launches: Interval) {
        let pause = between_launches.end - between_launches.start.max(self.settled);
        if (0.0..LONGEST_PAUSE).contains(&pause) {
            self.shift -= PROFILING * pause;
        }
    }
}

/// A step lasts from the end of the kernels before it to the end of its own, or as it does on
/// the host where that is later. One that queues nothing is left out.
#[derive(Default)]
struct Steps {
    kernels_end: Option<f64>,
    queued: usize,
    /// When each began, and how much had been queued by then.
    begun: HashMap<usize, (f64, usize)>,
    ended: Vec<Interval>,
}

impl Steps {
    fn queue(&mut self, job: &Job, end: f64) {
        self.queued += 1;
        if job.work.kind == Kind::Kernel {
            self.kernels_end = Some(self.caught_up(end));
        }
    }

    fn caught_up(&self, time: f64) -> f64 {
        self.kernels_end.map_or(time, |end| end.max(time))
    }

    fn mark(&mut self, moment: &Moment, time: f64) {
        let time = self.caught_up(time);
        match moment {
            Moment::StepStarts(step) => {
                _ = self.begun.insert(*step, (time, self.queued))
            }
            Moment::StepEnds(step) => {
                let begun =
                    self.begun.remove(step).filter(|(_, before)| self.queued > *before);
                self.ended.extend(
                    begun.map(|(start, _)| Interval { start, end: time.max(start) }),
                );
            }
            _ => {}
        }
    }
}

pub fn as_traced(program: &Program) -> Vec<Interval> {
    let mut steps = Steps::default();
    for (time, moment) in &program.moments {
        match moment {
            Moment::Queue(job) => steps.queue(&program.jobs[*job], program.end(*job)),
            _ => steps.mark(moment, *time),
        }
    }
    steps.ended
}

pub fn steps(program: &Program, change: &Change, host: Host) -> Vec<Interval> {
    let mut clock = Clock { shift: 0.0, settled: f64::NEG_INFINITY };
    let (mut ends, mut steps) =
        (vec![f64::NEG_INFINITY; program.jobs.len()], Steps::default());
    let [mut all_end, mut all_traced, mut last_removed, mut last_queued] =
        [f64::NEG_INFINITY; 4];
    for &(time, ref moment) in &program.moments {
        match *moment {
            Moment::StepStarts(_) | Moment::StepEnds(_) => {
                steps.mark(moment, clock.at(time))
            }
            Moment::Queue(index) => {
                let job = &program.jobs[index];
                if change.removes(index) {
                    if change.packs && time - last_removed < PROMPT {
                        clock.skip(Interval { start: last_removed, end: time });
                    }
                    // What came after it still has to wait for whatever it waited for.
                    ends[index] = job.free_at(|before| ends[before]);
                    last_removed = job.call.map_or(time, |call| call.time.end);
                } else {
                    if host == Host::Untraced {
                        clock.hasten(Interval { start: last_queued, end: time });
                    }
                    let start = start_of(program, job, &ends, clock.at(time));
                    (ends[index], last_removed) =
                        (start + job.work.time.len(), f64::NEG_INFINITY);
                }
                last_queued = time;
                all_traced = all_traced.max(job.work.time.end);
                all_end = all_end.max(ends[index]);
                steps.queue(job, ends[index]);
            }
            Moment::Wait(call, Some(job)) if change.removes(job) => {
                clock.skip(call.time);
                last_removed = call.time.end;
            }
            Moment::Wait(call, job) => {
                let (traced, replayed) = job
                    .map_or((all_traced, all_end), |job| (program.end(job), ends[job]));
                // A pageable upload's call returns a little before its copy ends.
                let tail = call.time.end - traced.max(call.time.start);
                let called = clock.at(call.time.start);
                clock.set(call.time.end, (replayed.max(called) + tail).max(called));
            }
            Moment::QueueFull(call) => clock.skip(call.time),
            Moment::Busy(scope) if change.activities.contains(&scope.activity) => {
                clock.skip(scope.time)
            }
            Moment::Busy(_) => {}
        }
    }
    steps.ended
}

/// It keeps the delay that it had after whichever held it back: its stream, or its call.
fn start_of(program: &Program, job: &Job, ends: &[f64], called: f64) -> f64 {
    let (start, was_free) = (job.work.time.start, job.free_at(|job| program.end(job)));
    let free = job.free_at(|job| ends[job]);
    let Some(call) = job.call else {
        return if free.is_finite() { free + (start - was_free) } else { start };
    };
    let (after_stream, after_call) = (start - was_free, start - job.queued);
    match call.time.end <= was_free {
        true => (free + after_stream).max(called + after_call.min(LATENCY)),
        false => (free + after_stream.min(TURNAROUND)).max(called + after_call),
    }
}
