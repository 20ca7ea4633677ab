//! `{{#name arguments}}` in a chapter. `docs/maintaining/chapters.md` lists the directives.

mod claims;
mod numbers;
mod playthings;
mod second_run;
mod sources;
mod spelling;
mod switches;
mod take_home;
mod terms;
mod timelines;
mod tracing;
mod yours;

use crate::downloads::Downloads;
use crate::files::CHAPTERS;
use crate::project::Project;
use crate::stored::TRACES;
use anyhow::{Context, Result, anyhow, bail};
use inflight_report::recording::{Figure, FigureKind, Recording};
use inflight_report::render::side::{self, Side};
use inflight_report::render::{html, terminal};
use mdbook_preprocessor::book::{Book, Chapter};
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};

const UNRECORDED: &str = "<span class=\"unrecorded\">[not yet recorded]</span>";

const ANSWER: &str = "<details class=\"answer\">";

/// Text that begins like a directive of one of these names is a slip.
const NAMES: [&str; 27] = [
    "advice",
    "assume",
    "checkout",
    "claim",
    "diagram",
    "exercise",
    "figure",
    "include",
    "lab",
    "lead",
    "lesson",
    "listing",
    "notebook",
    "output",
    "play",
    "predict",
    "pytorch",
    "ratio",
    "run",
    "scorecard",
    "second_run",
    "switch",
    "table",
    "trace",
    "value",
    "verdict",
    "verdicts",
];

struct Directive<'a> {
    place: Range<usize>,
    name: &'a str,
    arguments: &'a str,
}

impl Directive<'_> {
    fn words(&self) -> Option<Vec<String>> {
        shlex::split(&self.arguments.replace('\n', " "))
    }
}

/// A backslash before one leaves it as text, as in mdBook.
fn scan(text: &str) -> impl Iterator<Item = Directive<'_>> {
    text.match_indices("{{")
        .filter(|(start, _)| !text[..*start].ends_with('\\'))
        .filter_map(|(start, _)| {
            let rest = text[start + 2..].trim_start();
            let Some(body) = rest.strip_prefix('#') else {
                let word = rest.split([' ', '\n', '}']).next()?;
                return NAMES.contains(&word).then_some(Directive {
                    place: start..start + 2,
                    name: "unmarked",
                    arguments: word,
                });
            };
            let length = body.find("}}").map_or(body.len(), |end| end + 2);
            let place = start..text.len() - body.len() + length;
            let Some(body) =
                body[..length].strip_suffix("}}").filter(|body| !body.contains("{{"))
            else {
                return Some(Directive {
                    place: start..start + 2,
                    name: "unclosed",
                    arguments: "",
                });
            };
            let (name, arguments) =
                body.split_once(char::is_whitespace).unwrap_or((body, ""));
            Some(Directive { place, name, arguments })
        })
}

/// What one chapter needs to know about the others.
#[derive(Default)]
pub struct Index {
    /// The public address of the checkout.
    repository: Option<String>,
    /// That of the book itself.
    pub address: Option<String>,
    /// Each directive that brings in part of an example, with the example.
    embedded: BTreeSet<(String, String)>,
    /// The page that lists each example's verdicts, and its title, in the book's order.
    verdict_pages: Vec<(String, PathBuf, String)>,
    /// The first page that shows each figure, by its example and id.
    figure_pages: HashMap<(String, String), PathBuf>,
    /// What the text says in place of each claim that it reports as false.
    contraries: HashMap<(String, String), String>,
}

