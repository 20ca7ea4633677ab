//! Fragments of the book's pages and of reports. None holds a blank line, which would end
//! an HTML block in Markdown. An element marked `data-live` depends on the reader's
//! results, and a served page replaces it when they change.

use super::side::{Side, showing};
use super::table::Table;
use super::{distinct_by, escape, grouped, svg};
use crate::recording::{Claim, Figure, Verdict};
pub use maud::Markup;
use maud::{PreEscaped, html};

/// For text from outside. Templates escape all text for HTML, but not for Markdown and mdBook.
pub fn text(text: &str) -> Markup {
    PreEscaped(escape(text))
}

pub fn preformatted(lines: &str) -> Markup {
    html! { pre.console tabindex="0" { samp {
        @for (index, line) in lines.trim_end().lines().enumerate() {
            @if index > 0 { (PreEscaped("&#10;")) }
            (text(line))
        }
    } } }
}

/// Plain text, but for `code` between backticks.
pub fn prose(words: &str) -> Markup {
    html! {
        @for (index, piece) in words.split('`').enumerate() {
            @if index % 2 == 0 { (text(piece)) } @else { code { (text(piece)) } }
        }
    }
}

pub fn provenance(sides: &[Side]) -> Markup {
    text(&sides.iter().map(Side::provenance).collect::<Vec<_>>().join(" "))
}

/// A drawing at two widths, of which the style sheet shows one.
pub fn at_both_widths(draw: impl Fn(svg::Width) -> String) -> Markup {
    PreEscaped([svg::Width::Wide, svg::Width::Narrow].map(draw).concat())
}

pub fn figure(sides: &[Side], figure: &Figure, caption: &Markup) -> Markup {
    figure_under("figure", sides, figure, caption)
}

/// As `figure`, with an anchor that begins with `prefix`.
pub fn figure_under(
    prefix: &str,
    sides: &[Side],
    figure: &Figure,
    caption: &Markup,
) -> Markup {
    let shown = Vec::from_iter(showing(sides, figure).iter().map(|(side, _)| *side));
    let example = sides.first().map_or("", |side| &side.recording.example);
    html! {
        figure data-live class="chart" id={ (prefix) "-" (example) "-" (figure.id) } {
            (at_both_widths(|width| svg::inline(sides, figure, width)))
            figcaption {
                (caption) " " span.provenance { (provenance(&shown)) }
                details { summary { "The numbers" } (numbers(sides, figure)) }
            }
        }
    }
}

/// A figure's table, for each side that has it.
pub fn numbers(sides: &[Side], figure: &Figure) -> Markup {
    let shown = showing(sides, figure);
    html! {
        @for (side, own) in &shown {
            @if shown.len() > 1 { p.side { (text(&side.tag())) } }
            (table(&Table::of_figure(side.recording, own)))
        }
    }
}

pub fn table(table: &Table) -> Markup {
    html! { div.numbers tabindex="0" { table {
        @if !table.head.is_empty() {
            thead { tr {
                @for title in &table.head {
                    @if title.is_empty() { td {} } @else { th { (text(title)) } }
                }
            } }
        }
        tbody { @for row in &table.rows { tr { @for cell in row { td { (text(cell)) } } } } }
    } } }
}

pub fn claim_anchor(example: &str, claim: &Claim) -> String {
    format!("claim-{example}-{}", claim.id)
}

pub fn badge(verdict: Verdict) -> Markup {
    html! { span class={ "verdict " (verdict.word()) } { (verdict.word()) } }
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
pub fn compared(claim: &Claim) -> Markup {
    text(&claim.sentence.clone().unwrap_or_else(|| format!("{}.", claim.evidence)))
}

/// `own` is each side's own version of the claim, with the tag that tells it from the others.
fn verdict(
    listed: &Listed,
    own: &[(Option<String>, Claim)],
    telling: &Telling,
) -> Markup {
    let Listed { claim, anchor, is_reworded } = listed;
    let contrary = (telling.contrary)(claim).filter(|_| !is_reworded);
    let told = |verdict: Verdict| {
        badge(if contrary.is_some() { verdict.of_the_opposite() } else { verdict })
    };
    let tagged = |tag: &Option<String>, words: Markup| html! { small { @if let Some(tag) = tag { (text(tag)) ": " } (words) } };
    let figure =
        own.iter().find_map(|(_, own)| (telling.figure_link)(own.figure.as_deref()?));
    let sources = html! {
        @if let Some(url) = &claim.source {
            "Also " a href=(text(url)) { (claim.basis.word()) } " by CUDA."
        } @else {
            "Observed, and not promised."
        }
        @if let Some(link) = figure { " " a href=(text(&link)) { "See the figure" } "." }
    };
    let tested = Vec::from_iter(own.iter().filter(|(_, own)| {
        own.evidence.contains("interval") && own.sentence.is_some()
    }));
    let detail = html! {
        @if contrary.is_some() || !tested.is_empty() {
            details {
                summary { "The test, round by round" }
                @if contrary.is_some() {
                    small { "We tested the opposite: " (text(&claim.statement)) "." }
                }
                @for (tag, own) in tested {
                    // The bound is that of the opposite statement.
                    @let shown = own.evidence.split_once(", needs").filter(|_| contrary.is_some());
                    (tagged(tag, text(shown.map_or(&own.evidence, |(found, _)| found))))
                }
            }
        }
    };
    let statement = contrary.map_or(text(&claim.statement), prose);
    // Today's words for the evidence are about today's statement.
    let evidence = |own: &Claim| match is_reworded {
        true => {
            html! { (text(&own.evidence)) ". Only this run tested the claim in these words." }
        }
        false => compared(own),
    };
    html! { li id=(anchor) {
        @if let [(None, own)] = own {
            (told(own.verdict))
            div { (statement) ". " small { (compared(own)) " " (sources) } (detail) }
        } @else {
            span.statement { (statement) "." }
            @for (tag, own) in own { (told(own.verdict)) (tagged(tag, evidence(own))) }
            div.statement { small { (sources) } (detail) }
        }
    } }
}

pub fn verdicts(sides: &[Side], telling: &Telling) -> Markup {
    let by_side = Vec::from_iter(sides.iter().map(|side| {
        ((sides.len() > 1).then(|| side.tag()), side.recording.claims_by_key())
    }));
    let own = |claim: &Claim| {
        Vec::from_iter(by_side.iter().filter_map(|(tag, claims)| {
            claims.get(&claim.key()).map(|own| (tag.clone(), (*own).clone()))
        }))
    };
    html! {
        @if !sides.is_empty() {
            div data-live class="verdicts" {
                ul { @for listed in claims(sides) { (verdict(&listed, &own(listed.claim), telling)) } }
                p.provenance { (provenance(sides)) }
            }
        }
    }
}

/// A space and a link to a page of the book, if the book has an address.
pub fn book_link(book: Option<&str>, page: &str, words: &str) -> Markup {
    html! { @if let Some(book) = book { " " a href=(text(&format!("{book}{page}"))) { (words) } } }
}
