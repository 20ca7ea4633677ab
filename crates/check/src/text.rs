//! The report for a terminal, and the sentences that the page shares with it.

use crate::advice::{capitalised, subject, verb};
use crate::race::Race;
use crate::report::{Report, Suppressed};
use crate::side::{Made, Side};
use inflight_attach::{Place, shown};
use inflight_report::render::terminal::paragraph;
use inflight_report::render::{printable, units};
use inflight_wire::log::Action;

const MOST_INNER_FRAMES: usize = 3;
const MOST_CALLERS: usize = 3;
const LONGEST_NAME: usize = 60;
/// So many races are given in full, in one line each, and as related to another.
const MOST_IN_FULL: usize = 10;
const MOST_IN_SUMMARY: usize = 50;
const MOST_RELATED: usize = 5;
const INDENT: &str = "      ";

fn place(race: &Race) -> Option<&Place> {
    race.second.place.as_ref().or(race.first.place.as_ref())
}

pub fn heading(race: &Race) -> &'static str {
    if race.doubt.is_some() { "Possible race" } else { "Race" }
}

fn summary(race: &Race) -> String {
    printable(&format!(
        "{}{}.",
        race.advice.title,
        place(race).map_or(String::new(), |place| format!(", at {place}"))
    ))
}

/// One line, for while the command runs.
pub fn headline(race: &Race) -> String {
    format!("{}: {}", heading(race), summary(race))
}

pub fn brief(place: &Place) -> String {
    format!(
        "{}{}",
        shown(&place.file),
        place.line.map_or(String::new(), |line| format!(":{line}"))
    )
}

fn made_at(Made { place, source, .. }: &Made) -> String {
    format!(
        "made at {}{}",
        brief(place),
        source.as_ref().map_or(String::new(), |line| format!(": {line}"))
    )
}

pub fn extent(race: &Race) -> String {
    let times =
        if race.count == 1 { "once".into() } else { format!("{} times", race.count) };
    let among = if race.processes.len() > 1 {
        format!(" in {} processes", race.processes.len())
    } else {
        String::new()
    };
    let test = race.test.as_ref().map_or(String::new(), |test| format!(", in {test}"));
    let bytes = race.bytes.map_or(String::new(), |bytes| {
        format!(" The sides share {}.", units::size(bytes as f64))
    });
    format!("It happened {times}{among}{test}.{bytes}")
}

/// What the buffer and the streams are, a line for each.
pub fn things(race: &Race) -> Vec<String> {
    let tensor = race
        .sides()
        .into_iter()
        .find_map(|side| side.tensor.as_ref())
        .map(|shape| format!("a tensor {shape}"));
    let made = race
        .sides()
        .into_iter()
        .find_map(|side| side.buffer_made.as_ref())
        .map(made_at);
    let verb = if tensor.is_some() { "is" } else { "was" };
    let buffer = Vec::from_iter(tensor.into_iter().chain(made));
    let streams = race.sides().into_iter().filter_map(|side| {
        let variable = side
            .stream_variable
            .as_ref()
            .map_or("was".into(), |name| format!("is `{name}`,"));
        Some(format!(
            "{} {variable} {}",
            capitalised(side.stream.as_ref()?),
            made_at(side.stream_made.as_ref()?)
        ))
    });
    (!buffer.is_empty())
        .then(|| format!("The buffer {verb} {}", buffer.join(", ")))
        .into_iter()
        .chain(streams)
        .collect()
}

/// What there is to say of it, each part after its label.
pub fn remarks(race: &Race) -> Vec<(&'static str, String)> {
    let library = race.library.as_ref().map(|library| {
        let version = library.version.as_ref().map_or(String::new(), |version| format!(" {version}"));
        let [first, second] = &library.places;
        let edit = if race.edits.is_empty() { "" } else { " The edit below works around it." };
        format!(
            "Both sides lie in {}{version}, at {first} and at {second}. Tell its authors.{edit} To let it pass, put `{}` in a file, and give that to --suppressions.",
            library.name, library.suppression
        )
    });
    let pairs = race.related.iter().take(MOST_RELATED).map(|other| {
        let places = other
            .library
            .as_ref()
            .map_or(other.sides().map(|side| side.place.as_ref()), |library| {
                library.places.each_ref().map(Some)
            });
        places.map(|place| place.map_or("an unknown line".into(), brief)).join(" with ")
    });
    let (pairs, count) = (Vec::from_iter(pairs), race.related_count);
    let related = format!(
        "{count} more {} the same cause: {}{}.",
        if count == 1 { "race has" } else { "races have" },
        pairs.join("; "),
        if count > pairs.len() { "; and others" } else { "" }
    );
    let all = [
        ("Why", Some(race.advice.why.clone())),
        ("Doubt", race.doubt.clone()),
        ("Also", (count > 0).then_some(related)),
        ("Proof", race.provoked.as_ref().map(|provoked| provoked.sentence())),
        ("Whose", library),
        ("Fix", Some(race.advice.fix.clone())),
    ];
    all.into_iter().filter_map(|(label, text)| Some((label, text?))).collect()
}

