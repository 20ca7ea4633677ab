//! What the steady steps would take without chosen calls' waits or copies, for `inflight waits`.

use crate::program::{Moment, Program};
use crate::replay::{self, Change, Host};
use crate::trace::{Direction, Interval, Kind, Memory, Trace};
use crate::{NO_GPU_WORK, guards, shares, steps};
use inflight_wire::{CallKind, Place};
use std::collections::BTreeSet;

/// Of the GPU that had most work. A call is named by its start as the trace has it, in nanoseconds.
pub struct Prices<'a> {
    /// The program's times count from the trace's first event, which need not be its earliest.
    origin: i64,
    program: Program<'a>,
    windows: Vec<Interval>,
    host: Host,
}

pub fn call_at(microseconds: f64) -> i64 {
    (microseconds * 1e3).round() as i64
}

impl<'a> Prices<'a> {
    pub(crate) fn of(trace: &'a Trace, origin_us: f64) -> Result<Self, String> {
        let devices = BTreeSet::from_iter(trace.work.iter().map(|work| work.device));
        let count = |device: &u32| {
            trace.work.iter().filter(|work| work.device == *device).count()
        };
        let mut program = Program::of(
            trace,
            devices.into_iter().max_by_key(count).ok_or(NO_GPU_WORK)?,
        );
        let (_, windows) = steps::set_start_up_apart(&mut program);
        Ok(Self {
            origin: call_at(origin_us),
            host: Host::untraced(&program),
            program,
            windows,
        })
    }

    /// `None` if nothing repeats, so that all of it counts as one.
    pub fn steps(&self) -> Option<usize> {
        self.program.trace.marks_steps().then(|| self.program.steady_steps())
    }

    pub fn is_steady(&self, call: u64) -> bool {
        self.program.is_steady((call as i64 - self.origin) as f64 / 1e3)
    }

    pub fn waiting_calls(&self) -> BTreeSet<u64> {
        let waiters = self
            .program
            .moments
            .iter()
            .filter_map(|(_, moment)| guards::waiter(moment));
        waiters.map(|one| (self.origin + call_at(one.event().2.start)) as u64).collect()
    }

    /// The uploads whose calls hold the host while they stage pageable bytes.
    pub fn staged_uploads(&self) -> BTreeSet<u64> {
        let staged =
            self.program.moments.iter().filter_map(|(_, moment)| match *moment {
                Moment::Wait(call, Some(job)) if !call.kind.is_wait() => {
                    (self.program.jobs[job].work.kind
                        == Kind::Copy(Direction::Upload, Memory::Pageable))
                    .then(|| (self.origin + call_at(call.time.start)) as u64)
                }
                _ => None,
            });
        staged.collect()
    }

    /// What is never freed need not be allocated again.
    fn spared_allocations(&self, gone: &BTreeSet<i64>) -> Vec<i64> {
        let calls = |kind| {
            let scopes = self.program.trace.scopes.iter().filter(move |scope| {
                scope.call == Some(kind) && self.program.is_steady(scope.time.start)
            });
            scopes.map(|scope| call_at(scope.time.start))
        };
        let is_kept = |place: &Place| {
            let mut frees = calls(CallKind::Free(*place)).peekable();
            frees.peek().is_some() && frees.all(|call| gone.contains(&call))
        };
        [Place::Device, Place::Pinned]
            .into_iter()
            .filter(is_kept)
            .flat_map(|place| calls(CallKind::Allocate(place)))
            .collect()
    }

    /// The mean step with no recorder, if these calls made the host wait no more, and those made no copy.
    pub fn step_us(&self, waits: &BTreeSet<u64>, copies: &BTreeSet<u64>) -> f64 {
        let [mut waits, copies] = [waits, copies].map(|calls| {
            BTreeSet::from_iter(calls.iter().map(|&call| call as i64 - self.origin))
        });
        waits.extend(self.spared_allocations(&waits));
        let jobs = self.program.jobs.iter();
        let copies = jobs.map(|job| {
            job.work.crosses_the_link()
                && job
                    .call
                    .is_some_and(|call| copies.contains(&call_at(call.time.start)))
        });
        let change = Change { waits, copies: copies.collect(), ..Change::default() };
        self.step_after(&change)
    }

    /// Likewise, if the host lost none of these stretches of time.
    pub fn step_without(&self, times: &[[u64; 2]]) -> f64 {
        let at = |time: u64| (time as i64 - self.origin) as f64 / 1e3;
        let spans = Interval::union(
            times
                .iter()
                .map(|&[start, end]| Interval { start: at(start), end: at(end) }),
        );
        self.step_after(&Change { spans, ..Change::default() })
    }

    pub fn has_uploads(&self) -> bool {
        self.program
            .steady_jobs()
            .any(|(_, job)| matches!(job.work.kind, Kind::Copy(Direction::Upload, _)))
    }

    fn step_after(&self, change: &Change) -> f64 {
        let replayed = |change: &Change, host| {
            shares::predicted(replay::steps(&self.program, change, host), &self.windows)
        };
        // Against a replay with no change, so that the replay's own errors cancel.
        shares::mean(&self.windows) - replayed(&Change::default(), Host::Traced)
            + replayed(change, self.host)
    }
}
