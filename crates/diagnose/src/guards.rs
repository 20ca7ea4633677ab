//! What each wait guards: the work that it is the first to end. A program may rely on that by
//! accident, so advice that removes or moves the wait must name it.
//!
//! A trace does not show every order between streams. So a wait counts as ending whatever had ended
//! when it returned, and work stays pending until some wait has surely ended it.

use super::causes::is_scalar;
use super::program::{Moment, Program, SKEW};
use super::trace::{Call, Direction, Interval, Kind, Memory, Scope};
use inflight_wire::{CallKind, Scope as Awaited};
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

/// Later calls of one name in a step are not told apart.
const MOST_PLACES: usize = 32;

/// A place in the program.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Site {
    Line(u32),
    /// Where there is no line: a call's name, and how many of that name come before it in its step.
    Nth(u32, usize),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Guarded {
    /// From or to pinned memory, and queued there.
    Copy(Direction, Option<Site>),
    /// In a program with more than one.
    Stream(u32),
}

#[derive(Clone, Copy)]
pub enum Waiter<'a> {
    /// With the job that it waits for, as in `Moment::Wait`.
    Call(&'a Call, Option<usize>),
    /// `cudaFree` and `cudaFreeHost` wait for the device.
    Free(&'a Scope),
}

pub struct Wait<'a> {
    pub waiter: Waiter<'a>,
    pub site: Site,
    /// Each with a job of that kind.
    pub guards: BTreeMap<Guarded, usize>,
}

impl Waiter<'_> {
    /// Its name, thread and time.
    pub fn event(self) -> (u32, u32, Interval) {
        match self {
            Self::Call(call, _) => (call.name, call.thread, call.time),
            Self::Free(scope) => (scope.name, scope.thread, scope.time),
        }
    }
}

/// The site of each of these calls, which are names and times in order. Native stacks are only
/// sampled, so a call with no line takes that of its like in another step.
fn sites(program: &Program, calls: &[(u32, f64)]) -> Vec<Site> {
    let (mut counts, mut lines) = (HashMap::new(), HashMap::new());
    let places = Vec::from_iter(calls.iter().map(|&(name, time)| {
        let step = program.steps.partition_point(|step| step.start <= time);
        let count = counts.entry((step, name)).or_insert(0);
        let place =
            Site::Nth(name, std::mem::replace(count, (*count + 1).min(MOST_PLACES)));
        let line = program.trace.line_at(time).map(Site::Line);
        lines
            .extend(line.filter(|_| program.is_steady(time)).map(|line| (place, line)));
        (place, line)
    }));
    let site = |(place, line): (Site, Option<Site>)| {
        line.or(lines.get(&place).copied()).unwrap_or(place)
    };
    places.into_iter().map(site).collect()
}

pub fn waiter<'a>(moment: &Moment<'a>) -> Option<Waiter<'a>> {
    match *moment {
        Moment::Wait(call, job) => Some(Waiter::Call(call, job)),
        Moment::Busy(scope) if scope.waits_for_the_device() => {
            Some(Waiter::Free(scope))
        }
        _ => None,
    }
}

/// Each job's stream. A graph may spread over many, but it is one piece of work on the first.
fn streams(program: &Program) -> Vec<u32> {
    let mut of_call = HashMap::new();
    Vec::from_iter(program.jobs.iter().map(|job| match job.work.correlation {
        Some(id) if job.call.is_some() => *of_call.entry(id).or_insert(job.work.stream),
        _ => job.work.stream,
    }))
}

/// What each job is, if it is a copy that the CPU could race with.
fn pinned_copies(program: &Program) -> HashMap<usize, Guarded> {
    let copies = Vec::from_iter((0..).zip(&program.jobs).filter_map(|(index, job)| {
        match job.work.kind {
            Kind::Copy(direction, Memory::Pinned | Memory::Unknown) => {
                Some((index, direction, job.call))
            }
            _ => None,
        }
    }));
    let calls = copies
        .iter()
        .filter_map(|(.., call)| call.map(|call| (call.name, call.time.start)));
    let mut sites = sites(program, &Vec::from_iter(calls)).into_iter();
    HashMap::from_iter(copies.into_iter().map(|(index, direction, call)| {
        (index, Guarded::Copy(direction, call.and_then(|_| sites.next())))
    }))
}

/// The waits of the steady steps, in order.
pub fn waits<'a>(program: &Program<'a>) -> Vec<Wait<'a>> {
    let (streams, copies) = (streams(program), pinned_copies(program));
    let steady =
        (0..streams.len()).filter(|&job| program.is_steady(program.jobs[job].queued));
    let in_use = BTreeSet::from_iter(steady.map(|job| streams[job]));
    let waiters = program.moments.iter().filter_map(|(_, moment)| waiter(moment));
    let calls = waiters.map(Waiter::event).map(|(name, _, time)| (name, time.start));
    let mut sites = sites(program, &Vec::from_iter(calls)).into_iter();

    // By stream and kind, the jobs that no wait has surely ended.
    let mut pending = BTreeMap::<(u32, Guarded), VecDeque<usize>>::new();
    let mut all = Vec::new();
    for (_, moment) in &program.moments {
        if let Moment::Queue(job) = *moment {
            let stream = streams[job];
            let is_one_of_several = in_use.len() > 1 && in_use.contains(&stream);
            let kinds = copies.get(&job).copied().into_iter();
            for kind in
                kinds.chain(is_one_of_several.then_some(Guarded::Stream(stream)))
            {
                pending.entry((stream, kind)).or_default().push_back(job);
            }
        }
        let Some(waiter) = waiter(moment) else { continue };
        let ((.., time), site) = (waiter.event(), sites.next());
        // Only the call itself sees a number that it reads back.
        let is_read_back = |job: usize| matches!(waiter, Waiter::Call(_, Some(own)) if own == job && is_scalar(program.jobs[job].work));
        let ended = pending.iter().filter_map(|(&(_, kind), jobs)| {
            let job =
                *jobs.front().filter(|&&job| program.end(job) <= time.end + SKEW)?;
            (matches!(kind, Guarded::Stream(_)) || !is_read_back(job))
                .then_some((kind, job))
        });
        let guards = BTreeMap::from_iter(ended);
        all.extend(site.filter(|_| program.is_steady(time.start)).map(|site| Wait {
            waiter,
            site,
            guards,
        }));

        let is_sure = |job: usize| match waiter {
            Waiter::Call(call, _) if call.kind == CallKind::Wait(Awaited::Device) => {
                true
            }
            Waiter::Call(call, Some(last)) => {
                let was_held = program.end(last) > time.start || is_read_back(last);
                let is_its_stream = was_held
                    || in_use.len() == 1 && call.kind != CallKind::Wait(Awaited::Event);
                is_its_stream
                    && streams[job] == streams[last]
                    && job <= last
                    && program.end(job) <= time.end + SKEW
            }
            _ => false,
        };
        pending.retain(|_, jobs| {
            while jobs.pop_front_if(|job| is_sure(*job)).is_some() {}
            !jobs.is_empty()
        });
    }
    all
}
