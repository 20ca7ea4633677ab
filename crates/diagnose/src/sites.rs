//! The lines that a finding's cost lies at, each with its own cause if that is known.

use crate::causes::{Cause, Suspect};
use crate::evidence::on_the_host;
use crate::known::{self, Facts, Known, Mark, Seen};
use crate::program::{Job, Program};
use crate::replay::Change;
use crate::scenes::{Scene, Scenes, Whose};
use crate::stacks::Frame;
use crate::trace::{Activity, Interval, Trace};
use inflight_report::render::grouped;
use serde::Serialize;
use std::collections::BTreeMap;

const MOST_SITES: usize = 4;
const LEAST_SHARE: f64 = 0.08;
const MOST_INSIDE: usize = 3;
/// Idle time past this, after a call, is the host's own work and not the call's.
const LONGEST_GAP: f64 = 1000.0;
/// So many readbacks a step, or launches, at one line are a loop's.
const REPEATED: [f64; 2] = [8.0, 50.0];
/// As is only a line that has this share of the idle time between launches.
const LOOP_SHARE: f64 = 0.15;
/// Where Python's own library waits for a process or a thread, which says nothing of why.
const PLUMBING: [&str; 6] = [
    "subprocess.py",
    "threading.py",
    "queue.py",
    "selectors.py",
    "multiprocessing/",
    "concurrent/",
];
const TINY: u64 = 1024;

#[derive(Clone, Serialize)]
pub struct Site {
    /// The user's innermost frame, or else the innermost.
    pub place: Option<Frame>,
    /// A library's frames within that, innermost first.
    pub inside: Vec<Frame>,
    pub callers: Vec<Frame>,
    pub operator: Option<String>,
    pub whose: Whose,
    /// Of the finding's time.
    pub share: f64,
    #[serde(skip)]
    pub stack: Option<u32>,
    #[serde(skip)]
    pub known: Option<&'static Known>,
}

/// One call or sample, and the time that is put down to it.
struct Part<'a> {
    scene: Scene,
    us: f64,
    /// Its thread and time, if it is a call.
    call: Option<(u32, Interval)>,
    job: Option<&'a Job<'a>>,
}

impl Site {
    pub fn new(trace: &Trace, scene: Scene, share: f64) -> Self {
        let (stacks, stack) = (&trace.stacks, scene.stack);
        let mut inside = Vec::from_iter(
            stack.into_iter().flat_map(|stack| stacks.inside(stack)).cloned(),
        );
        let is_plumbing =
            |frame: &Frame| PLUMBING.iter().any(|file| frame.file.starts_with(file));
        inside
            .drain(..inside.iter().position(|frame| !is_plumbing(frame)).unwrap_or(0));
        // The outermost says what the user called.
        if inside.len() > MOST_INSIDE {
            inside.drain(MOST_INSIDE - 1..inside.len() - 1);
        }
        Self {
            place: stack.and_then(|stack| stacks.own(stack)).cloned(),
            inside,
            callers: stack
                .into_iter()
                .flat_map(|stack| stacks.callers(stack))
                .cloned()
                .collect(),
            operator: scene.operator.map(|name| trace.name(name).into()),
            whose: scene.whose,
            share,
            stack,
            known: None,
        }
    }
}

fn total(parts: &[&Part]) -> f64 {
    parts.iter().fold(0.0, |total, part| total + part.us)
}

/// By line, the costliest first, each with its costliest scene. One line of the user's can reach several of a library's calls.
fn ranked<'a, 'b>(
    trace: &Trace,
    parts: &'a [Part<'b>],
    by_library: bool,
) -> Vec<(Scene, f64, Vec<&'a Part<'b>>)> {
    let key = |part: &&Part| {
        let frames = |stack| {
            [
                trace.stacks.own(stack),
                trace.stacks.inside(stack).next().filter(|_| by_library),
            ]
        };
        (
            part.scene.stack.map(|stack| {
                frames(stack).map(|frame| frame.map(|frame| (&frame.file, frame.line)))
            }),
            part.scene.whose as u8,
        )
    };
    let whole = total(&Vec::from_iter(parts)).max(f64::MIN_POSITIVE);
    let mut all =
        Vec::from_iter(grouped(parts, key).into_iter().filter_map(|(_, own)| {
            let mut scenes = BTreeMap::new();
            own.iter()
                .for_each(|part| *scenes.entry(part.scene).or_insert(0.0) += part.us);
            let (scene, _) =
                scenes.into_iter().max_by(|a, b| f64::total_cmp(&a.1, &b.1))?;
            Some((scene, total(&own) / whole, own))
        }));
    all.sort_by(|a, b| b.1.total_cmp(&a.1));
    // A sample that is taken as the stack changes can lack its outer frames.
    let is_users = |scene: &Scene| {
        scene
            .stack
            .and_then(|stack| trace.stacks.own(stack))
            .is_some_and(|own| !own.is_library)
    };
    if all.first().is_some_and(|(scene, ..)| is_users(scene)) {
        all.retain(|(scene, ..)| is_users(scene));
    }
    let kept = all
        .iter()
        .skip(1)
        .take(MOST_SITES - 1)
        .take_while(|(_, share, _)| *share >= LEAST_SHARE)
        .count();
    all.truncate(kept + 1);
    all
}

