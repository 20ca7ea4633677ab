//! One GPU's share of a trace, as a program: what the host asked for, and what waited for what.
//! A trace seldom says which stream a wait was for, so that is read from the times.

use super::pauses::{self, Pause};
use super::trace::*;
use inflight_wire::{CallKind, Scope as Awaited};
use std::collections::{HashMap, HashSet};

/// The host's and the GPU's clocks may be so far apart.
pub const SKEW: f64 = 10.0;
/// What begins within so long of another thing's end was waiting for it, or belongs to it.
pub const PROMPT: f64 = 50.0;
/// A launch that takes so long, for work that is still queued so long after, met a full queue.
const FULL_QUEUE: f64 = 200.0;

pub struct Program<'a> {
    pub trace: &'a Trace,
    /// In the order in which they started.
    pub jobs: Vec<Job<'a>>,
    /// In the order in which the host came to them.
    pub moments: Vec<(f64, Moment<'a>)>,
    /// On the host. A trace that marks none with work in it has one.
    pub steps: Vec<Interval>,
    pub pauses: Vec<Pause<'a>>,
    /// Those that launch kernels or mark steps.
    pub threads: HashSet<u32>,
    /// Steps before this one are start-up.
    pub first_steady: usize,
}

pub struct Job<'a> {
    pub work: &'a Work,
    pub call: Option<&'a Call>,
    /// The job ahead of it on its stream, and one on another stream that it waited for.
    pub after: [Option<usize>; 2],
    /// When it was queued, or as near to that as its stream's order allows.
    pub queued: f64,
}

impl Job<'_> {
    /// When the jobs that it comes after have all ended.
    pub fn free_at(&self, end: impl Fn(usize) -> f64) -> f64 {
        self.after.into_iter().flatten().map(end).fold(f64::NEG_INFINITY, f64::max)
    }
}

