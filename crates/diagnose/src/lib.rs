//! From a profiler's trace to what slows a step, and what each fix would save. It needs no GPU.
//!
//! [`diagnose`] reads one file, and [`Windows`] several of one process. What they read is a `Trace`,
//! whose [`Steps`] are found if it marks none. Each GPU's part becomes a `Program`, which is replayed
//! with a `Change` for each possible cause. The result is a [`Diagnosis`], with the step's [`Shares`]
//! and a [`Finding`] for each cause that costs time. [`present`] and [`page`] show it.
//! [`Prices`] replays it without any calls that its user chooses.

mod causes;
mod events;
mod evidence;
mod guards;
mod limits;
pub mod page;
mod pauses;
mod picture;
pub mod present;
mod prices;
mod program;
mod read;
mod remedies;
mod replay;
mod shares;
mod stacks;
mod steps;
mod trace;
mod window;

pub use limits::{MOST_BYTES, TOO_LARGE};
pub use picture::CULPRIT_LANE;
pub use prices::Prices;
pub use read::{FROM_NSIGHT, NOT_A_TRACE, Windows, is_too_large};
pub use stacks::{Frame, Stacks};
pub use steps::Steps;
pub use trace::{Interval, Sampled, Source};

use causes::{CAUSES, Suspect};
use evidence::{Copies, Evidence};
use inflight_report::recording::Recording;
use inflight_wire::Framework;
use program::Program;
use remedies::Remedy;
use replay::{Change, Host};
use serde::Serialize;
use std::collections::BTreeSet;
use std::io::BufRead;
use trace::{Activity, Kind, Recorder, Trace};

/// The shares of a step that a finding must save to be the cause, and to be listed.
const WORTH_FIXING: f64 = 0.05;
const WORTH_NAMING: f64 = 0.01;
/// The profiler's share is only an estimate, so it may not explain away this much of a step.
const TOO_PLAIN: f64 = 0.1;
/// A graph cannot hold a wait or a free, so one that costs this much must go first.
const BEFORE_A_GRAPH: f64 = 0.08;
const FEW_WAITS: usize = 4;
const NEARLY: f64 = 0.85;
const NO_CAUSE: &str = "none";
pub const NO_GPU_WORK: &str = "it has no GPU activity. Record it with torch.profiler.profile(activities=\
    [ProfilerActivity.CPU, ProfilerActivity.CUDA]), over steps that use the GPU";

/// Of one GPU. `docs/diagnose.md` describes each field.
#[derive(Serialize)]
pub struct Diagnosis {
    pub cause: &'static str,
    pub device: u32,
    pub gpu: Option<String>,
    pub steps: usize,
    pub step_us: f64,
    pub worst_step_us: f64,
    pub start_up_steps: usize,
    pub start_up_us: f64,
    pub after_steps_us: f64,
    pub untraced_step_us: f64,
    pub kernel_us: f64,
    pub step: Shares,
    pub fixed_step_us: f64,
    pub skipped_events: u64,
    pub dropped_records: u64,
    pub copies: Vec<Copies>,
    pub findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_devices: Vec<Diagnosis>,
    #[serde(skip)]
    pub figures: Recording,
    #[serde(skip)]
    zoomed: [Recording; 2],
    #[serde(skip)]
    pub source: Source,
    #[serde(skip)]
    windows: usize,
    /// What the trace was recorded without.
    #[serde(skip)]
    lacks: Option<&'static str>,
}

/// Where the mean step goes. These add up to it.
#[derive(Serialize)]
pub struct Shares {
    pub kernels_us: f64,
    pub exposed_copies_us: f64,
    pub exposed_communication_us: f64,
    pub device_copies_us: f64,
    pub unrecorded_us: f64,
    pub explained_idle_us: f64,
    pub unexplained_idle_us: f64,
    /// Of the explained idle time, that between kernels which were both queued.
    #[serde(skip)]
    turnaround_us: f64,
}

#[derive(Serialize)]
pub struct Finding {
    pub id: &'static str,
    pub saves_us: f64,
    pub untraced_step_us: f64,
    pub title: &'static str,
    pub evidence: Evidence,
    #[serde(flatten)]
    pub remedy: Remedy,
    pub chapter: &'static str,
    /// The place of an earlier finding that has all of this one's copies.
    #[serde(skip)]
    part_of: Option<usize>,
}

