//! What kind of race it is, why nothing orders its sides, and the fix in the program's own terms.

use crate::side::Side;
use inflight_wire::log::{self, Action};
use inflight_wire::{Framework, Loaded};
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
    framework: String,
    waited_too_early: bool,
}

#[derive(Default, Serialize)]
pub struct Advice {
    pub title: String,
    pub why: String,
    pub fix: String,
    pub fix_code: Option<&'static str>,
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

pub fn facts(race: &log::Race, [first, second]: [&Side; 2], loaded: Loaded) -> Facts {
    let kind = match (&second.stream, second.writes) {
        _ if second.action == Action::Free => Kind::FreedInFlight,
        (None, _) if first.writes => Kind::EarlyRead,
        (None, _) => Kind::SourceOverwritten,
        (Some(_), true) if race.sides[1].is_new_tensor => Kind::MemoryReused,
        (Some(_), true) => Kind::OverwrittenInUse,
        (Some(_), false) => Kind::MissingWait,
    };
    let has_operators = first.operator.is_some() || second.operator.is_some();
    let has_rust_frames =
        first.stack.iter().chain(&second.stack).any(|place| place.is_rust());
    let framework = Framework::of(loaded, has_operators, has_rust_frames);
    Facts { kind, framework: framework.id(), waited_too_early: race.waited_too_early }
}

pub fn of(facts: &Facts, [first, second]: [&Side; 2]) -> Advice {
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
        first.stream.as_deref().unwrap_or_default(),
        second.stream.as_deref().unwrap_or("the CPU"),
    );
    let mut why = match facts.waited_too_early {
        true => format!(
            "{} has waited for {stream}, but only for work that was queued before (1).",
            capitalised(waiter)
        ),
        false => format!("{} has not waited for {stream} at all.", capitalised(waiter)),
    };
    let (fix, fix_code) = match kind {
        Kind::MemoryReused => {
            why += " The tensor of (1) has been dropped, and PyTorch's allocator reuses memory without waiting for other streams.";
            (
                "Tell the allocator which stream uses the tensor of (1), before you drop it.",
                Some("tensor.record_stream(first_stream)  # the stream of (1)"),
            )
        }
        _ if second.stream.is_none() => {
            ("Make the CPU wait for (1) before (2).", Some(wait_on_host(framework)))
        }
        _ if framework == Framework::Jax => (
            "JAX orders its own streams, so look at any other library that shares these arrays.",
            None,
        ),
        Kind::OverwrittenInUse if framework == Framework::PyTorch => (
            "Make the stream of (2) wait for (1). If (2) fills a new tensor, and the tensor of (1) was dropped, call `record_stream` on that one before dropping it instead.",
            wait_on_stream(framework),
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
    Advice { title, why, fix: fix.into(), fix_code, chapter, chapter_title }
}
