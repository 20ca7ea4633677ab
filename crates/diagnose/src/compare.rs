//! What changed from one diagnosis to another, and whether that is more than the noise.

use crate::phases::Name;
use crate::present::{kernel_name, time};
use crate::{Diagnosis, Finding, WORTH_FIXING};
use inflight_report::render::table::Table;
use inflight_report::render::{printable, terminal, units};
use serde::Serialize;

/// Neighbouring steps are alike, so the error of their mean comes from so many blocks of them.
const BLOCKS: usize = 5;
/// Student's t for 95%, by the degrees of freedom.
const T: [f64; BLOCKS - 1] = [12.71, 4.3, 3.18, 2.78];
/// Two processes differ by this share of a step, which neither's own steps can show.
const BETWEEN_RUNS: f64 = 0.02;
const MOST_KERNELS: usize = 3;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Faster,
    Slower,
    WithinNoise,
    /// One has a single step, so the noise is not known.
    Undecided,
}

/// `docs/compare.md` describes each field. Each pair is of before and after.
#[derive(Serialize)]
pub struct Comparison {
    pub verdict: Verdict,
    pub step_us: [f64; 2],
    pub steps: [usize; 2],
    pub change_percent: f64,
    pub noise_us: Option<f64>,
    pub promised_us: Option<f64>,
    pub gained_us: f64,
    pub phases: Vec<Changed<Name>>,
    pub findings: Vec<ChangedFinding>,
    pub kernels: Vec<Changed<String>>,
    pub warnings: Vec<String>,
}

/// Its part of the mean step.
#[derive(Serialize)]
pub struct Changed<T> {
    pub name: T,
    pub us: [f64; 2],
}

#[derive(Serialize)]
pub struct ChangedFinding {
    pub id: &'static str,
    pub kind: Option<&'static str>,
    pub title: &'static str,
    pub phase: Name,
    pub line: Option<String>,
    pub saves_us: [f64; 2],
}

fn mean(all: &[f64]) -> f64 {
    all.iter().sum::<f64>() / all.len() as f64
}

/// Half the width of the 95% interval of the mean.
fn error_of_mean(lengths: &[f64]) -> Option<f64> {
    let count = lengths.len().min(BLOCKS);
    let t = T.get(count.checked_sub(2)?)?;
    let means = Vec::from_iter((0..count).map(|at| {
        mean(&lengths[at * lengths.len() / count..(at + 1) * lengths.len() / count])
    }));
    let middle = mean(&means);
    Some(
        t * (means.iter().map(|one| (one - middle).powi(2)).sum::<f64>()
            / (count * (count - 1)) as f64)
            .sqrt(),
    )
}

/// One long step widens an interval, but leaves no doubt if every step of one run beats every step of the other.
/// The difference of the means is then in doubt by no more than this.
fn overlap(slower: &[f64], faster: &[f64]) -> f64 {
    let gap = slower.iter().copied().fold(f64::INFINITY, f64::min)
        - faster.iter().copied().fold(0.0, f64::max);
    match gap > 0.0 && slower.len().min(faster.len()) >= 4 {
        true => mean(slower) - mean(faster) - gap,
        false => f64::INFINITY,
    }
}

/// Runs of one job have their evaluations and checkpoints at the same steps, which is no noise.
/// So if they are as long, their steps are paired. That is from the end, since start-up varies.
fn noise(before: &[f64], after: &[f64]) -> Option<f64> {
    let apart = error_of_mean(before)?.hypot(error_of_mean(after)?);
    let apart = apart.min(overlap(before, after).min(overlap(after, before)));
    if 10 * before.len().abs_diff(after.len()) > before.len() {
        return Some(apart);
    }
    let gains =
        Vec::from_iter(before.iter().rev().zip(after.iter().rev()).map(|(a, b)| a - b));
    let unpaired = (mean(before) - mean(after) - mean(&gains)).abs();
    Some(apart.min(error_of_mean(&gains)? + unpaired))
}

fn paired<K: PartialEq + Clone, T>(
    both: [&[T]; 2],
    key: impl Fn(&T) -> K,
) -> Vec<(&T, [Option<&T>; 2])> {
    let mut all = Vec::<(&T, _)>::new();
    for one in both.into_iter().flatten() {
        if all.iter().all(|(earlier, _)| key(earlier) != key(one)) {
            all.push((
                one,
                both.map(|side| side.iter().find(|other| key(other) == key(one))),
            ));
        }
    }
    all
}

