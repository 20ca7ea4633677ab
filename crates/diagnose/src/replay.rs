//! Runs a program again on paper, with some of its copies and host work taken out.
//!
//! All else keeps its length. So a wait for kernels costs nothing here, and what a wait does
//! cost appears by itself: the time for which the GPU then had nothing queued.

use super::pauses::LONGEST_PAUSE;
use super::prices::call_at;
use super::program::{Job, Moment, PROMPT, Program};
use super::trace::{Activity, Interval, Kind, Scope};
use inflight_wire::{CallKind, Framework, Place};
use std::collections::{BTreeSet, HashMap};

/// From one kernel to the next on a stream that has both queued.
const TURNAROUND: f64 = 2.0;
/// From a call's start to its work's, on a stream that is idle.
const LATENCY: f64 = 8.0;
/// From one node of a graph to the next.
const IN_A_GRAPH: f64 = 0.4;
/// What the profiler adds to the host's time for an operator, a Python function and a CUDA call.
const PROFILING: [f64; 3] = [2.0, 0.5, 6.0];
/// What the agent adds for a CUDA call, and for one of PyTorch's with its operators.
const RECORDING: f64 = 3.0;
const RECORDING_PYTORCH: f64 = 7.0;
const MOST_PROFILING: f64 = 0.6;

/// The pace at which the host gets from one call to the next.
#[derive(Clone, Copy, PartialEq)]
pub enum Host {
    Traced,
    /// Less this share of that time, which is the profiler's.
    Untraced(f64),
}

impl Host {
    /// From how many events the profiler recorded in the time that the host spent launching.
    pub fn untraced(program: &Program) -> Self {
        let mut counts = [0.0; 3];
        for (_, own) in program
            .trace
            .events
            .iter()
            .filter(|(thread, _)| program.threads.contains(thread))
        {
            counts.iter_mut().zip(own).for_each(|(count, own)| *count += *own as f64);
        }
        // Any more are in some long loop of Python's, and not between launches.
        counts[1] = counts[1].min(10.0 * counts[0]);
        let each =
            match program.trace.recorder.as_ref().map(|_| program.trace.framework()) {
                None => PROFILING,
                Some(Framework::PyTorch) => [0.0, 0.0, RECORDING_PYTORCH],
                Some(_) => [0.0, 0.0, RECORDING],
            };
        let cost: f64 = counts.iter().zip(each).map(|(count, each)| count * each).sum();
        let launching = run(program, &Change::default(), Self::Traced).1;
        Self::Untraced((cost / launching.max(1.0)).min(MOST_PROFILING))
    }
}

/// What a remedy takes out of the step.
#[derive(Default)]
pub struct Change {
    /// For each job, or empty for none. A copy takes its call and its wait with it.
    pub copies: Vec<bool>,
    /// Whether the host's work between one such copy and the next goes too.
    pub packs: bool,
    pub activities: Vec<Activity>,
    /// Stretches of the host's time that go, in order and apart.
    pub spans: Vec<Interval>,
    pub explicit_waits: bool,
    /// The calls that no longer wait, as `Prices` names them.
    pub waits: BTreeSet<i64>,
    /// Whether launching takes no time, as in a graph.
    pub launches: bool,
}

impl Change {
    pub fn without(activities: &[Activity]) -> Self {
        Self { activities: activities.into(), ..Self::default() }
    }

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
        self.spans = Interval::union(self.spans.iter().chain(&other.spans).copied());
        self.explicit_waits |= other.explicit_waits;
        self.launches |= other.launches;
    }
}

/// Turns the trace's times on the host into the replay's.
struct Clock {
    shift: f64,
    /// The trace's time up to which `shift` has been settled.
    settled: f64,
    /// The time of the last moment, and all the time between moments that was short.
    last: f64,
    launching: f64,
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

    /// For a call whose work ended at `traced`, and now ends at `replayed`.
    fn wait(
        &mut self,
        call: Interval,
        [traced, replayed]: [f64; 2],
        longest_tail: f64,
    ) {
        // A pageable upload's call returns a little before its copy ends.
        let tail = (call.end - traced.max(call.start)).min(longest_tail);
        let called = self.at(call.start);
        self.set(call.end, (replayed.max(called) + tail).max(called));
    }

    /// It is no part of launching, so nothing hastens it.
    fn keep(&mut self, time: Interval) {
        self.last = self.last.max(time.end);
    }

    fn hasten(&mut self, until: f64, share: f64) {
        let pause = until - self.last.max(self.settled);
        self.last = self.last.max(until);
        if (0.0..LONGEST_PAUSE).contains(&pause) {
            self.shift -= share * pause;
            self.launching += pause;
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
    ended: Vec<(usize, Interval)>,
}

impl Steps {
    fn queue(&mut self, job: &Job, end: f64) {
        self.queued += 1;
        if job.work.kind == Kind::Kernel {
            self.kernels_end = Some(self.caught_up(end));
        }
    }

    fn steady(self, program: &Program) -> Vec<Interval> {
        let steady =
            self.ended.into_iter().filter(|(step, _)| *step >= program.first_steady);
        steady.map(|(_, time)| time).collect()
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
                self.ended.extend(begun.map(|(start, _)| {
                    (*step, Interval { start, end: time.max(start) })
                }));
            }
            _ => {}
        }
    }
}

