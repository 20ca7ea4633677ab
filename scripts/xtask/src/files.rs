//! Reading the checkout's files.

use anyhow::{Context, Result};
use inflight_report::recording::file::decode_text;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

pub const CHAPTERS: &str = "src/book";

/// The text of a file, however an editor saved it.
pub fn read_text(path: &Path) -> Result<String> {
    Ok(decode_text(&fs::read(path)?)?.replace("\r\n", "\n"))
}

/// The files in `folder` with that extension, by stem. Hidden ones are not ours.
pub fn files_in(folder: &Path, extension: &str) -> Result<BTreeMap<String, PathBuf>> {
    let mut files = BTreeMap::new();
    let entries = fs::read_dir(folder)
        .with_context(|| format!("cannot list {}", folder.display()))?;
    for entry in entries {
        let path = entry?.path();
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if path.extension().is_some_and(|end| end.eq_ignore_ascii_case(extension))
            && !stem.starts_with('.')
        {
            files.insert(stem, path);
        }
    }
    Ok(files)
}
