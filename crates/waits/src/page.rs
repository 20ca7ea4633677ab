//! The report as one page, with each verdict beside its line.

use crate::report::{Report, Wait};
use crate::text::{self, Part};
use inflight_attach::shown;
use inflight_report::render::html::{self, preformatted, prose};
use inflight_report::render::{grouped, report};
use maud::{Markup, html};
use std::collections::BTreeMap;

fn listing(report: &Report, waits: &[(usize, &Wait)]) -> Markup {
    let lines = BTreeMap::from_iter(waits.iter().flat_map(|(_, wait)| {
        wait.excerpt.iter().map(|(number, line)| (*number, line))
    }));
    html! { div.beside { @for (number, line) in lines {
        code { (format!("{number:>4}  ")) (html::text(line)) }
        span { @for (at, wait) in waits.iter().filter(|(_, wait)| wait.place.line == Some(number)) {
            a class=(wait.verdict.word()) href={ "#wait-" (at) } { b { (wait.verdict.word()) } ", " (text::saving(report, wait.saves_us)) }
        } }
    } } }
}

pub fn page(report: &Report) -> String {
    let body = html! {
        section.health.unknown { p { (html::text(&text::summary(report))) } }
        @for (file, waits) in grouped(report.waits.iter().enumerate(), |(_, wait)| &wait.place.file) {
            h2 { (html::text(&shown(file))) }
            (listing(report, &waits))
        }
        @for (at, wait) in report.waits.iter().enumerate() {
            h3 id={ "wait-" (at) } { (html::text(&text::located(&wait.place, wait.inside.as_ref()))) ": " (wait.verdict.word()) }
            @for part in text::parts(wait) { @match part {
                Part::Words(words) => p { (prose(&words)) },
                Part::Code(lines) => @if !lines.is_empty() { (preformatted(&lines.join("\n"))) },
            } }
        }
        @if !report.copies.is_empty() { h2 { "Copies that need not be made" } }
        @for copy in &report.copies {
            h3 { (html::text(&text::copy_heading(report, copy))) }
            @if let Some(source) = &copy.source { (preformatted(source)) }
            p { (prose(copy.kind.words())) }
        }
    };
    report::document(&format!("In Flight waits: {}", report.command.join(" ")), body)
}
