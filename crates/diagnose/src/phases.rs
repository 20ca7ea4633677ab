//! Tells a job's training from its evaluation, its checkpoints and the starts of its epochs.

use crate::host_work::HostWork;
use crate::program::{Job, Program};
use crate::sites;
use crate::trace::{Interval, Kind};
use serde::Serialize;
use std::collections::HashSet;

/// A step with so many times the usual kernels holds other work too.
const LONGER: f64 = 1.25;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Name {
    Training,
    /// Of a loop that does not train.
    Steps,
    Evaluation,
    EpochStart,
    Checkpoint,
}

#[derive(Serialize)]
pub struct Phase {
    pub name: Name,
    /// How often it comes.
    pub count: usize,
    /// Both are over all the steady steps.
    pub us: f64,
    pub idle_us: f64,
}

pub struct Phases {
    usual: Name,
    /// On the host, with no time in two of them.
    others: Vec<(Name, Vec<Interval>)>,
}

impl Name {
    pub fn words(self) -> &'static str {
        match self {
            Self::Training => "training",
            Self::Steps => "ordinary steps",
            Self::Evaluation => "evaluation",
            Self::EpochStart => "starting epochs",
            Self::Checkpoint => "checkpoints",
        }
    }
}

/// A long step begins and ends as the usual one does. What lies between is evaluation, if it runs the same layers with no backward pass.
fn evaluation(step: &[&Job], usual: &[&Job]) -> Option<Interval> {
    let (module, thread) = (
        |job: &Job| job.call.map_or(0, |call| call.module),
        |job: &Job| job.call.map(|call| call.thread),
    );
    let is_alike = |(a, b): &(&&Job, &&Job)| {
        (a.work.kernel, module(a)) == (b.work.kernel, module(b))
    };
    let last = step.iter().rev().zip(usual.iter().rev()).take_while(is_alike).count();
    let first =
        step.iter().zip(usual).take(usual.len() - last).take_while(is_alike).count();
    let between = step.get(first..step.len() - last)?;
    let (modules, kernels) = (
        HashSet::<u32>::from_iter(usual.iter().map(|job| module(job))),
        HashSet::<u32>::from_iter(usual.iter().map(|job| job.work.kernel)),
    );
    let is_layer = |job: &&&Job| {
        if modules.len() > 1 {
            module(job) != 0
        } else {
            kernels.contains(&job.work.kernel)
        }
    };
    // Autograd has a thread of its own.
    let main = thread(usual.last()?);
    let backward =
        |jobs: &[&Job]| jobs.iter().filter(|job| thread(job) != main).count();
    (4 * between.iter().filter(is_layer).count() >= between.len()
        && backward(between) <= backward(usual))
    .then_some(Interval {
        start: between.first()?.queued,
        end: between.last()?.queued.next_up(),
    })
}

impl Phases {
    pub fn of(program: &Program, work: &[HostWork]) -> Self {
        let spans = |is_wanted: &dyn Fn(&crate::known::Known) -> bool| {
            Interval::union(
                work.iter()
                    .filter(|one| one.known.is_some_and(is_wanted))
                    .flat_map(|one| one.explained()),
            )
        };
        let (tuning, trains) = (
            spans(&|known| known.cause == "start_up"),
            !program.trace.optimizer_steps.is_empty(),
        );
        let mut kernels =
            Vec::from_iter(program.steady_jobs().map(|(_, job)| job).filter(|job| {
                job.work.kind == Kind::Kernel
                    && !Interval::any_holds(&tuning, job.queued)
            }));
        kernels.sort_by(|a, b| a.queued.total_cmp(&b.queued));
        let before = |time| kernels.partition_point(|job| job.queued < time);
        let mut steps =
            Vec::from_iter(program.steps[program.first_steady..].iter().map(|step| {
                &kernels[before(step.start)..before(step.end).max(before(step.start))]
            }));
        steps.sort_by_key(|step| step.len());
        let usual =
            steps.get(steps.len() / 2).copied().filter(|_| trains).unwrap_or_default();
        let long =
            steps.iter().filter(|step| step.len() as f64 > LONGER * usual.len() as f64);
        let all = [
            (Name::Checkpoint, spans(&|known| known.kind.ends_with("checkpoint"))),
            (
                Name::EpochStart,
                Interval::union(
                    [
                        spans(&|known| known.kind.starts_with("loader_")),
                        sites::first_batches(program),
                    ]
                    .concat(),
                ),
            ),
            (
                Name::Evaluation,
                Interval::union(long.filter_map(|step| evaluation(step, usual))),
            ),
        ];
        let mut taken = Vec::new();
        let others = all.map(|(name, spans)| {
            let own =
                Vec::from_iter(spans.iter().flat_map(|span| span.without(&taken)));
            taken = Interval::union(taken.iter().copied().chain(spans));
            (name, own)
        });
        Self {
            usual: if trains { Name::Training } else { Name::Steps },
            others: others
                .into_iter()
                .rev()
                .filter(|(_, spans)| !spans.is_empty())
                .collect(),
        }
    }