impl Diagnosis {
    /// Ranks keep in step, so the slowest is the one that waits least for the others.
    pub fn own_step_us(&self) -> f64 {
        self.step_us - self.step.exposed_communication_us
    }
}

/// Of the GPU that ran kernels for longest, with the others inside it. An error completes
/// the sentence "cannot diagnose FILE: ".
pub fn diagnose(mut file: impl BufRead) -> Result<Diagnosis, String> {
    let mut windows = Windows::default();
    windows.read(&mut file)?;
    windows.diagnose()
}

impl Windows {
    pub fn find_steps(self) -> Steps {
        self.0.find_steps()
    }

    pub fn price<R>(self, work: impl FnOnce(&Prices) -> R) -> Result<R, String> {
        let origin = self.0.origin.unwrap_or(0.0);
        Prices::of(&self.0.finish(), origin).map(|prices| work(&prices))
    }

    pub fn diagnose(self) -> Result<Diagnosis, String> {
        of_trace(self.0.finish())
    }
}

fn of_trace(trace: Trace) -> Result<Diagnosis, String> {
    let devices = BTreeSet::from_iter(trace.work.iter().map(|work| work.device));
    if devices.len() > limits::MOST_DEVICES {
        return Err("it has over 16 GPUs. Record one process at a time".into());
    }
    let mut all =
        Vec::from_iter(devices.into_iter().map(|device| of_device(&trace, device)));
    all.sort_by(|a, b| b.kernel_us.total_cmp(&a.kernel_us));
    let mut all = all.into_iter();
    let busiest = all.next().ok_or(NO_GPU_WORK)?;
    Ok(Diagnosis { other_devices: all.collect(), ..busiest })
}

