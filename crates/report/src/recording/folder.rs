//! A folder of results as a reader keeps it: one bad file must not hide the others, and
//! one machine's results must not pass for another's.

use super::Recording;
use std::cmp::Reverse;
use std::collections::btree_map::{BTreeMap, Entry};
use std::io;
use std::path::Path;

/// Far more than there are experiments, and few enough to read at once.
const MAX_FILES: usize = 256;
/// As many as a figure can show beside the reference.
const MAX_MACHINES: usize = 4;

/// Why one of the book's own recordings is skipped.
pub const A_COPY: &str = "it is a copy of the book's recording, not a measurement";

/// One machine's results, by their subject.
pub type Recordings = BTreeMap<String, Recording>;

#[derive(Debug, Default)]
pub struct Folder {
    /// The machine with the most results comes first.
    pub machines: Vec<Recordings>,
    /// The name of each file that was left out, and why.
    pub skipped: Vec<(String, String)>,
}

impl Folder {
    /// A file counts for the example that it records, whatever it is called. It is skipped if
    /// that is not `known`, or if it is one of the `reference` recordings.
    pub fn read(
        path: &Path,
        known: impl Fn(&str) -> bool,
        reference: &Recordings,
    ) -> io::Result<Self> {
        let mut files = Vec::new();
        for entry in std::fs::read_dir(path)? {
            let name = entry?.file_name();
            let text = name.to_string_lossy().to_lowercase();
            if text.ends_with(".json") && !text.starts_with('.') {
                files.push(name);
            }
        }
        if files.len() > MAX_FILES {
            let limit = format!("it holds more than {MAX_FILES} .json files");
            return Err(io::Error::other(limit));
        }
        files.sort();

        let (mut read, mut folder) = (Vec::new(), Self::default());
        for file in files {
            let name = file.to_string_lossy().into_owned();
            match judge(&path.join(file), &known, reference) {
                Ok(recording) => read.push((name, recording)),
                Err(cause) => folder.skipped.push((name, cause)),
            }
        }
        read.sort_by_key(|(_, one)| (one.rank(), Reverse(one.date.clone())));
        for (name, recording) in read {
            let cause = folder.add(recording).err();
            folder.skipped.extend(cause.map(|cause| (name, cause)));
        }
        folder.machines.sort_by_key(|recordings| Reverse(recordings.len()));
        Ok(folder)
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
        match own.entry(recording.subject().into()) {
            Entry::Vacant(place) => drop(place.insert(recording)),
            Entry::Occupied(taken) => {
                return Err(format!(
                    "another result of {} is fuller, or at least as new",
                    taken.key()
                ));
            }
        }
        Ok(())
    }
}

/// Whether `recording` is of the same machine as `all`.
pub fn is_of(all: &Recordings, recording: &Recording) -> bool {
    let has_gpu = |one: &&Recording| one.machine.gpu.is_some();
    // PyTorch's recording names no processor, so it cannot vouch for a host either way.
    let comparable = |one: &&Recording| {
        has_gpu(one) == has_gpu(&recording) || one.machine.cpu.is_some()
    };
    let mut others = all.values().filter(comparable).peekable();
    others.peek().is_some()
        && others.all(|one| one.machine.is_same_as(&recording.machine))
}

fn judge(
    path: &Path,
    known: impl Fn(&str) -> bool,
    reference: &Recordings,
) -> Result<Recording, String> {
    let recording = Recording::read(path).map_err(|error| error.to_string())?;
    if !known(&recording.example) {
        return Err(format!("no experiment is named {}", recording.example));
    }
    if is_copy(&recording, reference) {
        return Err(A_COPY.into());
    }
    Ok(recording)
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