    /// The one that holds most of these stretches of the host's time.
    pub fn holding(&self, times: &[Interval]) -> Name {
        let shares = Vec::from_iter(self.others.iter().map(|(name, spans)| {
            (
                *name,
                times.iter().fold(0.0, |total, time| total + time.shared_with(spans)),
            )
        }));
        let rest =
            shares.iter().fold(Interval::total(times), |rest, (_, us)| rest - us);
        shares
            .into_iter()
            .chain([(self.usual, rest)])
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .map_or(self.usual, |(name, _)| name)
    }

    /// They add up to `steps`. Like a step, a phase begins only once the kernels before it have ended.
    pub fn totals(&self, program: &Program, steps: &[Interval]) -> Vec<Phase> {
        let mut ends = Vec::from_iter(
            program
                .jobs
                .iter()
                .filter(|job| job.work.kind == Kind::Kernel)
                .map(|job| (job.queued, job.work.time.end)),
        );
        ends.sort_by(|a, b| a.0.total_cmp(&b.0));
        (1..ends.len()).for_each(|at| ends[at].1 = ends[at].1.max(ends[at - 1].1));
        let queued = |time: f64| ends.partition_point(|(queued, _)| *queued < time);
        let caught_up = |time: f64| {
            ends[..queued(time)].last().map_or(time, |(_, end)| end.max(time))
        };
        let (busy, whole) =
            (program.running(&|_| true), Interval::union(steps.iter().copied()));
        let phase = |name, count, times: &[Interval]| {
            let us = Interval::total(times);
            Phase {
                name,
                count,
                us,
                idle_us: times
                    .iter()
                    .fold(us, |idle, time| idle - time.shared_with(&busy))
                    .max(0.0),
            }
        };
        let (mut all, mut taken) = (Vec::new(), Vec::new());
        for (name, spans) in &self.others {
            let late = spans.iter().map(|span| Interval {
                start: caught_up(span.start),
                end: caught_up(span.end),
            });
            let late = Vec::from_iter(late.filter_map(|span| {
                span.within(Interval {
                    start: whole.first()?.start,
                    end: whole.last()?.end,
                })
            }));
            let step = |span: &Interval| {
                program.steps.partition_point(|step| step.start <= span.start)
            };
            let mut within = Vec::from_iter(spans.iter().map(step));
            within.dedup();
            // One that is rare can reach into the next steps.
            let count = match 4 * within.len() > 3 * steps.len() {
                true => within.len(),
                false => within.chunk_by(|a, b| a + 1 == *b).count(),
            };
            all.push(phase(*name, count, &late));
            taken.extend(late);
        }
        let taken = Interval::union(taken);
        all.insert(
            0,
            phase(
                self.usual,
                steps.len(),
                &Vec::from_iter(whole.iter().flat_map(|time| time.without(&taken))),
            ),
        );
        all
    }
}
