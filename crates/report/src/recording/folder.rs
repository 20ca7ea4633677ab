//! A folder of results. A run is saved as `NAME.json`, and whatever had that name moves to
//! `earlier/`. Of all the files at or below the folder, each machine's best are shown.

use super::file::{self, WriteError};
use super::{LAB_PROGRAM, Recording};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

const EARLIER: &str = "earlier";
/// Several hundred runs of every experiment.
const MAX_ENTRIES: usize = 10_000;
/// As many as a figure can show beside the reference.
const MAX_MACHINES: usize = 4;

/// Why one of the book's own recordings is skipped.
pub const A_COPY: &str = "it is a copy of the book's recording, not a measurement";

/// One machine's results, by their subject.
pub type Recordings = BTreeMap<String, Recording>;

/// Writes the result after the `others`, and returns where the one that it replaced is now.
pub fn save(
    folder: &Path,
    recording: &Recording,
    others: &[(PathBuf, String)],
) -> Result<Option<PathBuf>, WriteError> {
    // Runs on two GPUs can end together.
    let _lock = File::open(folder).and_then(|folder| folder.lock().map(|()| folder));
    let name = &recording.example;
    let path = folder.join(format!("{name}.json"));
    let mut files = Vec::from_iter(
        others.iter().map(|(path, text)| (path.clone(), text.clone().into())),
    );
    let kept = (1..)
        .map(|number| folder.join(EARLIER).join(format!("{name}-{number}.json")))
        .find(|free| !free.exists())
        .filter(|_| path.is_file());
    if let Some(kept) = &kept {
        let failed = |source| WriteError { path: kept.clone(), source };
        files.push((kept.clone(), fs::read(&path).map_err(failed)?));
    }
    files.push((path, recording.to_json().into()));
    file::write_all(&files).map(|()| kept)
}

#[derive(Debug, Default)]
pub struct Folder {
    /// The machine with the most results comes first.
    pub machines: Vec<Recordings>,
    /// Each file that was left out, and why. Those in `earlier/` are not listed.
    pub skipped: Vec<(String, String)>,
}

/// What a folder's files are judged by.
pub struct Selection<'a> {
    /// Of each experiment's code as it now stands. Other experiments' results are skipped.
    pub fingerprints: &'a BTreeMap<String, String>,
    /// Copies of these are skipped.
    pub reference: &'a Recordings,
    /// A folder below that is read separately.
    pub except: Option<&'a Path>,
}

/// The `.json` files at or below `folder`, the nearest first. Hidden ones are not results.
pub fn files(folder: &Path, except: Option<&Path>) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?;
    let except = except.and_then(|path| path.canonicalize().ok());
    let walk = WalkDir::new(folder).follow_links(true).min_depth(1).into_iter();
    let walk = walk.filter_entry(|entry| {
        let is_excepted =
            || except.is_some() && entry.path().canonicalize().ok() == except;
        !(entry.file_name().to_string_lossy().starts_with('.')
            || entry.file_type().is_dir() && is_excepted())
    });
    // What cannot be opened is kept, so that it is reported if it is named like a result.
    let paths = walk.filter_map(|entry| match entry {
        Ok(entry) => Some(entry.into_path()),
        Err(error) => error.path().map(Into::into),
    });
    let mut paths = Vec::from_iter(paths.take(MAX_ENTRIES + 1));
    if paths.len() > MAX_ENTRIES {
        return Err(io::Error::other(format!(
            "it holds more than {MAX_ENTRIES} files"
        )));
    }
    paths.retain(|path| {
        path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json"))
    });
    paths.sort_by_cached_key(|path| (path.components().count(), path.clone()));
    Ok(paths)
}

