//! Whether a machine is healthy: what was checked, what was found, and what could not be.

mod speeds;
mod warnings;

pub use warnings::Advice;

use super::html::{self, prose, text};
use super::side::Results;
use super::table::Table;
use super::{distinct, grouped};
use crate::recording::{Basis, LAB_PROGRAM, Recording, State, Verdict};
use maud::{Markup, html};
use std::collections::BTreeSet;

/// A line of the verdict names no more than this of anything.
const NAMED: usize = 3;

#[derive(Default)]
pub struct Health {
    /// Each speed that was measured, beside what it should be.
    pub speeds: Vec<[String; 3]>,
    /// Sentences, with `code` in backticks.
    pub attention: Vec<String>,
    pub warnings: Vec<Advice>,
    /// Whether pinned copies, both ways, were held to a speed that they should reach.
    is_measured: bool,
    /// A sentence.
    pub date: String,
    /// Phrases.
    pub passed: Vec<String>,
    pub unchecked: Vec<String>,
    /// Whether the results themselves look like those of a spoiled run.
    pub signs_of_spoiling: bool,
}

impl Health {
    pub fn of(results: &Results) -> Self {
        let results = &results.newest();
        let mut health = Self {
            attention: results.troubles.clone(),
            warnings: warnings::warnings(results),
            ..Self::default()
        };
        let subjects =
            results.recordings.iter().filter(|(subject, _)| *subject != LAB_PROGRAM);
        let all: Vec<&Recording> = subjects.map(|(_, recording)| recording).collect();
        let days = BTreeSet::from_iter(all.iter().map(|one| one.day()));
        health.date = match (days.first(), days.last()) {
            (Some(first), Some(last)) if first != last => {
                format!("Measured from {first} to {last}.")
            }
            (day, _) => day.map_or(String::new(), |day| format!("Measured on {day}.")),
        };
        health.conditions(&all);
        if all.iter().any(|recording| recording.machine.gpu.is_some()) {
            health.speeds(results);
            health.guarantees(&all);
            health.asynchrony(results);
        } else if !all.is_empty() {
            // A failure has its own remedy.
            let remedy = if health.attention.is_empty() {
                " Check that `nvidia-smi` works."
            } else {
                ""
            };
            health.attention.push(format!(
                "No GPU could be used, so only the CPU was measured.{remedy}"
            ));
        } else {
            health.unchecked.push("anything but a program from the lab".into());
        }
        if !results.damaged.is_empty() {
            let files = some_of(results.damaged.iter().map(|file| format!("`{file}`")));
            health.unchecked.insert(0, format!("{files}, which could not be read"));
            health.is_measured = false;
        }
        health
    }

    /// The verdict's name in `data-health`, its mark, and its words.
    fn verdict(&self) -> [&'static str; 3] {
        match (self.attention.is_empty(), self.is_measured) {
            (false, _) => ["attention", "!", "needs attention"],
            (true, false) => ["unknown", "?", "not enough was measured"],
            (true, true) => ["good", "✓", "healthy"],
        }
    }

