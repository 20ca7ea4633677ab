//! The book's own traces. Their recording holds each loop's measured steps and each file's hash.
//! What the diagnosis makes of them is worked out on every build, so changing it needs no GPU.

use crate::scripts::RECORDER;
use inflight_diagnose::{Diagnosis, diagnose};
use inflight_report::recording::FigureKind::{Predictions, Timelines, Values};
use inflight_report::recording::{
    Basis, Claim, Figure, FigureKind, Recording, Role, Series, Timeline, Unit, Value,
    Verdict,
};
use sha2::{Digest, Sha256};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub const TRACES: &str = "traces";
/// The recordings that come with traces, each in a folder of its name.
pub const WITH_FILES: [&str; 2] = [TRACES, RECORDER];
const HEALTHY: &str = "healthy";

/// The recording that a trace belongs to.
pub fn owner(name: &str) -> &'static str {
    if name.starts_with(RECORDER) { RECORDER } else { TRACES }
}

/// Beside the recording.
pub fn path(name: &str) -> PathBuf {
    Path::new(owner(name)).join(format!("{}.json.gz", name.replace(['/', '\\'], "-")))
}

pub fn read(
    folder: &Path,
    recording: &Recording,
    name: &str,
) -> Result<Vec<u8>, String> {
    let file = path(name);
    let bytes = std::fs::read(folder.join(&file))
        .map_err(|error| format!("{} cannot be read: {error}", file.display()))?;
    let hash: String =
        Sha256::digest(&bytes).iter().map(|byte| format!("{byte:02x}")).collect();
    match recording.outputs.get(name) == Some(&hash) {
        true => Ok(bytes),
        false => Err(format!("{} is not the trace that was recorded", file.display())),
    }
}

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

/// The recording with its figures and claims, if it is that of the traces in `folder`.
pub fn diagnosed(folder: &Path, recording: Recording) -> Result<Recording, String> {
    if recording.example != TRACES {
        return Ok(recording);
    }
    let mut cases = Vec::new();
    for steps in &recording.series {
        let found = diagnose(&read(folder, &recording, &steps.name)?[..]);
        cases.push(Case {
            steps,
            found: found.map_err(|cause| format!("{}: {cause}", steps.name))?,
        });
    }
    let group = |prefix: &'static str| {
        cases.iter().filter(move |case| case.steps.name.starts_with(prefix))
    };
    let mut shown = recording.clone();
    for case in group("overlap/") {
        let label =
            case.steps.name["overlap/".len()..].replace('_', " memory, ") + " stream";
        shown
            .timelines
            .push(case.timeline(case.steps.name.replace("overlap", "cases"), label));
    }
    add_figure(
        &mut shown,
        "cases",
        "The four cases, as the profiler saw them",
        Timelines,
    );
    for case in group("puzzle/") {
        let id = case.steps.name.replace('/', "_");
        shown
            .timelines
            .push(case.timeline(format!("{id}/step"), "A typical step".into()));
        add_figure(
            &mut shown,
            &id,
            "What is wrong with this loop, if anything?",
            Timelines,
        );
    }
    tell_story(&mut shown, &recording, group("story/"));
    judge(&mut shown, &recording, group("planted/"));
    Ok(shown)
}

fn add_figure(shown: &mut Recording, id: &str, title: &str, kind: FigureKind) {
    shown.figures.push(Figure { id: id.into(), title: title.into(), kind, of: None });
}

fn time(name: String, label: String, role: Role, value: f64) -> Value {
    Value { name, label, role, value, unit: Unit::Nanoseconds }
}

fn count(name: String, label: &str, value: usize) -> Value {
    Value { unit: Unit::Count, ..time(name, label.into(), Role::Host, value as f64) }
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
    add_figure(shown, "fixes", "A step of ResNet-18, a fix at a time", Values);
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
        let is_right = case.found.cause == cause;
        named.push(is_right);
        let Some(Fix { fault, measured, predicted_ns }) = best else {
            cleared.push(is_right);
            continue;
        };
        // A fault that never costs 5% is never a test of finding it.
        causes.entry(fault).or_insert(0);
        *causes.entry(cause).or_insert(0) += 1;
        close.push((predicted_ns / measured.median() - 1.0).abs() <= 0.15);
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
    add_figure(shown, "accuracy", &title, Predictions);
    for (id, statement, outcomes, tenths) in [
        (
            "right_cause",
            "The diagnosis names the right cause for nine traces in ten",
            named,
            9,
        ),
        ("healthy_cleared", "It accuses no healthy loop", cleared, 10),
        (
            "close_prediction",
            "It predicts the step after the fix within 15%, eight times in ten",
            close,
            8,
        ),
    ] {
        let (good, all) =
            (outcomes.iter().filter(|good| **good).count(), outcomes.len());
        shown.values.push(count(id.into(), statement, good));
        shown.values.push(count(format!("{id}_of"), statement, all));
        let holds = all > 0 && 10 * good >= tenths * all;
        shown.claims.push(Claim {
            id: id.into(),
            statement: statement.into(),
            basis: Basis::Observed,
            source: None,
            verdict: if holds { Verdict::Holds } else { Verdict::Fails },
            evidence: format!("{good} of {all}"),
        });
    }
}
