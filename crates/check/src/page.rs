//! The report as one page that needs nothing else.

use crate::advice::noun;
use crate::report::{Race, Report};
use crate::side::Side;
use crate::text;
use inflight_attach::Ending;
use inflight_report::recording::{HOST_LANE, Role, Span, Timeline};
use inflight_report::render::{distinct, escape, html, report, svg};
use inflight_wire::log::Action;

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

fn list(items: impl Iterator<Item = String>) -> String {
    format!(
        "<ul>{}</ul>",
        String::from_iter(items.map(|item| format!("<li>{}</li>", escape(&item))))
    )
}

fn side(side: &Side) -> String {
    let frames =
        text::frames(side).into_iter().map(|(word, place)| format!("{word} {place}"));
    let mut body = format!(
        "<p>{}</p>{}",
        escape(&text::description(side)),
        html::preformatted(&Vec::from_iter(frames).join("\n"))
    );
    body.extend(
        text::caveat(side).map(|words| format!("<p>{}</p>", html::prose(words))),
    );
    if side.stack.len() > 1 {
        let all =
            Vec::from_iter(side.stack.iter().map(|place| place.to_string())).join("\n");
        body += &format!(
            "<details><summary>The whole stack</summary>{}</details>",
            html::preformatted(&all)
        );
    }
    format!("<li>{body}</li>")
}

fn race(number: usize, race: &Race, book: Option<&str>) -> String {
    let advice = &race.advice;
    let [wide, narrow] = [svg::Width::Wide, svg::Width::Narrow]
        .map(|width| svg::race(&timeline(race), (WORK[1].0, WORK[0].1), width));
    format!(
        "<h2>Race {number}: {}</h2><p>{}</p><figure class=\"chart\">{wide}{narrow}</figure><ol>{}{}</ol>\
         <p><b>Why.</b> {}</p><p><b>Fix.</b> {}</p>{}<p>The book's chapter “{}” explains it.{}</p>",
        escape(&advice.title),
        escape(&text::extent(race)),
        side(&race.first),
        side(&race.second),
        escape(&advice.why),
        html::prose(&advice.fix),
        advice.fix_code.map_or(String::new(), html::preformatted),
        advice.chapter_title,
        html::book_link(book, advice.chapter, "Read it"),
    )
}

pub fn page(report: &Report, book: Option<&str>) -> String {
    let title = escape(&format!("In Flight check: {}", report.command.join(" ")));
    let state = match report {
        _ if !report.races.is_empty() => "attention",
        _ if report.ending() == Ending::Status(0) && report.not_followed.is_empty() => {
            "good"
        }
        _ => "unknown",
    };
    let mut body = format!(
        "<h1>{title}</h1><section class=\"health {state}\"><h2>{}</h2>",
        escape(&report.verdict())
    );
    body.extend(
        report
            .failures
            .iter()
            .map(|failure| format!("<p>{}</p>", html::prose(failure))),
    );
    body += "</section>";
    body.extend((1..).zip(&report.races).map(|(number, one)| race(number, one, book)));
    if !report.not_followed.is_empty() {
        body += &format!(
            "<h2>Not followed</h2>{}",
            list(
                report
                    .not_followed
                    .iter()
                    .map(|gap| format!("{}: {}", gap.count, gap.what))
            )
        );
    }
    if !report.suppressed.is_empty() {
        body += &format!(
            "<h2>Suppressions</h2>{}",
            list(report.suppressed.iter().map(text::suppression))
        );
    }
    report::document(&title, &body)
}
