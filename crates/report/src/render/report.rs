//! One HTML file that needs nothing else, for a bug report.

use super::differences::Differences;
use super::health::Health;
use super::html::{self, Telling};
use super::scorecard::scorecard;
use super::side::{Results, sides};
use super::table::Table;
use super::{advice, distinct, distinct_by, escape};
use crate::recording::{LAB_PROGRAM, Machine, PEER};

const STYLES: [&str; 2] = [include_str!("results.css"), include_str!("report.css")];

/// Even if some text did escape its escaping, it could not run or fetch anything.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// Both arguments are HTML.
pub fn document(title: &str, body: &str) -> String {
    format!(
        "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\
         <title>{title}</title>\n<style>\n{}</style></head>\n<body><main>{body}</main></body></html>\n",
        STYLES.concat()
    )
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
        let title =
            escape(&format!("In Flight report: {}", distinct(title).join(" and ")));

        let mut body = format!("<h1>{title}</h1>");
        body.extend(
            all[1..]
                .iter()
                .chain(self.undrawn)
                .map(|results| Health::of(results).html(results, book)),
        );
        if let Some(Differences { summary, timings }) = self.differences() {
            body += &format!(
                "<h2>What differs most</h2><p>{}</p>",
                escape(&summary.join(" "))
            );
            body.extend((!timings.rows.is_empty()).then(|| {
                format!("<div class=\"differences\">{}</div>", html::table(&timings))
            }));
        }
        let absent = format!("No results for: {}.", not_run.join(", "));
        for notice in
            self.notices.iter().chain(Some(&absent).filter(|_| !not_run.is_empty()))
        {
            body += &format!("<p class=\"notice\">{}</p>\n", escape(notice));
        }
        body += "<h2>Machine</h2><p>The reference is the machine that the book was recorded \
                 on. Nothing under that name was measured for this report.</p>";
        body += &html::table(&Table::machines(&machines));
        body += "\n<h2>Advice</h2>";
        body.extend((1..all.len()).map(|whose| advice::html(all, whose, &[], book)));
        body.extend(book.map(|book| format!(
            "<p>The links lead to the book at <a href=\"{0}\">{0}</a>. To start from a symptom, \
             see its <a href=\"{0}symptoms.html\">index of symptoms</a>.</p>",
            escape(book)
        )));
        body += "\n<h2>Scorecard</h2>";
        body += &scorecard(
            all,
            &Vec::from_iter(run.iter().map(|name| (*name, *name))),
            |_, anchor| format!("#{anchor}"),
        );
        let program =
            (LAB_PROGRAM, "A program from the lab. It says nothing of the machine.");
        for (name, about) in
            self.experiments.iter().chain([&program]).filter(|(name, _)| measured(name))
        {
            body += &self.experiment(name, about);
        }
        document(&title, &body)
    }

    fn experiment(&self, name: &str, about: &str) -> String {
        let sides = sides(self.all, name);
        let measured = self.all[1..].iter().filter_map(|one| one.recordings.get(name));
        let figures = distinct_by(measured.flat_map(|one| &one.figures), |one| &one.id);
        let shown = Vec::from_iter(figures.iter().map(|one| &*one.id));
        let figures: String =
            figures.iter().map(|one| html::figure(&sides, one, "")).collect();
        format!(
            "\n<h2 id=\"{0}\">{0}</h2><p>{1}</p>{figures}{2}",
            escape(name),
            html::prose(about),
            html::verdicts(
                &sides,
                &Telling {
                    figure_link: &|id| shown
                        .contains(&id)
                        .then(|| format!("#figure-{name}-{id}")),
                    contrary: &|_| None
                }
            )
        )
    }
}
