//! What kind of race it is, why nothing orders its sides, and the fix in the program's own terms.

use crate::logs::Process;
use crate::race::Race;
use crate::side::Side;
use inflight_wire::Framework;
use inflight_wire::log::{self, Action};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    SourceOverwritten,
    EarlyRead,
    FreedInFlight,
    MissingWait,
    OverwrittenInUse,
    MemoryReused,
}

/// All that the advice follows from, beside the two sides.
#[derive(Serialize, Deserialize)]
pub struct Facts {
    pub kind: Kind,
    pub framework: String,
    waited_too_early: bool,
    #[serde(default)]
    pub is_between_processes: bool,
}

#[derive(Default, Serialize)]
pub struct Advice {
    pub title: String,
    pub why: String,
    pub fix: String,
    pub fix_code: Option<String>,
    pub chapter: &'static str,
    #[serde(skip)]
    pub chapter_title: &'static str,
}

fn wait_on_host(framework: Framework) -> &'static str {
    match framework {
        Framework::PyTorch => {
            "done = torch.cuda.current_stream().record_event()  # just after (1)\ndone.synchronize()  # just before (2)"
        }
        Framework::CuPy => {
            "done = stream.record()  # just after (1), on its stream\ndone.synchronize()  # just before (2)"
        }
        Framework::Rust => {
            "let done = stream.record_event(None)?; // just after (1), on its stream\ndone.synchronize()?; // just before (2)"
        }
        Framework::Cuda => {
            "cudaEventRecord(done, stream); // just after (1), on its stream\ncudaEventSynchronize(done); // just before (2)"
        }
        Framework::Jax => {
            "array.block_until_ready()  # the result of (1), just before (2)"
        }
    }
}

fn wait_on_stream(framework: Framework) -> Option<&'static str> {
    Some(match framework {
        Framework::PyTorch => {
            "second_stream.wait_stream(first_stream)  # between (1) and (2)"
        }
        Framework::CuPy => {
            "second_stream.wait_event(first_stream.record())  # between (1) and (2)"
        }
        Framework::Rust => "second_stream.join(&first_stream)?; // between (1) and (2)",
        Framework::Cuda => {
            "cudaEventRecord(done, first_stream); // just after (1)\ncudaStreamWaitEvent(second_stream, done); // just before (2)"
        }
        Framework::Jax => return None,
    })
}

/// With no article.
pub fn noun(action: Action) -> &'static str {
    match action {
        Action::Upload => "upload",
        Action::Download => "download",
        Action::Copy => "copy",
        Action::Memset => "memset",
        Action::Kernel => "kernel",
        Action::Allocation => "allocation",
        Action::Free => "free",
        Action::Cpu => "CPU",
        Action::SystemCall => "system call",
        Action::Wait => "wait",
    }
}

/// To go within a sentence.
pub fn subject(side: &Side) -> String {
    let article = match side.action {
        _ if side.captured_at.is_some() => "a graph's",
        Action::Cpu => "the",
        Action::Upload | Action::Allocation => "an",
        _ => "a",
    };
    format!("{article} {}", noun(side.action))
}

pub fn capitalised(text: &str) -> String {
    text[..1].to_uppercase() + &text[1..]
}

pub fn verb(side: &Side) -> &'static str {
    match side.action {
        Action::Free => "frees",
        Action::Allocation => "reuses",
        _ if side.writes => "writes",
        _ => "reads",
    }
}

pub fn facts(
    race: &log::Race,
    [first, second]: [&Side; 2],
    owners: [&Process; 2],
) -> Facts {
    let kind = match (&second.stream, second.writes) {
        _ if second.action == Action::Free => Kind::FreedInFlight,
        (None, _) if first.writes => Kind::EarlyRead,
        (None, _) => Kind::SourceOverwritten,
        (Some(_), true) if race.is_reuse => Kind::MemoryReused,
        (Some(_), true) => Kind::OverwrittenInUse,
        (Some(_), false) => Kind::MissingWait,
    };
    let is_torchs = |side: &&Side| {
        side.operator.is_some()
            || side
                .stream_made
                .as_ref()
                .and_then(|made| made.source.as_ref())
                .is_some_and(|line| line.contains("torch"))
    };
    let has_operators = [first, second].iter().any(is_torchs);
    let has_rust_frames =
        first.stack.iter().chain(&second.stack).any(|place| place.is_rust());
    let framework = Framework::of(
        owners[usize::from(first.stream.is_none())].loaded,
        has_operators,
        has_rust_frames,
    );
    Facts {
        kind,
        framework: framework.id(),
        waited_too_early: race.waited_too_early,
        is_between_processes: !std::ptr::eq(owners[0], owners[1]),
    }
}

