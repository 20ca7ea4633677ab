//! Directives that give the reader something to run: a lesson, and the book's own code.

use super::Page;
use crate::lessons::Lesson;
use anyhow::{Context, Result};
use inflight_report::recording::PEER;
use inflight_report::render::side::Side;
use inflight_report::render::{escape, html};

impl Page<'_> {
    pub(super) fn lesson(&mut self, name: &str) -> Result<String> {
        let Lesson { dependencies, file } =
            Lesson::read(&self.project.root, name, self.index.repository.as_deref())?;
        let checkout = match dependencies.contains("path = ") {
            true => format!(
                " The path leads to <a href=\"{}introduction.html#get-the-code\">your checkout</a>.",
                self.to_root()
            ),
            false => String::new(),
        };
        let link = self.download(format!("lessons/{name}.rs"), file.clone());
        Ok(format!(
            "<div class=\"lesson\">\n\n**Take it home.** <a href=\"{link}\" download>{}</a> is this chapter as one \
             program. Make a project with `cargo new lesson`, save the file as its `src/main.rs`, put these lines in \
             its `Cargo.toml`, and `cargo run --release`.{checkout}\n\n````toml\n{dependencies}````\n\n\
             <details><summary>The whole file, to read or copy</summary>\n\n````rust,ignore\n{file}````\n\n\
             </details></div>",
            escape(&format!("{name}.rs")),
        ))
    }

    /// An example's `lesson.py`, and what it printed when `pytorch` was recorded.
    pub(super) fn pytorch_lesson(&mut self, name: &str) -> Result<String> {
        let file = format!("examples/{name}/lesson.py");
        let listing = self.listing(&file, None)?;
        self.download(format!("lessons/{name}.py"), self.read(&file)?);
        Ok(format!("{listing}\n\n{}", self.output(PEER, name)?))
    }

    /// What a program printed when a script recorded it.
    pub(super) fn output(&mut self, example: &str, name: &str) -> Result<String> {
        let output = self.recording(example).and_then(|recording| {
            let output = recording
                .outputs
                .get(name)
                .with_context(|| format!("{example} has no output of {name}"))?;
            let provenance = html::provenance(&[Side::reference(recording)]);
            Ok(format!(
                "<p class=\"provenance\">Its output. {provenance}</p>{}",
                html::preformatted(output)
            ))
        });
        let output = match output {
            Err(_) if self.excused => super::UNRECORDED.into(),
            output => output?,
        };
        Ok(format!("<div class=\"printed\">{output}</div>"))
    }

    pub(super) fn checkout(&self) -> String {
        match &self.index.repository {
            Some(url) => format!("````console\ngit clone {} inflight\ncd inflight\n````", shlex::try_quote(url).unwrap_or_default()),
            None => "This copy of the book was built with no public address. Its checkout is the folder that \
                     holds `book.toml`, on the machine that built it."
                .into(),
        }
    }

    /// Puts a file in the built book, and returns its address from this page.
    pub(super) fn download(
        &mut self,
        path: String,
        content: impl Into<Vec<u8>>,
    ) -> String {
        let link = escape(&format!("{}{path}", self.to_root()));
        self.downloads.insert(path, content.into());
        link
    }
}
