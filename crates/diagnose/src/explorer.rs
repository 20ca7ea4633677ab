//! The data of the page's timeline, which one can point at, pan and zoom. `explorer.js` draws it.

use crate::picture::{CULPRIT_LANE, culprit_bars, on_host, role_of};
use crate::program::Program;
use crate::replay::Change;
use crate::scenes::{Scene, Scenes, Whose};
use crate::shares::longest;
use crate::trace::{Interval, Kind, Trace};
use inflight_report::recording::{HOST_LANE, Role};
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};

/// It shows so many of the GPU's jobs, around its longest gap.
const MOST_JOBS: usize = 4000;
const MOST_STREAMS: usize = 6;

/// Its start and length in microseconds, and its place among the kinds.
type Bar = (f32, f32, usize);

#[derive(Default, Serialize)]
pub struct Timeline {
    lanes: Vec<(String, Vec<Bar>)>,
    /// Each a name and a colour.
    kinds: Vec<(String, Role)>,
    /// Where each step begins.
    steps: Vec<f32>,
    /// The start and length of the longest gap between kernels.
    gap: [f32; 2],
    length: f32,
}

fn name_of(trace: &Trace, scene: Scene) -> String {
    let own = scene.stack.and_then(|stack| trace.stacks.own(stack));
    let mut parts = Vec::from_iter(
        own.and_then(|own| own.source.clone())
            .into_iter()
            .chain(own.map(ToString::to_string)),
    );
    parts.extend(
        scene
            .stack
            .and_then(|stack| trace.stacks.inside(stack).next())
            .map(|frame| format!("inside {frame}")),
    );
    parts.extend(scene.operator.map(|name| trace.name(name).into()));
    parts.extend((scene.whose != Whose::Launcher).then(|| "on another thread".into()));
    if parts.is_empty() { "Python, and launches".into() } else { parts.join("\n") }
}

impl Timeline {
    pub fn of(
        program: &Program,
        scenes: &Scenes,
        steps: &[Interval],
        culprit: Option<&Change>,
    ) -> Self {
        let (trace, Some((first, last))) =
            (program.trace, steps.first().zip(steps.last()))
        else {
            return Self::default();
        };
        let (whole, jobs) =
            (Interval { start: first.start, end: last.end }, &program.jobs);
        let gap = longest(&whole.without(&program.running(&|work| work.computes())));
        let middle = jobs.partition_point(|job| job.work.time.start < gap.end);
        let from = middle
            .saturating_sub(MOST_JOBS / 2)
            .min(jobs.len().saturating_sub(MOST_JOBS));
        let start = if from == 0 { whole.start } else { jobs[from].work.time.start };
        let end =
            jobs.get(from + MOST_JOBS).map_or(whole.end, |job| job.work.time.start);
        let shown = Interval { start, end }.within(whole).unwrap_or(whole);
        let placed = |time: Interval| {
            [time.start - shown.start, time.len()]
                .map(|us| ((us * 10.0).round() / 10.0) as f32)
        };

        let (mut kinds, mut known) = (Vec::new(), HashMap::new());
        let mut bar = |time: Interval, role: Role, name: &dyn Fn() -> String| {
            let ([start, length], name) = (placed(time.within(shown)?), name());
            let kind = *known.entry((name.clone(), role as u8)).or_insert_with(|| {
                kinds.push((name, role));
                kinds.len() - 1
            });
            Some((start, length, kind))
        };
        let main = jobs
            .iter()
            .rev()
            .find_map(|job| job.call.filter(|_| job.work.kind == Kind::Kernel))
            .map_or(0, |call| call.thread);
        let mut running = scenes.over(main, shown);
        running.dedup_by(|next, last| {
            (next.1 == last.1).then(|| last.0.end = next.0.end).is_some()
        });
        // A long trace keeps only its longer stretches.
        let least = if running.len() > MOST_JOBS {
            shown.len() / MOST_JOBS as f64
        } else {
            0.0
        };
        let running = running.into_iter().filter(|(time, _)| time.len() >= least);
        let mut lanes = vec![(
            HOST_LANE.to_owned(),
            Vec::from_iter(running.filter_map(|(time, scene)| {
                bar(time, Role::Host, &|| name_of(trace, scene))
            })),
        )];
        let held =
            program.moments.iter().filter_map(|(_, moment)| on_host(program, moment));
        lanes.push((
            "its waits".into(),
            held.filter_map(|(call, role, time)| bar(time, role, &|| call.into()))
                .collect(),
        ));
        let mut streams = BTreeMap::<u32, Vec<Bar>>::new();
        for work in jobs.iter().map(|job| job.work) {
            let name = || match work.kind {
                Kind::Kernel => {
                    trace.kernels.get(work.kernel as usize).cloned().unwrap_or_default()
                }
                Kind::Copy(direction, memory) => format!(
                    "{direction:?}, {memory:?}, {} bytes",
                    work.bytes.unwrap_or(0)
                )
                .to_lowercase(),
                Kind::Fill => "fill".into(),
            };
            streams.entry(work.stream).or_default().extend(bar(
                work.time,
                role_of(work),
                &name,
            ));
        }
        let mut streams = Vec::from_iter(streams);
        streams.sort_by_key(|(_, bars)| std::cmp::Reverse(bars.len()));
        lanes.extend(
            streams
                .into_iter()
                .take(MOST_STREAMS)
                .map(|(stream, bars)| (format!("stream {stream}"), bars)),
        );
        let marked = culprit.map_or(Vec::new(), |change| culprit_bars(program, change));
        lanes.push((
            CULPRIT_LANE.into(),
            marked
                .into_iter()
                .filter_map(|(role, time)| {
                    bar(time, role, &|| "What the first fix takes out".into())
                })
                .collect(),
        ));
        lanes.retain(|(_, bars)| !bars.is_empty());
        let steps =
            steps.iter().filter(|step| (shown.start..shown.end).contains(&step.start));
        Self {
            lanes,
            kinds,
            steps: steps.map(|&step| placed(step)[0]).collect(),
            gap: placed(gap),
            length: shown.len() as f32,
        }
    }
}
