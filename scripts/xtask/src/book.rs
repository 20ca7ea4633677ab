//! Builds the book with mdBook, as a library or as the preprocessor of the `mdbook` program.

use crate::directives::{self, Index};
use crate::project::Project;
use crate::{bundle, downloads, figures, notebook, refuse_any, wasm};
use anyhow::Result;
use mdbook_driver::MDBook;
use mdbook_preprocessor::book::Book;
use mdbook_preprocessor::{Preprocessor, PreprocessorContext};
use std::path::Path;

/// mdBook's own setting for the public address of the checkout. Publishing fills it in.
const REPOSITORY: &str = "output.html.git-repository-url";
const ADDRESS: &str = "preprocessor.inflight.address";

#[derive(PartialEq)]
pub enum Strictness {
    /// A reader's edit to an example earns a notice, and does not take the book away.
    Serve,
    Check,
    Publish,
}

struct Directives {
    project: Project,
    strictness: Strictness,
}

impl Preprocessor for Directives {
    fn name(&self) -> &str {
        "inflight"
    }

    fn run(&self, context: &PreprocessorContext, mut book: Book) -> Result<Book> {
        let project = &self.project;
        let mut index = Index::of(&book, context.config.get(REPOSITORY)?);
        index.address = context
            .config
            .get::<String>(ADDRESS)?
            .map(|url| url.trim_end_matches('/').into());
        let mut problems = Vec::new();
        if self.strictness != Strictness::Serve {
            problems.extend(project.staleness_problems());
            problems.extend(figures::problems(project)?);
            problems.extend(index.unembedded(project));
        }
        if self.strictness == Strictness::Publish {
            problems.extend(project.why_not_to_publish()?);
            if index.address.is_some() && notebook::wheel(&project.root).is_none() {
                problems.push("the notebook needs a wheel in target/wheels. docs/maintaining/publishing.md says how to build it".into());
            }
            problems.extend(
                (project.root.join(wasm::CRATE).is_dir() && !wasm::can_build()).then(
                    || {
                        format!(
                            "the page that diagnoses a trace cannot be built. Run `{}`",
                            wasm::INSTALL
                        )
                    },
                ),
            );
        }
        let mut files = downloads::Downloads::new();
        if let Some(scripts) =
            context.config.get::<Vec<String>>("preprocessor.inflight.scripts")?
        {
            files.insert(bundle::BUNDLE.into(), bundle::of(&project.root, &scripts)?);
        }
        book.for_each_chapter_mut(|chapter| {
            problems.extend(directives::expand(project, &index, chapter, &mut files));
        });
        refuse_any(problems)?;
        downloads::write(&project.root, files)?;
        Ok(book)
    }
}

/// Returns the chapters as they were written, and what they need to know of each other.
pub fn build(
    project: Project,
    folder: &Path,
    strictness: Strictness,
) -> Result<(Book, Index)> {
    let mut book = MDBook::load(&project.root)?;
    book.config.build.build_dir = folder.into();
    book.with_preprocessor(Directives { project, strictness }).build()?;
    let index = Index::of(&book.book, book.config.get(REPOSITORY)?);
    Ok((book.book, index))
}

pub fn preprocess(root: &Path) -> Result<()> {
    let (context, book) = mdbook_preprocessor::parse_input(std::io::stdin())?;
    let directives =
        Directives { project: Project::load(root)?, strictness: Strictness::Check };
    Ok(serde_json::to_writer(
        std::io::stdout().lock(),
        &directives.run(&context, book)?,
    )?)
}
