//! From a profiler's trace to what slows a step, and what each fix would save. It needs no GPU.
//!
//! [`diagnose`] reads one file, and [`Windows`] several of one process. What they read is a `Trace`,
//! whose [`Steps`] are found if it marks none. Each GPU's part becomes a `Program`, which is replayed
//! with a `Change` for each possible cause. The result is a [`Diagnosis`], with the step's [`Shares`]
//! and a [`Finding`] for each cause that costs time. Samples give each pause its `Scene`, and the tables in
//! `known/` name its cause. [`present`] and [`page`] show it, and [`compare`] sets it beside another.
//! [`Prices`] replays it without any calls that its user chooses.

mod causes;
pub mod compare;
mod events;
mod evidence;
mod explorer;
mod guards;
mod host_work;
mod kernels;
mod known;
mod limits;
pub mod page;
mod pauses;
mod phases;
mod picture;
pub mod present;
mod prices;
mod program;
mod ranking;
mod read;
mod remedies;
mod replay;
mod samples;
mod scenes;
mod shares;
mod sites;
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

use evidence::{Copies, Evidence};
use inflight_report::recording::Recording;
use inflight_wire::Framework;
use kernels::{Kernel, KernelAdvice};
use phases::{Phase, Phases};
use program::Program;
use ranking::{Candidate, Savings};
use remedies::Remedy;
use scenes::Scenes;
use serde::Serialize;
use sites::Site;
use std::collections::BTreeSet;
use std::io::BufRead;
use trace::{Kind, Recorder, Trace};

/// The share of a step that a finding must save to be the cause.
const WORTH_FIXING: f64 = 0.05;
const HOST_CHAPTER: &str = "slow.html#the-host-is-busy-with-something-else";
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
    pub phases: Vec<Phase>,
    pub kernels: Vec<Kernel>,
    pub kernel_advice: Vec<KernelAdvice>,
    pub why_unsampled: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_devices: Vec<Diagnosis>,
    #[serde(skip)]
    pub figures: Recording,
    #[serde(skip)]
    explorer: explorer::Timeline,
    /// The length of each steady step.
    #[serde(skip)]
    lengths: Vec<f64>,
    /// The same for the processes of one command. 0 for a profiler's file.
    #[serde(skip)]
    pub run: f64,
    #[serde(skip)]
    pub is_recorded: bool,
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
    /// The particular cause, if it is known.
    pub kind: Option<&'static str>,
    pub saves_us: f64,
    /// Over all the steady steps.
    pub saves_seconds: f64,
    pub phase: phases::Name,
    pub sites: Vec<Site>,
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
    let (savings, scenes) = (Savings::of(program, windows), Scenes::of(program));
    let work = host_work::find(program, &scenes);
    let ((found, saved), phases) = (savings.ranked(&work), Phases::of(program, &work));
    let culprit = found.first().filter(|one| one.saves_us >= WORTH_FIXING * step_us);
    let step = shares::shares(program, windows, saved);
    let waits = if found.is_empty() { Vec::new() } else { guards::waits(program) };
    let profiler = Recorder::default();
    let recorder = trace.recorder.as_ref().unwrap_or(&profiler);
    let [before_us, after_steps_us] =
        trace.left_out.unwrap_or([recorder.start_up_us, recorder.after_us]);
    let finding = |(place, one): (usize, &Candidate)| {
        let Candidate { cause, change, saves_us, .. } = one;
        let sites = match one.work {
            Some(work) => Vec::from_iter(
                sites::of_scenes(trace, work.scenes.clone(), work.known.is_none())
                    .into_iter()
                    .map(|site| Site { known: work.known, ..site }),
            ),
            None => sites::of_calls(program, &scenes, cause, change),
        };
        let known = sites.first().and_then(|site| site.known);
        let line = sites
            .first()
            .filter(|_| trace.recorder.is_some())
            .and_then(|site| trace.stacks.line(site.stack?));
        let chapter = if known.is_some_and(|known| known.seen != known::Seen::AtCalls) {
            HOST_CHAPTER
        } else {
            cause.chapter
        };
        Finding {
            id: cause.id,
            kind: known.map(|known| known.kind),
            saves_us: *saves_us,
            saves_seconds: saves_us * windows.len() as f64 / 1e6,
            phase: phases.holding(&Interval::union(
                evidence::on_the_host(program, change).map(|(_, time)| time),
            )),
            untraced_step_us: savings.untraced(change),
            title: known.map_or(cause.title, |known| known.title),
            remedy: Remedy::of(program, &waits, one, &sites),
            evidence: Evidence { line, ..Evidence::of(program, one) },
            chapter: match trace.framework() {
                Framework::PyTorch => chapter,
                _ => chapter.trim_end_matches("#in-pytorch"),
            },
            part_of: found[..place]
                .iter()
                .position(|earlier| change.is_part_of(&earlier.change)),
            sites,
        }
    };
    let (findings, (kernels, kernel_advice)) = (
        Vec::from_iter(found.iter().enumerate().map(finding)),
        kernels::busiest(program),
    );
    let labels = Vec::from_iter(
        found
            .iter()
            .zip(&findings)
            .filter(|(one, _)| one.work.is_some())
            .map(|(one, finding)| (finding.label(), &one.change.spans[..])),
    );
    Diagnosis {
        cause: culprit.map_or(NO_CAUSE, |one| one.cause.id),
        device,
        gpu: trace.gpus.get(&device).cloned(),
        steps: program.steady_steps(),
        step_us,
        worst_step_us: shares::longest(windows).len(),
        start_up_steps: program.first_steady,
        start_up_us: before_us + shares::mean(start_up) * start_up.len() as f64,
        after_steps_us,
        untraced_step_us: savings.untraced_step_us,
        kernel_us: Interval::total(&program.running(&|work| work.kind == Kind::Kernel)),
        figures: picture::draw(
            program,
            windows,
            &step,
            culprit.map(|one| &one.change),
            &labels,
        ),
        explorer: explorer::Timeline::of(
            program,
            &scenes,
            windows,
            culprit.map(|one| &one.change),
        ),
        lengths: windows.iter().map(|step| step.len()).collect(),
        run: recorder.run,
        is_recorded: trace.recorder.is_some(),
        step,
        fixed_step_us: step_us - saved,
        skipped_events: trace.skipped,
        dropped_records: recorder.dropped as u64,
        copies: evidence::totals(program.jobs.iter().map(|job| job.work)),
        findings,
        phases: phases.totals(program, windows),
        kernels,
        kernel_advice,
        why_unsampled: recorder.why_unsampled.clone(),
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
