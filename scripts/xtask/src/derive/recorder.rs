//! Scores today's diagnosis on the traces that the recorder made.

use super::results::{outputs, score};
use crate::stored::{self, RECORDER};
use inflight_report::recording::Recording;
use std::path::Path;

pub fn derive(
    folder: &Path,
    raw: &Recording,
    shown: &mut Recording,
) -> Result<(), String> {
    for group in ["rust", "jax", "pytorch"] {
        let (mut outcomes, prefix) = (Vec::new(), format!("causes/{group}"));
        for (name, causes) in outputs(raw, &prefix) {
            let trace =
                stored::read(folder, raw, &format!("{RECORDER}/{group}/{name}"))?;
            let found = inflight_diagnose::diagnose(&trace[..])
                .map_err(|cause| format!("{name}: {cause}"))?;
            let line =
                found.findings.first().and_then(|first| first.evidence.line.as_deref());
            // Some line must be named. Where a loop's file marks its faults, one of those must.
            let is_marked = |line: &str| {
                let marked = raw.outputs.get(&format!("marked/{group}/{name}"));
                marked.is_none_or(|marked| {
                    marked.split(' ').any(|place| line.contains(&format!("{place} ")))
                })
            };
            let is_right = causes.split(' ').any(|cause| cause == found.cause)
                && (causes == "none" || line.is_some_and(is_marked));
            outcomes.push((format!("{name} ({})", found.cause), is_right));
        }
        shown.claims.push(score(&format!("right_in_{group}"), &outcomes, 100));
    }
    Ok(())
}
