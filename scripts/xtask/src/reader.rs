//! The reader's own results, for the served book.

use crate::project::Project;
use crate::traces::{self, TRACES};
use inflight_report::recording::folder::{A_COPY, Folder};
use inflight_report::recording::{LAB_PROGRAM, Recording};
use inflight_report::render::side::Results;
use std::io::ErrorKind::NotFound;
use std::path::Path;

pub const YOURS: &str = "Your machine";

impl Project {
    /// The result as the book shows it, or why it does not.
    fn accept(&self, folder: &Path, one: Recording) -> Result<Recording, String> {
        if one.edited && self.fingerprints.get(&one.example) != Some(&one.fingerprint) {
            return Err("it is of an edit that is not in the code now".into());
        }
        // The reference's traces are diagnosed already, so a copy differs in all but its hashes.
        let is_copy = |ours: &Recording| {
            (&ours.machine, &ours.outputs) == (&one.machine, &one.outputs)
        };
        if one.example == TRACES && self.recordings().get(TRACES).is_some_and(is_copy) {
            return Err(A_COPY.into());
        }
        traces::diagnosed(folder, one)
    }

    /// Returns a sentence that says what the folder held.
    pub fn read_yours(&mut self, path: &Path) -> String {
        let read = self.selection().read(path, |folder, one| self.accept(folder, one));
        let (Folder { mut machines, skipped }, trouble) = match read {
            Ok(folder) => (folder, String::new()),
            Err(error) if error.kind() == NotFound => {
                (Folder::default(), ", which does not exist yet".into())
            }
            Err(error) => {
                let skipped = vec![("folder".into(), error.to_string())];
                (
                    Folder { skipped, ..Folder::default() },
                    format!(", which cannot be read ({error})"),
                )
            }
        };
        machines.iter_mut().for_each(|all| drop(all.remove(LAB_PROGRAM)));
        machines.retain(|all| !all.is_empty());
        let files_skipped = skipped.len();
        self.show_yours(Folder { machines, skipped });

        let yours = &self.results[1..];
        let counts = yours.iter().map(|one| match one.machine() {
            Some(machine) => {
                format!("{} from {}", one.recordings.len(), machine.name())
            }
            None => "none".into(),
        });
        let mut found = format!(
            "Your results in {}{trouble}: {}.",
            path.display(),
            Vec::from_iter(counts).join(", ")
        );
        found.extend(
            (files_skipped > 0).then(|| format!(" Files skipped: {files_skipped}.")),
        );
        found
    }

    /// Pages get a place for the reader's results, even if there are none.
    pub fn show_yours(&mut self, Folder { mut machines, skipped }: Folder) {
        machines.resize_with(machines.len().max(1), Default::default);
        self.results.truncate(1);
        self.results.extend(Results::of_machines(YOURS, machines));
        self.skipped = skipped;
    }
}