pub enum Moment<'a> {
    StepStarts(usize),
    StepEnds(usize),
    Queue(usize),
    /// The host is held until this job has ended, or with none, until all have.
    Wait(&'a Call, Option<usize>),
    /// The host is held, but only because it is far ahead.
    QueueFull(&'a Call),
    /// On a thread that would otherwise be launching.
    Busy(&'a Scope),
    /// A stretch of a pause.
    Paused(Interval),
}

impl<'a> Program<'a> {
    pub fn of(trace: &'a Trace, device: u32) -> Self {
        let calls: HashMap<u64, &Call> = trace
            .calls
            .iter()
            .filter_map(|call| Some((call.correlation?, call)))
            .collect();
        let mut has_seen_a_call = false;
        let (mut jobs, mut last) = (Vec::<Job>::new(), HashMap::new());
        for work in trace.work.iter().filter(|work| work.device == device) {
            let call = work.correlation.and_then(|id| calls.get(&id).copied());
            let before = last.insert(work.stream, jobs.len());
            let earliest =
                before.map_or(f64::NEG_INFINITY, |job: usize| jobs[job].queued);
            // Work with no call was queued before the trace began, unless its stream shows nothing
            // of the kind and later work has run by now.
            let is_stray = before.is_none() && has_seen_a_call;
            let orphans = if is_stray { work.time.start } else { earliest };
            // In a later window, it is no part of the window before.
            let ended = &trace.gaps
                [..trace.gaps.partition_point(|gap| gap.end <= work.time.start)];
            let orphans = ended.last().map_or(orphans, |gap| orphans.max(gap.end));
            let queued = call.map_or(orphans, |call| call.time.start.max(earliest));
            has_seen_a_call |= call.is_some() && work.kind == Kind::Kernel;
            jobs.push(Job { work, call, after: [before, None], queued });
        }
        let mut program = Self {
            trace,
            jobs,
            moments: Vec::new(),
            steps: Vec::new(),
            pauses: Vec::new(),
            threads: HashSet::new(),
            first_steady: 0,
        };
        let mut by_end = Vec::from_iter(0..program.jobs.len());
        by_end.sort_by(|&a, &b| program.end(a).total_cmp(&program.end(b)));
        program.link_streams(&by_end);
        program.follow_the_host(&by_end);
        program
    }

    pub fn end(&self, job: usize) -> f64 {
        self.jobs[job].work.time.end
    }

    /// The last job to end by `time`, of those that had been queued before `queued`.
    fn last_ended(&self, by_end: &[usize], time: f64, queued: f64) -> Option<usize> {
        let ended = &by_end[..by_end.partition_point(|&job| self.end(job) <= time)];
        ended.iter().rev().take(16).copied().find(|&job| self.jobs[job].queued < queued)
    }

    fn link_streams(&mut self, by_end: &[usize]) {
        for index in 0..self.jobs.len() {
            let Job { work, call, after: [before, _], queued } = self.jobs[index];
            let free = before.map_or(f64::NEG_INFINITY, |job| self.end(job));
            // A call that blocks has queued its work long before it returns.
            let returned =
                call.map(|call| call.time.end).filter(|&end| end <= work.time.start);
            let free = free.max(returned.unwrap_or(queued));
            self.jobs[index].after[1] =
                // A graph's nodes are all queued at once.
                self.last_ended(by_end, work.time.start, queued.next_up()).filter(|&other| other < index).filter(|&other| {
                    self.end(other) > (free + SKEW).max(work.time.start - PROMPT)
                });
        }
    }

    fn follow_the_host(&mut self, by_end: &[usize]) {
        let Self { trace, jobs, .. } = &*self;
        let marks =
            || trace.scopes.iter().filter(|scope| scope.activity == Activity::Step);
        let is_profilers =
            |scope: &Scope| trace.name(scope.name).starts_with("Profiler");
        let has_profilers = marks().any(is_profilers);
        let marked =
            || marks().filter(move |scope| is_profilers(scope) || !has_profilers);
        let has_kernels = jobs.iter().any(|job| job.work.kind == Kind::Kernel);
        // The backward pass has a thread of its own, which takes turns with the main one.
        // A thread that only copies is in the background, and holds nobody up.
        let threads: HashSet<u32> = (jobs.iter())
            .filter(|job| job.work.kind == Kind::Kernel || !has_kernels)
            .filter_map(|job| Some(job.call?.thread))
            .chain(marked().map(|step| step.thread))
            .collect();
        let busy = trace.scopes.iter().filter(|scope| {
            scope.activity.is_own_cause() && threads.contains(&scope.thread)
        });

        let (mut steps, mut earliest) =
            (Vec::from_iter(marked().map(|step| step.time)), f64::NEG_INFINITY);
        steps.dedup_by(|inner, outer| inner.end <= outer.end);
        let is_in_a_step = |job: &Job| {
            let started =
                &steps[..steps.partition_point(|step| step.start <= job.queued)];
            started.last().is_some_and(|step| job.queued <= step.end)
        };
        if !jobs.iter().any(is_in_a_step) {
            let calls = jobs.iter().filter_map(|job| Some(job.call?.time));
            let all = (jobs.iter().map(|job| job.work.time).chain(calls))
                .chain(busy.clone().map(|scope| scope.time));
            let start = all.map(|time| time.start).fold(f64::INFINITY, f64::min);
            let last = jobs.iter().map(|job| job.queued).fold(start, f64::max);
            let waits =
                trace.calls.iter().filter(|call| threads.contains(&call.thread));
            let end = waits.map(|call| call.time.end).fold(last, f64::max);
            // Work that the trace has no calls for is taken as queued at its start.
            (steps, earliest) = (vec![Interval { start, end }], start);
        }

        // Where times are equal, the order is that in which they are added here.
        let mut moments = Vec::new();
        moments.extend(
            (0..).zip(&steps).map(|(n, step)| (step.start, Moment::StepStarts(n))),
        );
        moments.extend(busy.map(|scope| (scope.time.start, Moment::Busy(scope))));
        let queued = |job: &Job| job.queued.max(earliest);
        moments.extend(
            (0..).zip(jobs).map(|(index, job)| (queued(job), Moment::Queue(index))),
        );
        let pauses = pauses::find(trace, &threads, &steps);
        let stretches = pauses.iter().flat_map(|pause| &pause.stretches);
        moments.extend(stretches.map(|&time| (time.start, Moment::Paused(time))));
        moments.extend(self.waits(&threads, by_end));
        moments
            .extend((0..).zip(&steps).map(|(n, step)| (step.end, Moment::StepEnds(n))));
        moments.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        (self.moments, self.steps, self.pauses, self.threads) =
            (moments, steps, pauses, threads);
    }

    fn waits(
        &self,
        threads: &HashSet<u32>,
        by_end: &[usize],
    ) -> Vec<(f64, Moment<'a>)> {
        let queued_by: HashMap<u64, usize> = (self.jobs.iter().enumerate())
            .filter_map(|(index, job)| Some((job.call?.correlation?, index)))
            .collect();
        let (mut waits, mut last_copy) = (Vec::new(), HashMap::new());
        for call in
            self.trace.calls.iter().filter(|call| threads.contains(&call.thread))
        {
            let Call { kind, time, .. } = *call;
            let copied: Option<(usize, f64)> = last_copy.remove(&call.thread);
            let moment = match call.correlation.and_then(|id| queued_by.get(&id)) {
                Some(&index) => {
                    let Job { work, queued, .. } = self.jobs[index];
                    let is_pinned = matches!(work.kind, Kind::Copy(_, Memory::Pinned));
                    if work.crosses_the_link() {
                        last_copy.insert(call.thread, (index, time.end));
                    }
                    if work.crosses_the_link()
                        && !(is_pinned && kind == CallKind::Copy { is_async: true })
                        && time.end + SKEW > work.time.start
                    {
                        waits.push((queued, Moment::Wait(call, Some(index))));
                        continue;
                    }
                    (time.len().min(work.time.start - time.end) > FULL_QUEUE)
                        .then_some(Moment::QueueFull(call))
                }
                None if !kind.is_wait() => None,
                None if kind == CallKind::Wait(Awaited::Device) => {
                    // If a download is the last thing that it waits for, it is that download's wait.
                    let last = self.last_ended(by_end, time.end + SKEW, time.start);
                    let is_for = |&job: &usize| {
                        self.end(job) > time.start
                            && matches!(
                                self.jobs[job].work.kind,
                                Kind::Copy(Direction::Download, Memory::Pinned)
                            )
                    };
                    Some(Moment::Wait(call, last.filter(is_for)))
                }
                None => {
                    // PyTorch follows each blocking copy with a wait for its stream.
                    let own = copied.filter(|(_, end)| {
                        kind == CallKind::Wait(Awaited::Stream)
                            && time.start - end < PROMPT
                    });
                    // An event that had fired may have been any earlier one.
                    let other = || {
                        self.last_ended(by_end, time.end + SKEW, time.start).filter(
                            |&job| {
                                kind == CallKind::Wait(Awaited::Stream)
                                    || self.end(job) > time.start
                            },
                        )
                    };
                    let job = own.map(|(job, _)| job).or_else(other);
                    job.map(|job| Moment::Wait(call, Some(job)))
                }
            };
            waits.extend(moment.map(|moment| (time.start, moment)));
        }
        waits
    }

    /// When some job of this sort was running.
    pub fn running(&self, counts: &dyn Fn(&Work) -> bool) -> Vec<Interval> {
        let work = self.jobs.iter().map(|job| job.work).filter(|work| counts(work));
        Interval::joined(work.map(|work| work.time))
    }

    /// Whether the host was among the steady steps then.
    pub fn is_steady(&self, time: f64) -> bool {
        let ends = self.steps.get(self.first_steady).zip(self.steps.last());
        ends.is_some_and(|(first, last)| {
            time >= first.start && (time < last.end || self.steps.len() == 1)
        })
    }

    pub fn steady_jobs(&self) -> impl Iterator<Item = (usize, &Job<'a>)> {
        self.jobs.iter().enumerate().filter(|(_, job)| self.is_steady(job.queued))
    }

    /// The scopes of the steady steps in which a launching thread does this.
    pub fn busy(&self, activity: Activity) -> impl Iterator<Item = &'a Scope> {
        self.trace.scopes.iter().filter(move |scope| {
            scope.activity == activity
                && self.threads.contains(&scope.thread)
                && self.is_steady(scope.time.start)
        })
    }

    pub fn steady_steps(&self) -> usize {
        self.steps.len() - self.first_steady
    }

    pub fn is_explicit(&self, call: &Call, job: Option<usize>) -> bool {
        // A wait for a copy belongs to the copy, and one for a download is needed.
        let is_for_a_copy =
            job.is_some_and(|job| self.jobs[job].work.crosses_the_link());
        call.kind.is_wait() && !is_for_a_copy
    }
}
