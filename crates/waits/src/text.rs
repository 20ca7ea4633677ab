//! The report for a terminal, and the sentences that the page shares with it.

use crate::copies::NeedlessCopy;
use crate::edits::DELETE;
use crate::report::{Report, Wait};
use crate::verdicts::Verdict;
use inflight_attach::Place;
use inflight_check::{Race, Side, brief, fix_lines};
use inflight_report::render::terminal::paragraph;
use inflight_report::render::{printable, units};

const INDENT: &str = "    ";
const MOST_SHOWN: usize = 30;
/// A smaller share of a step is lost in the replay's errors.
const LEAST_SAVING: f64 = 0.01;

/// A part of a row: a sentence, or lines of code.
pub enum Part {
    Words(String),
    Code(Vec<String>),
}

fn time(us: f64) -> String {
    units::time(us * 1e3)
}

impl Verdict {
    pub fn word(self) -> &'static str {
        match self {
            Self::Needless => "needless",
            Self::Guards => "guards",
            Self::Value => "value",
            Self::Undecided => "undecided",
        }
    }
}

pub fn saving(report: &Report, us: f64) -> String {
    if us < LEAST_SAVING * report.step_us {
        "saves nothing alone".into()
    } else {
        format!("saves {}", time(us))
    }
}

pub fn located(place: &Place, inside: Option<&Place>) -> String {
    brief(place) + &inside.map_or(String::new(), |inside| format!(", inside {inside}"))
}

fn guard(race: &Race) -> [Part; 4] {
    let line = |number, side: &Side| {
        format!(
            "({number}) {}  {}",
            side.place.as_ref().map_or("an unknown line".into(), brief),
            side.source.as_deref().unwrap_or_default()
        )
    };
    [
        Part::Words(format!("Without it: {}.", race.advice.title)),
        Part::Code(vec![line(1, &race.first), line(2, &race.second)]),
        Part::Words(format!("This would do instead. {}", race.advice.fix)),
        Part::Code(fix_lines(race)),
    ]
}

pub fn parts(wait: &Wait) -> Vec<Part> {
    let mut parts = Vec::from_iter(wait.why.clone().map(Part::Words));
    parts.extend(wait.is_accidental.then(|| {
        let what = if wait.reads_value { "reads a value. Turning this logging off" } else { "frees a buffer. Keeping the buffer" };
        Part::Words(format!("The program is right by accident, only because this line {what} would add a race."))
    }));
    parts.extend(wait.guards.iter().flat_map(guard));
    let Some(edit) = wait.edit.clone() else { return parts };
    let opening = if wait.verdict == Verdict::Guards { "Only then: " } else { "" };
    match wait.replacement.as_ref().filter(|own| own.text.trim() == edit) {
        Some(_) => parts.extend([
            Part::Words(format!(
                "{opening}{}",
                if opening.is_empty() { "Write:" } else { "write" }
            )),
            Part::Code(vec![edit]),
        ]),
        // The checker cannot see that a clock is read.
        None if edit == DELETE => parts.push(Part::Words(format!(
            "{opening}{edit} But keep it if it starts or stops a timer."
        ))),
        None => parts.push(Part::Words(format!("{opening}{edit}"))),
    }
    parts.extend((wait.verdict == Verdict::Needless && !wait.goes_together).then(|| {
        Part::Words("It is needless only while the other needless waits stay. Keep it if you take those out.".into())
    }));
    parts
}

pub fn copy_heading(report: &Report, copy: &NeedlessCopy) -> String {
    format!(
        "{}: {}, {}",
        located(&copy.place, copy.inside.as_ref()),
        units::size(copy.bytes as f64),
        saving(report, copy.saves_us)
    )
}

pub fn summary(report: &Report) -> String {
    let covered = match report.steps {
        Some(steps) => format!(
            "The verdicts cover the paths that this run took, with its {steps} steady steps. A step takes {}.",
            time(report.step_us)
        ),
        None => format!(
            "Nothing repeats often enough to be a step, so all of the run counts as one, of {}.",
            time(report.step_us)
        ),
    };
    let together = Vec::from_iter(
        report
            .waits
            .iter()
            .filter(|wait| wait.goes_together)
            .map(|wait| brief(wait.inside.as_ref().unwrap_or(&wait.place))),
    );
    let after = time(report.together_step_us);
    match &together[..] {
        [] if report.waits.is_empty() => {
            format!("{covered} No line makes the host wait.")
        }
        [] => format!("{covered} No wait can simply go."),
        [one] => format!("{covered} Without the wait at {one}, it would take {after}."),
        all => format!(
            "{covered} The waits at {} can go together, and it would then take {after}.",
            all.join(", ")
        ),
    }
}

fn code(lines: &[String]) -> String {
    lines.iter().map(|line| format!("{INDENT}    {}\n", printable(line))).collect()
}

pub fn text(report: &Report) -> String {
    let mut text = String::new();
    for wait in report.waits.iter().take(MOST_SHOWN) {
        let allowed = if wait.is_allowed { " (allowed)" } else { "" };
        let heading = format!(
            "{}: {}{allowed}, {}",
            located(&wait.place, wait.inside.as_ref()),
            wait.verdict.word(),
            saving(report, wait.saves_us)
        );
        text += &format!("{}\n{}", printable(&heading), code(wait.source.as_slice()));
        text.extend(parts(wait).into_iter().map(|part| match part {
            Part::Words(words) => paragraph(&words, INDENT, INDENT),
            Part::Code(lines) => code(&lines),
        }));
        text += "\n";
    }
    text.extend(
        (report.waits.len() > MOST_SHOWN).then(|| {
            format!("--json has {} more.\n\n", report.waits.len() - MOST_SHOWN)
        }),
    );
    text.extend(
        (!report.copies.is_empty()).then_some("Copies that need not be made:\n\n"),
    );
    for copy in report.copies.iter().take(MOST_SHOWN) {
        text += &format!(
            "{}\n{}{}\n",
            printable(&copy_heading(report, copy)),
            code(copy.source.as_slice()),
            paragraph(copy.kind.words(), INDENT, INDENT)
        );
    }
    text + &paragraph(&summary(report), "", "")
}
