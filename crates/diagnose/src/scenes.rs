//! What was running during a stretch of the host's time, on whichever thread held it up.

use crate::program::Program;
use crate::samples::Sample;
use crate::trace::{Activity, Interval, Scope, Trace};
use serde::Serialize;

/// A shorter operator explains no pause.
const LONG_OPERATOR: f64 = 500.0;
const WAITING_FOR_A_THREAD: [&str; 2] = ["threading.py", "queue.py"];

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Whose {
    /// A thread that launches kernels.
    #[default]
    Launcher,
    GilHolder,
    /// A thread that the launching one waits for.
    AwaitedThread,
    LoaderWorker,
    /// Nothing was sampled, so the stack is that of the next CUDA call.
    NextCall,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scene {
    pub stack: Option<u32>,
    pub whose: Whose,
    /// Its name, or the garbage collector's.
    pub operator: Option<u32>,
}

pub struct Scenes<'a> {
    trace: &'a Trace,
    launchers: Vec<u32>,
    others: Vec<u32>,
    /// In order, and none within another.
    operators: Vec<&'a Scope>,
}

impl<'a> Scenes<'a> {
    pub fn of(program: &Program<'a>) -> Self {
        let trace = program.trace;
        // The collector holds the GIL, so it stops every thread.
        let counts = |scope: &&Scope| match scope.activity {
            Activity::Operator => {
                scope.time.len() >= LONG_OPERATOR
                    && program.threads.contains(&scope.thread)
            }
            other => other == Activity::Collecting,
        };
        let mut operators = Vec::from_iter(trace.scopes.iter().filter(counts));
        operators.dedup_by(|inner, outer| inner.time.end <= outer.time.end);
        let (launchers, others) = trace
            .samples
            .by_thread
            .keys()
            .partition(|thread| program.threads.contains(thread));
        Self { trace, launchers, others, operators }
    }

    /// In order. Autograd's thread runs no Python, so its stack is that of the thread which waits for it.
    pub fn over(&self, thread: u32, time: Interval) -> Vec<(Interval, Scene)> {
        let touching = |&thread: &u32| {
            Some(self.trace.samples.touching(thread, time))
                .filter(|all| !all.is_empty())
        };
        let sampled = std::iter::once(&thread).chain(&self.launchers);
        let (thread, samples) = sampled
            .filter_map(|one| Some((*one, touching(one)?)))
            .next()
            .unwrap_or((thread, &[]));
        let (mut all, mut start) = (Vec::new(), time.start);
        for at in 0..samples.len().max(1) {
            let end = samples.get(at + 1).map_or(time.end, |next| {
                (samples[at].time.end + next.time.start) / 2.0
            });
            self.add(thread, Interval { start, end }, samples.get(at), &mut all);
            start = end;
        }
        all.retain(|(time, _)| time.len() > 0.0);
        all
    }

    fn add(
        &self,
        thread: u32,
        mut time: Interval,
        sample: Option<&Sample>,
        all: &mut Vec<(Interval, Scene)>,
    ) {
        let own = Scene {
            stack: sample.map(|one| one.stack).filter(|&stack| {
                // A native sample that is deep within a library names no line.
                let mut frames = self.trace.stacks.frames(stack);
                frames.any(|frame| !frame.is_library || frame.file.ends_with(".py"))
            }),
            ..Scene::default()
        };
        let outside = |time| {
            (
                time,
                sample
                    .filter(|one| one.is_asleep && !one.has_gil)
                    .and_then(|one| self.other_thread(one, time))
                    .unwrap_or(own),
            )
        };
        let later = &self.operators
            [self.operators.partition_point(|scope| scope.time.end <= time.start)..];
        for scope in later {
            let Some(inside) = scope.time.within(time) else { break };
            // An operator, too, can need the GIL.
            let held = Some(outside(inside)).filter(|(_, scene)| {
                scene.whose == Whose::GilHolder
                    && scope.thread == thread
                    && scope.activity == Activity::Operator
            });
            all.extend([
                outside(Interval { end: inside.start, ..time }),
                held.unwrap_or((inside, Scene { operator: Some(scope.name), ..own })),
            ]);
            time.start = inside.end;
        }
        all.push(outside(time));
    }

    /// The thread that ran for most of the time for which this one slept.
    fn other_thread(&self, sleeper: &Sample, time: Interval) -> Option<Scene> {
        let Trace { samples, stacks, .. } = self.trace;
        let innermost = stacks.frames(sleeper.stack).next()?;
        let is_awaited = innermost.is_library
            && WAITING_FOR_A_THREAD.iter().any(|file| innermost.file.ends_with(file));
        let touching =
            self.others.iter().flat_map(|&thread| samples.touching(thread, time));
        let running = Vec::from_iter(
            touching
                .filter(|one| one.has_gil || is_awaited)
                .map(|one| (samples.weight(one, time), one.stack)),
        );
        let total: f64 = running.iter().map(|(weight, _)| weight).sum();
        let (_, stack) = running
            .into_iter()
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .filter(|_| total >= samples.weight(sleeper, time) / 2.0)?;
        Some(Scene {
            stack: Some(stack),
            whose: if is_awaited { Whose::AwaitedThread } else { Whose::GilHolder },
            ..Scene::default()
        })
    }
}
