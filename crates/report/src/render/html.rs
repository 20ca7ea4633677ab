//! Fragments of the book's pages and of reports. None holds a blank line, which would end
//! an HTML block in Markdown. An element marked `data-live` depends on the reader's
//! results, and a served page replaces it when they change.

use super::evidence::worded;
use super::side::{Side, showing};
use super::table::Table;
use super::{distinct_by, escape, grouped, svg};
use crate::recording::{Claim, Figure, Recording, Verdict};

/// Escapes text whose line breaks matter.
fn escape_lines(text: &str) -> String {
    text.trim_end().lines().map(escape).collect::<Vec<_>>().join("&#10;")
}

pub fn preformatted(text: &str) -> String {
    format!(
        "<pre class=\"console\" tabindex=\"0\"><samp>{}</samp></pre>",
        escape_lines(text)
    )
}

/// Plain text, but for `code` between backticks.
pub fn prose(text: &str) -> String {
    let piece = |(index, piece): (usize, &str)| match index % 2 {
        0 => escape(piece),
        _ => format!("<code>{}</code>", escape(piece)),
    };
    text.split('`').enumerate().map(piece).collect()
}

pub fn provenance(sides: &[Side]) -> String {
    escape(&sides.iter().map(Side::provenance).collect::<Vec<_>>().join(" "))
}

/// The drawing at two widths, of which the style sheet shows one. `caption` is HTML.
pub fn figure(sides: &[Side], figure: &Figure, caption: &str) -> String {
    figure_under("figure", sides, figure, caption)
}

/// As `figure`, with an anchor that begins with `prefix`.
pub fn figure_under(
    prefix: &str,
    sides: &[Side],
    figure: &Figure,
    caption: &str,
) -> String {
    let shown: Vec<Side> =
        showing(sides, figure).iter().map(|(side, _)| *side).collect();
    format!(
        "<figure data-live class=\"chart\" id=\"{prefix}-{}-{}\">{}{}<figcaption>{caption} \
         <span class=\"provenance\">{}</span><details><summary>The numbers</summary>{}\
         </details></figcaption></figure>",
        sides.first().map_or("", |side| &side.recording.example),
        figure.id,
        svg::inline(sides, figure, svg::Width::Wide),
        svg::inline(sides, figure, svg::Width::Narrow),
        provenance(&shown),
        numbers(sides, figure),
    )
}

/// A figure's table, for each side that has it.
pub fn numbers(sides: &[Side], figure: &Figure) -> String {
    let shown = showing(sides, figure);
    let one = |(side, own): &(Side, &Figure)| {
        let heading = format!("<p class=\"side\">{}</p>", escape(&side.tag()));
        let table = table(&Table::of_figure(side.recording, own));
        if shown.len() > 1 { heading + &table } else { table }
    };
    shown.iter().map(one).collect()
}

pub fn table(table: &Table) -> String {
    let cell = |tag: &str, text: &str| {
        let tag = if text.is_empty() { "td" } else { tag };
        format!("<{tag}>{}</{tag}>", escape(text))
    };
    let head: String = table.head.iter().map(|title| cell("th", title)).collect();
    let head =
        if head.is_empty() { head } else { format!("<thead><tr>{head}</tr></thead>") };
    let row = |row: &Vec<String>| {
        format!(
            "<tr>{}</tr>",
            row.iter().map(|text| cell("td", text)).collect::<String>()
        )
    };
    format!(
        "<div class=\"numbers\" tabindex=\"0\"><table>{head}<tbody>{}</tbody></table></div>",
        table.rows.iter().map(row).collect::<String>()
    )
}

pub fn claim_anchor(example: &str, claim: &Claim) -> String {
    format!("claim-{example}-{}", claim.id)
}

pub fn badge(verdict: Verdict) -> String {
    format!("<span class=\"verdict {0}\">{0}</span>", verdict.word())
}

pub(super) struct Listed<'a> {
    pub claim: &'a Claim,
    pub anchor: String,
    /// Whether an earlier side has another statement under its id.
    is_reworded: bool,
}

/// Every claim that any side makes, once for each way in which it is worded.
pub(super) fn claims<'a>(sides: &[Side<'a>]) -> Vec<Listed<'a>> {
    let all = sides.iter().flat_map(|side| &side.recording.claims);
    let mut listed = Vec::new();
    for (_, namesakes) in grouped(distinct_by(all, Claim::key), |claim| &claim.id) {
        for (place, claim) in namesakes.into_iter().enumerate() {
            let mut anchor = claim_anchor(&sides[0].recording.example, claim);
            anchor.extend((place > 0).then(|| format!("-{place}")));
            listed.push(Listed { claim, anchor, is_reworded: place > 0 });
        }
    }
    listed
}

