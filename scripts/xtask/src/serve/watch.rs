//! Notices edits and new results, and brings the site up to date.

use super::site::Site;
use super::{Server, lock};
use crate::files::CHAPTERS;
use crate::{downloads, say};
use inflight_report::recording::folder;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, SystemTime};
use walkdir::{DirEntry, WalkDir};

const WATCHED: [&str; 7] =
    ["book.toml", "src", "crates", "examples", "assets", "tests", "scripts/measure"];

type Stamps = Vec<(PathBuf, SystemTime, u64)>;

#[derive(PartialEq)]
pub struct Snapshot {
    sources: Stamps,
    results: Stamps,
}

impl Snapshot {
    pub fn edited_since(&self, moment: SystemTime) -> bool {
        self.sources.iter().any(|(_, modified, _)| *modified > moment)
    }

    pub fn take(root: &Path, results: &Path) -> Self {
        let generated = downloads::FOLDERS.map(|name| root.join(CHAPTERS).join(name));
        // Editors keep hidden and backup files beside the real ones.
        let ours = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            let scratch = name.starts_with(['.', '#']) || name.ends_with('~');
            !(scratch || generated.iter().any(|path| path == entry.path()))
        };
        let sources = WATCHED.iter().flat_map(|path| {
            let walk = WalkDir::new(root.join(path)).sort_by_file_name().into_iter();
            walk.filter_entry(ours).flatten().map(DirEntry::into_path)
        });
        let results = folder::files(results, None).unwrap_or_default();
        Self {
            sources: sources.filter_map(stamp).collect(),
            results: results.into_iter().filter_map(stamp).collect(),
        }
    }
}

fn stamp(path: PathBuf) -> Option<(PathBuf, SystemTime, u64)> {
    let file = path.metadata().ok().filter(|file| file.is_file())?;
    Some((path, file.modified().ok()?, file.len()))
}

/// Polling works on every platform and file system, and the tree is small.
pub fn keep_up_to_date(server: &Server, mut seen: Snapshot) {
    loop {
        std::thread::sleep(Duration::from_millis(300));
        let current = Snapshot::take(&server.root, &server.results);
        if current == seen {
            continue;
        }
        if current.sources == seen.sources {
            say(&lock(&server.site).read_results(&server.results));
        } else {
            server.is_rebuilding.store(true, SeqCst);
            // A build would spoil the run's timings.
            if server.runner.is_running() {
                continue;
            }
            rebuild(server);
        }
        server.is_rebuilding.store(false, SeqCst);
        seen = current;
    }
}

fn rebuild(server: &Server) {
    match Site::build(&server.root) {
        Ok(mut site) => {
            say(&format!("Rebuilt. {}", site.read_results(&server.results)));
            *lock(&server.site) = site;
        }
        Err(error) => {
            say(&format!("error: {error:#}"));
            let mut site = lock(&server.site);
            site.read_results(&server.results);
            site.error = Some(format!("{error:#}"));
        }
    }
}