impl Index {
    pub fn of(book: &Book, repository: Option<String>) -> Self {
        let repository = repository.map(|url| url.trim_end_matches('/').into());
        let mut index = Self { repository, ..Self::default() };
        for chapter in book.chapters() {
            for directive in scan(&chapter.content) {
                let example = directive
                    .arguments
                    .split_whitespace()
                    .next()
                    .unwrap_or_default()
                    .to_owned();
                match (directive.name, &chapter.path) {
                    ("run" | "lesson" | "pytorch", _) => {
                        index.embedded.insert((directive.name.into(), example));
                    }
                    ("verdicts", Some(path)) => index.verdict_pages.push((
                        example,
                        path.with_extension("html"),
                        chapter.name.clone(),
                    )),
                    ("figure" | "claim", Some(path)) => {
                        match &directive.words().unwrap_or_default()[..] {
                            [example, id, _] if directive.name == "figure" => {
                                index
                                    .figure_pages
                                    .entry((example.clone(), id.clone()))
                                    .or_insert(path.with_extension("html"));
                            }
                            [example, id, _, contrary] => {
                                drop(index.contraries.insert(
                                    (example.clone(), id.clone()),
                                    contrary.clone(),
                                ))
                            }
                            _ => {}
                        }
                    }
                    _ => {}
                }
            }
        }
        index
    }

    pub fn unembedded(&self, project: &Project) -> Vec<String> {
        let examples = project.fingerprints.keys();
        let files =
            [("run", "main.rs"), ("lesson", "lesson.rs"), ("pytorch", "lesson.py")];
        let missing = |name: &String, (directive, file): (&str, &str)| {
            let file = format!("examples/{name}/{file}");
            let embedded = self.embedded.contains(&(directive.into(), name.clone()));
            (!embedded && project.root.join(&file).exists())
                .then(|| format!("{file}: no chapter embeds it. Put {{{{#{directive} {name}}}}} in one"))
        };
        examples
            .flat_map(|name| files.map(|file| missing(name, file)))
            .flatten()
            .collect()
    }
}

/// The state of one chapter while its directives are expanded.
struct Page<'a> {
    project: &'a Project,
    index: &'a Index,
    path: &'a Path,
    /// The code shown on this page so far.
    listings: Vec<String>,
    downloads: &'a mut Downloads,
    /// The examples whose results are shown here.
    shown: BTreeSet<String>,
    shows_all_results: bool,
    /// Those whose recordings no longer match their code.
    outdated: BTreeSet<String>,
    /// Whether the current directive drew on one of those.
    excused: bool,
}

/// Returns what is wrong with the chapter.
pub fn expand(
    project: &Project,
    index: &Index,
    chapter: &mut Chapter,
    downloads: &mut Downloads,
) -> Vec<String> {
    let Some(path) = chapter.source_path.clone() else { return Vec::new() };
    let mut page = Page {
        project,
        index,
        path: &path,
        listings: Vec::new(),
        downloads,
        shown: BTreeSet::new(),
        shows_all_results: false,
        outdated: BTreeSet::new(),
        excused: false,
    };
    let text = chapter.content.replace("\r\n", "\n");
    let (mut expanded, mut copied, mut problems) = (String::new(), 0, Vec::new());
    for directive in scan(&text) {
        page.excused = false;
        let replacement = match page.expand(&directive) {
            Ok(Some(replacement)) => replacement,
            Ok(None) => continue,
            Err(_) if page.excused && directive.name == "assume" => String::new(),
            Err(_) if page.excused => UNRECORDED.into(),
            Err(error) => {
                let line = text[..directive.place.start].matches('\n').count() + 1;
                problems
                    .push(format!("{CHAPTERS}/{}:{line}: {error:#}", path.display()));
                continue;
            }
        };
        expanded += &text[copied..directive.place.start];
        expanded += &replacement;
        copied = directive.place.end;
    }
    expanded += &text[copied..];
    let exercise =
        text.split("\n## ").find(|section| section.starts_with("Try this\n"));
    if exercise.is_some_and(|section| !section.contains(ANSWER)) {
        let file = path.display();
        problems.push(format!(
            "{CHAPTERS}/{file}: \"Try this\" has no answer. Put one in {ANSWER}"
        ));
    }

    let has = |name| scan(&text).any(|directive| directive.name == name);
    let has_both = has("pytorch") && !has("switch");
    let notices = page.notices() + if has_both { take_home::SWITCH } else { "" };
    if !notices.is_empty() {
        let below_title = expanded.find('\n').unwrap_or(expanded.len());
        expanded.insert_str(below_title, &format!("\n\n{notices}\n"));
    }
    chapter.content = terms::in_bold(&expanded);
    problems
}

