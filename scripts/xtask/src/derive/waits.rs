//! Scores `inflight waits` against what came of making each edit.

use super::results::{count, figure, met, outputs, score};
use inflight_report::recording::{FigureKind, Recording};
use inflight_waits::{Report, Verdict};
use serde::Deserialize;
use std::collections::BTreeMap;

/// Of a step. A smaller saving is lost in the noise.
const LEAST_SAVING: f64 = 0.05;
const TOLERANCE: f64 = 0.25;

/// How a program fared under `inflight check`, with one wait gone.
#[derive(Deserialize)]
struct Edited {
    is_value: bool,
    status: Option<i32>,
    races: usize,
}

impl Edited {
    fn truth(&self) -> Verdict {
        match () {
            _ if self.races > 0 || self.status != Some(0) => Verdict::Guards,
            _ if self.is_value => Verdict::Value,
            _ => Verdict::Needless,
        }
    }
}

fn median_us(raw: &Recording, name: &str) -> Option<f64> {
    let series = raw.series.iter().find(|series| series.name == name)?;
    Some(series.median() / 1e3)
}

pub fn derive(raw: &Recording, shown: &mut Recording) -> Result<(), String> {
    let mut reports = BTreeMap::new();
    for (name, json) in outputs(raw, "judged") {
        let report =
            Report::parse(json).map_err(|error| format!("judged/{name}: {error}"))?;
        shown.outputs.insert(name.into(), inflight_waits::text(&report).trim().into());
        reports.insert(name, report);
    }
    let (mut right, mut safe, mut close) = (Vec::new(), Vec::new(), Vec::new());
    for (site, json) in outputs(raw, "edited") {
        let edited: Edited = serde_json::from_str(json)
            .map_err(|error| format!("edited/{site}: {error}"))?;
        let (name, place) = site.split_once('/').unwrap_or_default();
        let (file, line) = place.split_once(':').unwrap_or_default();
        let rows = Vec::from_iter(
            reports.get(name).iter().flat_map(|report| &report.waits).filter(|wait| {
                wait.place.file == file && wait.place.line == line.parse().ok()
            }),
        );
        let (truth, label) = (edited.truth(), format!("{name}:{line}"));
        right.push((
            label.clone(),
            !rows.is_empty() && rows.iter().all(|row| row.verdict == truth),
        ));
        let is_called_needless =
            rows.iter().any(|row| row.verdict == Verdict::Needless);
        safe.push((label.clone(), truth == Verdict::Needless || !is_called_needless));

        let times = median_us(raw, &format!("{name}/-"))
            .zip(median_us(raw, &format!("{name}/{line}")));
        let Some((before, after)) = times else { continue };
        let (measured, predicted) =
            (before - after, rows.iter().map(|row| row.saves_us).sum::<f64>());
        if measured.max(predicted) > LEAST_SAVING * before {
            close.push((label, (predicted - measured).abs() <= TOLERANCE * measured));
        }
    }

    shown.values.extend([
        count("verdicts/sites", "Waits judged", right.len()),
        count("verdicts/right", "Right verdicts", met(&right)),
        count("verdicts/unsafe", "Wrongly called needless", safe.len() - met(&safe)),
        count("verdicts/savings", "Savings above 5% of a step", close.len()),
        count("verdicts/close", "Of those, within 25%", met(&close)),
    ]);
    shown.claims.extend([
        score("never_unsafe", &safe, 100),
        score("verdicts_are_right", &right, 90),
        score("savings_are_close", &close, 100),
    ]);
    shown
        .figures
        .insert(0, figure("verdicts", "Verdicts and savings", FigureKind::Values));
    Ok(())
}