/// Each edit after where it goes, or else the fix's pattern.
pub fn fix_lines(race: &Race) -> Vec<String> {
    if race.edits.is_empty() {
        return race
            .advice
            .fix_code
            .iter()
            .flat_map(|code| code.lines())
            .map(String::from)
            .collect();
    }
    let edits = race.edits.iter().flat_map(|edit| {
        let lines = edit.text.lines().map(|line| format!("+ {line}"));
        [format!("In {}, before line {}:", shown(&edit.file), edit.line)]
            .into_iter()
            .chain(lines)
    });
    edits.collect()
}

/// The lines around its own, which is marked.
pub fn excerpt(side: &Side) -> Vec<String> {
    let own = side.place.as_ref().and_then(|place| place.line);
    let lines = match (&side.excerpt[..], own.zip(side.source.clone())) {
        ([], own) => Vec::from_iter(own),
        (all, _) => all.to_vec(),
    };
    Vec::from_iter(lines.iter().map(|(number, text)| {
        format!("{number:>4} {} {text}", if Some(*number) == own { '>' } else { '|' })
    }))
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

fn indented(indent: &str, lines: Vec<String>) -> String {
    lines
        .iter()
        .map(|line| format!("{indent}{}\n", printable(&line.replace('\t', "    "))))
        .collect()
}

fn side(number: u32, side: &Side) -> String {
    let mut text = paragraph(&description(side), &format!("  ({number}) "), INDENT);
    for (index, (word, place)) in frames(side).into_iter().enumerate() {
        text += &indented(INDENT, vec![format!("{word} {place}")]);
        text.extend((index == 0).then(|| indented(INDENT, excerpt(side))));
    }
    text + &caveat(side).map_or(String::new(), |words| paragraph(words, INDENT, INDENT))
}

fn race(number: usize, race: &Race, book: Option<&str>) -> String {
    let advice = &race.advice;
    let mut text =
        paragraph(&format!("{} {number}: {}.", heading(race), advice.title), "", "");
    text += &format!(
        "{}\n{}{}\n",
        paragraph(&extent(race), "", ""),
        side(1, &race.first),
        side(2, &race.second)
    );
    text += &indented("  ", things(race));
    for (label, remark) in remarks(race) {
        text += &paragraph(&remark, &format!("  {label}: "), "       ");
    }
    let link = book.map_or(String::new(), |book| format!(": {book}{}", advice.chapter));
    text + &indented("       ", fix_lines(race))
        + &format!("  See \"{}\" in the book In Flight{link}\n\n", advice.chapter_title)
}

/// A line for each race if there are several, and then the first few in full.
pub fn races(report: &Report, book: Option<&str>) -> String {
    let (mut text, count) = (String::new(), report.all().count() + report.unlisted);
    if count > 1 {
        text += "Each of these has a cause of its own:\n";
        for (number, one) in (1..).zip(report.all().take(MOST_IN_SUMMARY)) {
            let possibly = if one.doubt.is_some() { "Possibly: " } else { "" };
            text += &paragraph(
                &format!("{possibly}{}", summary(one)),
                &format!("{number:>4}. "),
                INDENT,
            );
        }
        text.extend(
            (count > MOST_IN_SUMMARY)
                .then(|| format!("{INDENT}And {} more.\n", count - MOST_IN_SUMMARY)),
        );
        text.extend((count > MOST_IN_FULL).then(|| {
            format!("The first {MOST_IN_FULL} follow. --out DIR writes more of them.\n")
        }));
        text += "\n";
    }
    text.extend(
        (1..)
            .zip(report.all().take(MOST_IN_FULL))
            .map(|(number, one)| race(number, one, book)),
    );
    text
}

/// Commands that make GitHub Actions show each race beside its line.
pub fn annotations(report: &Report) -> String {
    let escaped = |text: &str| printable(text).replace('%', "%25");
    let property = |text: &str| escaped(text).replace(':', "%3A").replace(',', "%2C");
    String::from_iter(report.all().take(MOST_IN_SUMMARY).map(|race| {
        let at = place(race).and_then(|place| {
            Some(format!(
                "file={},line={},",
                property(&shown(&place.file)),
                place.line?
            ))
        });
        let first = race
            .first
            .place
            .as_ref()
            .map(|place| format!("(1) is at {place}, and (2) is here."));
        let lines = first
            .into_iter()
            .chain(remarks(race).into_iter().map(|(_, text)| text))
            .chain(fix_lines(race));
        let title = property(&format!("{}: {}", heading(race), race.advice.title));
        format!(
            "::error {}title={title}::{}\n",
            at.unwrap_or_default(),
            Vec::from_iter(lines.map(|line| escaped(&line))).join("%0A")
        )
    }))
}

/// `book` is the address that links start with. The verdict comes last, where a terminal leaves it in sight.
pub fn text(report: &Report, book: Option<&str>) -> String {
    races(report, book) + &ending(report)
}

/// All that follows the races.
pub fn ending(report: &Report) -> String {
    let mut text = String::new();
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
