//! A diagnosis as a page.

use crate::picture::ZOOM;
use crate::present::CAVEAT;
use crate::{CULPRIT_LANE, Diagnosis, Finding, NO_CAUSE};
use inflight_report::recording::Recording;
use inflight_report::render::html::{self, preformatted, prose, text};
use inflight_report::render::side::Side;
use inflight_report::render::{report, svg};
use maud::{Markup, html};

pub fn whole(diagnosis: &Diagnosis, file: &str, book: Option<&str>) -> String {
    report::document(&format!("In Flight diagnosis: {file}"), sections(diagnosis, book))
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
    let zooms = [
        format!("Zoom in {ZOOM} times on the longest step"),
        format!("Zoom in {} times, where its longest gap ends", ZOOM * ZOOM),
    ];
    html! {
        section class={ "health " (state) } data-cause=(one.cause) {
            h2 { (text(&one.heading())) }
            p { (text(&one.verdict())) }
        }
        (charts(&one.figures))
        @if one.figures.timelines[0].lanes.iter().any(|lane| lane == CULPRIT_LANE) {
            p { "The lane \"culprit\" repeats the copies, waits and host work that the first fix would take out." }
        }
        @for (what, parts) in zooms.iter().zip(&one.zoomed) {
            details.zoom {
                summary { (what) }
                p { "Scroll sideways for the other parts." }
                div tabindex="0" role="group" aria-label=(what) { (charts(parts)) }
            }
        }
        @for (rank, finding) in (1..).zip(&one.findings) {
            h3 { (text(&one.headline(rank, finding))) }
            p { (prose(&one.evidence(finding))) (html::book_link(book, finding.chapter, "Read why")) }
            (remedy(finding))
        }
        @if !one.copies.is_empty() { (html::table(&one.copies())) }
    }
}

fn remedy(Finding { remedy, .. }: &Finding) -> Markup {
    let (paragraphs, before_command) = remedy.paragraphs();
    html! {
        @for words in paragraphs { p { (prose(words)) } }
        @if let Some(code) = &remedy.code { (preformatted(code)) }
        @if let Some(words) = before_command { p { (prose(words)) } }
        @if let Some(command) = &remedy.confirm { (preformatted(command)) }
    }
}
