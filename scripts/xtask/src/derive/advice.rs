//! Scores today's diagnosis on its lines, and on what came of following its advice.

use super::results::{count, figure, met, outputs, score};
use crate::stored::{self, ADVICE};
use inflight_report::recording::{FigureKind, Recording};
use std::path::Path;

pub fn derive(
    folder: &Path,
    raw: &Recording,
    shown: &mut Recording,
) -> Result<(), String> {
    let (mut lines, mut kept) = (Vec::new(), Vec::new());
    for (name, marked) in outputs(raw, "marked") {
        let trace = stored::read(folder, raw, &format!("{ADVICE}/{name}"))?;
        let found = inflight_diagnose::diagnose(&trace[..])
            .map_err(|cause| format!("{name}: {cause}"))?;
        let first = found.findings.first();
        let place = first.and_then(|first| first.sites.first()?.place.as_ref());
        let is_marked = place.is_some_and(|place| {
            let line = format!("{}:{}", place.file, place.line.unwrap_or(0));
            marked.split(' ').any(|marked| line.ends_with(marked))
        });
        let step = |when| {
            let name = format!("{name}/{when}");
            raw.values.iter().find(|one| one.name == name).map(|one| one.value)
        };
        // As shares, since the recorder slows the step, and may cut it at an inner loop.
        let gained = step("before")
            .zip(step("after"))
            .map(|(before, after)| 1.0 - after / before);
        let promised = first.map(|first| first.saves_us / found.step_us);
        let is_kept = gained
            .zip(promised)
            .is_some_and(|(gained, promised)| gained >= promised / 2.0);
        lines.push((name.replace('_', " "), is_marked));
        kept.push((name.replace('_', " "), is_kept));
    }
    shown.values.extend([
        count("score/loops", "Slow loops", lines.len()),
        count("score/lines", "Given the right line", met(&lines)),
        count("score/kept", "Gained half of what was promised", met(&kept)),
    ]);
    shown
        .claims
        .extend([score("right_line", &lines, 90), score("promise_is_kept", &kept, 80)]);
    shown.figures.push(figure("score", "Lines and promises", FigureKind::Values));
    Ok(())
}
