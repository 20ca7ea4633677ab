//! What differs most between two machines' results.

use super::side::Results;
use super::table::{Table, machine_facts};
use super::units;
use crate::recording::{Recording, Series, Verdict};
use std::collections::HashMap;

const SHOWN: usize = 5;
/// Two runs on one machine differ by this much.
const NOISE: f64 = 1.25;

pub struct Differences {
    /// Sentences.
    pub summary: Vec<String>,
    /// The timings that differ most, one from each experiment at most.
    pub timings: Table,
}

impl Differences {
    pub fn between(a: &Results, b: &Results) -> Self {
        let pairs: Vec<(&Recording, &Recording)> = a
            .recordings
            .iter()
            .filter_map(|(subject, first)| Some((first, b.recordings.get(subject)?)))
            .collect();
        let mut gaps: Vec<_> = pairs
            .iter()
            .filter_map(|(first, second)| widest_gap(first, second))
            .collect();
        gaps.sort_by(|x, y| y.0.total_cmp(&x.0));
        let compared = !gaps.is_empty();
        let rows: Vec<_> = gaps
            .into_iter()
            .filter(|(gap, _)| *gap > NOISE)
            .take(SHOWN)
            .map(|(_, row)| row)
            .collect();

        let mut summary = Vec::new();
        if let Some((first, second)) = a.machine().zip(b.machine()) {
            let facts = machine_facts(first).into_iter().zip(machine_facts(second));
            let differing = facts.filter_map(|((_, label, ours), (.., theirs))| {
                let (ours, theirs) =
                    ours.zip(theirs).filter(|(ours, theirs)| ours != theirs)?;
                Some(format!("{label}: {ours} against {theirs}."))
            });
            summary.extend(differing);
        }
        let flipped: usize =
            pairs.iter().map(|(first, second)| opposite_verdicts(first, second)).sum();
        summary
            .push(format!("Claims that hold on one and fail on the other: {flipped}."));
        if rows.is_empty() {
            summary.push(match compared {
                true => "No timing differs by more than a quarter.".into(),
                false => "They have no timing of the same workload to compare.".into(),
            });
        }
        let head = ["", &a.name, &b.name, "ratio"].map(String::from).into();
        Self { summary, timings: Table { head, rows } }
    }
}

/// How many times the one is of the other, and its row.
fn widest_gap(first: &Recording, second: &Recording) -> Option<(f64, Vec<String>)> {
    // A quick or shrunk run may have done less work under the same name.
    let same_work = first.workload.sizes == second.workload.sizes;
    let theirs: HashMap<&str, &Series> =
        second.series.iter().map(|series| (&*series.name, series)).collect();
    let gaps = first.series.iter().filter_map(|ours| {
        let theirs = theirs.get(&*ours.name).filter(|theirs| {
            theirs.bytes == ours.bytes && (same_work || ours.bytes.is_some())
        })?;
        let times = [ours, theirs].map(|series| series.median().max(1.0));
        // The clock itself is a large part of anything shorter.
        (times[0].max(times[1]) > 5e3)
            .then(|| ((times[1] / times[0]).max(times[0] / times[1]), ours, times))
    });
    let (gap, series, [ours, theirs]) = gaps.max_by(|x, y| x.0.total_cmp(&y.0))?;
    let size = series
        .bytes
        .map_or(String::new(), |bytes| format!(", {}", units::size(bytes as f64)));
    let figure = first.figures.iter().find(|figure| figure.shows(&series.name));
    let name = format!(
        "{}: {} ({}{size})",
        first.example,
        figure.map_or("", |figure| &figure.title),
        series.label
    );
    Some((
        gap,
        vec![name, units::time(ours), units::time(theirs), units::ratio(theirs / ours)],
    ))
}

fn opposite_verdicts(first: &Recording, second: &Recording) -> usize {
    let theirs = second.claims_by_key();
    let opposite = |pair| {
        matches!(
            pair,
            (Verdict::Holds, Verdict::Fails) | (Verdict::Fails, Verdict::Holds)
        )
    };
    let pairs = first
        .claims
        .iter()
        .filter_map(|claim| Some((claim.verdict, theirs.get(&claim.key())?.verdict)));
    pairs.filter(|&pair| opposite(pair)).count()
}
