//! `inflight report`: gathers results, by measuring or from folders, into one page.

use super::book::BookOption;
use super::children::run_each;
use inflight_harness::cli::console::{self, print, warn};
use inflight_harness::cli::execute::unwritable;
use inflight_harness::cli::{Experiment, Options, SPOILED};
use inflight_report::recording::folder::{Folder, Recordings, Selection};
use inflight_report::recording::{PEER, Recording, file};
use inflight_report::render::health::some_of;
use inflight_report::render::report::Report;
use inflight_report::render::side::{MOST_DRAWN, Results};
use inflight_report::render::words::Words;
use inflight_report::render::{grouped, printable, terminal};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;

const PEER_ABOUT: &str = "How fast are the same workloads in PyTorch?";
const PEER_CLAIMS: &str = include_str!("../../scripts/measure/pytorch/claims.toml");
const PEER_REFERENCE: &[u8] = include_bytes!("../../assets/recordings/pytorch.json");

/// A full report and all its results, with some to spare.
const ROOM: usize = 16 << 20;

#[derive(clap::Args)]
pub struct ReportOptions {
    /// Report the results in this folder, and measure nothing
    #[arg(long, value_name = "DIR", conflicts_with_all = ["names", "quick", "device", "require_gpu", "max_pinned"])]
    from: Option<PathBuf>,
    /// Show the results in this folder too, and say what differs most
    #[arg(long, value_name = "DIR")]
    against: Option<PathBuf>,
    #[command(flatten)]
    book: BookOption,
}

/// Reads folders of results, and remembers what it had to leave out.
struct Gatherer {
    fingerprints: BTreeMap<String, String>,
    reference: Recordings,
    words: BTreeMap<String, Words>,
    notices: Vec<String>,
    undrawn: Vec<Results>,
}

impl Gatherer {
    fn notice(&mut self, text: String) {
        warn(&printable(&text));
        self.notices.push(text);
    }

    /// One `Results` for each machine in the folder.
    fn saved(
        &mut self,
        path: &Path,
        prefix: &str,
        except: Option<&Path>,
    ) -> Result<Vec<Results>, String> {
        let name = name_of(path, prefix);
        let Self { fingerprints, reference, words, .. } = &*self;
        let worded = |_: &Path, mut one: Recording| {
            let code = [
                fingerprints.get(&one.example),
                reference.get(&one.example).map(|ours| &ours.fingerprint),
            ];
            let is_same_code = code.contains(&Some(&one.fingerprint));
            words[&one.example].apply(&mut one, is_same_code);
            Ok(one)
        };
        let Folder { machines, skipped } =
            Selection { fingerprints, reference, except }.read(path, worded).map_err(
                |error| format!("cannot read the folder {}: {error}", path.display()),
            )?;
        for (file, cause) in skipped {
            self.notice(format!("{name}: skipped {file}, because {cause}."));
        }
        if machines.is_empty() {
            return Err(format!(
                "{} holds no usable result. Make some with `inflight run --out DIR`",
                path.display()
            ));
        }
        let mut all =
            Results::of_machines(machines, |one| match one.folder.iter().next() {
                Some(folder) => name_of(folder.as_ref(), prefix),
                None => name.clone(),
            });
        if let Some(text) = Results::told_apart(&all) {
            self.notice(text);
        }
        if all.len() > MOST_DRAWN {
            self.notice(format!("{name}: every machine has its verdict, but only the first {MOST_DRAWN} are drawn."));
            self.undrawn.extend(all.drain(MOST_DRAWN..));
        }
        Ok(all)
    }
}

