//! From a profiler's trace to what slows a step, and what each fix would save. It needs no GPU.

mod causes;
mod events;
mod evidence;
mod limits;
mod picture;
pub mod present;
mod program;
mod read;
mod replay;
mod trace;

pub use limits::{MOST_BYTES, TOO_LARGE};
pub use picture::CULPRIT_LANE;
pub use read::FROM_NSIGHT;

use causes::CAUSES;
use evidence::{Copies, Evidence};
use inflight_report::recording::Recording;
use program::Program;
use replay::{Change, Host};
use serde::Serialize;
use std::collections::BTreeSet;
use std::io::BufRead;
use trace::{Activity, Interval, Kind, Trace};

/// The shares of a step that a finding must save to be the cause, and to be listed.
const WORTH_FIXING: f64 = 0.05;
const WORTH_NAMING: f64 = 0.01;
/// The profiler's share is only an estimate, so it may not explain away this much of a step.
const TOO_PLAIN: f64 = 0.1;
const NO_CAUSE: &str = "none";

/// Of one GPU. `docs/diagnose.md` describes each field.
#[derive(Serialize)]
pub struct Diagnosis {
    pub cause: &'static str,
    pub device: u32,
    pub gpu: Option<String>,
    pub steps: usize,
    pub step_us: f64,
    pub untraced_step_us: f64,
    pub kernel_us: f64,
    pub step: Shares,
    pub fixed_step_us: f64,
    pub copies: Vec<Copies>,
    pub findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_devices: Vec<Diagnosis>,
    #[serde(skip)]
    pub figures: Recording,
    /// What the trace was recorded without.
    #[serde(skip)]
    lacks: Option<&'static str>,
}

/// Where the typical step goes. These add up to it.
#[derive(Serialize)]
pub struct Shares {
    pub kernels_us: f64,
    pub exposed_copies_us: f64,
    pub device_copies_us: f64,
    pub explained_idle_us: f64,
    pub unexplained_idle_us: f64,
}

#[derive(Serialize)]
pub struct Finding {
    pub id: &'static str,
    pub saves_us: f64,
    pub untraced_step_us: f64,
    pub title: &'static str,
    pub evidence: Evidence,
    pub remedy: &'static str,
    pub chapter: &'static str,
    /// The place of an earlier finding that has all of this one's copies.
    #[serde(skip)]
    part_of: Option<usize>,
}

/// Of the GPU that ran kernels for longest, with the others inside it. An error completes
/// the sentence "cannot diagnose FILE: ".
pub fn diagnose(mut file: impl BufRead) -> Result<Diagnosis, String> {
    of_trace(read::read(&mut file)?)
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
    let busiest = all.next().ok_or(
        "it has no GPU activity. Record it with torch.profiler.profile(activities=\
         [ProfilerActivity.CPU, ProfilerActivity.CUDA]), over steps that use the GPU",
    )?;
    Ok(Diagnosis { other_devices: all.collect(), ..busiest })
}

/// The step of median length: of two, the shorter, since disturbances only add.
fn typical(mut steps: Vec<Interval>) -> Interval {
    steps.sort_by(|a, b| a.len().total_cmp(&b.len()));
    let middle = steps.get(steps.len().saturating_sub(1) / 2);
    middle.copied().unwrap_or(Interval { start: 0.0, end: 0.0 })
}

fn of_device(trace: &Trace, device: u32) -> Diagnosis {
    let program = &Program::of(trace, device);
    let window = typical(replay::as_traced(program));
    let step_us = window.len();
    // Against a replay with no change, so that the replay's own errors cancel.
    let unchanged = replay::steps(program, &Change::default(), Host::Traced);
    let length = |steps: &[Interval]| typical(steps.to_vec()).len();
    let saving_on = |host: Host, change: &Change| {
        let link = evidence::link_time(program, change) / program.steps.len() as f64;
        let after = length(&replay::steps(program, change, host)).max(link);
        (length(&unchanged) - after).max(0.0).min(step_us)
    };
    let untraced = |change: &Change| step_us - saving_on(Host::Untraced, change);
    let untraced_step_us = untraced(&Change::default());
    // A host that the profiler has slowed can hide a fault, or make a harmless thing cost.
    let saving = |change: &Change| {
        let traced = saving_on(Host::Traced, change);
        let real = untraced_step_us - untraced(change);
        let counts = real > WORTH_NAMING * step_us || traced >= TOO_PLAIN * step_us;
        if counts { real.max(traced) } else { 0.0 }
    };

    let (mut found, mut together) = (Vec::new(), Change::default());
    for cause in &CAUSES {
        let change = cause.change(program);
        together.include(&change);
        found.push((saving(&change), cause, change));
    }
    found.retain(|(saves_us, ..)| *saves_us > WORTH_NAMING * step_us);
    found.sort_by(|a, b| b.0.total_cmp(&a.0));
    let culprit =
        found.first().filter(|(saves_us, ..)| *saves_us >= WORTH_FIXING * step_us);
    let saved = found.first().map_or(0.0, |first| first.0).max(saving(&together));

    let step = shares(program, window, saved);
    Diagnosis {
        cause: culprit.map_or(NO_CAUSE, |(_, cause, _)| cause.id),
        device,
        gpu: trace.gpus.get(&device).cloned(),
        steps: program.steps.len(),
        step_us,
        untraced_step_us,
        kernel_us: program.covered(Interval::ALWAYS, |work| work.kind == Kind::Kernel),
        figures: picture::draw(
            program,
            window,
            &step,
            culprit.map(|(.., change)| change),
        ),
        step,
        fixed_step_us: step_us - saved,
        copies: evidence::totals(program.jobs.iter().map(|job| job.work)),
        findings: Vec::from_iter(found.iter().enumerate().map(
            |(place, (saves_us, cause, change))| {
                Finding {
                    id: cause.id,
                    saves_us: *saves_us,
                    untraced_step_us: untraced(change),
                    title: cause.title,
                    evidence: Evidence::of(program, change),
                    remedy: cause.remedy,
                    chapter: cause.chapter,
                    part_of: found[..place]
                        .iter()
                        .position(|(.., earlier)| change.is_part_of(earlier)),
                }
            },
        )),
        other_devices: Vec::new(),
        lacks: lacks(trace),
    }
}

fn lacks(trace: &Trace) -> Option<&'static str> {
    if trace.scopes.is_empty() {
        return Some(
            "The trace has no CPU activity, so all of it counts as one step, and a slow loader \
             cannot be seen. Record it with ProfilerActivity.CPU too.",
        );
    }
    trace.scopes.iter().all(|scope| scope.activity != Activity::Step).then_some(
        "The trace marks no steps, so all of it counts as one. To mark them, give the \
         profiler a schedule, and call profiler.step().",
    )
}

fn shares(program: &Program, step: Interval, saved: f64) -> Shares {
    let kernels = program.covered(step, |work| work.kind == Kind::Kernel);
    let own = program.covered(step, |work| !work.crosses_the_link());
    let busy = program.covered(step, |_| true);
    let (exposed, idle) = ((busy - own).max(0.0), (step.len() - busy).max(0.0));
    let explained = (saved - exposed).max(0.0).min(idle);
    Shares {
        kernels_us: kernels,
        exposed_copies_us: exposed,
        device_copies_us: (own - kernels).max(0.0),
        explained_idle_us: explained,
        unexplained_idle_us: idle - explained,
    }
}
