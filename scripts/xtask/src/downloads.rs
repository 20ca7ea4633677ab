//! The files that pages link to: lessons, the sources of listings, traces and scripts.
//!
//! mdBook copies whatever is not Markdown from the chapters' folder, and gives a
//! preprocessor no other way to add a file. So they are written there, and git ignores them.

use crate::files::CHAPTERS;
use anyhow::Result;
use inflight_report::recording::file;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use walkdir::WalkDir;

pub const FOLDERS: [&str; 4] = ["lessons", "scripts", "source", "traces"];

/// Each file's content, by its path within the book.
pub type Downloads = BTreeMap<String, Vec<u8>>;

/// Touches only what has changed, so that a watching server does not build for ever.
pub fn write(root: &Path, downloads: Downloads) -> Result<()> {
    let chapters = root.join(CHAPTERS);
    let wanted: BTreeMap<_, _> = downloads
        .into_iter()
        .map(|(path, content)| (chapters.join(path), content))
        .collect();
    let present =
        FOLDERS.iter().flat_map(|folder| WalkDir::new(chapters.join(folder))).flatten();
    for file in present.filter(|file| file.file_type().is_file()) {
        if !wanted.contains_key(file.path()) {
            fs::remove_file(file.path())?;
        }
    }
    let changed = wanted
        .into_iter()
        .filter(|(path, content)| !fs::read(path).is_ok_and(|old| old == *content));
    Ok(file::write_all(&Vec::from_iter(changed))?)
}
