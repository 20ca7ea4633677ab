//! Directives for the book's own traces, and for the place where a reader drops theirs.

use super::Page;
use crate::project::RECORDINGS;
use crate::stored::{self, TRACES};
use crate::wasm;
use anyhow::{Error, Result};
use base64::prelude::*;
use inflight_diagnose::compare::Comparison;
use inflight_diagnose::{Diagnosis, diagnose, present};
use inflight_report::render::escape;
use inflight_report::render::html::preformatted;

const SAMPLE: &str = "story/pageable_upload+scalar_readbacks";

impl Page<'_> {
    fn trace(&mut self, name: &str) -> Result<Vec<u8>> {
        let recording = self.recording(stored::owner(name))?;
        stored::read(&self.project.root.join(RECORDINGS), recording, name)
            .map_err(Error::msg)
    }

    pub(super) fn trace_link(&mut self, name: &str) -> Result<String> {
        let (trace, path) = (self.trace(name)?, stored::path(name));
        let file = path.file_name().unwrap_or_default().display();
        let link = self.download(format!("{TRACES}/{file}"), trace);
        Ok(format!("<a href=\"{link}\" download>{}</a>", escape(&file.to_string())))
    }

    fn diagnosed(&mut self, name: &str) -> Result<Diagnosis> {
        diagnose(&self.trace(name)?[..]).map_err(Error::msg)
    }

    pub(super) fn diagnosis(&mut self, name: &str) -> Result<String> {
        Ok(preformatted(&present::text(&self.diagnosed(name)?, Some(""))).0)
    }

    pub(super) fn comparison(&mut self, before: &str, after: &str) -> Result<String> {
        let found = [&self.diagnosed(before)?, &self.diagnosed(after)?];
        Ok(preformatted(&Comparison::of(found).text()).0)
    }

    pub(super) fn trace_drop(&mut self) -> Result<String> {
        let command = "<code>cargo run --bin inflight -- diagnose trace.json</code>";
        if !wasm::can_build() {
            return Ok(format!(
                "<p class=\"notice\">This copy of the book was built without WebAssembly, so run {command} in its \
                 checkout. To drop a trace here instead, run <code>{}</code> and build the book again.</p>",
                wasm::INSTALL
            ));
        }
        let mut attributes =
            self.bytes_on_demand("module", &wasm::build(&self.project.root)?);
        let explorer = self
            .download("scripts/explorer.js".into(), inflight_diagnose::page::EXPLORER);
        attributes += &format!(" data-explorer=\"{explorer}\"");
        if self.project.recordings().contains_key(TRACES) {
            let sample = self.trace(SAMPLE)?;
            attributes += &self.bytes_on_demand("sample", &sample);
        }
        Ok(format!(
            "<div class=\"play\"><trace-drop{attributes}><p class=\"fallback\">With JavaScript on, you can drop a \
             trace here. Otherwise run {command}.</p></trace-drop></div>"
        ))
    }

    /// As a script, since a page that was opened as a file may load those but fetch nothing.
    fn bytes_on_demand(&mut self, name: &str, bytes: &[u8]) -> String {
        let script = format!(
            "document.currentScript.dataset.bytes = \"{}\";\n",
            BASE64_STANDARD.encode(bytes)
        );
        format!(
            " data-{name}=\"{}\"",
            self.download(format!("{TRACES}/{name}.js"), script)
        )
    }
}