/// The steps, each with its place among all those on the host.
pub fn as_traced(program: &Program) -> Vec<(usize, Interval)> {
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
    run(program, change, host).0
}

/// The steady steps, and the time that the host took over launching in the trace.
fn run(program: &Program, change: &Change, host: Host) -> (Vec<Interval>, f64) {
    let mut clock = Clock {
        shift: 0.0,
        settled: f64::NEG_INFINITY,
        last: f64::NEG_INFINITY,
        launching: 0.0,
    };
    let share = match host {
        _ if change.launches => 1.0,
        Host::Untraced(share) => share,
        Host::Traced => 0.0,
    };
    let is_pools = |scope: &Scope| {
        scope.call == Some(CallKind::Allocate(Place::Pool))
            && program.is_steady(scope.time.start)
    };
    let keeps_pool = change.activities.contains(&Activity::Allocating)
        && program.trace.scopes.iter().any(is_pools);
    let turnaround = if change.launches { IN_A_GRAPH } else { TURNAROUND };
    let (mut ends, mut steps) =
        (vec![f64::NEG_INFINITY; program.jobs.len()], Steps::default());
    let [mut all_end, mut all_traced, mut last_removed] = [f64::NEG_INFINITY; 3];
    let mut spans = change.spans.iter().peekable();
    for &(time, ref moment) in &program.moments {
        // A step's bound may fall within one.
        while let Some(&&span) = spans.peek().filter(|span| span.start < time) {
            clock.hasten(span.start, share);
            clock.skip(Interval { end: span.end.min(time), ..span });
            if spans.next_if(|_| span.end <= time).is_none() {
                break;
            }
        }
        clock.hasten(time, share);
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
                    let start =
                        start_of(program, job, &ends, clock.at(time), turnaround);
                    (ends[index], last_removed) =
                        (start + job.work.time.len(), f64::NEG_INFINITY);
                }

                all_traced = all_traced.max(job.work.time.end);
                all_end = all_end.max(ends[index]);
                steps.queue(job, ends[index]);
            }
            Moment::Wait(call, _)
                if Interval::any_holds(&change.spans, call.time.start) =>
            {
                clock.skip(call.time)
            }
            Moment::Wait(call, Some(job)) if change.removes(job) => {
                clock.skip(call.time);
                last_removed = call.time.end;
            }
            Moment::Wait(call, job)
                if change.explicit_waits && program.is_explicit(call, job)
                    || change.waits.contains(&call_at(call.time.start)) =>
            {
                clock.skip(call.time)
            }
            Moment::Wait(call, job) => {
                let ended = job
                    .map_or([all_traced, all_end], |job| [program.end(job), ends[job]]);
                // A pool gives its free memory back to the system at the end of a wait.
                clock.wait(
                    call.time,
                    ended,
                    if keeps_pool { PROMPT } else { f64::INFINITY },
                );
            }
            Moment::QueueFull(call) => clock.skip(call.time),
            Moment::Busy(scope) => {
                let is_profilers =
                    scope.activity == Activity::Profiling && host != Host::Traced;
                let is_chosen = change.waits.contains(&call_at(scope.time.start))
                    || scope.call.is_some()
                        && Interval::any_holds(&change.spans, scope.time.start);
                match is_profilers
                    || is_chosen
                    || change.activities.contains(&scope.activity)
                {
                    true => clock.skip(scope.time),
                    // It takes the place of any earlier wait that has gone.
                    false if scope.waits_for_the_device() => clock.wait(
                        scope.time,
                        [all_traced.min(scope.time.end), all_end],
                        f64::INFINITY,
                    ),
                    false => clock.keep(scope.time),
                }
            }
            Moment::Paused(stretch) => clock.keep(stretch),
        }
    }
    (steps.steady(program), clock.launching)
}

/// It keeps the delay that it had after whichever held it back: its stream, or its call.
fn start_of(
    program: &Program,
    job: &Job,
    ends: &[f64],
    called: f64,
    turnaround: f64,
) -> f64 {
    let (start, was_free) = (job.work.time.start, job.free_at(|job| program.end(job)));
    let free = job.free_at(|job| ends[job]);
    let Some(call) = job.call else {
        let after_queueing =
            if job.queued.is_finite() { called + (start - job.queued) } else { start };
        return if free.is_finite() {
            free + (start - was_free)
        } else {
            after_queueing
        };
    };
    let (after_stream, after_call) = (start - was_free, start - job.queued);
    match call.time.end <= was_free {
        true => (free + after_stream).max(called + after_call.min(LATENCY)),
        false => (free + after_stream.min(turnaround)).max(called + after_call),
    }
}
