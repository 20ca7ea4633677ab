//! Whether each recording still stands for today's code, on the book's one GPU.

use crate::project::{OTHER_RUNS, PENDING, Project, RECORDINGS, pending_text};
use crate::say;
use anyhow::Result;
use inflight_report::recording::{Recording, file};

impl Project {
    /// Whether the recording is missing, or was made by other code or on another GPU.
    pub fn is_stale(&self, name: &str) -> bool {
        self.why_stale(name).is_some()
    }

    /// The model that most of the recordings were made on, or else the latest.
    pub fn gpu(&self) -> Option<&str> {
        let all = || self.recordings().values().filter(|one| one.machine.gpu.is_some());
        let share = |one: &Recording| {
            all().filter(|other| other.machine.gpu == one.machine.gpu).count()
        };
        all().max_by_key(|one| (share(one), &one.date))?.machine.gpu.as_deref()
    }

    /// Its numbers must not stand under the name of the book's GPU, even as a stopgap.
    pub fn is_foreign(&self, recording: &Recording) -> bool {
        recording.machine.gpu.as_deref().is_some_and(|own| Some(own) != self.gpu())
    }

    fn why_stale(&self, name: &str) -> Option<String> {
        let Some(recording) = self.recordings().get(name) else {
            return Some("it is missing".into());
        };
        if self.is_foreign(recording) {
            let (own, others) = (recording.machine.name(), self.gpu()?);
            return Some(format!(
                "it was made on {own}, and the book's GPU is now {others}"
            ));
        }
        if Some(&recording.fingerprint) == self.fingerprints.get(name) {
            return None;
        }
        Some(
            "its own code, or the method of measuring, changed since it was recorded"
                .into(),
        )
    }

    /// What it measured, of which the checkout has another version.
    pub fn changed_since<'a>(&self, recording: &'a Recording) -> Vec<&'a str> {
        let changed = recording
            .measured
            .iter()
            .filter(|(what, version)| self.versions.get(*what) != Some(version));
        changed.map(|(what, _)| &**what).collect()
    }

    pub fn why_not_to_publish(&self) -> Result<Vec<String>> {
        let pending = self.pending.iter().map(|name| {
            format!("{PENDING}: {name} is pending. Run `cargo xtask record {name}` before publishing")
        });
        let mut problems = Vec::from_iter(pending);
        let others = [0, 1].map(|which| {
            Ok((format!("{RECORDINGS}/{}", OTHER_RUNS[which]), self.other_run(which)?))
        });
        for run in [anyhow::Ok((RECORDINGS.to_owned(), self.recordings()))]
            .into_iter()
            .chain(others)
        {
            let (folder, recordings) = run?;
            for (name, recording) in recordings {
                problems.extend(self.changed_since(recording).into_iter().map(|what| {
                    format!("{folder}/{name}.json: it measured another version of {what:?}. Record it again with `cargo xtask kit`")
                }));
            }
        }
        Ok(problems)
    }

    fn unexcused(&self) -> impl Iterator<Item = (&String, String)> {
        let names =
            self.fingerprints.keys().filter(|name| !self.pending.contains(*name));
        names.filter_map(|name| Some((name, self.why_stale(name)?)))
    }

    pub fn staleness_problems(&self) -> Vec<String> {
        let problem = |(name, cause)| {
            format!(
                "{RECORDINGS}/{name}.json: {cause}. Run `cargo xtask record {name}`, or with no GPU \
                 `cargo xtask pending`, which adds it to {PENDING}"
            )
        };
        self.unexcused().map(problem).collect()
    }

    pub fn mark_stale_as_pending(&self) -> Result<()> {
        let names: Vec<&str> = self.unexcused().map(|(name, _)| &**name).collect();
        if names.is_empty() {
            say("Every recording is current, or pending already.");
            return Ok(());
        }
        let text = pending_text(&self.root)?;
        let lines =
            text.lines().chain(names.iter().copied()).map(|line| format!("{line}\n"));
        file::write_all(&[(self.root.join(PENDING), lines.collect::<String>())])?;
        say(&format!("Now pending: {}.", names.join(", ")));
        Ok(())
    }
}