pub fn of_scenes(
    trace: &Trace,
    scenes: impl IntoIterator<Item = (Scene, f64)>,
    by_library: bool,
) -> Vec<Site> {
    let parts = Vec::from_iter(scenes.into_iter().map(|(scene, us)| Part {
        scene,
        us,
        call: None,
        job: None,
    }));
    ranked(trace, &parts, by_library)
        .into_iter()
        .map(|(scene, share, _)| Site::new(trace, scene, share))
        .collect()
}

/// For each job, the time for which the GPU was idle before it.
fn gaps(program: &Program) -> Vec<f64> {
    let mut busy_until = program.jobs.first().map_or(0.0, |job| job.work.time.start);
    Vec::from_iter(program.jobs.iter().map(|job| {
        let gap = (job.work.time.start - busy_until).max(0.0);
        busy_until = busy_until.max(job.work.time.end);
        gap
    }))
}

/// The time in all the steady steps for which the GPU waited briefly, as for a launch.
pub fn short_gaps(program: &Program) -> f64 {
    let gaps = gaps(program);
    program.steady_jobs().map(|(at, _)| gaps[at]).filter(|&gap| gap < LONGEST_GAP).sum()
}

fn parts<'a>(
    program: &'a Program<'a>,
    scenes: &Scenes,
    suspect: Suspect,
    change: &Change,
) -> Vec<Part<'a>> {
    let (trace, gaps) = (program.trace, gaps(program));
    let of_call = |thread, time: Interval, us, job| Part {
        scene: Scene { stack: trace.stack_at(thread, time.start), ..Scene::default() },
        us,
        call: Some((thread, time)),
        job,
    };
    let jobs =
        program.steady_jobs().filter(|&(at, _)| change.launches || change.removes(at));
    let mut all = Vec::from_iter(jobs.filter_map(|(at, job)| {
        let us = if change.launches {
            if gaps[at] < LONGEST_GAP { gaps[at] } else { 0.0 }
        } else {
            job.work.time.len()
                + gaps.get(at + 1).map_or(0.0, |gap| gap.min(LONGEST_GAP))
        };
        job.call.map(|call| of_call(call.thread, call.time, us, Some(job)))
    }));
    // Not every call has a stack, so the next one that does stands for it.
    let mut next = None;
    for part in all.iter_mut().rev().filter(|_| trace.recorder.is_some()) {
        next = part.scene.stack.or(next);
        part.scene.stack = next;
    }
    if all.is_empty() {
        for (thread, time) in on_the_host(program, change) {
            let sampled = matches!(suspect, Suspect::Loading)
                .then(|| scenes.over(thread, time))
                .unwrap_or_default();
            let sampled = sampled.into_iter().filter(|(_, scene)| {
                scene.stack.is_some() && scene.whose == Whose::Launcher
            });
            let count = all.len();
            all.extend(sampled.map(|(own, scene)| Part {
                scene: Scene { operator: None, ..scene },
                ..of_call(thread, time, own.len(), None)
            }));
            all.extend(
                (all.len() == count).then(|| of_call(thread, time, time.len(), None)),
            );
        }
    }
    all
}

/// A loader that has run out is asked once more, so an epoch's first batch follows a call that gave none.
pub fn first_batches(program: &Program) -> Vec<Interval> {
    let mut queued = Vec::from_iter(program.jobs.iter().map(|job| job.queued));
    queued.sort_by(f64::total_cmp);
    let (loads, before) = (Vec::from_iter(program.busy(Activity::Loading)), |time| {
        queued.partition_point(|&other| other < time)
    });
    let is_first = |pair: &&[&crate::trace::Scope]| {
        before(pair[0].time.start) == before(pair[1].time.start)
    };
    let firsts =
        Vec::from_iter(loads.windows(2).filter(is_first).map(|pair| pair[1].time));
    if 3 * firsts.len() <= loads.len() { Interval::union(firsts) } else { Vec::new() }
}

