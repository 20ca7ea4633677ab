//! The report for a terminal, and the sentences that the page shares with it.

use crate::advice::{capitalised, subject, verb};
use crate::report::{Race, Report, Suppressed};
use crate::side::Side;
use inflight_attach::Place;
use inflight_report::render::terminal::paragraph;
use inflight_report::render::{printable, units};
use inflight_wire::log::Action;

const MOST_INNER_FRAMES: usize = 3;
const MOST_CALLERS: usize = 3;
const LONGEST_NAME: usize = 60;

/// One line, for while the command runs.
pub fn headline(race: &Race) -> String {
    let place = race.second.place.as_ref().or(race.first.place.as_ref());
    printable(&format!(
        "Race: {}{}.",
        race.advice.title,
        place.map_or(String::new(), |place| format!(", at {place}"))
    ))
}

pub fn extent(race: &Race) -> String {
    let times =
        if race.count == 1 { "once".into() } else { format!("{} times", race.count) };
    let among = if race.processes.len() > 1 {
        format!(" in {} processes", race.processes.len())
    } else {
        String::new()
    };
    let bytes =
        race.bytes.map_or("the buffer".into(), |bytes| units::size(bytes as f64));
    format!("It happened {times}{among}, first on {bytes} at {}.", race.address)
}

pub fn description(side: &Side) -> String {
    let stream =
        side.stream.as_ref().map_or(String::new(), |stream| format!(" on {stream}"));
    let does = if side.action == Action::Free {
        format!("It is freed{stream}")
    } else {
        format!("{}{stream} {} it", capitalised(&subject(side)), verb(side))
    };
    let name = side.operator.as_ref().or(side.name.as_ref()).map(|name| {
        match name.char_indices().nth(LONGEST_NAME) {
            Some((cut, _)) => format!(" ({}...)", &name[..cut]),
            None => format!(" ({name})"),
        }
    });
    does + &name.unwrap_or_default()
}

/// The user's own frame, and then those around it, each with a word that says how it is related.
pub fn frames(side: &Side) -> Vec<(&'static str, &Place)> {
    let Some(own) =
        side.stack.iter().position(|place| Some(place) == side.place.as_ref())
    else {
        return Vec::new();
    };
    let inner = side.stack[..own].iter().filter(|place| place.line.is_some());
    // In Python the innermost line of a library is the one at fault. In native code it is a memcpy.
    let inner = inner
        .filter(|place| place.file.ends_with(".py"))
        .take(MOST_INNER_FRAMES)
        .map(|place| ("inside", place));
    let callers = side.stack[own + 1..]
        .iter()
        .filter(|place| !place.is_library && place.line.is_some())
        .take(MOST_CALLERS);
    let captured = side.captured_at.iter().map(|place| ("captured at", place));
    [("at", &side.stack[own])]
        .into_iter()
        .chain(inner)
        .chain(callers.map(|place| ("called from", place)))
        .chain(captured)
        .collect()
}

pub fn caveat(side: &Side) -> Option<&'static str> {
    match &side.place {
        None => Some(
            "Its line is unknown: the write was found by comparing bytes, on a page that could not be protected.",
        ),
        Some(place)
            if side.is_other_thread
                && place.is_library | place.file.ends_with(".py") =>
        {
            Some(
                "It ran on a thread with no Python frames, such as autograd's. That line made the main thread's last CUDA call.",
            )
        }
        Some(Place { line: None, .. }) => Some(
            "For its line, build with debug information: -g, or `debug = true` in Cargo's profile.",
        ),
        Some(_) => None,
    }
}

pub fn suppression(Suppressed { pattern, count }: &Suppressed) -> String {
    match count {
        0 => format!("{pattern} matched no race."),
        1 => format!("{pattern} matched once."),
        _ => format!("{pattern} matched {count} times."),
    }
}

fn side(number: u32, side: &Side) -> String {
    const INDENT: &str = "      ";
    let mut text = paragraph(&description(side), &format!("  ({number}) "), INDENT);
    for (index, (word, place)) in frames(side).into_iter().enumerate() {
        text += &format!("{INDENT}{word} {}\n", printable(&place.to_string()));
        text.extend(
            side.source
                .iter()
                .filter(|_| index == 0)
                .map(|line| format!("{INDENT}    {}\n", printable(line))),
        );
    }
    text + &caveat(side).map_or(String::new(), |words| paragraph(words, INDENT, INDENT))
}

/// `book` is the address that links start with. The verdict comes last, where a terminal leaves it in sight.
pub fn text(report: &Report, book: Option<&str>) -> String {
    let mut text = String::new();
    for (number, race) in (1..).zip(&report.races) {
        let advice = &race.advice;
        text += &paragraph(&format!("Race {number}: {}.", advice.title), "", "");
        text += &format!(
            "{}\n{}{}\n",
            paragraph(&extent(race), "", ""),
            side(1, &race.first),
            side(2, &race.second)
        );
        text += &paragraph(&advice.why, "  Why: ", "       ");
        text += &paragraph(&advice.fix, "  Fix: ", "       ");
        text.extend(
            advice
                .fix_code
                .iter()
                .flat_map(|code| code.lines())
                .map(|line| format!("           {line}\n")),
        );
        let link =
            book.map_or(String::new(), |book| format!(": {book}{}", advice.chapter));
        text += &format!(
            "  See \"{}\" in the book In Flight{link}\n\n",
            advice.chapter_title
        );
    }
    let gaps =
        report.not_followed.iter().map(|gap| format!("{}: {}", gap.count, gap.what));
    let suppressed = report.suppressed.iter().map(suppression);
    for (heading, items) in
        [("Not followed", Vec::from_iter(gaps)), ("Suppressions", suppressed.collect())]
    {
        if !items.is_empty() {
            text += &format!(
                "{heading}:\n{}\n",
                String::from_iter(
                    items.iter().map(|item| paragraph(item, "  - ", "    "))
                )
            );
        }
    }
    text.extend(
        report
            .failures
            .iter()
            .map(|failure| paragraph(&format!("error: {failure}"), "", "")),
    );
    text + &paragraph(&format!("inflight check: {}", report.verdict()), "", "")
}
