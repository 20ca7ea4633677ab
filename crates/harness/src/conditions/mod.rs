//! Looks for what would spoil a run, just before it starts.

mod probes;

use crate::gpu::{Gpu, Result, host};
use inflight_report::recording::{Condition, State};
use probes::{share_of_cores_free, share_of_gpu_taken};
use std::env;

/// A neighbour that never rests takes half of the time, and an idle desktop next to none.
const BUSY_GPU: f64 = 0.25;
/// With half of the cores taken by others, the probe gets three quarters of their time.
const BUSY_CORES: f64 = 0.75;
/// The fewest with which every claim about threads can be tried.
const ENOUGH_CORES: usize = 12;

/// For tests, which keep each other's cores busy.
const SKIP_CORE_CHECK: &str = "INFLIGHT_SKIP_CORE_CHECK";

/// Set in the programs that Nsight Systems, Nsight Compute and compute-sanitizer start.
const PROFILER_VARIABLES: [&str; 4] = [
    "CUDA_INJECTION64_PATH",
    "NSYS_PROFILING_SESSION_ID",
    "NV_NSIGHT_INJECTION_PORT_BASE",
    "NV_SANITIZER_INJECTION_PORT_BASE",
];

/// What spoils a run comes first.
pub fn check(gpu: Option<&Gpu>) -> Result<Vec<Condition>> {
    let mut all = Vec::new();
    if let Some(gpu) = gpu {
        let profiler = profiler();
        // A profiler delays the probe as much as a neighbour would.
        let probed = profiler.state == State::Clear;
        let taken = probed.then(|| share_of_gpu_taken(gpu)).transpose()?;
        all.extend([blocking_launches(), neighbours(taken), profiler]);
    }
    let cores = host::cores();
    all.extend([busy_cores(cores), few_cores(cores)]);
    all.sort_by_key(|condition| condition.state != State::Spoils);
    Ok(all)
}

fn condition(
    id: &str,
    state: State,
    found: impl Into<String>,
    remedy: &str,
) -> Condition {
    Condition { id: id.into(), state, found: found.into(), remedy: remedy.into() }
}

fn blocking_launches() -> Condition {
    let id = "blocking_launches";
    let value = env::var("CUDA_LAUNCH_BLOCKING").unwrap_or_default();
    match value.trim().parse::<i64>() {
        Ok(0) | Err(_) => {
            condition(id, State::Clear, "`CUDA_LAUNCH_BLOCKING` is not on", "")
        }
        Ok(_) => condition(
            id,
            State::Spoils,
            "`CUDA_LAUNCH_BLOCKING` is on, so every launch waits for its kernel and nothing can overlap or race",
            "Unset it, and run again",
        ),
    }
}

fn neighbours(taken: Option<f64>) -> Condition {
    let id = "busy_gpu";
    match taken {
        None => condition(
            id,
            State::Unknown,
            "Other users of the GPU could not be told from the profiler",
            "",
        ),
        Some(..BUSY_GPU) => {
            condition(id, State::Clear, "Nothing else was keeping the GPU busy", "")
        }
        Some(share) => condition(
            id,
            State::Spoils,
            format!(
                "Another process is using the GPU: our test kernel was set aside for {:.0}% of its time",
                share * 100.0
            ),
            "Find it with `nvidia-smi` and stop it, or pick an idle GPU with `--device N`",
        ),
    }
}

fn profiler() -> Condition {
    let id = "profiler";
    match PROFILER_VARIABLES
        .iter()
        .find(|name| env::var_os(name).is_some_and(|value| !value.is_empty()))
    {
        None => condition(
            id,
            State::Clear,
            "No NVIDIA profiler or sanitizer had started the program",
            "",
        ),
        Some(name) => condition(
            id,
            State::Spoils,
            format!(
                "A profiler or sanitizer is attached (`{name}` is set), which slows every call"
            ),
            "Run without it",
        ),
    }
}

fn busy_cores(cores: usize) -> Condition {
    let id = "busy_cores";
    if env::var_os(SKIP_CORE_CHECK).is_some() {
        let found = format!(
            "Busy cores were not looked for, because `{SKIP_CORE_CHECK}` is set"
        );
        return condition(id, State::Unknown, found, "");
    }
    let free = share_of_cores_free(cores);
    match free {
        BUSY_CORES.. => condition(id, State::Clear, "The CPU's cores were free", ""),
        _ => condition(
            id,
            State::Spoils,
            format!(
                "The CPU is busy: our threads got only {:.0}% of the time that they asked for",
                free * 100.0
            ),
            "Let builds and other jobs finish, and run again",
        ),
    }
}

fn few_cores(cores: usize) -> Condition {
    let (id, found) =
        ("few_cores", format!("Cores that this program may use: {cores}"));
    match cores {
        ENOUGH_CORES.. => condition(id, State::Clear, found, ""),
        _ => condition(
            id,
            State::Limits,
            found + ". Claims that need more are skipped",
            "If the machine has more, lift the container's limit or `taskset`",
        ),
    }
}