impl Comparison {
    pub fn of(both @ [before, after]: [&Diagnosis; 2]) -> Self {
        let (step_us, steps) = (both.map(|one| one.step_us), both.map(|one| one.steps));
        let (gained_us, longer) =
            (before.step_us - after.step_us, before.step_us.max(after.step_us));
        let noise_us = noise(&before.lengths, &after.lengths)
            .map(|us| us.max(BETWEEN_RUNS * longer));
        // An edit moves the lines, but seldom the function.
        let identity = |one: &Finding| {
            (
                one.id,
                one.kind,
                one.sites
                    .first()
                    .and_then(|site| site.place.as_ref())
                    .filter(|_| one.id == "host_work")
                    .map(|place| place.function.clone()),
            )
        };
        let findings = paired(both.map(|one| &one.findings[..]), identity)
            .into_iter()
            .map(|(first, pair)| {
                let place = pair[1]
                    .unwrap_or(first)
                    .sites
                    .first()
                    .and_then(|site| site.place.as_ref());
                let line = place.map(|place| {
                    place.source.iter().fold(place.to_string(), |line, source| {
                        format!("{line} (`{source}`)")
                    })
                });
                ChangedFinding {
                    id: first.id,
                    kind: first.kind,
                    title: first.title,
                    phase: first.phase,
                    line,
                    saves_us: pair.map(|one| one.map_or(0.0, |one| one.saves_us)),
                }
            });
        let mut findings = Vec::from_iter(findings.filter(|one| {
            one.saves_us.iter().any(|&us| us >= WORTH_FIXING / 2.0 * longer)
        }));
        findings.sort_by(|a, b| {
            (b.saves_us[0] - b.saves_us[1])
                .abs()
                .total_cmp(&(a.saves_us[0] - a.saves_us[1]).abs())
        });
        // Savings do not add up, so the promise is that of the first finding which has gone.
        // A later one that has gone from a slower run is only hidden.
        let is_gone = |one: &&Finding| {
            after.findings.iter().all(|other| {
                identity(other) != identity(one) || other.saves_us < one.saves_us / 2.0
            })
        };
        let promised = before
            .findings
            .iter()
            .take(if gained_us > 0.0 { usize::MAX } else { 1 })
            .find(is_gone);
        let phases =
            paired(both.map(|one| &one.phases[..]), |one| one.name).into_iter();
        let phases = phases.map(|(first, pair)| Changed {
            name: first.name,
            us: [0, 1]
                .map(|at| pair[at].map_or(0.0, |one| one.us / steps[at].max(1) as f64)),
        });
        let kernels = paired(both.map(|one| &one.kernels[..]), |one| one.name.clone())
            .into_iter();
        let kernels = kernels.map(|(first, pair)| Changed {
            name: first.name.clone(),
            us: pair.map(|one| one.map_or(0.0, |one| one.us)),
        });
        let has_changed = |us: [f64; 2]| (us[0] - us[1]).abs() >= BETWEEN_RUNS * longer;
        let mut kernels = Vec::from_iter(kernels.filter(|one| {
            has_changed(one.us) && has_changed(both.map(|one| one.step.kernels_us))
        }));
        kernels.sort_by(|a, b| {
            (b.us[0] - b.us[1]).abs().total_cmp(&(a.us[0] - a.us[1]).abs())
        });
        kernels.truncate(MOST_KERNELS);
        let warnings = [
            (
                !before.kernels.is_empty()
                    && before.kernels.iter().all(|one| {
                        after.kernels.iter().all(|other| other.name != one.name)
                    }),
                "They share none of their costliest kernels, so they may be different programs.",
            ),
            (before.gpu != after.gpu, "They ran on different models of GPU."),
            (
                before.is_recorded != after.is_recorded,
                "Only one is from torch.profiler, which slows the host more.",
            ),
            (
                steps[0].max(steps[1]) > 2 * steps[0].min(steps[1]),
                "One has over twice the steps of the other. If the runs were as long, their steps are not the same thing: put an NVTX range around each.",
            ),
        ];
        Self {
            verdict: match noise_us {
                None => Verdict::Undecided,
                Some(noise) if gained_us.abs() <= noise => Verdict::WithinNoise,
                _ if gained_us > 0.0 => Verdict::Faster,
                _ => Verdict::Slower,
            },
            step_us,
            steps,
            change_percent: -100.0 * gained_us / before.step_us.max(f64::MIN_POSITIVE),
            noise_us,
            promised_us: promised.map(|one| one.saves_us),
            gained_us,
            phases: phases.collect(),
            kernels,
            findings,
            warnings: warnings
                .into_iter()
                .filter(|(holds, _)| *holds)
                .map(|(_, words)| words.into())
                .collect(),
        }
    }

