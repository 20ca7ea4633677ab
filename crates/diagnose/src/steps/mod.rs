//! Finds the steps of a trace that marks none: from its ranges, or else from the work that repeats.

mod cycle;
pub mod start_up;

use crate::program::Program;
use crate::replay;
use crate::shares::longest;
use crate::trace::{Activity, Interval, Kind, Trace, Work};
use std::collections::HashMap;

/// A step begins just before its first call, so that no rounding puts that in the step before.
const LEAD: f64 = 0.01;

/// The steady steps, and the time before and after them. There are none if nothing repeats.
#[derive(Default)]
pub struct Steps {
    pub all: Vec<Interval>,
    pub start_up_us: f64,
    pub after_us: f64,
}

pub fn find(trace: &Trace) -> Steps {
    let (times, tokens): (Vec<f64>, Vec<usize>) = tokens(trace).into_iter().unzip();
    let bounds = from_ranges(trace, &times)
        .unwrap_or_else(|| by_optimizer(trace, cycle::longest(&times, &tokens)));
    let step =
        |bounds: &[f64]| Interval { start: bounds[0] - LEAD, end: bounds[1] - LEAD };
    let mut all = Vec::from_iter(bounds.windows(2).map(step));
    all.drain(..start_up::of_found(&all));
    let Some((first, last)) = all.first().zip(all.last()) else {
        return Steps::default();
    };
    let ends = [
        trace.work.last().map(|work| work.time.end),
        trace.calls.last().map(|call| call.time.end),
    ];
    let end = ends.into_iter().flatten().fold(f64::INFINITY, f64::min);
    // A recording may begin and end within a step, and that part is not worth a word.
    let left_out =
        |time: f64| if time > 2.0 * longest(&all).len() { time } else { 0.0 };
    let [start_up_us, after_us] =
        [first.start - trace.start, end - last.end].map(left_out);
    Steps { all, start_up_us, after_us }
}

/// Tells the program which step is its first steady one. Returns the steps before that, and the rest.
pub fn set_start_up_apart(program: &mut Program) -> (Vec<Interval>, Vec<Interval>) {
    let (places, mut start_up): (Vec<_>, Vec<_>) =
        replay::as_traced(program).into_iter().unzip();
    let steady = start_up.split_off(start_up::of_marked(program, &start_up));
    program.first_steady = if start_up.is_empty() { 0 } else { places[start_up.len()] };
    (start_up, steady)
}

/// A profiler may have been given one step, whose layers repeat too. To judge those alone would clear a
/// slow loop. So repeats that move no data count only if nothing else does, and they are most of the work.
pub fn are_whole(trace: &Trace, steps: &[Interval]) -> bool {
    let Some((first, last)) = steps.first().zip(steps.last()) else { return false };
    let is_within = |time: f64| (first.start..last.end).contains(&time);
    let loads = trace
        .scopes
        .iter()
        .filter(|scope| scope.activity == Activity::Loading)
        .map(|scope| scope.time.start);
    let called: HashMap<_, _> = trace
        .calls
        .iter()
        .filter_map(|call| Some((call.correlation?, call.time.start)))
        .collect();
    let queued = |work: &Work| {
        work.correlation
            .and_then(|id| called.get(&id).copied())
            .unwrap_or(work.time.start)
    };
    let moves = Vec::from_iter(
        trace
            .work
            .iter()
            .filter(|work| work.crosses_the_link())
            .map(queued)
            .chain(loads),
    );
    let own = trace.work.iter().filter(|work| is_within(queued(work))).count();
    // The first step and the last are never among them.
    let is_most = 2 * own * (steps.len() + 2) > trace.work.len() * steps.len();
    moves.iter().any(|&time| is_within(time)) || moves.is_empty() && is_most
}

/// Each call that queued work or waited, with its time and a number that is the same for calls alike.
fn tokens(trace: &Trace) -> Vec<(f64, usize)> {
    // A graph's launch has many kernels.
    let mut queued = HashMap::new();
    for work in &trace.work {
        let bytes = work.bytes.filter(|_| work.kind != Kind::Fill).unwrap_or(0);
        let what = (
            work.kind,
            work.kernel,
            [256, 64 << 10].partition_point(|&most| most < bytes),
        );
        let (first, count) = queued.entry(work.correlation).or_insert((what, 0));
        (*first, *count) = ((*first).min(what), *count + 1);
    }
    let (mut numbers, mut uses) = (HashMap::new(), HashMap::new());
    trace.calls.iter().for_each(|call| *uses.entry(call.module).or_insert(0) += 1);
    Vec::from_iter(trace.calls.iter().filter_map(|call| {
        let (work, count) =
            (call.correlation.and_then(|id| queued.get(&Some(id))), numbers.len());
        // Layers are alike but for their modules. One that is made anew in each step says nothing.
        let module = Some(call.module).filter(|module| uses[module] > 4);
        (work.is_some() || call.kind.is_wait()).then(|| {
            (
                call.time.start,
                *numbers.entry((call.name, work, module)).or_insert(count),
            )
        })
    }))
}

/// In training, a cycle that is not the optimizer's is an inner loop, an epoch or a checkpoint.
fn by_optimizer(trace: &Trace, cycle: Vec<f64>) -> Vec<f64> {
    let is_far = |own: &&Vec<f64>| own.len() > 4 && !cycle::is_part_of(own, &cycle);
    let mut bounds = trace
        .optimizer_steps
        .values()
        .max_by_key(|own| own.len())
        .filter(is_far)
        .unwrap_or(&cycle)
        .clone();
    bounds.sort_by(f64::total_cmp);
    bounds
}

/// PyTorch's own ranges, as around its optimizer, are only part of a step.
pub fn is_named_as_one(range: &str) -> bool {
    let name = range.to_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    has(&["step", "iter", "batch"])
        && !has(&["batch_norm", "batchnorm", "optimizer.", "dataloader"])
}

/// The outermost range that repeats, unless one is called a step. `times` are those of the work.
fn from_ranges(trace: &Trace, times: &[f64]) -> Option<Vec<f64>> {
    let mut by_name = HashMap::<_, (Vec<f64>, f64)>::new();
    for range in &trace.ranges {
        let name = trace
            .name(range.name)
            .to_lowercase()
            .replace(|letter: char| letter.is_ascii_digit(), "");
        let (starts, total) = by_name.entry((name, range.thread)).or_default();
        starts.push(range.time.start);
        *total += range.time.len();
    }
    // Ranges that only mark start-up, or a library's calls in it, span little of the work.
    let before = |time: &f64| times.partition_point(|other| other < time);
    let is_loop = |starts: &[f64]| matches!(starts, [first, _, .., last] if 3 * (before(last) - before(first)) > times.len());
    let repeated = by_name
        .into_iter()
        .filter(|((name, _), (starts, _))| is_loop(starts) && !name.contains("epoch"));
    let ranked = repeated.map(|((name, _), (starts, total))| {
        ((is_named_as_one(&name), total, -starts[0]), starts)
    });
    ranked
        .reduce(|best, next| if next.0 > best.0 { next } else { best })
        .map(|(_, starts)| starts)
}
