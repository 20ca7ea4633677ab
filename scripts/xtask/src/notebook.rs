//! The PyTorch notebook, made from the lessons' own files and what they printed when they were recorded.

use crate::files::{files_in, read_text};
use crate::project::Project;
use crate::stored::LESSONS;
use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

/// It is committed, since Colab opens notebooks only from a repository.
pub const NOTEBOOK: &str = "assets/notebook/in-flight.ipynb";
const OUTLINE: &str = "assets/notebook/outline.md";

fn lines(text: &str) -> Value {
    text.trim().split_inclusive('\n').collect()
}

fn cell(kind: &str, text: &str) -> Value {
    json!({"cell_type": kind, "metadata": {}, "source": lines(text)})
}

fn code_cell(code: &str, printed: Option<&str>) -> Value {
    let mut cell = cell("code", code);
    let outputs = printed.map(
        |text| json!({"output_type": "stream", "name": "stdout", "text": lines(text)}),
    );
    (cell["execution_count"], cell["outputs"]) =
        (Value::Null, outputs.into_iter().collect());
    cell
}

fn printed(project: &Project, recording: &str, name: &str) -> Option<String> {
    let recording = project.recordings().get(recording)?;
    Some(format!(
        "As the book recorded it, on {}:\n\n{}",
        recording.machine.name(),
        recording.outputs.get(name)?
    ))
}

pub fn has_lesson(project: &Project, name: &str) -> bool {
    read_text(&project.root.join(OUTLINE))
        .is_ok_and(|outline| outline.contains(&format!("{{{{#lesson {name} ")))
}

/// This version's, if one has been built.
pub fn wheel(root: &Path) -> Option<PathBuf> {
    let start = format!("inflight_cuda-{}-", env!("CARGO_PKG_VERSION"));
    files_in(&root.join("target/wheels"), "whl")
        .ok()?
        .into_iter()
        .find(|(name, _)| name.starts_with(&start))
        .map(|(_, path)| path)
}

/// The code cells that a directive of the outline stands for, with what they print. A JSON string is a Python one too.
fn expand(
    project: &Project,
    words: &[String],
    wheel: Option<&str>,
) -> Result<Vec<(String, Option<String>)>> {
    let read = |path: &str| {
        read_text(&project.root.join(path))
            .with_context(|| format!("cannot read {path}"))
    };
    let saved = |path: &str, name: &str| {
        let text = read(path)?;
        let lines = text.lines().filter(|line| !line.contains("# ANCHOR"));
        anyhow::Ok(format!("%%writefile {name}\n{}", Vec::from_iter(lines).join("\n")))
    };
    Ok(match Vec::from_iter(words.iter().map(String::as_str))[..] {
        ["cell", path] => vec![(read(path)?, None)],
        ["file", path] => {
            vec![(saved(path, path.rsplit('/').next().unwrap_or(path))?, None)]
        }
        ["lesson", name, axis] => {
            let recording = project.recordings().get(LESSONS);
            let output = recording
                .and_then(|one| one.outputs.get(name))
                .map_or("", String::as_str);
            let gpu = recording
                .and_then(|one| one.machine.gpu.as_deref())
                .unwrap_or_default();
            let (file, gpu) = (format!("{name}.py"), format!("The book's {gpu}"));
            let arguments = [&*file, &gpu, output, axis]
                .map(|text| format!("    {},\n", json!(text)));
            vec![
                (saved(&format!("examples/{name}/lesson.py"), &file)?, None),
                (
                    format!("compare(\n{})", arguments.concat()),
                    printed(project, LESSONS, name),
                ),
            ]
        }
        ["inflight", ref command @ ..] => {
            let arguments =
                Vec::from_iter(command.iter().map(|word| json!(word).to_string()));
            vec![(
                format!("inflight({})", arguments.join(", ")),
                printed(project, "notebook", &command.join(" ")),
            )]
        }
        ["install"] => vec![(
            format!("install_inflight({})", json!(wheel.unwrap_or_default())),
            None,
        )],
        _ => bail!("no directive is {words:?}"),
    })
}

/// `None` if the project has no outline. `wheel` is the address at which the book serves that.
pub fn build(project: &Project, wheel: Option<&str>) -> Result<Option<String>> {
    let Ok(outline) = read_text(&project.root.join(OUTLINE)) else { return Ok(None) };
    let (mut cells, mut prose) = (Vec::new(), Vec::new());
    for block in outline.replace("\r\n", "\n").split("\n\n").map(str::trim) {
        let directive = block
            .strip_prefix("{{#")
            .and_then(|rest| shlex::split(rest.strip_suffix("}}")?));
        let Some(words) = directive else {
            prose.push(block.to_owned());
            continue;
        };
        let code = expand(project, &words, wheel).context(OUTLINE)?;
        cells.extend(
            (!prose.is_empty())
                .then(|| cell("markdown", &std::mem::take(&mut prose).join("\n\n"))),
        );
        cells.extend(
            code.iter().map(|(code, printed)| code_cell(code, printed.as_deref())),
        );
    }
    cells.extend((!prose.is_empty()).then(|| cell("markdown", &prose.join("\n\n"))));
    let metadata = json!({"accelerator": "GPU", "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}});
    let notebook = json!({"nbformat": 4, "nbformat_minor": 4, "metadata": metadata, "cells": cells});
    Ok(Some(serde_json::to_string_pretty(&notebook)? + "\n"))
}

/// The committed notebook as it should be, if it is not so already.
pub fn renewed(project: &Project) -> Result<Option<String>> {
    let committed = read_text(&project.root.join(NOTEBOOK))
        .unwrap_or_default()
        .replace("\r\n", "\n");
    Ok(build(project, None)?.filter(|built| *built != committed))
}

pub fn renew(project: &Project) -> Result<()> {
    let renewed = renewed(project)?.map(|text| (project.root.join(NOTEBOOK), text));
    Ok(inflight_report::recording::file::write_all(renewed.as_slice())?)
}