/// Takes the results as they are printed. Files in the folder may be another machine's.
fn measured(
    chosen: &[&Experiment],
    options: &Options,
) -> Result<(Results, Result<(), String>), String> {
    let mut results = Results { name: "This machine".into(), ..Results::default() };
    let (mut told, mut failures) = (Vec::new(), Vec::<(&str, String)>::new());
    let outcome =
        run_each(chosen, &Options { json: true, ..options.clone() }, |index, child| {
            let name = chosen[index].source.name;
            warn(&format!("[{}/{}] {name}", index + 1, chosen.len()));
            let output = child.stderr(Stdio::piped()).output()?;
            if let Some(recording) =
                Recording::parse(&output.stdout).ok().filter(|one| !one.recorded)
            {
                // At once, so that nobody sits through a run that is spoiled.
                for condition in
                    recording.spoilers().filter(|one| !told.contains(&one.id))
                {
                    warn(terminal::condition(SPOILED, condition).trim_end());
                }
                told.extend(recording.spoilers().map(|condition| condition.id.clone()));
                results.recordings.insert(recording.example.clone(), recording);
            }
            let said = String::from_utf8_lossy(&output.stderr);
            if !output.status.success() {
                let prefix = format!("error: {name}: ");
                let cause = match said
                    .lines()
                    .rev()
                    .find_map(|line| line.strip_prefix(&prefix))
                {
                    Some(cause) => cause.into(),
                    None => format!(
                        "it stopped with {}. {}",
                        output.status,
                        said.lines().last().unwrap_or_default()
                    ),
                };
                if failures.iter().all(|(_, known)| *known != cause) {
                    warn(&printable(&format!("{prefix}{cause}")));
                }
                failures.push((name, cause));
            }
            Ok(output.status)
        });
    if results.recordings.is_empty() {
        let no_gpu =
            "nothing was measured: there is no GPU here. Check that `nvidia-smi` works";
        return Err(outcome.err().unwrap_or(no_gpu.into()));
    }
    for (cause, alike) in grouped(&failures, |(_, cause)| cause) {
        let names = some_of(alike.iter().map(|(name, _)| format!("`{name}`")));
        results.troubles.push(format!("{names} failed: {cause}"));
    }
    Ok((results, outcome))
}

/// A failed experiment is a failure, but only once the report of the rest is written.
pub(super) fn write(
    experiments: &[Experiment],
    chosen: &[&Experiment],
    ReportOptions { from, against, book }: &ReportOptions,
    options: &Options,
) -> Result<(), String> {
    console::stop_cleanly_on_interrupt();
    let sources = experiments
        .iter()
        .map(|Experiment { source, .. }| (source.name, source.about, source.reference));
    let sources = sources.chain([(PEER, PEER_ABOUT, Some(PEER_REFERENCE))]);
    let questions: Vec<(&str, &str)> =
        sources.clone().map(|(name, about, _)| (name, about)).collect();
    let claims = experiments
        .iter()
        .map(|one| (one.source.name, one.source.claims))
        .chain([(PEER, PEER_CLAIMS)]);
    let words = claims.map(|(name, text)| Ok((name.to_owned(), Words::parse(text)?)));
    let words: BTreeMap<_, _> = words.collect::<Result<_, String>>()?;
    let parsed = sources.filter_map(|(name, _, bytes)| {
        let mut recording = Recording::parse(bytes?).ok()?;
        words[name].apply(&mut recording, true);
        Some((name.to_owned(), recording))
    });
    let mut gatherer = Gatherer {
        fingerprints: (experiments.iter())
            .map(|one| (one.source.name.into(), one.source.fingerprint.into()))
            .chain([(PEER.into(), String::new())])
            .collect(),
        reference: parsed.collect(),
        words,
        notices: Vec::new(),
        undrawn: Vec::new(),
    };
    let target = options.folder().join("report.html");
    file::check_writable(&target, if from.is_some() { 0 } else { ROOM })
        .map_err(unwritable)?;

    // First, so that a wrong path does not cost a whole run, and the run cannot replace it.
    let second = against
        .as_ref()
        .map(|path| gatherer.saved(path, "B", from.as_deref()))
        .transpose()?;
    let (first, outcome) = match from {
        Some(path) => (
            gatherer.saved(
                path,
                if second.is_some() { "A" } else { "Results" },
                against.as_deref(),
            )?,
            Ok(()),
        ),
        None => measured(chosen, options)
            .map(|(results, outcome)| (vec![results], outcome))?,
    };
    let Gatherer { reference, notices, undrawn, .. } = gatherer;
    let against = second.as_ref().map(|_| 1 + first.len());
    let all = [vec![Results::reference(reference)], first, second.unwrap_or_default()]
        .concat();
    let report = Report {
        all: &all,
        undrawn: &undrawn,
        against,
        experiments: &questions,
        notices: &notices,
        book: book.address(),
    };
    // The verdict is worth having even if the page cannot be saved.
    let saved = file::write_all(&[(target.clone(), report.html())]).map_err(unwritable);
    print(&terminal::verdicts(&report))?;
    saved?;
    print(&format!("Wrote {}\n", target.display()))?;
    outcome
}

/// Only the folder's own name: a report is for strangers, and a path may name its owner.
fn name_of(path: &Path, prefix: &str) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    match name.chars().take(24).collect::<String>() {
        name if name.is_empty() => prefix.into(),
        name => format!("{prefix} ({name})"),
    }
}
