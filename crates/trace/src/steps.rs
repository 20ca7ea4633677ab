//! Finds where a program's steps begin: from its NVTX ranges, or else from the work that repeats.

use crate::cycle;
use crate::process::Process;
use inflight_wire::CallKind;
use inflight_wire::events::{HostKind, WorkKind};
use std::cmp::Reverse;
use std::collections::HashMap;

/// In nanoseconds. A step begins just before its first call, so that no rounding puts that in the step before.
const LEAD: u64 = 10;
const MOST_START_UP_STEPS: usize = 5;

/// The start of each steady step, and the end of the last. It is empty if nothing repeats.
pub fn find(process: &Process) -> Vec<u64> {
    let (times, tokens): (Vec<u64>, Vec<usize>) = tokens(process).into_iter().unzip();
    let mut bounds =
        from_ranges(process, &times).unwrap_or_else(|| cycle::longest(&times, &tokens));
    let mut lengths = Vec::from_iter(bounds.windows(2).map(|step| step[1] - step[0]));
    let most = MOST_START_UP_STEPS.min(lengths.len() / 2);
    let (first, later) = lengths.split_at_mut(most);
    later.sort_unstable();
    // The first step loads its kernels. A later one may be a checkpoint, but then others are as long.
    let is_slow =
        |&length: &u64| later.last().is_some_and(|&longest| 2 * length > 3 * longest);
    bounds
        .drain(..first.iter().rposition(is_slow).map_or(most.min(1), |last| last + 1));
    bounds.into_iter().map(|bound| bound - LEAD).collect()
}

/// Each call that queued work or waited, with its time and a number that is the same for calls alike.
fn tokens(process: &Process) -> Vec<(u64, usize)> {
    // A graph's launch has many kernels.
    let mut queued = HashMap::new();
    for work in &process.work {
        let size = [256, 64 << 10].partition_point(|&most| most < work.bytes);
        let size = if work.kind == WorkKind::Memset { 0 } else { size };
        let (first, count) =
            queued.entry(work.correlation).or_insert(((work.kind, work.name, size), 0));
        (*first, *count) = ((*first).min((work.kind, work.name, size)), *count + 1);
    }
    let mut numbers = HashMap::new();
    let calls = process.host.iter().filter(|host| host.kind == HostKind::Call);
    Vec::from_iter(calls.filter_map(|call| {
        let work = queued.get(&call.correlation);
        let count = numbers.len();
        (work.is_some() || process.call_kind(call).is_some_and(CallKind::is_wait))
            .then(|| (call.start, *numbers.entry((call.name, work)).or_insert(count)))
    }))
}

/// The outermost range that repeats, unless one is called a step. `times` are those of the work.
fn from_ranges(process: &Process, times: &[u64]) -> Option<Vec<u64>> {
    let mut by_name = HashMap::<_, (Vec<u64>, u64)>::new();
    for range in process.host.iter().filter(|host| host.kind == HostKind::Nvtx) {
        let name = process
            .name(range.name)
            .to_lowercase()
            .replace(|letter: char| letter.is_ascii_digit(), "");
        let (starts, total) = by_name.entry((name, range.thread)).or_default();
        starts.push(range.start);
        *total += range.end - range.start;
    }
    // Ranges that only mark start-up, or a library's calls in it, span little of the work.
    let before = |time: &u64| times.partition_point(|other| other < time);
    let is_loop = |starts: &[u64]| matches!(starts, [first, _, .., last] if 3 * (before(last) - before(first)) > times.len());
    let repeated = by_name
        .into_iter()
        .filter(|((name, _), (starts, _))| is_loop(starts) && !name.contains("epoch"));
    let rank = |((name, _), (starts, total)): &((String, u32), (Vec<u64>, u64))| {
        let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
        (
            !has(&["step", "iter", "batch"]) || has(&["batch_norm", "batchnorm"]),
            Reverse(*total),
            starts[0],
        )
    };
    repeated.min_by_key(rank).map(|(_, (starts, _))| starts)
}