fn of_device(trace: &Trace, device: u32) -> Diagnosis {
    let mut program = Program::of(trace, device);
    let (start_up, windows) = steps::set_start_up_apart(&mut program);
    let (start_up, windows) = (&start_up[..], &windows[..]);
    let (program, step_us) = (&program, shares::mean(windows));
    let (untraced_host, computing) =
        (Host::untraced(program), shares::shares(program, windows, 0.0).kernels_us);
    // Against a replay with no change, so that the replay's own errors cancel.
    let unchanged = shares::predicted(
        replay::steps(program, &Change::default(), Host::Traced),
        windows,
    );
    let saving_on = |host: Host, change: &Change| {
        let link = evidence::link_time(program, change) / program.steady_steps() as f64;
        let after =
            shares::predicted(replay::steps(program, change, host), windows).max(link);
        (unchanged - after).min(step_us - computing).max(0.0)
    };
    let untraced = |change: &Change| step_us - saving_on(untraced_host, change);
    let untraced_step_us = untraced(&Change::default());
    // A host that the profiler has slowed can hide a fault, or make a harmless thing cost.
    let saving = |change: &Change| {
        let traced = saving_on(Host::Traced, change);
        let real = untraced_step_us - untraced(change);
        // Slow launches are just what the profiler adds, so they must cost without it.
        let counts = match change.launches {
            true => real >= TOO_PLAIN * untraced_step_us,
            false => real > WORTH_NAMING * step_us || traced >= TOO_PLAIN * step_us,
        };
        if counts { real.max(traced) } else { 0.0 }
    };

    let mut found = Vec::new();
    let mut together = Change {
        pauses: program.pauses.iter().map(|pause| pause.name()).collect(),
        activities: vec![Activity::Profiling],
        ..Change::default()
    };
    together.pauses.sort_unstable();
    together.pauses.dedup();
    for cause in &CAUSES {
        let change = cause.change(program);
        together.include(&change);
        found.push((saving(&change), cause, change));
    }
    found.retain(|(saves_us, ..)| *saves_us > WORTH_NAMING * step_us);
    // By what each would save with no profiler, which inflates launches most.
    let worth = |(saves_us, _, change): &(f64, _, Change)| {
        if change.launches { untraced_step_us - untraced(change) } else { *saves_us }
    };
    found.sort_by_cached_key(|one| std::cmp::Reverse(worth(one) as u64));
    // One wait a step is usual. It matters only through the host work that it exposes, if that has a name and saves as much.
    if let [first, second, ..] = &found[..]
        && let Evidence { count, us, .. } = Evidence::of(program, &first.2)
        && count <= FEW_WAITS * program.steady_steps()
        && match first.1.suspect {
            // A copy that takes next to no time is only a wait too.
            Suspect::Pageable(_) => {
                us < (1.0 - NEARLY) * first.0 * program.steady_steps() as f64
            }
            other => matches!(other, Suspect::Scalars | Suspect::Waits),
        }
        && second.1.is_on_the_host()
        && second.2.pauses != [None]
        && second.0 >= NEARLY * first.0
    {
        found.swap(0, 1);
    }
    let blocker = found.iter().position(|(saves_us, cause, _)| {
        cause.holds_the_host() && *saves_us >= BEFORE_A_GRAPH * step_us
    });
    if let Some(blocker) =
        blocker.filter(|_| matches!(found[0].1.suspect, Suspect::Launches))
    {
        found[..=blocker].rotate_right(1);
    }
    let culprit =
        found.first().filter(|(saves_us, ..)| *saves_us >= WORTH_FIXING * step_us);
    let saved = found.first().map_or(0.0, |first| first.0).max(saving(&together));

    let step = shares::shares(program, windows, saved);
    let waits = if found.is_empty() { Vec::new() } else { guards::waits(program) };
    let profiler = Recorder::default();
    let recorder = trace.recorder.as_ref().unwrap_or(&profiler);
    let [before_us, after_steps_us] =
        trace.left_out.unwrap_or([recorder.start_up_us, recorder.after_us]);
    let kernels = program.running(&|work| work.kind == Kind::Kernel);
    Diagnosis {
        cause: culprit.map_or(NO_CAUSE, |(_, cause, _)| cause.id),
        device,
        gpu: trace.gpus.get(&device).cloned(),
        steps: program.steady_steps(),
        step_us,
        worst_step_us: shares::longest(windows).len(),
        start_up_steps: program.first_steady,
        start_up_us: before_us + shares::mean(start_up) * start_up.len() as f64,
        after_steps_us,
        untraced_step_us,
        kernel_us: kernels.into_iter().fold(0.0, |total, time| total + time.len()),
        figures: picture::draw(
            program,
            windows,
            &step,
            culprit.map(|(.., change)| change),
        ),
        zoomed: picture::zoom(program, windows, culprit.map(|(.., change)| change)),
        step,
        fixed_step_us: step_us - saved,
        skipped_events: trace.skipped,
        dropped_records: recorder.dropped as u64,
        copies: evidence::totals(program.jobs.iter().map(|job| job.work)),
        findings: Vec::from_iter(found.iter().enumerate().map(
            |(place, (saves_us, cause, change))| {
                let evidence = Evidence::of(program, change);
                let remedy =
                    Remedy::of(program, &waits, cause.suspect, change, &evidence);
                Finding {
                    id: cause.id,
                    saves_us: *saves_us,
                    untraced_step_us: untraced(change),
                    title: cause.title,
                    remedy,
                    evidence,
                    chapter: match trace.framework() {
                        Framework::PyTorch => cause.chapter,
                        _ => cause.chapter.trim_end_matches("#in-pytorch"),
                    },
                    part_of: found[..place]
                        .iter()
                        .position(|(.., earlier)| change.is_part_of(earlier)),
                }
            },
        )),
        other_devices: Vec::new(),
        source: trace.source.clone(),
        windows: trace.gaps.len() + 1,
        lacks: lacks(trace),
    }
}

fn lacks(trace: &Trace) -> Option<&'static str> {
    if let Some(recorder) = &trace.recorder {
        return match (trace.marks_steps(), recorder.is_full) {
            (false, _) => Some(
                "Nothing in it repeats often enough to be a step, so all of it counts as one, start-up included. Record for longer, or put an NVTX range around each step.",
            ),
            (true, true) => Some(
                "The recording ended at its limit of 2 million events. To see later steps, use --skip.",
            ),
            (true, false) => None,
        };
    }
    let has_host = trace
        .events
        .values()
        .any(|[operators, functions, _]| operators + functions > 0);
    match (trace.marks_steps(), has_host) {
        (true, true) => None,
        (true, false) => Some(
            "The trace has no CPU activity, so a slow loader cannot be seen. Record it with ProfilerActivity.CPU too.",
        ),
        (false, false) => Some(
            "The trace has no CPU activity, so all of it counts as one step, and a slow loader \
             cannot be seen. Record it with ProfilerActivity.CPU too.",
        ),
        (false, true) => Some(
            "The trace marks no steps, and none could be found, so all of it counts as \
             one. To mark them, give the profiler a schedule, and call profiler.step().",
        ),
    }
}
