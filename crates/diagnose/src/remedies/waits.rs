//! For a remedy that removes or moves waits: a verdict on each line that waits, and the event wait
//! that takes its place.

use crate::causes::Suspect;
use crate::guards::{Guarded, Site, Wait, Waiter};
use crate::program::Program;
use crate::replay::Change;
use crate::trace::{Activity, Direction, Interval, Kind};
use inflight_report::render::{distinct, grouped};
use inflight_wire::Framework;
use serde::Serialize;
use std::collections::BTreeMap;

const MOST_LINES: usize = 6;
const MOST_NAMED: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It can go or move once an event wait has taken its place.
    Replace,
    Keep,
    Remove,
}

#[derive(Serialize)]
pub struct Judged {
    pub place: String,
    pub verdict: Verdict,
    /// The work that it is the first to end.
    pub guards: Vec<String>,
}

#[derive(Default)]
pub struct Advice {
    pub lines: Vec<Judged>,
    pub paragraphs: Vec<String>,
    /// The names of PyTorch's snippets for the event waits.
    pub snippets: Vec<&'static str>,
    pub touches_a_wait: bool,
}

/// Whether the remedy takes this wait out, or moves work from one side of it to the other.
fn is_touched(
    program: &Program,
    suspect: Suspect,
    change: &Change,
    waiter: Waiter,
) -> bool {
    let is_upload = |job: usize| {
        matches!(program.jobs[job].work.kind, Kind::Copy(Direction::Upload, _))
    };
    match (suspect, waiter) {
        // A cause that has copies of its own leaves the rest of the step alone.
        (Suspect::Pauses, _) if !change.copies.is_empty() => {
            Interval::any_holds(&change.spans, waiter.event().2.start)
        }
        (Suspect::Pauses | Suspect::Launches | Suspect::Exposed, _) => true,
        (_, Waiter::Free(scope)) => change.activities.contains(&scope.activity),
        (Suspect::Waits, Waiter::Call(call, job)) => program.is_explicit(call, job),
        (Suspect::Loading | Suspect::Pinning, Waiter::Call(_, job)) => {
            job.is_some_and(is_upload)
        }
        (_, Waiter::Call(_, job)) => job.is_some_and(|job| change.removes(job)),
    }
}

fn place(program: &Program, site: Site, thread: u32, time: Interval) -> String {
    let trace = program.trace;
    let (name, before) = match site {
        Site::Line(line) => {
            let line = trace.name(line);
            return line
                .split_once(", called from ")
                .map_or(line, |(own, _)| own)
                .into();
        }
        Site::Nth(name, before) => (trace.name(name), before),
    };
    let mut place = format!("a step's `{name}` number {}", before + 1);
    let named =
        |scope: &&crate::trace::Scope| crate::trace::function(trace.name(scope.name));
    place.extend(
        trace
            .around(thread, time, Activity::Operator)
            .first()
            .map(|one| format!(", in {}", named(one))),
    );
    place.extend(
        trace
            .around(thread, time, Activity::Python)
            .last()
            .map(|one| format!(", inside {}", named(one))),
    );
    place
}

fn described(program: &Program, kind: Guarded, job: usize) -> String {
    match kind {
        Guarded::Stream(stream) => format!("work on stream {stream}"),
        Guarded::Copy(direction, site) => {
            let at = site.zip(program.jobs[job].call).map(|(site, call)| {
                format!(" at {}", place(program, site, call.thread, call.time))
            });
            format!("the pinned {direction:?}").to_lowercase() + &at.unwrap_or_default()
        }
    }
}

/// How to record an event, wait for it on the host, and make one stream wait for another.
fn calls(framework: Framework) -> [&'static str; 3] {
    match framework {
        Framework::PyTorch => [
            "done = torch.cuda.current_stream().record_event()",
            "done.synchronize()",
            "user.wait_stream(maker)",
        ],
        Framework::CuPy => [
            "done = stream.record()",
            "done.synchronize()",
            "user.wait_event(maker.record())",
        ],
        Framework::Rust => [
            "let done = stream.record_event(None)?",
            "done.synchronize()?",
            "user.join(&maker)?",
        ],
        Framework::Cuda | Framework::Jax => [
            "cudaEventRecord(done, stream)",
            "cudaEventSynchronize(done)",
            "cudaStreamWaitEvent",
        ],
    }
}

