//! One HTML file that needs nothing else, for a bug report.

use super::differences::Differences;
use super::health::Health;
use super::html::{self, Telling, text};
use super::scorecard::scorecard;
use super::side::{Results, sides};
use super::table::Table;
use super::{advice, distinct, distinct_by};
use crate::recording::{LAB_PROGRAM, Machine, PEER};
use maud::{DOCTYPE, Markup, PreEscaped, html};

const STYLES: [&str; 2] = [include_str!("results.css"), include_str!("report.css")];

/// Even if some text did escape its escaping, it could not run or fetch anything.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

pub fn document(title: &str, body: Markup) -> String {
    document_with(title, body, None)
}

/// A script comes with its SHA-256 in Base64, and no other may run.
pub fn document_with(
    title: &str,
    body: Markup,
    script: Option<[&'static str; 2]>,
) -> String {
    let page = html! {
        (DOCTYPE) "\n"
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content={ (POLICY) @if let Some([_, hash]) = script { "; script-src 'sha256-" (hash) "'" } };
                title { (text(title)) }
                style { "\n" (PreEscaped(STYLES.concat())) }
            }
            body { main { h1 { (text(title)) } (body) } @if let Some([code, _]) = script { script { (PreEscaped(code)) } } }
        }
        "\n"
    };
    page.into_string()
}

pub struct Report<'a> {
    /// The reference, and then each machine.
    pub all: &'a [Results],
    /// Further machines, for which the figures have no room.
    pub undrawn: &'a [Results],
    /// Where in `all` the results of `--against` begin.
    pub against: Option<usize>,
    /// Each experiment's name and question, in the book's order.
    pub experiments: &'a [(&'a str, &'a str)],
    /// What went wrong, or was left out.
    pub notices: &'a [String],
    /// The address of the book, ending in a slash.
    pub book: Option<&'a str>,
}

impl Report<'_> {
    pub(super) fn differences(&self) -> Option<Differences> {
        Some(Differences::between(&self.all[1], &self.all[self.against?]))
    }

    pub fn html(&self) -> String {
        let Self { all, book, .. } = *self;
        let measured =
            |name: &&str| all[1..].iter().any(|one| one.recordings.contains_key(*name));
        let (run, mut not_run): (Vec<&str>, Vec<&str>) =
            self.experiments.iter().map(|(name, _)| *name).partition(measured);
        not_run.retain(|name| *name != PEER);
        let machines: Vec<(&str, &Machine)> =
            all.iter().filter_map(|one| Some((&*one.name, one.machine()?))).collect();
        let title = machines.iter().skip(1).map(|(_, machine)| machine.name());
        let title = format!("In Flight report: {}", distinct(title).join(" and "));
        let absent = (!not_run.is_empty())
            .then(|| format!("No results for: {}.", not_run.join(", ")));
        let headed = Vec::from_iter(run.iter().map(|name| (*name, *name)));
        let program =
            (LAB_PROGRAM, "A program from the lab. It says nothing of the machine.");
        let body = html! {
            @for results in all[1..].iter().chain(self.undrawn) { (Health::of(results).html(results, book)) }
            @if let Some(Differences { summary, timings }) = self.differences() {
                h2 { "What differs most" }
                p { (text(&summary.join(" "))) }
                @if !timings.rows.is_empty() { div.differences { (html::table(&timings)) } }
            }
            @for notice in self.notices.iter().chain(&absent) { p.notice { (text(notice)) } "\n" }
            h2 { "Machine" }
            p { "The reference is the machine that the book was recorded on. Nothing under that name was measured for this report." }
            (html::table(&Table::machines(&machines)))
            "\n" h2 { "Advice" }
            @for whose in 1..all.len() { (advice::html(all, whose, &[], book)) }
            @if let Some(book) = book.map(text) {
                p {
                    "The links lead to the book at " a href=(book) { (book) } ". To start from a symptom, see its "
                    a href={ (book) "symptoms.html" } { "index of symptoms" } "."
                }
            }
            "\n" h2 { "Scorecard" }
            (scorecard(all, &headed, |_, anchor| format!("#{anchor}"), &|_, _| None))
            @for (name, about) in self.experiments.iter().chain([&program]) {
                @if measured(name) { (self.experiment(name, about)) }
            }
        };
        document(&title, body)
    }

    fn experiment(&self, name: &str, about: &str) -> Markup {
        let sides = sides(self.all, name);
        let measured = self.all[1..].iter().filter_map(|one| one.recordings.get(name));
        let figures = distinct_by(measured.flat_map(|one| &one.figures), |one| &one.id);
        let figure_link = |id: &str| {
            figures
                .iter()
                .any(|one| one.id == id)
                .then(|| format!("#figure-{name}-{id}"))
        };
        html! {
            "\n" h2 id=(text(name)) { (text(name)) }
            p { (html::prose(about)) }
            @for figure in &figures { (html::figure(&sides, figure, &html! {})) }
            (html::verdicts(&sides, &Telling { figure_link: &figure_link, contrary: &|_| None }))
        }
    }
}
