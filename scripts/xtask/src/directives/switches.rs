//! The first screen: one loop with switches, each of whose states was recorded in both languages.

use super::Page;
use crate::stored::LESSONS;
use anyhow::{Context, Result, ensure};
use inflight_fingerprint::numbered::Numbered;
use inflight_report::recording::{Figure, FigureKind, Recording, Span, Timeline};
use inflight_report::render::side::Side;
use inflight_report::render::{escape, html};
use serde_json::{Map, Value, json};

const EXAMPLE: &str = "three_switches";
/// A state is named by these, as in 1010.
const SWITCHES: [&str; 4] = ["pinned", "non_blocking", "side_stream", "waits"];
/// For a page that cannot be played with.
const STILLS: [(&str, &str); 3] = [
    ("0000", "The plain loop: safe"),
    ("1110", "Pinned, non_blocking and a side stream: a race"),
    ("1111", "The same, with the waits that it needs: safe"),
];

fn is_on(state: &str, switch: &str) -> Option<bool> {
    SWITCHES.iter().position(|one| *one == switch).map(|at| &state[at..=at] == "1")
}

/// By CUDA's rules, whatever a run happened to give.
fn has_race(state: &str) -> bool {
    let [pinned, non_blocking, side_stream, waits] =
        SWITCHES.map(|one| is_on(state, one) == Some(true));
    !waits && (side_stream || pinned && non_blocking)
}

/// `None` unless it is made of switches alone.
fn holds(state: &str, condition: &str) -> Option<bool> {
    let one = |word: &str| {
        Some(is_on(state, word.trim_start_matches('!'))? != word.starts_with('!'))
    };
    let words = condition.split(' ').filter(|word| !["and", "&&"].contains(word));
    words.map(one).try_fold(true, |all, one| Some(all & one?))
}

/// The lines of a Rust or Python listing that run in this state.
fn specialised(listing: &str, state: &str) -> Vec<String> {
    // Each open `if`: its indentation, and whether the branch that we are in runs.
    let (mut open, mut lines) = (Vec::<(usize, bool)>::new(), Vec::new());
    for line in listing.lines() {
        let (code, indent) = (line.trim(), line.len() - line.trim_start().len());
        let mut ended = None;
        while let Some(branch) = open.pop_if(|(own, _)| indent <= *own) {
            ended = Some(branch).filter(|(own, _)| *own == indent);
        }
        let condition = code
            .strip_prefix("if ")
            .and_then(|rest| holds(state, rest.trim_end_matches([':', '{', ' '])));
        match (code, ended, condition) {
            (_, _, Some(runs)) => open.push((indent, runs)),
            ("else:" | "} else {", Some((_, ran)), _) => open.push((indent, !ran)),
            ("}", Some(_), _) => {}
            _ if open.iter().all(|(_, runs)| *runs) => {
                lines.push(filled_in(&line[4 * open.len()..], state))
            }
            _ => {}
        }
    }
    lines
}

/// With each switch that is an argument, or picks one of two values, settled.
fn filled_in(line: &str, state: &str) -> String {
    if let Some((before, rest)) = line.split_once("= if ")
        && let [switch, "{", first, "}", "else", "{", second, "};"] =
            Vec::from_iter(rest.split(' '))[..]
    {
        return format!(
            "{before}= {};",
            if is_on(state, switch) == Some(true) { first } else { second }
        );
    }
    SWITCHES.iter().fold(line.to_owned(), |line, switch| match is_on(state, switch) {
        Some(true) => line.replace(&format!("={switch})"), "=True)"),
        _ => line.replace(&format!("={switch})"), "=False)"),
    })
}

fn timeline<'a>(recording: &'a Recording, state: &str) -> Result<&'a Timeline> {
    let name = format!("loop/{state}");
    recording
        .timelines
        .iter()
        .find(|one| one.name == name)
        .with_context(|| format!("{} has no timeline {name}", recording.example))
}

