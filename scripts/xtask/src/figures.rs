//! Keeps `assets/figures/` equal to what the recordings draw.

use crate::files::files_in;
use crate::project::Project;
use crate::{model, notebook, readme, refuse_any, say};
use anyhow::Result;
use inflight_report::recording::{Recording, file};
use inflight_report::render::figure_files;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

const FIGURES: &str = "assets/figures";

pub fn drawn<'a>(
    root: &Path,
    recordings: impl IntoIterator<Item = &'a Recording>,
) -> BTreeMap<PathBuf, String> {
    let files = recordings.into_iter().flat_map(figure_files);
    files.map(|(name, svg)| (root.join(FIGURES).join(name), svg)).collect()
}

pub fn orphans(
    root: &Path,
    wanted: &BTreeMap<PathBuf, String>,
) -> Result<Vec<PathBuf>> {
    let folder = root.join(FIGURES);
    let present =
        if folder.is_dir() { files_in(&folder, "svg")? } else { BTreeMap::new() };
    Ok(present.into_values().filter(|path| !wanted.contains_key(path)).collect())
}

pub fn problems(project: &Project) -> Result<Vec<String>> {
    let wanted = drawn(&project.root, project.recordings().values());
    let problem = |path: &Path, cause: &str| {
        let name = path.file_name().unwrap_or_default().display();
        format!("{FIGURES}/{name}: {cause}. Run `cargo xtask figures`")
    };
    let mut problems = Vec::new();
    for (path, svg) in &wanted {
        match fs::read_to_string(path) {
            Ok(committed) if committed.replace("\r\n", "\n") == *svg => {}
            _ if !path.exists() => problems.push(problem(path, "it is missing")),
            _ => problems.push(problem(path, "it differs from its recording")),
        }
    }
    if readme::renewed(project)?.is_some() {
        problems.push("README.md: its table differs from the recordings. Run `cargo xtask figures`".into());
    }
    if notebook::renewed(project)?.is_some() {
        problems.push(format!(
            "{}: it differs from its lessons. Run `cargo xtask figures`",
            notebook::NOTEBOOK
        ));
    }
    if model::new_heading(&project.root)?.is_some() {
        problems.push(format!(
            "{}: the model has changed. Run `cargo xtask figures`",
            model::SCRIPT
        ));
    }
    let orphans = orphans(&project.root, &wanted)?;
    problems.extend(orphans.iter().map(|path| problem(path, "no recording draws it")));
    Ok(problems)
}

pub fn check(project: &Project) -> Result<()> {
    refuse_any([project.staleness_problems(), problems(project)?].concat())?;
    say("The figures match the recordings.");
    Ok(())
}

pub fn redraw(project: &Project) -> Result<()> {
    let wanted = drawn(&project.root, project.recordings().values());
    let orphans = orphans(&project.root, &wanted)?;
    say(&format!("Drawing {} figures into {FIGURES}.", wanted.len()));
    file::write_all(&Vec::from_iter(wanted))?;
    readme::renew(project)?;
    notebook::renew(project)?;
    model::renew(&project.root)?;
    Ok(orphans.iter().try_for_each(fs::remove_file)?)
}