/// What a page knows of its claims, beyond the recordings.
pub struct Telling<'a> {
    /// The address of a figure, by its id, if it is shown anywhere.
    pub figure_link: &'a dyn Fn(&str) -> Option<String>,
    /// What the text says in place of a claim that it reports as false.
    pub contrary: &'a dyn Fn(&Claim) -> Option<&'a str>,
}

/// What was compared and found, as a sentence.
pub fn compared(recording: &Recording, claim: &Claim) -> String {
    escape(
        &worded(recording, claim)
            .sentence
            .unwrap_or_else(|| format!("{}.", claim.evidence)),
    )
}

pub fn verdicts(sides: &[Side], telling: &Telling) -> String {
    if sides.is_empty() {
        return String::new();
    }
    let by_side: Vec<_> =
        sides.iter().map(|side| (side, side.recording.claims_by_key())).collect();
    let item = |Listed { claim, anchor, is_reworded }| {
        let contrary = (telling.contrary)(claim).filter(|_| !is_reworded);
        let told = |verdict| match (contrary, verdict) {
            (Some(_), Verdict::Holds) => badge(Verdict::Fails),
            (Some(_), Verdict::Fails) => badge(Verdict::Holds),
            _ => badge(verdict),
        };
        let own = by_side
            .iter()
            .filter_map(|(side, claims)| Some((*side, *claims.get(&claim.key())?)));
        let own = Vec::from_iter(own.map(|(side, own)| {
            (
                side,
                own,
                if sides.len() > 1 {
                    escape(&side.tag()) + ": "
                } else {
                    String::new()
                },
            )
        }));

        let figure = own.iter().find_map(|(side, own, _)| {
            (telling.figure_link)(worded(side.recording, own).figure_id?)
        });
        let mut sources = match &claim.source {
            Some(url) => format!(
                "Also <a href=\"{}\">{}</a> by CUDA.",
                escape(url),
                claim.basis.word()
            ),
            None => "Observed, and not promised.".into(),
        };
        sources.extend(
            figure.map(|link| {
                format!(" <a href=\"{}\">See the figure</a>.", escape(&link))
            }),
        );
        let tested = own.iter().filter(|(side, own, _)| {
            own.evidence.contains("interval")
                && worded(side.recording, own).sentence.is_some()
        });
        let mut detail: String = tested
            .map(|(_, own, tag)| {
                // The bound is that of the opposite statement.
                let shown =
                    own.evidence.split_once(", needs").filter(|_| contrary.is_some());
                format!(
                    "<small>{tag}{}</small>",
                    escape(shown.map_or(&own.evidence, |(found, _)| found))
                )
            })
            .collect();
        if contrary.is_some() {
            detail.insert_str(0, &format!("<small>We tested the opposite, which the scorecard lists: {}.</small>", escape(&claim.statement)));
        }
        if !detail.is_empty() {
            detail = format!(
                "<details><summary>The test, round by round</summary>{detail}</details>"
            );
        }

        let statement = contrary.map_or(escape(&claim.statement), prose);
        let content = match &own[..] {
            [(side, own, _)] if sides.len() == 1 => {
                format!(
                    "{}<div>{statement}. <small>{} {sources}</small>{detail}</div>",
                    told(own.verdict),
                    compared(side.recording, own)
                )
            }
            _ => {
                let lines = own.iter().map(|(side, own, tag)| {
                    // Today's words for the evidence are about today's statement.
                    let evidence = match is_reworded {
                        true => escape(&format!(
                            "{}. Only this run tested the claim in these words.",
                            own.evidence
                        )),
                        false => compared(side.recording, own),
                    };
                    format!("{}<small>{tag}{evidence}</small>", told(own.verdict))
                });
                format!(
                    "<span class=\"statement\">{statement}.</span>{}<div class=\"statement\"><small>{sources}</small>{detail}</div>",
                    lines.collect::<String>()
                )
            }
        };
        format!("<li id=\"{anchor}\">{content}</li>")
    };
    format!(
        "<div data-live class=\"verdicts\"><ul>{}</ul><p class=\"provenance\">{}</p></div>",
        claims(sides).into_iter().map(item).collect::<String>(),
        provenance(sides),
    )
}

/// A space and a link to a page of the book, if the book has an address.
pub fn book_link(book: Option<&str>, page: &str, words: &str) -> String {
    let address = book.map(|book| escape(&format!("{book}{page}")));
    String::from_iter(address.map(|to| format!(" <a href=\"{to}\">{words}</a>")))
}
