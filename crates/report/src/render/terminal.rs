//! What an example prints.

use super::differences::Differences;
use super::health::Health;
use super::report::Report;
use super::table::Table;
use super::{printable, wrap};
use crate::recording::{Claim, Condition, Figure, Recording};

const COLUMNS: usize = 80;

pub fn report(recording: &Recording) -> String {
    let mut sections = vec![header(recording)];
    if recording.example == "machine" {
        sections.push(table(&Table::machines(&[("", &recording.machine)])));
    }
    sections.extend(recording.figures.iter().map(|one| figure(recording, one)));
    let loose: Vec<_> =
        recording.values.iter().filter(|v| !v.name.contains('/')).collect();
    if !loose.is_empty() {
        sections.push(table(&Table::values(loose)));
    }
    if !recording.claims.is_empty() {
        sections.push(format!(
            "Claims\n{}",
            recording.claims.iter().map(claim).collect::<String>()
        ));
    }
    sections.join("\n")
}

pub fn header(recording: &Recording) -> String {
    let how = if recording.recorded { "recorded" } else { "measured" };
    let day = recording.day();
    let mut lines = vec![
        format!("{}: {how} on {}, {day}", recording.example, recording.machine.name()),
        format!("Workload: {}", recording.workload.description),
    ];
    lines.extend(recording.spoilers().map(|one| format!("Spoiled: {}", one.found)));
    lines.extend(recording.quick.then(|| "Quick run: less data, fewer samples".into()));
    lines.extend(recording.workload.shrunk.iter().map(|cut| format!("Shrunk: {cut}")));
    lines.iter().map(|line| paragraph(line, "", "  ")).collect()
}

pub fn figure(recording: &Recording, figure: &Figure) -> String {
    paragraph(&figure.title, "", "") + &table(&Table::of_figure(recording, figure))
}

/// `opening` says what the condition does to a run.
pub fn condition(opening: &str, Condition { found, remedy, .. }: &Condition) -> String {
    format!("{opening} {}\n", printable(&format!("{found}. {remedy}.")))
}

/// How each machine of a report stands, and how two of them differ.
pub fn verdicts(report: &Report) -> String {
    let mut text = String::new();
    for results in report.all[1..].iter().chain(report.undrawn) {
        let health = Health::of(results);
        text +=
            &paragraph(&format!("{}: {}", results.title(), health.word()), "", "  ");
        text += &paragraph(&health.date, "  ", "  ");
        text.extend(
            health.attention.iter().map(|cause| paragraph(cause, "  ! ", "    ")),
        );
        text.extend(
            health
                .warnings
                .iter()
                .map(|one| paragraph(&one.text, "  Warning: ", "           ")),
        );
        text.extend((!health.speeds.is_empty()).then(|| table(&health.table())));
        text.extend(
            health.lists().map(|(title, list)| {
                paragraph(&format!("{title}: {list}"), "  ", "    ")
            }),
        );
        text.push('\n');
    }
    if let Some(Differences { summary, timings }) = report.differences() {
        text += &format!(
            "What differs most\n{}",
            paragraph(&summary.join(" "), "  ", "  ")
        );
        for row in &timings.rows {
            let [name, first, second, ratio] = &row[..] else { continue };
            text += &paragraph(
                &format!("{ratio} {name}: {first} against {second}"),
                "  ",
                "    ",
            );
        }
        text.push('\n');
    }
    text
}

fn claim(claim: &Claim) -> String {
    let indent = " ".repeat(11);
    let detail = format!("{}, {}: {}", claim.id, claim.basis.word(), claim.evidence);
    paragraph(&claim.statement, &format!("  {:9}", claim.verdict.word()), &indent)
        + &claim
            .sentence
            .as_ref()
            .map_or(String::new(), |words| paragraph(words, &indent, &indent))
        + &paragraph(&detail, &indent, &indent)
}

pub fn paragraph(text: &str, first: &str, indent: &str) -> String {
    let lines = wrap(text, |line| indent.len() + line.chars().count() <= COLUMNS);
    format!("{first}{}\n", lines.join(&format!("\n{indent}")))
}

pub fn table(table: &Table) -> String {
    let rows =
        || [&table.head].into_iter().filter(|head| !head.is_empty()).chain(&table.rows);
    let width = |column: usize| {
        rows()
            .filter_map(|row| Some(row.get(column)?.chars().count()))
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows().map(Vec::len).max().unwrap_or(0))
        .map(|column| width(column).min(COLUMNS))
        .collect();
    let line = |row: &Vec<String>| {
        let cells =
            row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
                let cell = printable(cell);
                if column == 0 {
                    format!("  {cell:width$}")
                } else {
                    format!("  {cell:>width$}")
                }
            });
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    rows().map(line).collect()
}