impl<'a> Page<'a> {
    /// `None` leaves the directive to mdBook.
    fn expand(&mut self, directive: &Directive) -> Result<Option<String>> {
        match directive.name {
            "title" => return Ok(None),
            "include" | "rustdoc_include" | "playground" => {
                return self.check_include(directive.arguments).map(|()| None);
            }
            "unmarked" => bail!(
                "a directive lacks its #. Write {{{{#{} ...}}}}",
                directive.arguments
            ),
            "unclosed" => bail!("a directive is not closed. End it with }}}}"),
            _ => {}
        }
        let words = directive.words().context("a quote is not closed")?;
        let html = self
            .call(directive.name, &Vec::from_iter(words.iter().map(String::as_str)));
        // A reader's edit, which only the server builds, may rename anything.
        if html.is_err() && self.excused && self.project.results.len() == 1 {
            self.check_spelling(directive.name, &words)
                .inspect_err(|_| self.excused = false)?;
        }
        html.map(Some)
    }

    fn call(&mut self, name: &str, words: &[&str]) -> Result<String> {
        let html = match (name, words) {
            ("assume", ["ratio", example, above, below, bounds @ ..])
                if !bounds.is_empty() =>
            {
                self.ratio(example, above, below, bounds).map(|_| String::new())?
            }
            ("assume", ["value", example, name, "is", assumed]) => {
                self.assume(example, name, assumed)?
            }
            ("listing", [file, anchor]) => self.listing(file, Some(anchor))?,
            ("listing", [file]) => self.listing(file, None)?,
            ("diagram", [name, caption]) => self.diagram(name, caption)?,
            ("lesson", [example]) => self.lesson(example)?,
            ("pytorch", [example]) => self.pytorch_lesson(example)?,
            ("pytorch", [example, anchor]) => {
                self.listing(&format!("examples/{example}/lesson.py"), Some(anchor))?
            }
            ("output", [example, name]) => self.output(example, name)?,
            ("notebook", []) => self.notebook()?,
            ("switch", []) => take_home::SWITCH.into(),
            ("checkout", []) => self.checkout(),
            ("run", [example]) => self.run(example)?,
            ("figure", [example, id, caption]) => self.chart(example, id, caption)?,
            ("table", [example, id]) => {
                let (sides, figure) = self.figure(example, id)?;
                format!(
                    "<div data-live>{}<p class=\"provenance\">{}</p></div>",
                    html::numbers(&sides, figure).0,
                    html::provenance(&sides).0
                )
            }
            ("value", [example, name, statistic @ ..]) => {
                self.value(example, name, statistic)?
            }
            ("ratio", [example, above, below, bounds @ ..]) => {
                self.ratio(example, above, below, bounds)?
            }
            ("claim", [example, id]) => self.claim(example, id, Some("holds"))?,
            ("claim", [example, id, verdict] | [example, id, verdict @ "fails", _]) => {
                self.claim(example, id, Some(verdict))?
            }
            ("verdict", [example, id]) => self.claim(example, id, None)?,
            ("verdicts", [example]) => self.verdicts(example)?,
            ("scorecard", []) => self.scorecard(),
            ("second_run", []) => self.changed_verdicts()?,
            ("second_run", ["ratio", example, above, below, bounds @ ..]) => {
                self.second_ratio(example, [above, below], bounds)?
            }
            ("second_run", [example, id, caption]) => {
                self.figure_twice(example, id, caption)?
            }
            ("lead", [example, above, below, bounds @ ..]) => {
                self.lead(example, [above, below], bounds)?
            }
            ("advice", []) => self.advice(),
            ("trace", [name]) => self.trace_link(name)?,
            ("trace", [name, "diagnosis"]) => self.diagnosis(name)?,
            ("trace", [before, "against", after]) => self.comparison(before, after)?,
            ("play", ["loop-switches"]) => self.switches()?,
            ("play", ["trace-drop"]) => self.trace_drop()?,
            ("play", [name]) => self.plaything(name)?,
            ("lab", [name]) => self.lab(name, false)?,
            ("lab", [name, "shared"]) => self.lab(name, true)?,
            ("exercise", [name, limits @ ..]) => self.exercise(name, limits)?,
            ("predict", [example, id, question, right, wrong, reason]) => {
                self.predict(example, id, [question, right, wrong, reason])?
            }
            (name, _) => bail!(
                "no directive is named {name:?} and takes {} arguments. See docs/maintaining/chapters.md",
                words.len()
            ),
        };
        Ok(html)
    }