fn between_processes(Race { first, second, .. }: &Race) -> Advice {
    let (later, does, using) = (
        capitalised(&subject(second)),
        verb(second),
        if first.writes { "writing" } else { "reading" },
    );
    let (title, fix) = match (&first.stream, &second.stream) {
        (None, _) => (
            format!(
                "{later} {does} pinned memory that a forked child may still be {using}"
            ),
            "A child shares its parent's pinned memory, and gets no copy of it. Wait for the child before (2), or give it a clone that is not pinned.",
        ),
        (_, None) => (
            format!(
                "A forked child {does} pinned memory that {} may still be {using}",
                subject(first)
            ),
            "Wait for (1) before the fork, or before the message that sets the child going.",
        ),
        _ => (
            format!(
                "{later} {does} a buffer that {} in another process may still be {using}",
                subject(first)
            ),
            "Wait for the stream of (1) before its process tells the other to go on. Or record an interprocess event after (1), and wait for it before (2).",
        ),
    };
    let why = "Nothing that the process of (2) has received was sent after (1) had been waited for.".into();
    Advice {
        title,
        why,
        fix: fix.into(),
        fix_code: None,
        chapter: "check.html#between-processes",
        chapter_title: "Check your own program",
    }
}

pub fn of(race: &Race) -> Advice {
    let Race { facts, first, second, .. } = race;
    if facts.is_between_processes {
        return between_processes(race);
    }
    let (kind, framework) = (facts.kind, Framework::from_id(&facts.framework));
    let (earlier, later, does) =
        (subject(first), capitalised(&subject(second)), verb(second));
    let using = if first.writes { "writing" } else { "reading" };
    let title = match kind {
        Kind::SourceOverwritten => {
            format!("{later} writes the source of {earlier} that may still be running")
        }
        Kind::EarlyRead => {
            format!("{later} {does} the target of {earlier} that may still be running")
        }
        Kind::FreedInFlight => {
            format!("A buffer is freed while {earlier} may still be {using} it")
        }
        Kind::MemoryReused => format!(
            "A new tensor is given memory that {earlier} on another stream may still be {using}"
        ),
        _ if first.action == Action::Allocation => {
            format!("{later} {does} a buffer before its allocation on another stream")
        }
        _ => format!(
            "{later} {does} a buffer that {earlier} on another stream may still be {using}"
        ),
    };

    let (stream, waiter) = (
        first.stream_name().unwrap_or_default(),
        second.stream_name().unwrap_or("the CPU".into()),
    );
    let mut why = match facts.waited_too_early {
        true => format!(
            "{} has waited for {stream}, but only for work that was queued before (1).",
            capitalised(&waiter)
        ),
        false => {
            format!("{} has not waited for {stream} at all.", capitalised(&waiter))
        }
    };
    let (fix, fix_code) = match kind {
        Kind::MemoryReused => {
            why += " The tensor of (1) has been dropped, and PyTorch's allocator reuses memory without waiting for other streams.";
            (
                "Tell the allocator which stream uses the tensor of (1), before you drop it.",
                Some("tensor.record_stream(first_stream)  # the stream of (1)"),
            )
        }
        _ if first.is_collective() && second.stream.is_some() => (
            "Wait for the work that the collective returned, before (2).",
            Some("work.wait()  # just before (2)"),
        ),
        _ if second.stream.is_none() => {
            ("Make the CPU wait for (1) before (2).", Some(wait_on_host(framework)))
        }
        _ if framework == Framework::Jax => (
            "JAX orders its own streams, so look at any other library that shares these arrays.",
            None,
        ),
        _ => ("Make the stream of (2) wait for (1).", wait_on_stream(framework)),
    };
    let (chapter, chapter_title) = match kind {
        _ if second.stream.is_some() => ("cross-stream.html", "Races between streams"),
        _ if first.captured_at.is_some() => {
            ("graph-replay.html", "Copies in a CUDA graph")
        }
        Kind::EarlyRead => ("early-read.html", "Reading too early"),
        Kind::FreedInFlight => ("owned-transfers.html", "A type for data in flight"),
        _ => ("source-overwritten.html", "Writing too soon"),
    };
    let edits = Vec::from_iter(race.edits.iter().map(|edit| edit.text.trim()));
    let fix_code = if edits.is_empty() {
        fix_code.filter(|_| race.library.is_none()).map(String::from)
    } else {
        Some(edits.join("\n"))
    };
    let is_wait = kind == Kind::MemoryReused
        && !edits.is_empty()
        && !edits[0].contains("record_stream");
    let fix = if is_wait { "Make the stream of (2) wait for (1)." } else { fix };
    Advice { title, why, fix: fix.into(), fix_code, chapter, chapter_title }
}
