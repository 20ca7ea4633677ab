//! The built book in memory, which anyone may read, and its pages with the reader's results.

use super::live;
use crate::book::{self, Strictness};
use crate::directives::{self, Index};
use crate::project::Project;
use anyhow::Result;
use mdbook_preprocessor::book::Book;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::path::Path;
use std::time::SystemTime;
use walkdir::WalkDir;

/// These go only into served pages, so the static site shows no button that cannot work.
const SCRIPTS: [(&str, &[u8]); 2] = [
    (
        "/__inflight/reload.js",
        include_bytes!("../../../../assets/web/served/reload.js"),
    ),
    ("/__inflight/run.js", include_bytes!("../../../../assets/web/served/run.js")),
];

/// The last good build, and what has happened since.
pub struct Site {
    files: HashMap<String, Vec<u8>>,
    chapters: Book,
    index: Index,
    /// With the reader's results, which `files` never holds.
    project: Project,
    /// The pages that have been asked for with those results.
    own_pages: HashMap<String, String>,
    /// When the sources last changed, which makes a page reload.
    build: u64,
    /// When anything last did. If only this moves, a page replaces its figures in place.
    results: u64,
    pub error: Option<String>,
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

impl Site {
    pub fn build(root: &Path) -> Result<Self> {
        let (folder, mut project) = (tempfile::tempdir()?, Project::load(root)?);
        project.withhold_yours();
        let (chapters, index) =
            book::build(project.clone(), folder.path(), Strictness::Serve)?;
        let mut files =
            HashMap::from(SCRIPTS.map(|(path, code)| (path.into(), code.into())));
        let entries = WalkDir::new(&folder).into_iter().flatten();
        for entry in entries.filter(|entry| entry.file_type().is_file()) {
            let name = entry
                .path()
                .strip_prefix(&folder)?
                .to_string_lossy()
                .replace('\\', "/");
            files.insert(format!("/{name}"), std::fs::read(entry.path())?);
        }
        let (build, own_pages) = (now(), HashMap::new());
        Ok(Self {
            files,
            chapters,
            index,
            project,
            own_pages,
            build,
            results: build,
            error: None,
        })
    }

    /// Returns a sentence that says what the folder held.
    pub fn read_results(&mut self, folder: &Path) -> String {
        self.own_pages.clear();
        self.results = now();
        self.project.read_yours(folder)
    }

    /// Only what the last build made is in memory, so no path can lead anywhere else.
    pub fn file(&mut self, path: &str, is_owner: bool) -> Result<Option<Vec<u8>>> {
        let Some(file) = self.files.get(path) else { return Ok(None) };
        if !path.ends_with(".html") || path == "/toc.html" {
            return Ok(Some(file.clone()));
        }
        let mut page = str::from_utf8(file)?;
        if is_owner {
            if !self.own_pages.contains_key(path) {
                self.own_pages
                    .insert(path.into(), live::replace(page, &self.expanded(path))?);
            }
            page = &self.own_pages[path];
        }
        let Self { build, results, .. } = self;
        let mut ending = format!(
            "<template id=\"inflight-server\" data-owner=\"{is_owner}\" data-build=\"{build}\" data-results=\"{results}\"></template>"
        );
        ending.extend(
            SCRIPTS.map(|(path, _)| format!("<script src=\"{path}\"></script>")),
        );
        // The Run buttons are beside the Rust examples.
        let page = page.replace(
            "</head>",
            "<meta name=\"inflight-language\" content=\"rust\"></head>",
        );
        Ok(Some(page.replace("</body>", &(ending + "</body>")).into()))
    }

    /// The text of the chapters on that page, with their directives carried out.
    fn expanded(&self, page: &str) -> String {
        let mut text = String::new();
        for (place, chapter) in self.chapters.chapters().enumerate() {
            let is_own = chapter.path.as_ref().is_some_and(|path| {
                path.with_extension("html") == Path::new(&page[1..])
            });
            if is_own || page == "/print.html" || (page == "/index.html" && place == 0)
            {
                let mut chapter = chapter.clone();
                // The build has reported its problems.
                directives::expand(
                    &self.project,
                    &self.index,
                    &mut chapter,
                    &mut Default::default(),
                );
                text += &chapter.content;
            }
        }
        text
    }

    pub fn status(&self, is_rebuilding: bool) -> Value {
        json!({ "build": self.build, "results": self.results, "rebuilding": is_rebuilding, "error": self.error })
    }
}
