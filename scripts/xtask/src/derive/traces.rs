//! Scores today's diagnosis on the book's own traces, against the steps that were measured.

use super::results::{count, figure, score, time};
use crate::stored;
use inflight_diagnose::{Diagnosis, diagnose};
use inflight_report::recording::FigureKind::{Predictions, Timelines, Values};
use inflight_report::recording::{Recording, Role, Series, Timeline};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

const HEALTHY: &str = "healthy";

/// One loop, named `GROUP/FAULT+FAULT`: its steps with no profiler, and its trace's diagnosis.
struct Case<'a> {
    steps: &'a Series,
    found: Diagnosis,
}

/// Taking one of a loop's faults out.
struct Fix<'a> {
    fault: &'a str,
    measured: &'a Series,
    predicted_ns: f64,
}

impl<'a> Case<'a> {
    /// Those whose results were measured too.
    fn fixes(&self, recording: &'a Recording) -> impl Iterator<Item = Fix<'a>> {
        let (group, faults) = self.steps.name.rsplit_once('/').unwrap_or_default();
        faults.split('+').filter(|fault| *fault != HEALTHY).filter_map(move |fault| {
            let left =
                Vec::from_iter(faults.split('+').filter(|other| *other != fault))
                    .join("+");
            let left = if left.is_empty() { HEALTHY } else { &left };
            let finding =
                self.found.findings.iter().find(|finding| finding.id == fault);
            let after_us = finding.map_or(self.found.untraced_step_us, |finding| {
                finding.untraced_step_us
            });
            let measured = recording.series_named(&format!("{group}/{left}"))?;
            Some(Fix { fault, measured, predicted_ns: after_us * 1e3 })
        })
    }

    /// The step of median length, with no hint of the answer.
    fn timeline(&self, name: String, label: String) -> Timeline {
        let mut step =
            Timeline { name, label, ..self.found.figures.timelines[0].clone() };
        step.lanes.retain(|lane| lane != inflight_diagnose::CULPRIT_LANE);
        step.spans.retain(|span| step.lanes.contains(&span.lane));
        step
    }
}

pub fn derive(
    folder: &Path,
    recording: &Recording,
    shown: &mut Recording,
) -> Result<(), String> {
    let mut cases = Vec::new();
    for steps in &recording.series {
        let found = diagnose(&stored::read(folder, recording, &steps.name)?[..]);
        cases.push(Case {
            steps,
            found: found.map_err(|cause| format!("{}: {cause}", steps.name))?,
        });
    }
    let group = |prefix: &'static str| {
        cases.iter().filter(move |case| case.steps.name.starts_with(prefix))
    };
    for case in group("overlap/") {
        let label =
            case.steps.name["overlap/".len()..].replace('_', " memory, ") + " stream";
        shown
            .timelines
            .push(case.timeline(case.steps.name.replace("overlap", "cases"), label));
    }
    shown.figures.push(figure(
        "cases",
        "The four cases, as the profiler saw them",
        Timelines,
    ));
    for case in group("puzzle/") {
        let id = case.steps.name.replace('/', "_");
        shown
            .timelines
            .push(case.timeline(format!("{id}/step"), "A typical step".into()));
        shown.figures.push(figure(
            &id,
            "What is wrong with this loop, if anything?",
            Timelines,
        ));
    }
    tell_story(shown, recording, group("story/"));
    judge(shown, recording, group("planted/"));
    Ok(())
}

fn tell_story<'a>(
    shown: &mut Recording,
    recording: &'a Recording,
    cases: impl Iterator<Item = &'a Case<'a>>,
) {
    for (index, case) in cases.enumerate() {
        if index == 0 {
            shown.values.push(time(
                "fixes/before".into(),
                "As first written".into(),
                Role::Pageable,
                case.steps.median(),
            ));
        }
        for Fix { fault, measured, predicted_ns } in case.fixes(recording) {
            for (kind, role, value) in [
                ("predicted", Role::Waiting, predicted_ns),
                ("measured", Role::Pinned, measured.median()),
            ] {
                shown.values.push(time(
                    format!("fixes/{fault}/{kind}"),
                    format!("Then without {fault}, {kind}"),
                    role,
                    value,
                ));
            }
        }
    }
    shown.figures.push(figure("fixes", "A step of ResNet-18, a fix at a time", Values));
}

/// A loop's true cause is the fault whose removal was measured to save most, if that is 5%.
fn judge<'a>(
    shown: &mut Recording,
    recording: &'a Recording,
    cases: impl Iterator<Item = &'a Case<'a>>,
) {
    let (mut named, mut cleared, mut close) = (Vec::new(), Vec::new(), Vec::new());
    let (mut models, mut causes) = (BTreeSet::new(), BTreeMap::new());
    for case in cases {
        models.extend(case.steps.name.split('/').nth(1));
        let best = case
            .fixes(recording)
            .min_by(|a, b| a.measured.median().total_cmp(&b.measured.median()));
        let cause = best
            .as_ref()
            .filter(|fix| fix.measured.median() <= 0.95 * case.steps.median())
            .map_or("none", |fix| fix.fault);
        let outcome = |is_right| {
            (case.steps.name.replace("planted/", "").replace('/', " with "), is_right)
        };
        let is_right = case.found.cause == cause;
        named.push(outcome(is_right));
        let Some(Fix { fault, measured, predicted_ns }) = best else {
            cleared.push(outcome(is_right));
            continue;
        };
        // A fault that never costs 5% is never a test of finding it.
        causes.entry(fault).or_insert(0);
        *causes.entry(cause).or_insert(0) += 1;
        close.push(outcome((predicted_ns / measured.median() - 1.0).abs() <= 0.15));
        let name = case.steps.name.replace("planted", "accuracy");
        shown.series.push(measured.clone().named(&name, "Measured", Role::Host));
        shown.values.push(time(name, "Predicted".into(), Role::Host, predicted_ns));
    }
    for (cause, loops) in causes {
        let label = "Loops with planted faults whose true cause is this";
        shown.values.push(count(format!("true_cause/{cause}"), label, loops));
    }
    let title =
        format!("A step after its fix, for {}", Vec::from_iter(models).join(", "));
    shown.figures.push(figure("accuracy", &title, Predictions));
    for (id, outcomes, percent) in [
        ("right_cause", named, 90),
        ("healthy_cleared", cleared, 100),
        ("close_prediction", close, 80),
    ] {
        shown.values.push(count(
            id,
            "Loops that came out right",
            outcomes.iter().filter(|one| one.1).count(),
        ));
        shown.values.push(count(
            format!("{id}_of"),
            "Loops that were tried",
            outcomes.len(),
        ));
        shown.claims.push(score(id, &outcomes, percent));
    }
}