    fn recording(&mut self, example: &str) -> Result<&'a Recording> {
        let project = self.project;
        if !project.fingerprints.contains_key(example) {
            return Err(unknown("example", example, project.fingerprints.keys()));
        }
        self.shown.insert(example.into());
        if project.pending.contains(example) || project.is_stale(example) {
            self.outdated.insert(example.into());
            self.excused = true;
        }
        project
            .recordings()
            .get(example)
            .filter(|recording| !project.is_foreign(recording))
            .with_context(|| format!("{example} has no recording"))
    }

    /// The reference recording, and the reader's if there is one.
    fn sides(&mut self, example: &str) -> Result<Vec<Side<'a>>> {
        self.recording(example)?;
        Ok(side::sides(&self.project.results, example))
    }

    fn to_root(&self) -> String {
        "../".repeat(self.path.components().count() - 1)
    }

    fn verdict_page(&self, example: &str) -> Option<String> {
        let (_, page, _) =
            self.index.verdict_pages.iter().find(|(name, ..)| name == example)?;
        Some(format!("{}{}", self.to_root(), page.display()))
    }

    fn figure(
        &mut self,
        example: &str,
        id: &str,
    ) -> Result<(Vec<Side<'a>>, &'a Figure)> {
        let figures = &self.recording(example)?.figures;
        let figure = figures.iter().find(|figure| figure.id == id);
        let ids = figures.iter().map(|figure| &figure.id);
        Ok((self.sides(example)?, figure.ok_or_else(|| unknown("figure", id, ids))?))
    }

    fn chart(&mut self, example: &str, id: &str, caption: &str) -> Result<String> {
        let (sides, figure) = self.figure(example, id)?;
        let chart = html::figure(&sides, figure, &terms::caption(caption)).0;
        // A trace's calls are the profiler's, and not a listing's.
        if figure.kind != FigureKind::Timelines || example == TRACES {
            return Ok(chart);
        }
        let timelines = sides[0].recording.timelines_in(figure);
        let listings = match self.code_behind(&timelines) {
            // A reader who has edited the listing wants to compare the two timelines.
            Err(_) if self.excused => self.functions().collect(),
            listings => listings?,
        };
        if listings.is_empty() {
            return Ok(chart);
        }
        Ok(chart + &playthings::timeline_steps(&sides, figure, &listings))
    }

    fn run(&mut self, example: &str) -> Result<String> {
        let recording = self.recording(example)?;
        let output =
            terminal::report(&Recording { recorded: true, ..recording.clone() });
        let rust = format!(
            "<div class=\"run{}\" data-example=\"{example}\"><pre><code class=\"language-console\">cargo run --example \
 {example}</code></pre><details><summary>Its output. {}</summary>{}</details></div>",
            self.rust_only(example),
            html::provenance(&[Side::reference(recording)]).0,
            html::preformatted(&output).0,
        );
        Ok(rust + &self.python_run(example)?)
    }
}

fn unknown<'a>(
    kind: &str,
    name: &str,
    known: impl IntoIterator<Item = &'a String>,
) -> anyhow::Error {
    let known: Vec<&str> = known.into_iter().map(String::as_str).collect();
    anyhow!("no {kind} is named {name:?}. Use one of: {}", known.join(", "))
}
