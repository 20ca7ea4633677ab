//! With no recording to look a name up in, it can still be checked against the code.

use super::Page;
use crate::files::read_text;
use anyhow::{Result, bail};
use inflight_fingerprint::SUITES;
use std::collections::HashSet;
use walkdir::WalkDir;

/// Words that the harness adds to an experiment's names.
const HARNESS: [&str; 4] = ["timeline", "pageable", "pinned", "workload"];

impl Page<'_> {
    /// Names are often put together at run time, so this looks for each of their words.
    pub(super) fn check_spelling(
        &self,
        directive: &str,
        arguments: &[String],
    ) -> Result<()> {
        let names = match (directive, arguments) {
            ("ratio", [_, names @ ..]) if names.len() >= 2 => &names[..2],
            (
                "figure" | "table" | "value" | "claim" | "verdict" | "predict",
                [_, _, ..],
            ) => &arguments[1..2],
            _ => return Ok(()),
        };
        for name in names.iter().filter(|name| !name.starts_with("machine.")) {
            let (example, name) = name.split_once(':').unwrap_or((&arguments[0], name));
            let folders = match format!("{SUITES}/{example}") {
                suite if self.project.root.join(&suite).is_dir() => {
                    vec![suite, "scripts/xtask/src/derive".into()]
                }
                _ => vec![format!("examples/{example}")],
            };
            let files = folders
                .iter()
                .flat_map(|folder| WalkDir::new(self.project.root.join(folder)))
                .flatten();
            let code: String =
                files.filter_map(|file| read_text(file.path()).ok()).collect();
            let known: HashSet<&str> = words(&code).chain(HARNESS).collect();
            if let Some(word) = words(name).find(|word| !known.contains(word)) {
                bail!(
                    "{name:?} is not yet recorded, and never will be: {word:?} is nowhere in {}",
                    folders[0]
                );
            }
        }
        Ok(())
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_ascii_alphabetic())
        .filter(|word| !word.is_empty())
}
