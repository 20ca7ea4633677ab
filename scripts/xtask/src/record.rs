//! Replaces reference recordings: all of those offered, or none.

use crate::files::files_in;
use crate::project::{self, OTHER_RUNS, PENDING, Project, RECORDINGS, pending_name};
use crate::stored::{self, WITH_FILES};
use crate::{derive, figures, kit, readme, refuse_any, say};
use anyhow::{Context, Result, ensure};
use inflight_fingerprint as fingerprint;
use inflight_report::recording::folder::{Recordings, is_copy};
use inflight_report::recording::{Recording, file};
use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

pub fn measure(root: &Path, names: &[String], run_name: Option<&str>) -> Result<()> {
    let known = fingerprint::all(root)?;
    require_known(names, &known)?;
    // Kept afterwards, so that a refusal does not throw the measurements away.
    std::fs::create_dir_all(root.join("target"))?;
    let folder = tempfile::Builder::new()
        .prefix("record-")
        .tempdir_in(root.join("target"))?
        .keep();
    let run = |command: &mut Command| -> Result<()> {
        let program = command.get_program().display().to_string();
        let status = command.arg("--out").arg(&folder).current_dir(root).status();
        ensure!(
            status.with_context(|| format!("cannot start {program}"))?.success(),
            "measuring failed, so no recording was replaced. Whatever did run is in {}",
            folder.display()
        );
        Ok(())
    };

    let all_suites = fingerprint::suites(root)?;
    let (suites, examples): (Vec<_>, Vec<_>) =
        names.iter().partition(|name| all_suites.contains(name));
    if names.is_empty() || !examples.is_empty() {
        let arguments = ["run", "--release", "--bin", "inflight", "--", "run"];
        let needs_gpu = names.is_empty()
            || examples.iter().any(|name| project::needs_gpu(root, name));
        run(kit::cargo(root)
            .args(arguments)
            .args(needs_gpu.then_some("--require-gpu"))
            .args(&examples))?;
    }
    if !suites.is_empty() || names.is_empty() && !all_suites.is_empty() {
        let mut runner = Command::new(kit::assemble(root)?.join(kit::RUNNER));
        // With no names, a suite whose packages are missing stays as it is. The runner says which.
        run(runner.args(&suites).args(run_name.map(|run| format!("--{run}"))))
            .or_else(|error| if names.is_empty() { Ok(()) } else { Err(error) })?;
        let _ = std::fs::remove_file(folder.with_extension("tar.gz"));
    }
    adopt(root, &folder, names, run_name)?;
    Ok(std::fs::remove_dir_all(folder)?)
}

fn require_known(names: &[String], known: &BTreeMap<String, String>) -> Result<()> {
    let unknown = names.iter().filter(|name| !known.contains_key(*name));
    refuse_any(unknown.map(|name| format!("no example is named {name:?}")).collect())
}

/// As the reference, or as the other run of that name. A kit puts each other run in a folder of its own.
pub fn adopt(
    root: &Path,
    from: &Path,
    names: &[String],
    run: Option<&str>,
) -> Result<()> {
    let unpacked = tempfile::tempdir()?;
    let folder = if from.is_file() { unpacked.path() } else { from };
    if from.is_file() {
        let mut archive =
            tar::Archive::new(flate2::read::GzDecoder::new(std::fs::File::open(from)?));
        archive.unpack(folder).with_context(|| {
            format!("{} is not a whole archive of a kit's", from.display())
        })?;
    }
    let has_any =
        |folder: &Path| files_in(folder, "json").is_ok_and(|files| !files.is_empty());
    let others = OTHER_RUNS
        .into_iter()
        .filter(|other| run.map_or(names.is_empty(), |run| run == *other));
    let mut parts = Vec::from_iter(
        others
            .map(|other| (folder.join(other), Some(other)))
            .filter(|(folder, _)| has_any(folder)),
    );
    if parts.is_empty() || has_any(folder) && (run.is_none() || from.is_dir()) {
        parts.insert(0, (folder.into(), run));
    }
    let read = parts.iter().map(|(folder, _)| read_offered(root, folder, names));
    let offered: Vec<_> = read.collect::<Result<_>>().context("nothing was changed")?;
    for ((folder, run), offered) in parts.iter().zip(offered) {
        match run {
            Some(run) => adopt_as_other_run(root, offered, run)?,
            None => adopt_as_reference(root, folder, offered)?,
        }
    }
    Ok(())
}

