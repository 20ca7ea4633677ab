//! The report as one page that needs nothing else.

use crate::advice::noun;
use crate::race::Race;
use crate::report::Report;
use crate::side::Side;
use crate::text;
use inflight_attach::Ending;
use inflight_report::recording::{HOST_LANE, Role, Span, Timeline};
use inflight_report::render::html::{self, preformatted, prose};
use inflight_report::render::{distinct, report, svg};
use inflight_wire::log::Action;
use maud::{Markup, html};

/// So many races are drawn.
const MOST_DRAWN: usize = 50;
/// Where each side's call is made, and where its work lies. Only their order means anything.
const CALLS: [(u64, u64); 2] = [(0, 8), (40, 48)];
const WORK: [(u64, u64); 2] = [(8, 76), (48, 100)];

fn timeline(race: &Race) -> Timeline {
    let lane = |side: &Side| {
        side.stream
            .as_deref()
            .map_or(HOST_LANE, |name| name.trim_start_matches("the "))
            .to_owned()
    };
    let mut spans = Vec::new();
    for (index, side) in [&race.first, &race.second].into_iter().enumerate() {
        let call = side
            .source
            .clone()
            .or(side.name.clone())
            .unwrap_or_else(|| noun(side.action).into());
        let span = |lane, role, (start_ns, end_ns)| Span {
            lane,
            call: call.clone(),
            number: Some(index as u32 + 1),
            role,
            start_ns,
            end_ns,
        };
        let role = match side.action {
            Action::Upload | Action::Download => Role::Pinned,
            Action::Kernel | Action::Copy | Action::Memset => Role::Kernel,
            _ => Role::Host,
        };
        spans.extend(
            side.stream
                .is_some()
                .then(|| span(HOST_LANE.into(), Role::Host, CALLS[index])),
        );
        spans.push(span(lane(side), role, WORK[index]));
    }
    let lanes = distinct([HOST_LANE.into(), lane(&race.first), lane(&race.second)]);
    Timeline { name: String::new(), label: race.advice.title.clone(), lanes, spans }
}

fn side(side: &Side) -> Markup {
    let frames =
        text::frames(side).into_iter().map(|(word, place)| format!("{word} {place}"));
    let mut lines = Vec::from_iter(frames);
    let after_own = lines.len().min(1);
    lines.splice(after_own..after_own, text::excerpt(side));
    let stack = side.stack.iter().map(|place| place.to_string());
    html! { li {
        p { (html::text(&text::description(side))) }
        (preformatted(&lines.join("\n")))
        @if let Some(caveat) = text::caveat(side) { p { (prose(caveat)) } }
        @if side.stack.len() > 1 {
            details { summary { "The whole stack" } (preformatted(&Vec::from_iter(stack).join("\n"))) }
        }
    } }
}

fn race(number: usize, race: &Race, book: Option<&str>) -> Markup {
    let (advice, overlap) = (&race.advice, (WORK[1].0, WORK[0].1));
    let (things, fix) = (text::things(race), text::fix_lines(race));
    html! {
        h2 id={ "race-" (number) } { (text::heading(race)) " " (number) ": " (advice.title) }
        p { (html::text(&text::extent(race))) }
        figure.chart { (html::at_both_widths(|width| svg::race(&timeline(race), overlap, width))) }
        ol { (side(&race.first)) (side(&race.second)) }
        @if !things.is_empty() { (preformatted(&things.join("\n"))) }
        @for (label, remark) in text::remarks(race) { p { b { (label) "." } " " (prose(&remark)) } }
        @if !fix.is_empty() { (preformatted(&fix.join("\n"))) }
        p {
            "The book's chapter “" (advice.chapter_title) "” explains it."
            (html::book_link(book, advice.chapter, "Read it"))
        }
    }
}

pub fn page(report: &Report, book: Option<&str>) -> String {
    let state = match report {
        _ if report.all().next().is_some() => "attention",
        _ if report.ending() == Ending::Status(0) && report.followed_all() => "good",
        _ => "unknown",
    };
    let count = report.all().count() + report.unlisted;
    let body = html! {
        section class={ "health " (state) } {
            h2 { (report.verdict()) }
            @for failure in &report.failures { p { (prose(failure)) } }
        }
        @if count > 1 {
            ol { @for (number, one) in (1..).zip(report.all().take(MOST_DRAWN)) {
                li { a href={ "#race-" (number) } { (html::text(&text::headline(one))) } }
            } }
        }
        @if count > MOST_DRAWN { p { "There are " (count - MOST_DRAWN) " more. Fix these, and check again." } }
        @for (number, one) in (1..).zip(report.all().take(MOST_DRAWN)) { (race(number, one, book)) }
        @if !report.not_followed.is_empty() {
            h2 { "Not followed" }
            ul { @for gap in &report.not_followed { li { (gap.count) ": " (html::text(&gap.what)) } } }
        }
        @if !report.suppressed.is_empty() {
            h2 { "Suppressions" }
            ul { @for one in &report.suppressed { li { (html::text(&text::suppression(one))) } } }
        }
    };
    report::document(&format!("In Flight check: {}", report.command.join(" ")), body)
}
