//! The PyTorch notebook, made from the lessons' own files and what they printed when they were recorded.

use crate::files::read_text;
use crate::project::Project;
use crate::stored::LESSONS;
use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

/// It is committed, since Colab opens notebooks only from a repository.
pub const NOTEBOOK: &str = "assets/notebook/in-flight.ipynb";
const OUTLINE: &str = "assets/notebook/outline.md";

fn cell(kind: &str, text: &str) -> Value {
    let mut cell = json!({"cell_type": kind, "metadata": {}, "source": Vec::from_iter(text.trim().split_inclusive('\n'))});
    if kind == "code" {
        (cell["execution_count"], cell["outputs"]) = (Value::Null, json!([]));
    }
    cell
}

/// The code cells that a directive of the outline stands for. A JSON string is a Python one too.
fn expand(
    project: &Project,
    words: &[String],
    repository: Option<&str>,
) -> Result<Vec<String>> {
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
        ["cell", path] => vec![read(path)?],
        ["file", path] => vec![saved(path, path.rsplit('/').next().unwrap_or(path))?],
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
                saved(&format!("examples/{name}/lesson.py"), &file)?,
                format!("compare(\n{})", arguments.concat()),
            ]
        }
        ["install"] => {
            let version = env!("CARGO_PKG_VERSION");
            let wheel = |url| {
                format!(
                    "{url}/releases/download/v{version}/inflight_cuda-{version}-py3-none-manylinux_2_28_x86_64.whl"
                )
            };
            vec![format!(
                "install_inflight({})",
                json!(repository.map(wheel).unwrap_or_default())
            )]
        }
        _ => bail!("no directive is {words:?}"),
    })
}

/// `None` if the project has no outline. `repository` is its public address.
pub fn build(project: &Project, repository: Option<&str>) -> Result<Option<String>> {
    let Ok(outline) = read_text(&project.root.join(OUTLINE)) else { return Ok(None) };
    let (mut cells, mut prose) = (Vec::new(), Vec::new());
    for block in outline.replace("\r\n", "\n").split("\n\n").map(str::trim) {
        let directive = block
            .strip_prefix("{{#")
            .and_then(|rest| shlex::split(rest.strip_suffix("}}")?));
        let code = match (directive, block.strip_prefix("```python")) {
            (Some(words), _) => expand(project, &words, repository).context(OUTLINE)?,
            (None, Some(code)) => vec![code.trim_end_matches('`').into()],
            (None, None) => {
                prose.push(block.to_owned());
                continue;
            }
        };
        cells.extend(
            (!prose.is_empty())
                .then(|| cell("markdown", &std::mem::take(&mut prose).join("\n\n"))),
        );
        cells.extend(code.iter().map(|code| cell("code", code)));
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
