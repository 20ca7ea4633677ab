//! The recordings that Python scripts make. `scripts/peers/harness.py` has this file's twin.

use crate::files::{files_in, read_text};
use crate::traces::TRACES;
use anyhow::Result;
use inflight_fingerprint as fingerprint;
use inflight_report::recording::PEER;
use std::path::{Path, PathBuf};
use walkdir::{DirEntry, WalkDir};

pub const FOLDER: &str = "scripts/peers";
pub const REMEDIES: &str = "remedies";
pub const RECORDER: &str = "recorder";
pub const NAMES: [&str; 6] =
    [PEER, TRACES, REMEDIES, TOOLS[0].name, TOOLS[1].name, TOOLS[2].name];

/// A recording of one of this project's own tools or programs.
pub struct Tool {
    pub name: &'static str,
    script: &'static str,
    /// The code that it measures, and its own. Its script has the same list.
    pub folders: &'static [&'static str],
}

const TOOLS: [Tool; 3] = [
    Tool {
        name: "check",
        script: "scripts/check/record.py",
        folders: &[
            "crates/agent/src",
            "crates/races/src",
            "crates/diagnose/snippets",
            "scripts/check",
        ],
    },
    Tool {
        name: RECORDER,
        script: "scripts/loops/recorder.py",
        folders: &[
            "crates/agent/src",
            "crates/races/src",
            "crates/trace/src",
            "scripts/loops",
        ],
    },
    Tool {
        name: "programs",
        script: "scripts/programs/measure.py",
        folders: &["programs/candle/src", "programs/server/src", "scripts/programs"],
    },
];

pub fn tool(name: &str) -> Option<&'static Tool> {
    TOOLS.iter().find(|tool| tool.name == name)
}

/// The script that writes `NAME.json`.
pub fn script(name: &str) -> String {
    tool(name).map_or(format!("{FOLDER}/{name}.py"), |tool| tool.script.into())
}

pub fn fingerprints(root: &Path) -> Result<Vec<(String, String)>> {
    let folder = root.join(FOLDER);
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let mut files = files_in(&folder, "py")?;
    let lesson = |name: &str| root.join(format!("examples/{name}/lesson.py"));
    let mut all = Vec::new();
    for (name, prefix, lesson) in
        [(TRACES, "trace", Some(lesson("stream_overlap"))), (REMEDIES, "remed", None)]
    {
        let own = files.extract_if(.., |file, _| file.starts_with(prefix));
        let own = Vec::from_iter(own.map(|(_, path)| path));
        if !own.is_empty() {
            let code = [folder.join("harness.py")].into_iter().chain(own).chain(lesson);
            all.push((name.into(), hash(code)?));
        }
    }
    for tool in TOOLS.iter().filter(|tool| root.join(tool.script).is_file()) {
        let sorted = |folder| WalkDir::new(root.join(folder)).sort_by_file_name();
        let code =
            tool.folders.iter().flat_map(sorted).flatten().map(DirEntry::into_path);
        let code = code.filter(|path| {
            path.extension().is_some_and(|end| end == "py" || end == "rs")
        });
        all.push((
            tool.name.into(),
            hash([folder.join("harness.py")].into_iter().chain(code))?,
        ));
    }
    let examples = fingerprint::examples(root)?;
    let lessons = examples.iter().map(|name| lesson(name));
    all.push((PEER.into(), hash(files.into_values().chain(lessons))?));
    Ok(all)
}

fn hash(files: impl Iterator<Item = PathBuf>) -> Result<String> {
    const QUOTES: &str = "\"\"\"";
    let mut lines = Vec::new();
    for path in files.filter(|path| path.exists()) {
        let mut in_docstring = false;
        for line in read_text(&path)?.lines() {
            let code = line.split("  # ").next().unwrap_or_default().trim_end();
            let starts_with = |start| code.trim_start().starts_with(start);
            if in_docstring || starts_with(QUOTES) {
                in_docstring ^= code.matches(QUOTES).count() == 1;
            } else if starts_with("raise SystemExit(") {
                lines.extend(code.split('(').next().map(String::from));
            } else if !code.is_empty() && !starts_with("#") {
                lines.push(code.to_owned());
            }
        }
    }
    Ok(fingerprint::hash(&lines))
}
