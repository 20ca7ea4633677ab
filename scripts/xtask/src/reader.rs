//! The reader's own results, for the served book.

use crate::project::Project;
use crate::traces::{self, TRACES};
use inflight_harness::cli::EDITED;
use inflight_report::recording::LAB_PROGRAM;
use inflight_report::recording::folder::{A_COPY, Folder, Recordings, is_of};
use inflight_report::render::side::Results;
use std::io::ErrorKind::NotFound;
use std::path::Path;

pub const YOURS: &str = "Your machine";

/// The recording of traces has no figures or claims until its files are diagnosed.
fn diagnose_traces(path: &Path, mut folder: Folder, reference: &Recordings) -> Folder {
    for machine in &mut folder.machines {
        let Some(recording) = machine.remove(TRACES) else { continue };
        // The reference is diagnosed already, so a copy of it differs in all but its hashes.
        let shown = match reference.get(TRACES) {
            Some(ours)
                if (&ours.machine, &ours.outputs)
                    == (&recording.machine, &recording.outputs) =>
            {
                Err(A_COPY.into())
            }
            _ => traces::diagnosed(path, recording),
        };
        match shown {
            Ok(shown) => drop(machine.insert(TRACES.into(), shown)),
            Err(cause) => folder.skipped.push((format!("{TRACES}.json"), cause)),
        }
    }
    folder
}

impl Project {
    /// Returns a sentence that says what the folder held.
    pub fn read_yours(&mut self, path: &Path) -> String {
        let read = |path: &Path| {
            let known = |name: &str| self.fingerprints.contains_key(name);
            Folder::read(path, known, self.recordings())
                .map(|folder| diagnose_traces(path, folder, self.recordings()))
        };
        let (Folder { mut machines, skipped }, trouble) = match read(path) {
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
        // While an edit lasts, its result stands in for the one that it may not replace.
        let edited =
            read(&path.join(EDITED)).unwrap_or_default().machines.into_iter().flatten();
        for (name, recording) in edited
            .filter(|(name, one)| Some(&one.fingerprint) == self.fingerprints.get(name))
        {
            if let Some(own) = machines.iter_mut().find(|all| is_of(all, &recording)) {
                own.insert(name, recording);
            }
        }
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
