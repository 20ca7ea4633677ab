//! What a remedy would remove: how much of it there is, and where in the program.

use super::program::{Moment, Program};
use super::ranking::Candidate;
use super::replay::Change;
use super::trace::{Activity, Direction, Interval, Kind, Memory, Work};
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};

/// All the copies of one kind.
#[derive(Serialize)]
pub struct Copies {
    pub direction: Direction,
    pub memory: Memory,
    pub count: usize,
    /// `None` if the trace leaves any out.
    pub bytes: Option<u64>,
    pub us: f64,
}

/// The counts are over the steady steps, and the place is that of the costliest.
#[derive(Serialize)]
pub struct Evidence {
    pub count: usize,
    pub bytes: Option<u64>,
    /// On the GPU for copies and kernels, and otherwise on the host.
    pub us: f64,
    pub bytes_per_second: Option<f64>,
    pub operator: Option<String>,
    pub python: Option<String>,
    pub line: Option<String>,
    #[serde(skip)]
    pub things: Things,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Things {
    Copies,
    Kernels,
    Calls,
    Pauses,
}

pub fn totals<'a>(all: impl Iterator<Item = &'a Work>) -> Vec<Copies> {
    let mut kinds = BTreeMap::new();
    for work in all {
        let Kind::Copy(direction, memory) = work.kind else { continue };
        let none = Copies { direction, memory, count: 0, bytes: Some(0), us: 0.0 };
        let total = kinds.entry((direction, memory)).or_insert(none);
        total.count += 1;
        total.bytes = total.bytes.zip(work.bytes).map(|(a, b)| a.saturating_add(b));
        total.us += work.time.len();
    }
    kinds.into_values().collect()
}

pub fn rate(bytes: Option<u64>, us: f64) -> Option<f64> {
    bytes.filter(|_| us > 0.0).map(|bytes| bytes as f64 / us * 1e6)
}

pub fn removed_copies(program: &Program, change: &Change) -> Vec<Copies> {
    let jobs = program.jobs.iter().enumerate();
    totals(jobs.filter(|(index, _)| change.removes(*index)).map(|(_, job)| job.work))
}

/// Each stretch of the host's time that the change takes out, with its thread if it is a call or a scope.
pub fn on_the_host<'a>(
    program: &'a Program,
    change: &'a Change,
) -> impl Iterator<Item = (u32, Interval)> + 'a {
    let steady = program.moments.iter().filter(|(time, _)| program.is_steady(*time));
    let calls = steady.filter_map(|(_, moment)| match *moment {
        Moment::Wait(call, job)
            if change.explicit_waits && program.is_explicit(call, job) =>
        {
            Some((call.thread, call.time))
        }
        Moment::Busy(scope) if change.activities.contains(&scope.activity) => {
            Some((scope.thread, scope.time))
        }
        Moment::Queue(job) if change.removes(job) => {
            program.jobs[job].call.map(|call| (call.thread, call.time))
        }
        Moment::Wait(call, Some(job)) if change.removes(job) => {
            Some((call.thread, call.time))
        }
        _ => None,
    });
    calls.chain(change.spans.iter().map(|&span| (u32::MAX, span)))
}

impl Evidence {
    pub fn of(program: &Program, Candidate { change, work, .. }: &Candidate) -> Self {
        let (trace, copies) = (program.trace, removed_copies(program, change));
        let jobs = program.jobs.iter().enumerate().filter(|(_, job)| {
            program.is_steady(job.queued) && job.work.kind == Kind::Kernel
        });
        let kernels = Vec::from_iter(
            jobs.filter(|&(index, _)| change.launches || change.removes(index))
                .map(|(_, job)| job.work.time.len()),
        );
        let things = match () {
            _ if work.is_some() => Things::Pauses,
            _ if !kernels.is_empty() => Things::Kernels,
            _ if !copies.is_empty() => Things::Copies,
            _ => Things::Calls,
        };
        let (count, bytes, us) = match things {
            Things::Pauses => (
                work.map_or(0, |work| work.count),
                None,
                Interval::total(&change.spans),
            ),
            Things::Kernels => (kernels.len(), None, kernels.iter().sum()),
            Things::Calls => {
                let all = Interval::joined(
                    on_the_host(program, change).map(|(_, time)| time),
                );
                (all.len(), None, all.iter().map(|time| time.len()).sum())
            }
            Things::Copies => (
                copies.iter().map(|kind| kind.count).sum(),
                copies.iter().try_fold(0u64, |sum, kind| sum.checked_add(kind.bytes?)),
                copies.iter().map(|kind| kind.us).sum(),
            ),
        };
        let costliest = on_the_host(program, change)
            .max_by(|(_, a), (_, b)| a.len().total_cmp(&b.len()));
        let longest = work.and_then(|work| work.longest);
        let named = longest.and_then(|pause| pause.scope);
        let costliest =
            longest.map(|pause| (pause.thread, pause.stretches[0])).or(costliest);
        let costliest = named.map(|scope| (scope.thread, scope.time)).or(costliest);
        let around = |activity| {
            let scopes =
                costliest.map(|(thread, time)| trace.around(thread, time, activity));
            scopes.into_iter().flatten().map(|scope| trace.name(scope.name).to_owned())
        };
        let own = change.activities.iter().flat_map(|&activity| around(activity));
        Self {
            count,
            bytes,
            us,
            bytes_per_second: rate(bytes, us),
            operator: match named {
                Some(scope) => (scope.activity != Activity::Python)
                    .then(|| trace.name(scope.name).into()),
                None => around(Activity::Operator).chain(own).next(),
            },
            python: around(Activity::Python).next_back(),
            line: None,
            things,
        }
    }
}

/// However well they are hidden, the copies of one direction take this long in all.
pub fn link_time(program: &Program, change: &Change) -> f64 {
    /// In bytes a microsecond, where the trace shows no faster: PCIe 4.0 in practice.
    const ASSUMED: f64 = 25e3;
    // The function that goes takes its downloads with it.
    if !change.spans.is_empty() {
        return 0.0;
    }
    let mut by_direction = HashMap::new();
    for kind in removed_copies(program, change) {
        let pinned =
            kind.bytes.map_or(0.0, |bytes| bytes as f64 / ASSUMED).min(kind.us);
        let time = if kind.memory == Memory::Pageable || change.packs {
            pinned
        } else {
            kind.us
        };
        *by_direction.entry(kind.direction as u8).or_insert(0.0) += time;
    }
    by_direction.into_values().fold(0.0, f64::max)
}