    pub fn word(&self) -> &'static str {
        self.verdict()[2]
    }

    pub fn table(&self) -> Table {
        let head = ["", "measured", "should be"].map(String::from).into();
        Table { head, rows: self.speeds.iter().map(|row| row.to_vec()).collect() }
    }

    /// What was checked and what could not be, each as a heading and a sentence.
    pub fn lists(&self) -> impl Iterator<Item = (&'static str, String)> {
        let lists =
            [("Checked, and fine", &self.passed), ("Not checked", &self.unchecked)];
        lists
            .into_iter()
            .filter(|(_, list)| !list.is_empty())
            .map(|(title, list)| (title, list.join("; ") + "."))
    }

    /// `book` is the address that its links start with.
    pub fn html(&self, results: &Results, book: Option<&str>) -> Markup {
        let [class, mark, word] = self.verdict();
        html! {
            section class={ "health " (class) } data-health=(class) {
                h2 { span aria-hidden="true" { (mark) } " " (text(&results.title())) ": " (word) }
                p { (text(&self.date)) }
                @if !self.attention.is_empty() || !self.warnings.is_empty() {
                    ul {
                        @for fault in &self.attention { li { (prose(fault)) } }
                        @for warning in &self.warnings { (warning.as_warning(book)) }
                    }
                }
                @if !self.speeds.is_empty() { (html::table(&self.table())) }
                @for (title, list) in self.lists() { p { strong { (title) ":" } " " (prose(&list)) } }
            }
            "\n"
        }
    }

    fn conditions(&mut self, all: &[&Recording]) {
        let each = all.iter().flat_map(|one| {
            one.conditions.iter().map(|condition| (&*one.example, condition))
        });
        let by_id = grouped(each, |(_, condition)| &condition.id);
        if by_id.is_empty() {
            self.unchecked.push(
                "what else the machine was doing, which these results do not record"
                    .into(),
            );
        }
        for (id, seen) in by_id {
            let with = |state| {
                seen.iter().filter(move |(_, condition)| condition.state == state)
            };
            if let Some((_, first)) = with(State::Spoils).next() {
                let spoiled = match with(State::Spoils).count() {
                    count if count == all.len() => "every result".into(),
                    _ => some_of(
                        with(State::Spoils).map(|(example, _)| format!("`{example}`")),
                    ),
                };
                self.attention.push(format!(
                    "{}. That spoiled {spoiled}. {}.",
                    first.found, first.remedy
                ));
                continue;
            }
            let subject = match id.as_str() {
                "blocking_launches" => "blocking launches",
                "busy_gpu" => "other users of the GPU",
                "busy_cores" => "busy cores",
                "profiler" => "an attached profiler",
                "few_cores" if with(State::Limits).next().is_some() => {
                    "claims that need more cores"
                }
                _ => continue,
            };
            let list = if with(State::Clear).count() == seen.len() {
                &mut self.passed
            } else {
                &mut self.unchecked
            };
            list.push(subject.into());
        }
    }

    fn guarantees(&mut self, all: &[&Recording]) {
        let claims = all
            .iter()
            .flat_map(|one| one.claims.iter().map(|claim| (&one.example, claim)));
        let guaranteed: Vec<_> =
            claims.filter(|(_, claim)| claim.basis == Basis::Guaranteed).collect();
        let with = |verdict| {
            guaranteed.iter().filter(move |(_, claim)| claim.verdict == verdict)
        };
        match (with(Verdict::Fails).count(), with(Verdict::Holds).count()) {
            (0, 0) => self.unchecked.push("CUDA's guarantees (run `cross_stream`)".into()),
            (0, held) => self.passed.push(format!("{held} of CUDA's guarantees")),
            (failed, _) => self.attention.push(format!(
                "{failed} of CUDA's guarantees failed, in {}. Unless that code was edited, suspect the driver or the hardware.",
                some_of(with(Verdict::Fails).map(|(example, _)| format!("`{example}`")))
            )),
        }
    }

    fn asynchrony(&mut self, results: &Results) {
        let tests = [
            ("is_it_async", "upload_is_async", "early/upload"),
            ("is_it_async", "download_is_async", "early/download"),
            ("what_blocks", "pinned_copies_return", ""),
        ];
        let never = tests.into_iter().filter_map(|(example, claim, share)| {
            let recording = results.recordings.get(example)?;
            // One slow trial fails the claim too, and is only noise.
            let at_times =
                recording.value(share).is_some_and(|share| share > 0.0 && share < 1.0);
            let fails = recording.claim(claim)?.verdict == Verdict::Fails;
            Some((fails && !at_times) || recording.value(share) == Some(0.0))
        });
        let never = never.reduce(|a, b| a || b);
        self.signs_of_spoiling |= never == Some(true);
        match never {
            None => self.unchecked.push("that copies are asynchronous (run `is_it_async`)".into()),
            Some(false) => self.passed.push("copies are asynchronous".into()),
            Some(true) => self.attention.push(
                "Pinned copies never returned before the work ahead of them had ended, so nothing can overlap. \
                 Look for `CUDA_LAUNCH_BLOCKING=1`, a debugger or a profiler."
                    .into(),
            ),
        }
    }
}

pub fn some_of(names: impl Iterator<Item = String>) -> String {
    let names = distinct(names);
    match names.len().checked_sub(NAMED) {
        None | Some(0) => names.join(", "),
        Some(more) => format!("{} and {more} more", names[..NAMED].join(", ")),
    }
}