fn adopt_as_reference(root: &Path, folder: &Path, offered: Recordings) -> Result<()> {
    let mut files = Vec::new();
    for (name, recording) in &offered {
        files.push((
            root.join(format!("{RECORDINGS}/{name}.json")),
            recording.to_json(),
        ));
    }
    let pending = project::pending_text(root)?;
    let still_pending =
        |line: &&str| pending_name(line).is_none_or(|name| !offered.contains_key(name));
    let pending = pending.lines().filter(still_pending).map(|line| format!("{line}\n"));
    files.push((root.join(PENDING), pending.collect()));

    let shown = offered
        .values()
        .map(|one| derive::shown(root, folder, one.clone(), Some(&one.fingerprint)));
    let shown: Vec<Recording> = shown
        .collect::<Result<_, _>>()
        .map_err(anyhow::Error::msg)
        .context("nothing was changed")?;
    let drawn = figures::drawn(root, &shown);
    let mut orphans = figures::orphans(root, &drawn)?;
    orphans.retain(|path| {
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        file.split_once('-').is_some_and(|(example, _)| offered.contains_key(example))
    });
    files.extend(drawn);
    let mut files =
        Vec::from_iter(files.into_iter().map(|(path, text)| (path, text.into_bytes())));
    for recording in WITH_FILES.iter().filter_map(|name| offered.get(*name)) {
        let home = root.join(RECORDINGS);
        orphans.extend(
            files_in(&home.join(&recording.example), "gz")
                .unwrap_or_default()
                .into_values(),
        );
        for name in stored::names(recording) {
            let path = home.join(stored::path(name));
            orphans.retain(|orphan| *orphan != path);
            files.push((
                path,
                stored::read(folder, recording, name).map_err(anyhow::Error::msg)?,
            ));
        }
    }
    file::write_all(&files)?;
    orphans.iter().try_for_each(std::fs::remove_file)?;
    say(&format!("Adopted {}.", Vec::from_iter(offered.into_keys()).join(", ")));

    // If other recordings keep the project from loading, the next build says so.
    if let Ok(project) = Project::load(root) {
        readme::renew(&project)?;
        crate::notebook::renew(&project)?;
        let left =
            project.recordings().iter().filter(|(_, one)| project.is_foreign(one));
        let left = Vec::from_iter(left.map(|(name, _)| &**name));
        if !left.is_empty() {
            say(&format!(
                "On another GPU model than the rest, and so stale: {}.",
                left.join(", ")
            ));
        }
        say("`cargo xtask book` lists any prose that these results contradict.");
    }
    Ok(())
}

fn adopt_as_other_run(root: &Path, mut offered: Recordings, run: &str) -> Result<()> {
    for name in WITH_FILES.into_iter().filter(|name| offered.remove(*name).is_some()) {
        say(&format!("Left out {name}: the book keeps the files of one run only."));
    }
    let mut files = Vec::new();
    for (name, recording) in &offered {
        files.push((
            root.join(format!("{RECORDINGS}/{run}/{name}.json")),
            recording.to_json(),
        ));
    }
    file::write_all(&files)?;
    say(&format!(
        "Adopted as the {run} run: {}.",
        Vec::from_iter(offered.into_keys()).join(", ")
    ));
    Project::load(root).map_or(Ok(()), |project| readme::renew(&project))
}

fn is_reference(root: &Path, offered: &Recording) -> bool {
    let reference =
        Recording::read(&root.join(format!("{RECORDINGS}/{}.json", offered.example)));
    reference
        .is_ok_and(|ours| is_copy(offered, &[(offered.example.clone(), ours)].into()))
}

fn read_offered(root: &Path, folder: &Path, names: &[String]) -> Result<Recordings> {
    let fingerprints = fingerprint::all(root)?;
    require_known(names, &fingerprints)?;
    let mut files = files_in(folder, "json")?;
    if !names.is_empty() {
        files = (names.iter())
            .map(|name| (name.clone(), folder.join(format!("{name}.json"))))
            .collect();
    }
    ensure!(!files.is_empty(), "{} holds no .json recording", folder.display());

    let (mut offered, mut problems) = (BTreeMap::new(), Vec::new());
    for (name, path) in files {
        let judged = Recording::read(&path).map_err(|error| error.to_string()).and_then(|read| {
            match (project::unfit_for_reference(root, &name, &read), fingerprints.get(&name)) {
                (Some(reason), _) => Err(reason),
                (_, None) => Err(format!("this checkout has no example named {name}")),
                (_, Some(current)) if *current != read.fingerprint => {
                    Err("it is stale: it was measured by other code than this checkout's".into())
                }
                _ if is_reference(root, &read) => {
                    Err("it is a copy of the book's recording, the reference itself".into())
                }
                _ => Ok(read),
            }
        });
        match judged {
            Ok(recording) => drop(offered.insert(name, recording)),
            Err(cause) => problems.push(format!(
                "{}: {cause}. Measure it again in full, with a build of this checkout, into an empty folder",
                path.display()
            )),
        }
    }
    refuse_any(problems)?;
    Ok(offered)
}
