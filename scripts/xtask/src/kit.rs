//! Packs all that a GPU box needs to record the book. `scripts/measure/__main__.py` runs there.

use crate::project::{OTHER_RUNS, Project};
use crate::{say, stored};
use anyhow::{Context, Result, ensure};
use flate2::{Compression, write::GzEncoder};
use inflight_fingerprint::{self as fingerprint, SUITES};
use inflight_report::recording::PEER;
use serde_json::json;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};
use walkdir::WalkDir;

const KIT: &str = "inflight-kit";
pub const RUNNER: &str = "record";
const RUNNER_SCRIPT: &str = r#"#!/bin/sh
export PYTHONDONTWRITEBYTECODE=1 PYTHONPATH="$(cd "$(dirname "$0")" && pwd)/scripts${PYTHONPATH:+:$PYTHONPATH}"
exec python3 -m measure "$@"
"#;
/// Those that have a lead over PyTorch.
const THIRD_RUN: [&str; 4] = ["load_model", "send_less", "wire_speed", PEER];
const CANDLE: &str = "programs/candle";

pub fn cargo(root: &Path) -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(root);
    cargo
}

fn succeed(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    ensure!(
        command.status().with_context(|| format!("cannot start {program}"))?.success(),
        "{program} failed, so there is no kit"
    );
    Ok(())
}

/// Returns whether candle is among them, which needs nvcc.
fn add_programs(root: &Path, bin: &Path) -> Result<bool> {
    let add = |built: PathBuf| {
        fs::copy(&built, bin.join(built.file_name().unwrap_or_default()))
    };
    succeed(
        cargo(root).args(
            "build --release --target-dir target -p inflight -p gpu-server --bins"
                .split(' '),
        ),
    )?;
    add(root.join("target/release/inflight"))?;
    add(root.join("target/release/gpu-server"))?;

    // These keep their lines, which reports name, but not where they were built.
    let shortened = [
        root.into(),
        Path::new(SUITES).join("check/programs"),
        Path::new(SUITES).join("recorder/loops"),
    ];
    let flags = shortened
        .map(|path: PathBuf| format!("--remap-path-prefix={}=", path.display()));
    succeed(
        cargo(root)
            .args(
                "build --target-dir target/with-lines -p race-programs -p slow-loops"
                    .split(' '),
            )
            .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
            .env("CARGO_PROFILE_DEV_DEBUG", "line-tables-only"),
    )?;
    add(root.join("target/with-lines/debug/race-programs"))?;
    add(root.join("target/with-lines/debug/slow-loops"))?;

    if Command::new("nvcc").arg("--version").output().is_err() {
        say(
            "There is no nvcc to build candle with, so the kit cannot record `programs`.",
        );
        return Ok(false);
    }
    succeed(
        cargo(&root.join(CANDLE))
            .args("build --release --target-dir target".split(' ')),
    )?;
    add(root.join(CANDLE).join("target/release/candle-training"))?;
    succeed(Command::new("strip").arg("--strip-debug").arg(bin.join("candle-training")))
        .map(|()| true)
}

fn add_sources(root: &Path, kit: &Path) -> Result<()> {
    let folders = [
        SUITES,
        "examples",
        "crates/diagnose/snippets",
        "assets/notebook",
        "programs/prefetcher.py",
    ]
    .map(|folder| root.join(folder));
    for file in
        folders.iter().flat_map(WalkDir::new).flatten().map(|entry| entry.into_path())
    {
        let is_a_suites_program =
            file.starts_with(&folders[0]) && file.ends_with("main.rs");
        if is_a_suites_program || file.extension().is_some_and(|end| end == "py") {
            let copy = kit.join(file.strip_prefix(root)?);
            fs::create_dir_all(copy.parent().unwrap_or(kit))?;
            fs::copy(&file, copy)?;
        }
    }
    fs::write(kit.join(RUNNER), RUNNER_SCRIPT)?;
    #[cfg(unix)]
    fs::set_permissions(
        kit.join(RUNNER),
        std::os::unix::fs::PermissionsExt::from_mode(0o755),
    )?;
    Ok(())
}

fn plan(project: &Project, kit: &Path, has_candle: bool) -> Result<serde_json::Value> {
    let (examples, suites) =
        (fingerprint::examples(&project.root)?, fingerprint::suites(&project.root)?);
    let only = |is_in: &dyn Fn(&str) -> bool| {
        Vec::from_iter(examples.iter().chain(&suites).filter(|name| is_in(name)))
    };
    let runs = BTreeMap::from([
        ("reference", only(&|name| has_candle || name != "programs")),
        (
            OTHER_RUNS[0],
            only(&|name| {
                examples.iter().any(|one| one == name)
                    || [PEER, "remedies"].contains(&name)
                    || (has_candle && name == "programs")
            }),
        ),
        (OTHER_RUNS[1], only(&|name| THIRD_RUN.contains(&name))),
    ]);
    let mut stale = runs.clone();
    for (run, names) in &mut stale {
        let other = OTHER_RUNS.iter().position(|other| other == run);
        let recordings =
            other.map_or(Ok(project.recordings()), |which| project.other_run(which))?;
        names.retain(|name| {
            project.is_stale(name)
                || recordings
                    .get(*name)
                    .is_none_or(|one| !project.changed_since(one).is_empty())
        });
        say(&format!(
            "To record for the {run} run: {}.",
            if names.is_empty() {
                "nothing".into()
            } else {
                Vec::from_iter(names.iter().map(|name| name.as_str())).join(", ")
            }
        ));
    }
    let mut files = BTreeMap::new();
    for file in WalkDir::new(kit)
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file())
    {
        files.insert(
            file.path().strip_prefix(kit)?.to_owned(),
            stored::hash(&fs::read(file.path())?),
        );
    }
    Ok(
        json!({"gpu": project.gpu(), "files": files, "fingerprints": project.fingerprints, "suites": suites, "runs": runs, "stale": stale}),
    )
}

/// Returns the kit's folder.
pub fn assemble(root: &Path) -> Result<PathBuf> {
    let (project, kit) = (Project::load(root)?, root.join("target").join(KIT));
    if kit.exists() {
        fs::remove_dir_all(&kit)?;
    }
    fs::create_dir_all(kit.join("bin"))?;
    let has_candle = add_programs(root, &kit.join("bin"))?;
    add_sources(root, &kit)?;
    ensure!(
        fingerprint::all(root)? == project.fingerprints,
        "the code changed while it was being packed. Run this again"
    );
    fs::write(kit.join("plan.json"), plan(&project, &kit, has_candle)?.to_string())?;
    Ok(kit)
}

pub fn pack(root: &Path) -> Result<()> {
    let (kit, archive) =
        (assemble(root)?, root.join("target").join(format!("{KIT}.tar.gz")));
    let mut tar = tar::Builder::new(GzEncoder::new(
        fs::File::create(&archive)?,
        Compression::fast(),
    ));
    tar.append_dir_all(KIT, kit)?;
    tar.into_inner()?.finish()?;
    say(&format!(
        "Wrote {}. On the GPU box, run: tar xf {KIT}.tar.gz && {KIT}/{RUNNER}",
        archive.display()
    ));
    Ok(())
}
