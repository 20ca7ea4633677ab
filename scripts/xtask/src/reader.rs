//! The reader's own results, for the served book.

use crate::project::Project;
use inflight_harness::gpu::host;
use inflight_report::recording::folder::{A_COPY, Folder, MachineResults};
use inflight_report::recording::{LAB_PROGRAM, Recording};
use inflight_report::render::side::{MOST_DRAWN, Results};
use std::io::ErrorKind::NotFound;
use std::path::Path;

pub const YOURS: &str = "Your machine";

impl Project {
    /// The result as the book shows it, or why it does not.
    fn accept(&self, folder: &Path, one: Recording) -> Result<Recording, String> {
        if one.edited && self.fingerprints.get(&one.example) != Some(&one.fingerprint) {
            return Err("it is of an edit that is not in the code now".into());
        }
        // The reference has its results derived already, so a copy differs in much else.
        let is_copy =
            |ours: &Recording| (&ours.machine, &ours.date) == (&one.machine, &one.date);
        if one.claims.is_empty()
            && self.recordings().get(&one.example).is_some_and(is_copy)
        {
            return Err(A_COPY.into());
        }
        self.shown(folder, one)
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
        machines.iter_mut().for_each(|one| drop(one.best.remove(LAB_PROGRAM)));
        machines.retain(|one| !one.best.is_empty());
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

    /// Pages get a place for the reader's results, even if there are none. Those that were copied in
    /// go by their folder's name.
    fn show_yours(&mut self, Folder { mut machines, mut skipped }: Folder) {
        let cpu = host::cpu_name();
        let has_this_cpu =
            |one: &MachineResults| one.best.values().any(|one| one.machine.cpu == cpu);
        let knows_this_cpu = machines.iter().any(has_this_cpu);
        let name = |one: &MachineResults| match one.folder.iter().next() {
            Some(folder) => format!(
                "Machine in {}",
                String::from_iter(folder.to_string_lossy().chars().take(24))
            ),
            None if knows_this_cpu && !has_this_cpu(one) => "Another machine".into(),
            None => YOURS.to_owned(),
        };
        machines.resize_with(machines.len().max(1), Default::default);
        machines.sort_by_key(|one| name(one) != YOURS);
        let mut all = Results::of_machines(machines, name);
        let too_many = format!(
            "the book draws {MOST_DRAWN} machines at most. `inflight report --from` judges them all"
        );
        skipped.extend(
            all.drain(MOST_DRAWN.min(all.len())..)
                .map(|one| (one.title(), too_many.clone())),
        );
        self.results.truncate(1);
        self.results.extend(all);
        self.skipped = skipped;
    }

    /// For a visitor who has no token, and so must not be told that there are no results.
    pub fn withhold_yours(&mut self) {
        self.show_yours(Folder::default());
        self.results[1].is_withheld = true;
    }
}