impl Selection<'_> {
    /// A file counts for the example that it records, whatever it is called. `accept` gets
    /// each result with the folder that it is in, and can change or refuse it.
    pub fn read(
        &self,
        path: &Path,
        accept: impl Fn(&Path, Recording) -> Result<Recording, String>,
    ) -> io::Result<Folder> {
        let (mut read, mut folder) = (Vec::new(), Folder::default());
        for file in files(path, self.except)? {
            let name = file.strip_prefix(path).unwrap_or(&file).to_owned();
            let judged = self.judge(&file).and_then(|mut recording| {
                // Results saved before they had this field say so by their folder.
                recording.edited |= is_in(&name, "edited");
                accept(file.parent().unwrap_or(path), recording)
            });
            match judged {
                Ok(recording) => read.push((name, recording)),
                Err(cause) => folder.skip(&name, cause),
            }
        }
        read.sort_by_cached_key(|(_, recording)| self.preference(recording));
        for (name, recording) in read {
            if let Err(cause) = folder.add(recording) {
                folder.skip(&name, cause);
            }
        }
        folder.machines.sort_by_key(|recordings| Reverse(recordings.len()));
        Ok(folder)
    }

    /// The lower the better. An edit's result is first while the edit lasts, and last after.
    fn preference(&self, one: &Recording) -> impl Ord + use<> {
        let is_current = self.fingerprints.get(&one.example) == Some(&one.fingerprint);
        let edit = match (one.edited, is_current) {
            (true, true) => 0,
            (false, _) => 1,
            (true, false) => 2,
        };
        let sizes = &one.workload.sizes;
        let cut_to =
            sizes.values().copied().filter(|_| !one.workload.shrunk.is_empty());
        // Two runs of `lab --program` can be of different programs.
        let fullness = (one.subject() != LAB_PROGRAM)
            .then(|| (one.rank(), Reverse(Vec::from_iter(cut_to))));
        (edit, fullness, Reverse(one.date.clone()))
    }

    fn judge(&self, path: &Path) -> Result<Recording, String> {
        let recording = Recording::read(path).map_err(|error| error.to_string())?;
        if !self.fingerprints.contains_key(&recording.example) {
            return Err(format!("no experiment is named {}", recording.example));
        }
        if is_copy(&recording, self.reference) {
            return Err(A_COPY.into());
        }
        Ok(recording)
    }
}

fn is_in(file: &Path, folder: &str) -> bool {
    file.parent().is_some_and(|parent| parent.ends_with(folder))
}

impl Folder {
    fn skip(&mut self, file: &Path, cause: String) {
        if !is_in(file, EARLIER) {
            self.skipped.push((file.display().to_string(), cause));
        }
    }

    fn add(&mut self, recording: Recording) -> Result<(), String> {
        let own = match self.machines.iter().position(|all| is_of(all, &recording)) {
            Some(index) => &mut self.machines[index],
            None if self.machines.len() < MAX_MACHINES => {
                self.machines.push_mut(Recordings::new())
            }
            None => {
                return Err(format!(
                    "the folder holds results of more than {MAX_MACHINES} machines"
                ));
            }
        };
        let subject = recording.subject().to_owned();
        let cause = match own.get(&subject) {
            None => {
                own.insert(subject, recording);
                return Ok(());
            }
            Some(shown) if shown.edited && !recording.edited => "is of your edit",
            Some(shown) if recording.edited && !shown.edited => {
                "is of the book's own code"
            }
            Some(_) => "is fuller, or at least as new",
        };
        Err(format!("another result of {subject} {cause}"))
    }
}

/// Whether `recording` is of the same machine as `all`.
fn is_of(all: &Recordings, recording: &Recording) -> bool {
    let has_gpu = |one: &&Recording| one.machine.gpu.is_some();
    // PyTorch's recording names no processor, so it cannot vouch for a host either way.
    let comparable = |one: &&Recording| {
        has_gpu(one) == has_gpu(&recording) || one.machine.cpu.is_some()
    };
    let mut others = all.values().filter(comparable).peekable();
    others.peek().is_some()
        && others.all(|one| one.machine.is_same_as(&recording.machine))
}

/// Whether it is one of the `reference` recordings, however it was saved since.
pub fn is_copy(recording: &Recording, reference: &Recordings) -> bool {
    let same_run = |ours: &Recording| {
        (ours.day(), &ours.machine, &ours.series, &ours.values, &ours.timelines)
            == (
                recording.day(),
                &recording.machine,
                &recording.series,
                &recording.values,
                &recording.timelines,
            )
    };
    // Without timings, two runs on machines of one kind can agree in all but the date.
    let timed = !recording.series.is_empty() || !recording.timelines.is_empty();
    let copied = reference
        .get(&recording.example)
        .is_some_and(|ours| same_run(ours) && (timed || ours.date == recording.date));
    recording.recorded || copied
}