fn marks(
    program: &Program,
    change: &Change,
    parts: &[&Part],
    share: f64,
) -> impl Iterator<Item = Mark> {
    let (jobs, steps) = (
        Vec::from_iter(parts.iter().filter_map(|part| part.job)),
        program.steady_steps() as f64,
    );
    let sources =
        grouped(jobs.iter().copied(), |job| job.call.map_or(0, |call| call.constant));
    let constant = sources.iter().filter(|(source, uploads)| {
        *source != 0 && uploads.len() as f64 >= 0.9 * steps
    });
    let link_time =
        |jobs: &[&Job]| jobs.iter().fold(0.0, |total, job| total + job.work.time.len());
    let firsts = if change.activities == [Activity::Loading] {
        first_batches(program)
    } else {
        Vec::new()
    };
    let waits_for_firsts = parts.iter().filter(|part| {
        part.call.is_some_and(|(_, time)| Interval::any_holds(&firsts, time.start))
    });
    let all = [
        (
            Mark::Repeated,
            jobs.len() as f64 >= REPEATED[usize::from(change.launches)] * steps
                && (!change.launches || share >= LOOP_SHARE),
        ),
        (
            Mark::Tiny,
            !jobs.is_empty()
                && jobs
                    .iter()
                    .all(|job| job.work.bytes.is_some_and(|bytes| bytes <= TINY)),
        ),
        (
            Mark::Constant,
            constant.map(|(_, uploads)| link_time(uploads)).sum::<f64>()
                > link_time(&jobs) / 2.0,
        ),
        (
            Mark::FirstBatch,
            waits_for_firsts.map(|part| part.us).sum::<f64>() > total(parts) / 2.0,
        ),
    ];
    all.into_iter().filter_map(|(mark, holds)| holds.then_some(mark))
}

/// For a general cause, by the calls that its change takes out.
pub fn of_calls(
    program: &Program,
    scenes: &Scenes,
    cause: &Cause,
    change: &Change,
) -> Vec<Site> {
    let (trace, parts, general) = (
        program.trace,
        parts(program, scenes, cause.suspect, change),
        known::marks_of(program),
    );
    let by_library = !change.launches && !matches!(cause.suspect, Suspect::Loading);
    let mut all = Vec::from_iter(ranked(trace, &parts, by_library).into_iter().map(
        |(mut scene, share, own)| {
            let costliest = own
                .iter()
                .filter(|part| part.scene == scene)
                .max_by(|a, b| a.us.total_cmp(&b.us));
            if let Some((thread, time)) =
                costliest.and_then(|part| part.call).filter(|_| !change.launches)
            {
                let mut around = change
                    .activities
                    .iter()
                    .chain([&Activity::Operator])
                    .rev()
                    .flat_map(|&activity| trace.around(thread, time, activity));
                scene.operator = around.next().map(|scope| scope.name);
            }
            let kernel = costliest
                .and_then(|part| part.job)
                .filter(|job| job.work.is_collective)
                .and_then(|job| trace.kernels.get(job.work.kernel as usize));
            let marks = general
                .iter()
                .copied()
                .chain(marks(program, change, &own, share))
                .collect();
            let facts = Facts {
                kernel: kernel.map(String::as_str),
                marks,
                ..Facts::of(trace, scene)
            };
            Site {
                known: facts.find(|known| {
                    known.seen == Seen::AtCalls && known.cause == cause.id
                }),
                ..Site::new(trace, scene, share)
            }
        },
    ));
    if matches!(cause.suspect, Suspect::Loading)
        && all.first().is_some_and(|site| {
            site.known.is_none_or(|known| known.kind != "first_batches")
        })
    {
        let busy =
            trace.samples.of_worker.iter().filter(|sample| {
                !sample.is_asleep && program.is_steady(sample.time.start)
            });
        let scenes = busy.map(|sample| {
            (
                Scene {
                    stack: Some(sample.stack),
                    whose: Whose::LoaderWorker,
                    ..Scene::default()
                },
                sample.time.len() + 10.0 * trace.samples.period,
            )
        });
        // A forked worker has its parent's frames too, below its own.
        let is_own = |(scene, _): &(Scene, f64)| {
            scene.stack.is_some_and(|stack| {
                trace.stacks.inside(stack).all(|frame| frame.function != "_worker_loop")
            })
        };
        all.extend(
            of_scenes(trace, scenes.filter(is_own), false)
                .into_iter()
                .take(2)
                .map(|site| Site { callers: Vec::new(), ..site }),
        );
    }
    all
}
