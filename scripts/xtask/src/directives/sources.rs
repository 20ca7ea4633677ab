//! Directives that bring in a file: listings, diagrams and mdBook's own includes.

use super::{CHAPTERS, Page, terms};
use crate::files::read_text;
use anyhow::{Context, Result, ensure};
use inflight_report::render::escape;
use std::ops::Range;
use std::path::Path;

impl Page<'_> {
    pub(super) fn read(&self, file: impl AsRef<Path>) -> Result<String> {
        read_text(&self.project.root.join(&file)).with_context(|| {
            format!("cannot include {}. Correct the path", file.as_ref().display())
        })
    }

    /// The code, and its lines in the file.
    pub(super) fn code(
        &self,
        file: &str,
        anchor: Option<&str>,
    ) -> Result<(String, Range<usize>)> {
        let text = self.read(file)?;
        let range = match anchor {
            Some(anchor) => anchored(&text, anchor).context(file.to_owned())?,
            None => 0..text.lines().count(),
        };
        let lines = text.lines().take(range.end).skip(range.start);
        Ok((
            dedent(
                lines
                    .filter(|line| {
                        !line.contains("// ANCHOR") && !line.contains("# ANCHOR")
                    })
                    .collect(),
            ),
            range,
        ))
    }

    /// `file` is the name of an example, for its lesson, or a path from the root of the checkout.
    pub(super) fn listing(
        &mut self,
        file: &str,
        anchor: Option<&str>,
    ) -> Result<String> {
        let file = if file.contains('/') {
            file.into()
        } else {
            format!("examples/{file}/lesson.rs")
        };
        ensure!(
            !(file.starts_with("examples/") && file.ends_with("/main.rs")),
            "{file} is an experiment. Move the code to its lesson, and list that"
        );
        let (code, range) = self.code(&file, anchor)?;
        let source = match &self.index.repository {
            Some(url) => escape(&format!(
                "{url}/blob/HEAD/{file}#L{}-L{}",
                range.start + 1,
                range.end
            )),
            // As text, which a browser shows where it would only save the real name.
            None => self.download(format!("source/{file}.txt"), self.read(&file)?),
        };
        let language = match file.rsplit('.').next() {
            Some("rs") => "rust,ignore",
            Some("py") => "python",
            _ => "text",
        };
        let listing = format!(
            "<p class=\"file\"><a href=\"{source}\">{}</a></p>\n\n````{language}\n{code}````",
            escape(&file)
        );
        self.listings.push(code);
        Ok(listing)
    }

    /// mdBook only logs a missing file, and includes nothing for a missing anchor.
    pub(super) fn check_include(&self, arguments: &str) -> Result<()> {
        let target = arguments.split_whitespace().next().unwrap_or_default();
        let (file, part) = target.split_once(':').unwrap_or((target, ""));
        let file = Path::new(CHAPTERS).join(self.path).with_file_name(file);
        let text = self.read(&file)?;
        let numbers: Result<Vec<usize>, _> =
            part.split(':').filter(|end| !end.is_empty()).map(str::parse).collect();
        match numbers {
            Ok(numbers) => ensure!(
                numbers.iter().all(|&line| line <= text.lines().count()),
                "{} has no lines {part}. Correct the range, or use an anchor",
                file.display()
            ),
            Err(_) => {
                anchored(&text, part).map(drop).context(file.display().to_string())?
            }
        }
        Ok(())
    }

    pub(super) fn diagram(&self, name: &str, caption: &str) -> Result<String> {
        let svg = self.read(format!("{CHAPTERS}/diagrams/{name}.svg"))?;
        let svg = svg.lines().map(str::trim).collect::<Vec<_>>().join(" ");
        Ok(format!(
            "<figure class=\"diagram\">{svg}<figcaption>{}</figcaption></figure>",
            terms::caption(caption).0
        ))
    }
}

/// The lines between an anchor's two marks, counted from 0.
fn anchored(text: &str, anchor: &str) -> Result<Range<usize>> {
    let lines: Vec<&str> = text.lines().collect();
    let find = |marker: &str| {
        let marks = |line: &&str| {
            line.split_once(marker)
                .is_some_and(|(_, rest)| rest.split_whitespace().next() == Some(anchor))
        };
        lines.iter().position(marks).with_context(|| {
            format!("no `{marker} {anchor}`. Add it, or correct the name")
        })
    };
    let (start, end) = (find("ANCHOR:")?, find("ANCHOR_END:")?);
    ensure!(
        start + 1 < end,
        "the anchor {anchor} holds no lines. Move its end below them"
    );
    Ok(start + 1..end)
}

fn dedent(lines: Vec<&str>) -> String {
    let indents = lines
        .iter()
        .filter(|line| !line.trim().is_empty())
        .map(|line| line.len() - line.trim_start_matches(' ').len());
    let indent = indents.min().unwrap_or(0);
    lines
        .iter()
        .map(|line| format!("{}\n", line.get(indent..).unwrap_or_default()))
        .collect()
}
