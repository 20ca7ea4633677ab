//! The kernels that take the GPU's time, and what is known to shorten them.

use crate::known::{self, Facts, Seen};
use crate::program::{Job, Program};
use crate::scenes::Scene;
use crate::sites::{self, Site};
use crate::trace::Kind;
use inflight_report::render::{grouped, units};
use serde::Serialize;

const MOST_KERNELS: usize = 8;
/// Of the time of all kernels.
const WORTH_ADVICE: f64 = 0.25;

#[derive(Serialize)]
pub struct Kernel {
    pub name: String,
    /// Both are for the mean step.
    pub launches: f64,
    pub us: f64,
}

#[derive(Serialize)]
pub struct KernelAdvice {
    pub kind: &'static str,
    pub share: f64,
    pub remedy: String,
    pub sites: Vec<Site>,
}

fn time_of(jobs: &[&Job]) -> f64 {
    jobs.iter().fold(0.0, |total, job| total + job.work.time.len())
}

/// The costliest first.
pub fn busiest(program: &Program) -> (Vec<Kernel>, Vec<KernelAdvice>) {
    let (trace, steps) = (program.trace, program.steady_steps().max(1) as f64);
    let jobs = Vec::from_iter(
        program
            .steady_jobs()
            .map(|(_, job)| job)
            .filter(|job| job.work.kind == Kind::Kernel),
    );
    let named = grouped(jobs.iter().copied(), |job| job.work.kernel).into_iter();
    let mut all = Vec::from_iter(named.filter_map(|(number, jobs)| {
        Some((trace.kernels.get(number as usize)?, jobs))
    }));
    all.sort_by_cached_key(|(_, jobs)| std::cmp::Reverse((1e3 * time_of(jobs)) as u64));
    let marks = known::marks_of(program);
    let kinds = all.iter().take(8 * MOST_KERNELS).filter_map(|(name, jobs)| {
        let facts = Facts {
            kernel: Some(name),
            marks: marks.clone(),
            ..Facts::of(trace, Scene::default())
        };
        Some((facts.find(|known| known.seen == Seen::InKernels)?, jobs))
    });
    let advice = grouped(kinds, |(known, _)| known.kind).into_iter().filter_map(
        |(kind, alike)| {
            let (known, own) = (
                alike[0].0,
                Vec::from_iter(alike.iter().flat_map(|(_, jobs)| jobs.iter().copied())),
            );
            let share = Some(time_of(&own) / time_of(&jobs))
                .filter(|&share| share >= WORTH_ADVICE)?;
            let scenes = own.iter().filter_map(|job| {
                let stack = trace.stack_at(job.call?.thread, job.call?.time.start)?;
                Some((
                    Scene { stack: Some(stack), ..Scene::default() },
                    job.work.time.len(),
                ))
            });
            let remedy = format!(
                "Kernels that {} take {} of the time of all kernels. {}",
                known.title,
                units::percent(share),
                known.fix
            );
            Some(KernelAdvice {
                kind,
                share,
                remedy,
                sites: sites::of_scenes(trace, scenes, false),
            })
        },
    );
    let kernel = |(name, jobs): &(&String, Vec<&Job>)| Kernel {
        name: name.to_string(),
        launches: jobs.len() as f64 / steps,
        us: time_of(jobs) / steps,
    };
    (all.iter().take(MOST_KERNELS).map(kernel).collect(), advice.collect())
}
