//! Directives that give the reader something to run: a lesson, and the book's own code.

use super::Page;
use crate::lessons::Lesson;
use crate::notebook;
use crate::stored::LESSONS;
use anyhow::{Context, Result};
use inflight_report::render::side::Side;
use inflight_report::render::{escape, html};

/// Those that a lesson may import.
const PACKAGES: [&str; 4] = ["torch", "numpy", "safetensors", "tensordict"];

pub const SWITCH: &str = "<div class=\"language\"></div>";

impl Page<'_> {
    fn has_pytorch(&self, name: &str) -> bool {
        self.index.embedded.contains(&("pytorch".into(), name.into()))
    }

    /// The class that hides an element from those who have chosen PyTorch, if they have one of their own.
    pub(super) fn rust_only(&self, name: &str) -> &'static str {
        if self.has_pytorch(name) { " rust-only" } else { "" }
    }

    fn python_file(&mut self, name: &str) -> Result<String> {
        let text = self.code(&format!("examples/{name}/lesson.py"), None)?.0;
        let link = self.download(format!("lessons/{name}.py"), text);
        Ok(format!("<a href=\"{link}\" download>{}</a>", escape(&format!("{name}.py"))))
    }

    pub(super) fn python_run(&mut self, name: &str) -> Result<String> {
        if !self.has_pytorch(name) {
            return Ok(String::new());
        }
        Ok(format!(
            "<div class=\"run pytorch-only\"><p class=\"file\">{}</p><pre><code class=\"language-console\">python {}.py</code></pre>{}</div>",
            self.python_file(name)?,
            escape(name),
            self.output(LESSONS, name)?
        ))
    }

    pub(super) fn notebook(&mut self) -> Result<String> {
        let repository = self.index.repository.as_deref();
        let mut wheel = None;
        if let Some(path) = notebook::wheel(&self.project.root) {
            let file =
                format!("lessons/{}", path.file_name().unwrap_or_default().display());
            wheel =
                self.index.address.as_ref().map(|address| format!("{address}/{file}"));
            self.download(file, std::fs::read(path)?);
        }
        let built = notebook::build(self.project, wheel.as_deref())?
            .context("the notebook has no outline")?;
        let colab = repository
            .and_then(|url| url.strip_prefix("https://github.com/"))
            .map(|name| {
                let address = escape(&format!(
                    "https://colab.research.google.com/github/{name}/blob/main/{}",
                    notebook::NOTEBOOK
                ));
                format!(" (<a href=\"{address}\">Open in Colab</a>)")
            });
        let link = self.download("lessons/in-flight.ipynb".into(), built);
        Ok(format!(
            "<a href=\"{link}\" download>in-flight.ipynb</a>{}",
            colab.unwrap_or_default()
        ))
    }

    fn python_lesson(&mut self, name: &str) -> Result<String> {
        let code = self.read(format!("examples/{name}/lesson.py"))?;
        let imports = |package: &&str| {
            ["import", "from"]
                .iter()
                .any(|word| code.contains(&format!("\n{word} {package}")))
        };
        let packages = Vec::from_iter(PACKAGES.into_iter().filter(imports)).join(" ");
        let notebook = match notebook::has_lesson(self.project, name) {
            true => format!(
                " With no GPU of your own, use [the notebook]({}introduction.html#with-no-gpu-of-your-own).",
                self.to_root()
            ),
            false => String::new(),
        };
        Ok(format!(
            "\n\n<div class=\"lesson pytorch-only\">\n\n{} is this chapter as one program. On a machine with a GPU, \
             run `pip install {packages}`, and then `python {name}.py`.{notebook}\n\n</div>",
            self.python_file(name)?,
        ))
    }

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
        let python = if self.has_pytorch(name) {
            self.python_lesson(name)?
        } else {
            String::new()
        };
        Ok(format!(
            "<div class=\"lesson{}\">\n\n<a href=\"{link}\" download>{}</a> is this chapter as one \
             program. Make a project with `cargo new lesson`, save the file as its `src/main.rs`, add these lines to \
             the end of its `Cargo.toml`, and `cargo run --release`.{checkout}\n\n````toml\n{dependencies}````\n\n\
             <details><summary>The whole file, to read or copy</summary>\n\n````rust,ignore\n{file}````\n\n\
             </details></div>{python}",
            self.rust_only(name),
            escape(&format!("{name}.rs")),
        ))
    }

    /// An example's `lesson.py`, without its summary, which may answer a prediction, or its test for a GPU.
    pub(super) fn pytorch_lesson(&mut self, name: &str) -> Result<String> {
        let listing = self.listing(&format!("examples/{name}/lesson.py"), None)?;
        let is_shown =
            |block: &&str| !block.starts_with("if not torch.cuda.is_available():");
        let (before, code) =
            listing.split_once("````python\n").context("it is not Python")?;
        let code = code
            .strip_prefix("\"\"\"")
            .and_then(|rest| rest.split_once("\"\"\""))
            .map_or(code, |(_, rest)| rest);
        let code = Vec::from_iter(code.trim_start().split("\n\n").filter(is_shown))
            .join("\n\n");
        Ok(format!("{before}````python\n{code}"))
    }

    /// What a program printed when a script recorded it.
    pub(super) fn output(&mut self, example: &str, name: &str) -> Result<String> {
        let output = self.recording(example).and_then(|recording| {
            let output = recording
                .outputs
                .get(name)
                .with_context(|| format!("{example} has no output of {name}"))?;
            let provenance = html::provenance(&[Side::reference(recording)]).0;
            Ok(format!(
                "<p class=\"provenance\">Its output. {provenance}</p>{}",
                html::preformatted(output).0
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