/// The words for the wait that guards this work by itself, and PyTorch's snippet.
fn replacement(kind: Guarded, framework: Framework) -> (String, &'static str) {
    let [record, wait, join] = calls(framework);
    let event = |copy, access| {
        format!(
            "Give each such {copy} an event wait first, unless it has one: `{record}` just after it, on its stream, and `{wait}` just before the CPU {access}."
        )
    };
    match kind {
        Guarded::Copy(Direction::Upload, _) => (
            event("upload", "writes its source again")
                + " A source that is never written again needs none.",
            "refill",
        ),
        Guarded::Copy(..) => {
            (event("download", "reads or reuses its target"), "read_late")
        }
        Guarded::Stream(_) => (
            format!(
                "Order the streams first, unless they are: `{join}` before one uses a buffer that another has written, or writes one that another has read."
            ),
            "order",
        ),
    }
}

fn sentence(Judged { place, verdict, guards }: &Judged) -> String {
    let guards = guards.join("; ");
    match verdict {
        Verdict::Remove => format!(
            "Take out the wait at {place}. It is not the first to end any pinned copy, or any other stream's work."
        ),
        Verdict::Keep => format!("Keep the wait at {place}. It guards {guards}."),
        Verdict::Replace => format!(
            "Do not just remove or move the wait at {place}. It is the first to end {guards}. Without it, results can go wrong."
        ),
    }
}

pub fn advise(
    program: &Program,
    waits: &[Wait],
    suspect: Suspect,
    change: &Change,
    framework: Framework,
) -> Advice {
    let is_touched = |wait: &Wait| is_touched(program, suspect, change, wait.waiter);
    let mut advice =
        Advice { touches_a_wait: waits.iter().any(is_touched), ..Advice::default() };
    // JAX owns its pinned buffers and its streams, and orders them itself.
    if matches!(framework, Framework::Jax) {
        return advice;
    }
    let is_for_waits = matches!(suspect, Suspect::Waits);
    let mut sites = Vec::new();
    for (site, alike) in grouped(waits, |wait| wait.site) {
        let goes = alike.iter().any(|wait| is_touched(wait));
        let mut guards =
            BTreeMap::from_iter(alike.iter().flat_map(|wait| wait.guards.clone()));
        guards.retain(|kind, _| goes || matches!(kind, Guarded::Copy(..)));
        let verdict = match (goes, guards.is_empty()) {
            (true, false) => Verdict::Replace,
            (true, true) if is_for_waits => Verdict::Remove,
            (false, false) if is_for_waits => Verdict::Keep,
            _ => continue,
        };
        sites.push((verdict, site, alike[0].waiter, guards));
    }
    sites.sort_by_key(|(verdict, ..)| *verdict);
    let replaced = sites.iter().filter(|(verdict, ..)| *verdict == Verdict::Replace);
    let replacements = distinct(
        replaced
            .flat_map(|(.., guards)| guards.keys())
            .map(|&kind| replacement(kind, framework)),
    );

    for (verdict, site, waiter, guards) in sites.iter().take(MOST_LINES) {
        let (_, thread, time) = waiter.event();
        let mut named = distinct(
            guards
                .iter()
                .take(MOST_NAMED)
                .map(|(&kind, &job)| described(program, kind, job)),
        );
        named.extend(
            (guards.len() > MOST_NAMED)
                .then(|| format!("{} more", guards.len() - MOST_NAMED)),
        );
        advice.lines.push(Judged {
            place: place(program, *site, thread, time),
            verdict: *verdict,
            guards: named,
        });
    }
    // Calls that are known only by their numbers make no list that one could follow.
    let is_numbered = |(verdict, site, ..): &(Verdict, Site, _, _)| {
        *verdict == Verdict::Replace && matches!(site, Site::Nth(..))
    };
    let shown = if sites.len() > MOST_LINES && sites.iter().all(is_numbered) {
        1
    } else {
        MOST_LINES
    };
    advice.paragraphs.extend(advice.lines.iter().take(shown).map(sentence));
    advice.paragraphs.extend((sites.len() > shown).then(|| {
        format!("Waits at {} more places are not listed. Treat each as one that guards such work.", sites.len() - shown)
    }));
    let (words, snippets): (Vec<_>, _) = replacements.into_iter().unzip();
    advice.paragraphs.extend(words);
    Advice { snippets, ..advice }
}
