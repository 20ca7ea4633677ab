//! The README repeats one table from a chapter. This keeps its numbers the same.

use crate::directives::{self, Index};
use crate::files::read_text;
use crate::project::Project;
use anyhow::{Context, Result};
use inflight_report::recording::file;
use mdbook_preprocessor::book::Chapter;

const END: &str = "<!-- end -->";

/// The README as it should be, if it is not so already.
pub fn renewed(project: &Project) -> Result<Option<String>> {
    let readme = read_text(&project.root.join("README.md")).unwrap_or_default();
    let Some((before, rest)) = readme.split_once("<!-- excerpt of ") else {
        return Ok(None);
    };
    let parts = rest
        .split_once(" -->")
        .and_then(|(file, rest)| Some((file, rest.split_once(END)?.1)));
    let (file, after) =
        parts.with_context(|| format!("README.md: close the excerpt with {END}"))?;

    let source = read_text(&project.root.join(file))
        .with_context(|| format!("README.md: {file}"))?;
    let mut chapter = Chapter::new("", source, file, Vec::new());
    // The book's own build reports the chapter's problems.
    directives::expand(
        project,
        &Index::default(),
        &mut chapter,
        &mut Default::default(),
    );
    let excerpt = chapter
        .content
        .split_once("<!-- excerpt -->")
        .and_then(|(_, rest)| rest.split_once(END));
    let (excerpt, _) = excerpt.with_context(|| {
        format!("{file}: mark the README's part with <!-- excerpt --> and {END}")
    })?;
    let excerpt =
        ["<span class=\"measured\">", "<span class=\"unrecorded\">", "</span>"]
            .iter()
            .fold(excerpt.to_owned(), |text, tag| text.replace(tag, ""));

    let renewed = format!("{before}<!-- excerpt of {file} -->{excerpt}{END}{after}");
    Ok((renewed != readme).then_some(renewed))
}

pub fn renew(project: &Project) -> Result<()> {
    let renewed = renewed(project)?.map(|text| (project.root.join("README.md"), text));
    Ok(file::write_all(renewed.as_slice())?)
}
