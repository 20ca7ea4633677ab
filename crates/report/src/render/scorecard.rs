//! Every claim of every experiment, with each machine's verdict.

use super::html::{Listed, badge, claims, provenance};
use super::side::{Results, Side, sides};
use super::{distinct, escape, grouped};
use crate::recording::{Claim, Recording, Verdict};
use std::collections::HashMap;

/// `all` begins with the reference. Each example comes with the heading that it goes under, and
/// `link` gives the address of an anchor among its verdicts.
pub fn scorecard(
    all: &[Results],
    headed: &[(&str, &str)],
    link: impl Fn(&str, &str) -> String,
) -> String {
    let names: String = all
        .iter()
        .map(|results| format!("<th>{}</th>", escape(&results.name)))
        .collect();
    let rows_of = |example: &str| -> String {
        let by_machine: Vec<_> =
            all.iter().map(|results| claims_of(results, example)).collect();
        let row = |Listed { claim, anchor, .. }| {
            let verdicts =
                by_machine.iter().map(|claims| Some(claims.get(&claim.key())?.verdict));
            let cell = |(verdict, results): (Option<Verdict>, &Results)| {
                let absent = if results.is_withheld { "not shown" } else { "not run" };
                format!(
                    "<td>{}</td>",
                    verdict.map_or(format!("<small>{absent}</small>"), badge)
                )
            };
            let cells: String = verdicts.clone().zip(all).map(cell).collect();
            let class = if opposed(verdicts) { " class=\"opposed\"" } else { "" };
            format!(
                "<tr{class}><td><a href=\"{}\">{}</a></td>{cells}</tr>",
                escape(&link(example, &anchor)),
                escape(&claim.statement),
            )
        };
        claims(&sides(all, example)).into_iter().map(row).collect()
    };
    let mut tables = String::new();
    for (heading, examples) in grouped(headed, |(_, heading)| *heading) {
        let rows: String =
            examples.iter().map(|(example, _)| rows_of(example)).collect();
        let sources = distinct(
            examples.iter().map(|(example, _)| provenance(&sides(all, example))),
        );
        if !rows.is_empty() {
            tables += &format!(
                "<table><thead><tr><th>{}</th>{names}</tr></thead><tbody>{rows}</tbody></table>\
                 <p class=\"provenance\">{}</p>",
                escape(heading),
                sources.join(" "),
            );
        }
    }
    let examples = &Vec::from_iter(headed.iter().map(|(example, _)| *example));
    let tallies: String = all.iter().map(|one| tally(all, one, examples)).collect();
    let crowded = if all.len() > 2 { " data-crowded" } else { "" };
    format!(
        "<div data-live class=\"scorecard\"{crowded}><ul>{tallies}</ul>{tables}</div>"
    )
}

fn claims_of<'a>(
    results: &'a Results,
    example: &str,
) -> HashMap<(&'a str, &'a str), &'a Claim> {
    results.recordings.get(example).map(Recording::claims_by_key).unwrap_or_default()
}

/// Whether a claim holds on one machine and fails on another.
fn opposed(verdicts: impl Iterator<Item = Option<Verdict>> + Clone) -> bool {
    [Verdict::Holds, Verdict::Fails]
        .iter()
        .all(|&wanted| verdicts.clone().any(|verdict| verdict == Some(wanted)))
}

fn tally(all: &[Results], results: &Results, examples: &[&str]) -> String {
    let own: Vec<Side> = (examples.iter())
        .flat_map(|example| sides(std::slice::from_ref(results), example))
        .collect();
    let claims = || {
        own.iter().flat_map(|side| {
            side.recording.claims.iter().map(|claim| (&*side.recording.example, claim))
        })
    };
    let counts = [Verdict::Holds, Verdict::Fails, Verdict::Unclear, Verdict::Skipped]
        .map(|verdict| claims().filter(|(_, claim)| claim.verdict == verdict).count());
    let [hold, fail, unclear, skipped] = counts;
    let mut text = match own.len() {
        0 if results.is_withheld => "not shown here. To see your results, open the address that the server printed when it last started.".into(),
        0 => "no results yet.".into(),
        _ => format!("{hold} hold, {fail} fail, {unclear} unclear, {skipped} skipped."),
    };
    if !own.is_empty() && !std::ptr::eq(results, &all[0]) {
        let reference: HashMap<_, _> = examples
            .iter()
            .map(|&example| (example, claims_of(&all[0], example)))
            .collect();
        let against = |(example, claim): &(&str, &Claim)| {
            let ours =
                reference.get(example).and_then(|claims| claims.get(&claim.key()));
            opposed([Some(claim.verdict), ours.map(|ours| ours.verdict)].into_iter())
        };
        let count = claims().filter(against).count();
        text += &format!(" Opposite to the reference, and shaded below: {count}.");
    }
    let spoiled = own.iter().filter(|side| side.recording.is_spoiled()).count();
    text.extend(
        (spoiled > 0)
            .then(|| format!(" Spoiled runs, whose verdicts mean little: {spoiled}.")),
    );
    format!("<li><strong>{}:</strong> {text}</li>", escape(&results.name))
}
