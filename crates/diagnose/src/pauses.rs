//! The host's long stretches of work between one kernel and the next, and whose they are.

use super::trace::{Activity, Interval, Kind, Scope, Trace};
use std::collections::{HashMap, HashSet};

/// Less than this between two launches is the cost of launching.
pub const LONGEST_PAUSE: f64 = 1000.0;
/// As is a stretch between any two calls that is shorter than this.
const SHORTEST_STRETCH: f64 = 100.0;
/// The share of a pause that a function must hold, to give it its name.
const MOST_OF_IT: f64 = 0.7;

pub struct Pause<'a> {
    /// The function or operator, if the trace has one.
    pub scope: Option<&'a Scope>,
    /// Of the calls that end most of it.
    pub line: Option<u32>,
    pub thread: u32,
    pub stretches: Vec<Interval>,
}

impl Pause<'_> {
    pub fn name(&self) -> Option<u32> {
        self.line.or(self.scope.map(|scope| scope.name))
    }

    pub fn len(&self) -> f64 {
        self.stretches.iter().map(|one| one.len()).sum()
    }
}

/// `threads` take turns to launch, so a pause is one of them all.
pub fn find<'a>(
    trace: &'a Trace,
    threads: &HashSet<u32>,
    steps: &[Interval],
) -> Vec<Pause<'a>> {
    let kernels = trace.work.iter().filter(|work| work.kind == Kind::Kernel);
    let launches: HashSet<u64> = kernels.filter_map(|work| work.correlation).collect();
    let scopes = || trace.scopes.iter().filter(|scope| threads.contains(&scope.thread));
    // What the host is known to be doing, whether that ends a pause, and on which thread.
    let calls = trace.calls.iter().filter(|call| threads.contains(&call.thread));
    let is_launch = |id: Option<u64>| id.is_some_and(|id| launches.contains(&id));
    let mut known = Vec::from_iter(
        calls.map(|call| (call.time, is_launch(call.correlation), call.thread)),
    );
    let others = scopes().filter(|scope| scope.activity.is_own_cause());
    known.extend(others.map(|scope| (scope.time, false, scope.thread)));
    let (Some(first), Some(last), Some(&(.., thread))) =
        (steps.first(), steps.last(), known.first())
    else {
        return Vec::new();
    };
    known.extend(trace.gaps.iter().map(|&gap| (gap, true, thread)));
    known.push((Interval { start: last.end, end: last.end }, true, thread));
    known.sort_by(|a, b| a.0.start.total_cmp(&b.0.start));

    let (mut pauses, mut stretches, mut from) = (Vec::new(), Vec::new(), first.start);
    for (time, ends_pause, thread) in known {
        let stretch = Interval { start: from, end: time.start.min(last.end) };
        stretches.extend(Some(stretch).filter(|one| one.len() >= SHORTEST_STRETCH));
        from = from.max(time.end);
        if ends_pause {
            let pause = Pause {
                scope: None,
                line: line(trace, &stretches),
                thread,
                stretches: std::mem::take(&mut stretches),
            };
            pauses.extend(Some(pause).filter(|pause| pause.len() >= LONGEST_PAUSE));
        }
    }
    name(&mut pauses, scopes());
    pauses
}

fn line(trace: &Trace, stretches: &[Interval]) -> Option<u32> {
    trace.busiest_line(stretches.iter().map(|one| (one.end, one.len())))
}

/// The user's innermost function, unless that holds a call that says more, such as `torch.save`.
fn name<'a>(pauses: &mut [Pause<'a>], scopes: impl Iterator<Item = &'a Scope>) {
    let mut holders = HashMap::<usize, Vec<&Scope>>::new();
    let is_candidate = |scope: &&Scope| {
        scope.activity != Activity::Step
            && scope.time.len() >= MOST_OF_IT * LONGEST_PAUSE
    };
    let ends = Vec::from_iter(
        pauses.iter().map(|pause| pause.stretches.last().map_or(0.0, |last| last.end)),
    );
    for scope in scopes.filter(is_candidate) {
        let first = ends.partition_point(|&end| end <= scope.time.start);
        for (index, pause) in pauses.iter().enumerate().skip(first) {
            if pause.stretches[0].start >= scope.time.end {
                break;
            }
            let held = pause.stretches.iter().filter_map(|one| one.within(scope.time));
            if held.map(Interval::len).sum::<f64>() >= MOST_OF_IT * pause.len() {
                holders.entry(index).or_default().push(scope);
            }
        }
    }
    for (index, mut all) in holders {
        all.sort_by(|a, b| b.time.len().total_cmp(&a.time.len()));
        let own = all.iter().rposition(|scope| scope.activity == Activity::Python);
        let inner = match own {
            Some(own) => all.get(own + 1),
            None => all.last(),
        };
        let scope = inner.or(all.last()).copied();
        pauses[index].thread = scope.map_or(pauses[index].thread, |scope| scope.thread);
        pauses[index].scope = scope;
    }
}
