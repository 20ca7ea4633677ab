//! JAX's waits are no CUDA calls: its main thread sleeps until a callback. So they are found from the samples.

use crate::lines::Line;
use crate::report::Wait;
use crate::verdicts::Verdict;
use inflight_attach::{Place, Places};
use inflight_check::Suppressions;
use inflight_diagnose::Prices;
use inflight_report::render::grouped;
use inflight_trace::Process;
use std::collections::BTreeSet;

const READS: [&str; 5] = ["_value", "__float__", "__array__", "device_get", "item"];
const WAITS: [&str; 2] = ["block_until_ready", "try_to_block"];
/// A stack that changes as it is read mixes two lines. So a verdict needs one in so many parts of all the waiting,
/// and a row needs so many sleeps.
const TORN: u64 = 50;
const FEWEST: usize = 3;
const RARE: &str = "It waits too briefly for its samples to show what for.";
const LATER: &str = "Keep the arrays in a list, and read them once in many steps. Or call `copy_to_host_async()`, and read each a step later.";
const UPLOADS: &str = "JAX reads a NumPy array after the call that is given it has returned, and the CPU's later writes to it are not seen. Keep this wait if the program refills such an array.";

/// Whether it reads a value, if it waits at all.
fn kind(stack: &[Place], places: &mut Places) -> Option<bool> {
    let is_in = |names: &[&str]| {
        stack.iter().any(|place| {
            place.file.contains("/jax/_src/") && names.contains(&&*place.function)
        })
    };
    // The method has no frame of its own.
    let mut is_method = || {
        stack
            .first()
            .and_then(|place| places.source(place))
            .is_some_and(|line| line.contains(".block_until_ready("))
    };
    if is_in(&READS) {
        Some(true)
    } else {
        (is_in(&WAITS) || is_method()).then_some(false)
    }
}

/// Its line, whether it reads a value, its stack and its time.
type Sleep = (Line, bool, Vec<Place>, [u64; 2]);

fn length<'a>(all: impl IntoIterator<Item = &'a Sleep>) -> u64 {
    all.into_iter().map(|(.., [start, end])| end - start).sum()
}

/// With the step once the needless ones are gone.
pub fn waits(
    recorded: &Process,
    prices: &Prices,
    allowed: &Suppressions,
    places: &mut Places,
) -> Result<(Vec<Wait>, f64), String> {
    let found = recorded
        .sleeps()?
        .into_iter()
        .filter(|(_, [start, _])| prices.is_steady(*start))
        .filter_map(|(frames, time)| {
            let stack = places.of(frames);
            Some((Line::of(&stack)?, kind(&stack, places)?, stack, time))
        });
    let found = Vec::from_iter(found);
    let least = length(&found) / TORN;
    let (step_us, has_uploads) =
        (prices.step_us(&BTreeSet::new(), &BTreeSet::new()), prices.has_uploads());
    let (mut waits, mut gone) = (Vec::new(), Vec::new());
    for (_, all) in grouped(found, |(line, ..)| line.own.clone()) {
        let is_seen =
            |reads_value| length(all.iter().filter(|one| one.1 == reads_value)) > least;
        let (verdict, edit, why) = match (is_seen(true), is_seen(false), has_uploads) {
            (true, _, _) => {
                (Verdict::Value, Some(LATER), has_uploads.then_some(UPLOADS))
            }
            (_, true, false) => (Verdict::Needless, Some(crate::edits::DELETE), None),
            (_, true, true) => (Verdict::Undecided, None, Some(UPLOADS)),
            _ if all.len() >= FEWEST => (Verdict::Undecided, None, Some(RARE)),
            _ => continue,
        };
        let times = Vec::from_iter(all.iter().map(|one| one.3));
        gone.extend(times.iter().filter(|_| verdict == Verdict::Needless));
        waits.push(Wait {
            verdict,
            saves_us: (step_us - prices.step_without(&times)).max(0.0),
            edit: edit.map(String::from),
            why: why.map(String::from),
            reads_value: verdict == Verdict::Value,
            goes_together: verdict == Verdict::Needless,
            is_allowed: allowed.find_among(&all[0].2, None).is_some(),
            ..Wait::undecided(&all[0].0, places)
        });
    }
    Ok((waits, prices.step_without(&gone)))
}
