//! The checkout: its examples, their recordings, and whether the two still agree.

use crate::files::{files_in, read_text};
use crate::{derive, refuse_any};
use anyhow::{Context, Result};
use inflight_fingerprint as fingerprint;
use inflight_report::recording::Recording;
use inflight_report::recording::folder::{Folder, Recordings, Selection};
use inflight_report::render::side::Results;
use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub const RECORDINGS: &str = "assets/recordings";
/// Runs on other hosts, by their folders below the recordings. The third needs only the leads.
pub const OTHER_RUNS: [&str; 2] = ["second", "third"];
pub const PENDING: &str = "assets/recordings/pending.txt";

#[derive(Clone)]
pub struct Project {
    pub root: PathBuf,
    /// Of the code as it now stands, for everything that needs a recording.
    pub fingerprints: BTreeMap<String, String>,
    pub versions: fingerprint::Versions,
    /// The reference, and then each of the reader's machines if they are to be shown.
    pub results: Vec<Results>,
    /// Each of the reader's files that cannot be shown, and why.
    pub skipped: Vec<(String, String)>,
    pub pending: BTreeSet<String>,
    /// Each is read only when a page shows it, so that a damaged one can still be replaced.
    other_runs: [OnceCell<Recordings>; 2],
}

pub fn find_root() -> Result<PathBuf> {
    let here = std::env::current_dir()?;
    let root = here.ancestors().find(|folder| folder.join("book.toml").is_file());
    Ok(root.context("no book.toml here or above: run this inside the checkout")?.into())
}

/// The name on a line of `pending.txt`, if it has one.
pub fn pending_name(line: &str) -> Option<&str> {
    line.split('#').next().map(str::trim).filter(|name| !name.is_empty())
}

pub fn pending_text(root: &Path) -> Result<String> {
    let path = root.join(PENDING);
    if path.exists() { read_text(&path).context(PENDING) } else { Ok(String::new()) }
}

pub fn needs_gpu(root: &Path, name: &str) -> bool {
    !read_text(&root.join(format!("examples/{name}/main.rs")))
        .is_ok_and(|code| code.contains("OnHost("))
}

/// Why a recording must not be a reference, whatever its fingerprint.
pub fn unfit_for_reference(
    root: &Path,
    name: &str,
    recording: &Recording,
) -> Option<String> {
    let reason = match recording.machine.gpu.as_deref() {
        _ if recording.example != name => {
            return Some(format!("it is a recording of {}", recording.example));
        }
        _ if recording.quick => "it was made with --quick",
        _ if recording.recorded => {
            "it is a copy of the book's recording, not a measurement"
        }
        _ if recording.subject() != name => {
            "it is a run of one program, by `lab --program`"
        }
        _ if recording.is_spoiled() => {
            return recording
                .spoilers()
                .next()
                .map(|one| format!("its run was spoiled: {}", one.found));
        }
        None if needs_gpu(root, name) => "it was made with no GPU",
        Some(gpu) if gpu.starts_with("Fake CUDA driver") => {
            "it was made with the fake driver"
        }
        _ => return None,
    };
    Some(reason.into())
}

impl Project {
    pub fn load(root: &Path) -> Result<Self> {
        let fingerprints = fingerprint::all(root)?;
        let pending: BTreeSet<String> = pending_text(root)?
            .lines()
            .filter_map(pending_name)
            .map(Into::into)
            .collect();
        let mut problems: Vec<String> = (pending.iter())
            .filter(|name| !fingerprints.contains_key(*name))
            .map(|name| format!("{PENDING}: no example is named {name:?}. List one name a line, without .rs"))
            .collect();

        let mut recordings = BTreeMap::new();
        for (name, path) in files_in(&root.join(RECORDINGS), "json")? {
            let file = format!("{RECORDINGS}/{name}.json");
            if !fingerprints.contains_key(&name) {
                problems.push(format!(
                    "{file}: there is no examples/{name}/main.rs. Delete the recording"
                ));
                continue;
            }
            let read = Recording::read(&path).map_err(|error| error.to_string());
            let fit = read.and_then(|read| {
                unfit_for_reference(root, &name, &read).map_or(Ok(read), Err)
            });
            match fit.and_then(|read| derive::shown(root, &root.join(RECORDINGS), read, fingerprints.get(&name))) {
                Ok(recording) => drop(recordings.insert(name, recording)),
                Err(cause) => problems.push(format!(
                    "{file}: {cause}. Restore it from git, or run `cargo xtask record {name}`"
                )),
            }
        }
        refuse_any(problems)?;
        let results = vec![Results::reference(recordings)];
        Ok(Self {
            root: root.into(),
            fingerprints,
            versions: fingerprint::versions(root)?,
            results,
            skipped: Vec::new(),
            pending,
            other_runs: Default::default(),
        })
    }

    pub fn recordings(&self) -> &Recordings {
        &self.results[0].recordings
    }

    pub fn shown(&self, folder: &Path, raw: Recording) -> Result<Recording, String> {
        let fingerprint = self.fingerprints.get(&raw.example);
        derive::shown(&self.root, folder, raw, fingerprint)
    }

    pub fn selection(&self) -> Selection<'_> {
        Selection {
            fingerprints: &self.fingerprints,
            reference: self.recordings(),
            except: None,
        }
    }

    /// Whatever of that one of `OTHER_RUNS` was measured by the same code as the reference.
    pub fn other_run(&self, which: usize) -> Result<&Recordings> {
        if let Some(read) = self.other_runs[which].get() {
            return Ok(read);
        }
        let (reference, folder) =
            (self.recordings(), format!("{RECORDINGS}/{}", OTHER_RUNS[which]));
        let Folder { machines, skipped } = match self.root.join(&folder) {
            path if path.exists() => self
                .selection()
                .read(&path, |folder, one| self.shown(folder, one))
                .context(folder.clone())?,
            _ => Folder::default(),
        };
        let problem = |(file, cause)| {
            format!("{folder}/{file}: {cause}. Restore it from git, or delete it")
        };
        refuse_any(skipped.into_iter().map(problem).collect())?;
        let current = |(name, second): &(String, Recording)| {
            reference
                .get(name)
                .is_some_and(|first| first.fingerprint == second.fingerprint)
        };
        let recordings =
            machines.into_iter().flat_map(|one| one.best).filter(current).collect();
        Ok(self.other_runs[which].get_or_init(|| recordings))
    }
}
