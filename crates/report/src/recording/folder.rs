//! A folder of results. A run is saved as `NAME.json`, and whatever had that name moves to
//! `earlier/`. Of all the files at or below the folder, each machine's best are shown.

use super::file::{self, ReadError, WriteError};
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
/// Results in these are of the same machine as those beside them.
const OWN_SUBFOLDERS: [&str; 7] =
    [EARLIER, "edited", "older", "program", "quick", "shrunk", "spoiled"];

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
        .map(|number| earlier(&path, number))
        .find(|free| !free.exists())
        .filter(|_| path.is_file());
    if let Some(kept) = &kept {
        let failed = |source| WriteError { path: kept.clone(), source };
        files.push((kept.clone(), fs::read(&path).map_err(failed)?));
    }
    files.push((path, recording.to_json().into()));
    file::write_all(&files).map(|()| kept)
}

/// Moves those of these files that exist to `earlier/` beside them, under one number.
pub fn move_to_earlier(files: &[PathBuf]) -> Result<(), WriteError> {
    let is_free =
        |&number: &u32| files.iter().all(|path| !earlier(path, number).exists());
    let number = (1..).find(is_free).unwrap_or_default();
    for path in files.iter().filter(|path| path.is_file()) {
        let to = earlier(path, number);
        let moved = fs::create_dir_all(path.with_file_name(EARLIER))
            .and_then(|()| fs::rename(path, &to));
        moved.map_err(|source| WriteError { path: to, source })?;
    }
    Ok(())
}

fn earlier(path: &Path, number: u32) -> PathBuf {
    let [stem, ending] = [path.file_stem(), path.extension()]
        .map(|part| part.unwrap_or_default().display());
    path.with_file_name(EARLIER).join(format!("{stem}-{number}.{ending}"))
}

#[derive(Debug, Default)]
pub struct Folder {
    /// Those in the folder itself come first, and then the machine with the most results.
    pub machines: Vec<MachineResults>,
    /// Each file that was left out, and why. Those in `earlier/` are not listed.
    pub skipped: Vec<(String, String)>,
}

#[derive(Debug, Default)]
pub struct MachineResults {
    /// The folder below that holds them, or an empty path.
    pub folder: PathBuf,
    /// The fullest run of each experiment, for the figures.
    pub best: Recordings,
    /// The newest run of each, for the verdict.
    pub newest: Recordings,
    /// Files that may be results of this machine's, but cannot be read.
    pub damaged: Vec<String>,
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
        let (mut read, mut damaged, mut folder) =
            (Vec::new(), Vec::new(), Folder::default());
        for file in files(path, self.except)? {
            let name = file.strip_prefix(path).unwrap_or(&file).to_owned();
            let recording = Recording::read(&file).inspect_err(|error| {
                damaged.extend(self.may_be_result(&name, error).then(|| name.clone()))
            });
            let judged = recording
                .map_err(|error| error.to_string())
                .and_then(|one| self.judge(one));
            let judged = judged.and_then(|mut recording| {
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
            if let Err(cause) = folder.add(&name, recording) {
                folder.skip(&name, cause);
            }
        }
        for file in damaged {
            let has_owner = folder.machines.iter().any(|one| one.folder == home(&file));
            let owners = folder
                .machines
                .iter_mut()
                .filter(|one| !has_owner || one.folder == home(&file));
            owners.for_each(|one| one.damaged.push(file.display().to_string()));
        }
        folder
            .machines
            .sort_by_key(|one| (one.folder != Path::new(""), Reverse(one.best.len())));
        Ok(folder)
    }

    /// A results folder also holds other JSON, such as traces and reports of races.
    fn may_be_result(&self, file: &Path, error: &ReadError) -> bool {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let is_named_so =
            self.fingerprints.keys().any(|example| name.starts_with(example));
        !is_in(file, EARLIER)
            && (is_named_so
                || !matches!(error, ReadError::Foreign | ReadError::TooLarge))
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

    fn judge(&self, recording: Recording) -> Result<Recording, String> {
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

/// The folder that was copied in with this file. Two boxes of one model may differ in nothing else.
fn home(file: &Path) -> PathBuf {
    let folders = file.parent().into_iter().flatten();
    folders.filter(|name| !OWN_SUBFOLDERS.iter().any(|own| name == own)).collect()
}

impl Folder {
    fn skip(&mut self, file: &Path, cause: String) {
        if !is_in(file, EARLIER) {
            self.skipped.push((file.display().to_string(), cause));
        }
    }

    fn add(&mut self, file: &Path, recording: Recording) -> Result<(), String> {
        let folder = home(file);
        let is_its =
            |one: &MachineResults| one.folder == folder && is_of(&one.best, &recording);
        let MachineResults { best: own, newest, .. } =
            match self.machines.iter().position(is_its) {
                Some(index) => &mut self.machines[index],
                None => self
                    .machines
                    .push_mut(MachineResults { folder, ..Default::default() }),
            };
        let subject = recording.subject().to_owned();
        // Within a second, the file that has not been moved aside is the later.
        let is_newest = newest.get(&subject).is_none_or(|known| {
            (&recording.date, !is_in(file, EARLIER)) > (&known.date, false)
        });
        newest.extend(is_newest.then(|| (subject.clone(), recording.clone())));
        let cause = match own.get(&subject) {
            None => {
                own.insert(subject, recording);
                return Ok(());
            }
            Some(shown) if shown.edited && !recording.edited => "is of your edit",
            Some(shown) if recording.edited && !shown.edited => {
                "is of the book's own code"
            }
            Some(shown) if shown.date < recording.date => {
                return Err(format!(
                    "an earlier result of {subject} is fuller. The verdict is still from this one"
                ));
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