/// The `LoopState` of `assets/web/loop-switches.js`.
fn state(recording: &Recording, listing: &str, state: &str) -> Result<Value> {
    let timeline = timeline(recording, state)?;
    let runs = recording
        .races
        .iter()
        .find(|one| one.name == format!("wrong/{state}"))
        .context("it has no results")?;
    ensure!(
        has_race(state) || runs.corrupted_trials() == 0,
        "the state {state} would be called safe, but it gave wrong results"
    );
    let line = |line: String| match Numbered::read(&line) {
        Some(numbered) => {
            let span =
                timeline.spans.iter().find(|span| span.number == Some(numbered.number));
            json!([
                line.trim_end_matches(
                    |end: char| end.is_ascii_digit() || " #/".contains(end)
                ),
                span.map(|span| span.role)
            ])
        }
        None => json!([line, null]),
    };
    let span = |span: &Span| {
        json!([span.lane, span.role, span.number, span.start_ns, span.end_ns])
    };
    Ok(json!({
        "code": Value::from_iter(specialised(listing, state).into_iter().map(line)),
        "spans": Value::from_iter(timeline.spans.iter().map(span)),
        "ns": timeline.end_ns(),
        "race": has_race(state),
        "wrong": runs.corrupted_trials(),
        "runs": runs.wrong.len(),
    }))
}

fn still(recording: &Recording) -> Result<String> {
    let mut timelines = Vec::new();
    for (state, label) in STILLS {
        let mut one =
            Timeline { label: label.into(), ..timeline(recording, state)?.clone() };
        // There is no listing above it for the numbers to point into.
        one.spans.iter_mut().for_each(|span| span.number = None);
        timelines.push(one);
    }
    let figure = Figure {
        id: "loop".into(),
        title: "Four steps of one loop".into(),
        kind: FigureKind::Timelines,
        of: None,
    };
    let shown =
        Recording { timelines, figures: vec![figure.clone()], ..recording.clone() };
    Ok(html::figure(
        &[Side::reference(&shown)],
        &figure,
        &html::prose("Each step fills a batch, uploads it, and runs a kernel on it."),
    )
    .0)
}

impl Page<'_> {
    pub(super) fn switches(&mut self) -> Result<String> {
        let mut languages = Map::new();
        for (language, name, ending) in
            [("rust", EXAMPLE, "rs"), ("pytorch", LESSONS, "py")]
        {
            let recording = self.recording(name)?;
            let listing = self
                .code(&format!("examples/{EXAMPLE}/lesson.{ending}"), Some("loop"))?
                .0;
            let states = (0..16)
                .map(|number| format!("{number:04b}"))
                .map(|name| Ok((name.clone(), state(recording, &listing, &name)?)));
            let states: Map<_, _> = states.collect::<Result<_>>()?;
            languages.insert(
                language.into(),
                json!({"machine": recording.machine.name(), "states": states}),
            );
        }
        Ok(format!(
            "<div><loop-switches data-languages=\"{}\"></loop-switches><div class=\"still\"><div class=\"pytorch-only\">{}</div><div class=\"rust-only\">{}</div></div></div>",
            escape(&Value::from(languages).to_string()),
            still(self.recording(LESSONS)?)?,
            still(self.recording(EXAMPLE)?)?,
        ))
    }
}

#[test]
fn only_the_lines_that_run_are_kept() {
    let python = "for s in t:\n    if waits and pinned:\n        a()\n    if side_stream:\n        if waits:\n            b()\n    else:\n        c(n=pinned)\n    d()";
    assert_eq!(
        specialised(python, "1000"),
        ["for s in t:", "    c(n=True)", "    d()"]
    );
    assert_eq!(
        specialised(python, "1011"),
        ["for s in t:", "    a()", "    b()", "    d()"]
    );
    let rust = "let x = if pinned { a } else { b };\nloop {\n    if !waits {\n        c();\n    } else {\n        d();\n    }\n}";
    assert_eq!(specialised(rust, "0000"), ["let x = b;", "loop {", "    c();", "}"]);
}
