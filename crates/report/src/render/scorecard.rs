//! Every claim of every experiment, with each machine's verdict.

use super::html::{Listed, badge, claims, prose, text};
use super::side::{Results, Side, sides};
use super::{distinct, grouped};
use crate::recording::{Claim, Recording, Verdict};
use maud::{Markup, html};
use std::collections::HashMap;

/// What the text says in place of an example's claim that it reports as false.
pub type Contrary<'a> = &'a dyn Fn(&str, &Claim) -> Option<&'a str>;

/// As the reader is told it, under the statement that the text makes.
fn told(contrary: Contrary, example: &str, claim: &Claim) -> Verdict {
    if contrary(example, claim).is_some() {
        claim.verdict.of_the_opposite()
    } else {
        claim.verdict
    }
}

fn counts(own: &[Side], contrary: Contrary) -> [usize; 4] {
    let verdicts = own.iter().flat_map(|side| {
        side.recording
            .claims
            .iter()
            .map(|claim| told(contrary, &side.recording.example, claim))
    });
    [Verdict::Holds, Verdict::Fails, Verdict::Unclear, Verdict::Skipped]
        .map(|verdict| verdicts.clone().filter(|one| *one == verdict).count())
}

/// Of the last machine that has any of these results.
fn brief(all: &[Results], examples: &[&str], contrary: Contrary) -> String {
    let of = |results| {
        Vec::from_iter(
            examples
                .iter()
                .flat_map(|example| sides(std::slice::from_ref(results), example)),
        )
    };
    let (results, own) = all
        .iter()
        .map(|results| (results, of(results)))
        .rfind(|(_, own)| !own.is_empty())
        .unwrap_or((&all[0], Vec::new()));
    let counts =
        counts(&own, contrary).into_iter().zip(["hold", "fail", "unclear", "skipped"]);
    let counts = Vec::from_iter(
        counts
            .filter(|(count, _)| *count > 0)
            .map(|(count, word)| format!("{count} {word}")),
    )
    .join(", ");
    if all.len() > 1 { format!("{}: {counts}", results.name) } else { counts }
}

/// `all` begins with the reference. Each example comes with the heading that it goes under, and
/// `link` gives the address of an anchor among its verdicts.
pub fn scorecard(
    all: &[Results],
    headed: &[(&str, &str)],
    link: impl Fn(&str, &str) -> String,
    contrary: Contrary,
) -> Markup {
    let rows_of = |example: &str| {
        let by_machine =
            Vec::from_iter(all.iter().map(|results| claims_of(results, example)));
        html! {
            @for Listed { claim, anchor, .. } in claims(&sides(all, example)) {
                @let verdicts = by_machine.iter().map(|claims| Some(told(contrary, example, claims.get(&claim.key())?)));
                tr class=[opposed(verdicts.clone()).then_some("opposed")] {
                    td { a href=(text(&link(example, &anchor))) { (contrary(example, claim).map_or(text(&claim.statement), prose)) } }
                    @for (verdict, results) in verdicts.zip(all) {
                        td {
                            @match verdict {
                                Some(verdict) => (badge(verdict)),
                                None if results.is_withheld => small { "not shown" },
                                None => small { "not run" },
                            }
                        }
                    }
                }
            }
        }
    };
    let sources = |example: &str| {
        Vec::from_iter(sides(all, example).iter().map(Side::provenance)).join(" ")
    };
    let examples = &Vec::from_iter(headed.iter().map(|(example, _)| *example));
    html! { div data-live class="scorecard" data-crowded[all.len() > 2] {
        ul { @for results in all { li { strong { (text(&results.name)) ":" } " " (tally(all, results, examples, contrary)) } } }
        @for (heading, examples) in grouped(headed, |(_, heading)| *heading) {
            @let rows = html! { @for (example, _) in &examples { (rows_of(example)) } };
            @if !rows.0.is_empty() { details open[rows.0.contains("class=\"opposed\"")] {
                summary { (text(heading)) " " small { (text(&brief(all, &Vec::from_iter(examples.iter().map(|one| one.0)), contrary))) } }
                table {
                    thead { tr { th { "Claim" } @for results in all { th { (text(&results.name)) } } } }
                    tbody { (rows) }
                }
                p.provenance { (text(&distinct(examples.iter().map(|(example, _)| sources(example))).join(" "))) }
            } }
        }
    } }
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

fn tally(
    all: &[Results],
    results: &Results,
    examples: &[&str],
    contrary: Contrary,
) -> String {
    let own: Vec<Side> = (examples.iter())
        .flat_map(|example| sides(std::slice::from_ref(results), example))
        .collect();
    let claims = || {
        own.iter().flat_map(|side| {
            side.recording.claims.iter().map(|claim| (&*side.recording.example, claim))
        })
    };
    let [hold, fail, unclear, skipped] = counts(&own, contrary);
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
    text
}