    fn summary(&self) -> String {
        let ([before, after], share) =
            (self.step_us.map(time), units::percent(self.change_percent.abs() / 100.0));
        let direction = if self.gained_us > 0.0 { "shorter" } else { "longer" };
        let mut words = format!(
            "A step went from {before} to {after}, which is {share} {direction}. "
        );
        words += &match (self.verdict, self.noise_us.map(time)) {
            (Verdict::WithinNoise, Some(noise)) => format!(
                "That is within the noise, of {noise}. Longer runs would tell them apart better."
            ),
            (_, Some(noise)) => format!("That is more than the noise, of {noise}."),
            (_, None) => {
                "One of them has a single step, so the noise is not known.".into()
            }
        };
        words.extend(self.promised_us.map(|promised| {
            format!(
                " The diagnosis promised {} a step, and {} was {}.",
                time(promised),
                time(self.gained_us.abs()),
                if self.gained_us < 0.0 { "lost" } else { "gained" }
            )
        }));
        self.warnings.iter().fold(words, |words, warning| format!("{words} {warning}"))
    }

    pub fn text(&self) -> String {
        let table = |head: &str, rows: Vec<(String, [f64; 2])>| {
            let rows = rows
                .into_iter()
                .map(|(name, us)| [vec![name], us.map(time).into()].concat());
            format!(
                "\n{}",
                terminal::table(&Table {
                    head: [head, "before", "after"].map(String::from).into(),
                    rows: rows.collect()
                })
            )
        };
        let mut text = terminal::paragraph(&self.summary(), "", "");
        text.extend((self.phases.len() > 1).then(|| {
            table(
                "Of a mean step",
                self.phases
                    .iter()
                    .map(|one| (one.name.words().into(), one.us))
                    .collect(),
            )
        }));
        for finding in &self.findings {
            let [before, after] = finding.saves_us.map(time);
            let (state, cost) = match finding.saves_us {
                [_, 0.0] => ("No longer costs", format!("It cost {before} a step")),
                [0.0, _] => ("New", format!("It costs {after} a step")),
                _ => {
                    ("Still costs", format!("It cost {before} a step, and now {after}"))
                }
            };
            let phase = if self.phases.len() > 1 {
                format!(", mostly in {}", finding.phase.words())
            } else {
                String::new()
            };
            text += &format!(
                "\n{}",
                terminal::paragraph(
                    &format!("{state}: {}. {cost}{phase}.", finding.title),
                    "",
                    "   "
                )
            );
            text.extend(
                finding.line.iter().map(|line| format!("       {}\n", printable(line))),
            );
        }
        text.extend((!self.kernels.is_empty()).then(|| {
            table(
                "Kernel",
                self.kernels
                    .iter()
                    .map(|one| (kernel_name(&one.name), one.us))
                    .collect(),
            )
        }));
        text
    }
}

#[test]
fn the_interval_holds_the_true_mean_about_nineteen_times_in_twenty() {
    let mut random = fastrand::Rng::with_seed(1);
    let held = (0..2000).filter(|_| {
        let lengths = Vec::from_iter((0..random.usize(20..200)).map(|_| random.f64()));
        (lengths.iter().sum::<f64>() / lengths.len() as f64 - 0.5).abs()
            <= error_of_mean(&lengths).unwrap()
    });
    assert!((1860..1940).contains(&held.count()));
    assert_eq!(error_of_mean(&[1.0]), None);
}

#[test]
fn a_pause_that_both_runs_have_is_no_noise() {
    let job =
        |step| Vec::from_iter((0..100).map(|at| if at == 30 { 900.0 } else { step }));
    assert!(noise(&job(10.0), &job(9.0)).unwrap() < 0.1);
    assert!(noise(&job(10.0), &job(9.0)[..50]).unwrap() > 10.0);
}

#[test]
fn one_long_step_does_not_hide_that_every_step_is_longer() {
    let (before, after) = ([95.0; 5], [145.0, 146.0, 400.0, 145.0, 147.0]);
    assert!(noise(&before, &after).unwrap() < mean(&after) - mean(&before));
}
