//! A diagnosis as a page.

use crate::present::{CAVEAT, site_lines};
use crate::sites::Site;
use crate::{CULPRIT_LANE, Diagnosis, Finding, NO_CAUSE};
use inflight_report::recording::Recording;
use inflight_report::render::html::{self, preformatted, prose, text};
use inflight_report::render::side::Side;
use inflight_report::render::{report, svg};
use maud::{Markup, html};

/// The script of `<trace-explorer>`.
pub const EXPLORER: &str = include_str!("explorer.js");
/// With its SHA-256, by which the page allows it and no other. A test gives the new one.
const SCRIPT: [&str; 2] = [EXPLORER, "Ow+v0tJ37p9tZjg7HFnH7zAs8RNEpORvtF0a8Y4D9aI="];

pub fn whole(diagnosis: &Diagnosis, file: &str, book: Option<&str>) -> String {
    report::document_with(
        &format!("In Flight diagnosis: {file}"),
        sections(diagnosis, book),
        Some(SCRIPT),
    )
}

/// To go under a heading.
pub fn sections(diagnosis: &Diagnosis, book: Option<&str>) -> Markup {
    html! {
        @for one in diagnosis.each() { (device(one, book)) }
        p.provenance { (CAVEAT) }
    }
}

fn charts(recording: &Recording) -> Markup {
    let sides = [Side::alone("", recording)];
    html! {
        @for figure in &recording.figures {
            figure.chart { (html::at_both_widths(|width| svg::inline(&sides, figure, width))) }
        }
    }
}

fn device(one: &Diagnosis, book: Option<&str>) -> Markup {
    let state = match one.cause {
        _ if one.is_fine() => "good",
        NO_CAUSE => "unknown",
        _ => "attention",
    };
    html! {
        section class={ "health " (state) } data-cause=(one.cause) {
            h2 { (text(&one.heading())) }
            p { (text(&one.verdict())) }
        }
        (charts(&one.figures))
        @if one.figures.timelines[0].lanes.iter().any(|lane| lane == CULPRIT_LANE) {
            p { "The lane \"culprit\" repeats the copies, waits and host work that the first fix would take out." }
        }
        trace-explorer data-timeline=(serde_json::to_string(&one.explorer).unwrap_or_default()) {}
        @if let Some(table) = one.phases() { (html::table(&table)) }
        @for (rank, finding) in (1..).zip(&one.findings) {
            h3 { (rank) ". " (prose(finding.title)) }
            p { (text(&one.cost(finding))) " " (prose(&one.evidence(finding))) (html::book_link(book, finding.chapter, "Read why")) }
            (places(&finding.sites))
            (remedy(finding))
        }
        @if let Some((words, command)) = one.confirmation() { p { (prose(words)) } (preformatted(command)) }
        @if let Some(table) = one.kernels() {
            (html::table(&table))
            @for advice in &one.kernel_advice { p { (prose(&advice.remedy)) } (places(&advice.sites)) }
        }
        @if !one.copies.is_empty() { (html::table(&one.copies())) }
    }
}

fn places(sites: &[Site]) -> Markup {
    let lines = site_lines(sites);
    html! { @if !lines.is_empty() { (preformatted(&lines.join("\n"))) } }
}

fn remedy(Finding { remedy, .. }: &Finding) -> Markup {
    let (paragraphs, _) = remedy.paragraphs();
    html! {
        @for (at, words) in paragraphs.into_iter().enumerate() { p { @if at == 0 { strong { "Fix: " } } (prose(words)) } }
        @if let Some(code) = &remedy.code { (preformatted(code)) }
    }
}

#[test]
fn the_script_has_the_hash_that_the_page_allows() {
    use base64::prelude::*;
    use sha2::{Digest, Sha256};
    // A browser hashes it with Unix line endings.
    assert_eq!(
        BASE64_STANDARD.encode(Sha256::digest(SCRIPT[0].replace("\r\n", "\n"))),
        SCRIPT[1]
    );
}
