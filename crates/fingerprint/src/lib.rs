//! Ties a recording to the code that made it, by two kinds of hash.
//!
//! | Hash | Of | If it changes |
//! |---|---|---|
//! | A *fingerprint*, from [`all`] or [`of_example`] | A lesson and its experiment, or a measured script | The book does not build until it is recorded again |
//! | One of the [`Versions`] | The library, cudarc or a tool | The page says so, and the book cannot be published |
//!
//! The build script compiles both into the binary, which stamps its recordings with them.
//! [`numbered`] makes the copy of a lesson that reports its numbered lines.

mod code;
pub mod numbered;

use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Raise this when `crates/harness`, `scripts/measure/harness` or a build profile changes how anything
/// is measured. Every recording is then stale.
const METHOD: u32 = 1;

/// Each folder here that has a `claims.toml` is a suite of scripts, and makes one recording.
pub const SUITES: &str = "scripts/measure";

/// By the name of what was measured.
pub type Versions = BTreeMap<String, String>;

pub const CUDARC: &str = "cudarc";
pub const LIBRARY: &str = "library";
pub const CHECKER: &str = "checker";
pub const RECORDER: &str = "recorder";

/// Each with its crates, and their folders or files below `src/`.
const VERSIONED: [(&str, &[(&str, &str)]); 3] = [
    (LIBRARY, &[("transfer", "")]),
    (
        CHECKER,
        &[
            ("agent", "check"),
            ("agent", "shared"),
            ("races", ""),
            ("attach", "places.rs"),
            ("agent", "../kernels"),
            ("check", "causes.rs"),
            ("check", "shared.rs"),
            ("check", "edits.py"),
            ("check", "provoke.rs"),
            ("waits", "jax.rs"),
            ("waits", "orders.rs"),
            ("waits", "report.rs"),
            ("waits", "verdicts.rs"),
            ("diagnose", "prices.rs"),
            ("diagnose", "../snippets"),
        ],
    ),
    (
        RECORDER,
        &[
            ("agent", "record"),
            ("agent", "shared"),
            ("wire", "calls.rs"),
            ("trace", ""),
        ],
    ),
];

fn source_of(root: &Path, (package, path): (&str, &str)) -> PathBuf {
    let package = match root.join("crates") {
        crates if crates.is_dir() => crates.join(package),
        // Cargo unpacks packages side by side.
        _ => root.with_file_name(format!(
            "inflight-{package}-{}",
            env!("CARGO_PKG_VERSION")
        )),
    };
    package.join("src").join(path)
}

/// Every file and folder that an example's fingerprint or a version depends on.
pub fn inputs(root: &Path) -> impl Iterator<Item = PathBuf> {
    let versioned = VERSIONED
        .iter()
        .flat_map(|(_, parts)| parts.iter().map(|&part| source_of(root, part)));
    versioned.chain(["examples", "Cargo.lock"].map(|path| root.join(path)))
}

pub fn versions(root: &Path) -> io::Result<Versions> {
    let lock = read_source(&root.join("Cargo.lock")).unwrap_or_default();
    let mut cudarc = lock.lines().skip_while(|line| *line != "name = \"cudarc\"");
    let cudarc =
        cudarc.nth(1).and_then(|line| line.split('"').nth(1)).unwrap_or_default();
    let mut all = Versions::from([(CUDARC.into(), cudarc.into())]);
    for (name, parts) in VERSIONED {
        all.insert(
            name.into(),
            hash(&code_in(parts.iter().map(|&part| source_of(root, part)))?)[..8]
                .into(),
        );
    }
    Ok(all)
}

fn folders_with(file: &str, home: &Path) -> io::Result<Vec<String>> {
    let folders = if home.is_dir() { entries(home)? } else { Vec::new() };
    let folders = folders.into_iter().filter(|folder| folder.join(file).is_file());
    Ok(folders
        .filter_map(|folder| Some(folder.file_name()?.to_str()?.into()))
        .collect())
}

/// The names of the examples, sorted.
pub fn examples(root: &Path) -> io::Result<Vec<String>> {
    folders_with("main.rs", &root.join("examples"))
}

pub fn suites(root: &Path) -> io::Result<Vec<String>> {
    folders_with("claims.toml", &root.join(SUITES))
}

/// The fingerprint of every example and suite.
pub fn all(root: &Path) -> io::Result<BTreeMap<String, String>> {
    let mut all = BTreeMap::new();
    let lesson = |name: &str| root.join(format!("examples/{name}/lesson.py"));
    for name in examples(root)? {
        all.insert(name.clone(), of_example(root, &name)?.0);
    }
    for name in suites(root)? {
        let also_runs = match &*name {
            "lessons" => examples(root)?.iter().map(|name| lesson(name)).collect(),
            "notebook" => [
                "assets/notebook/uploading.py",
                "programs/prefetcher.py",
                "scripts/measure/check/programs/prefetch.py",
            ]
            .map(|file| root.join(file))
            .into(),
            "traces" => vec![lesson("stream_overlap")],
            "programs" => {
                vec![root.join("programs/candle/src"), root.join("programs/server/src")]
            }
            _ => Vec::new(),
        };
        let own = root.join(SUITES).join(&name);
        all.insert(name, of_files([own].into_iter().chain(also_runs))?);
    }
    Ok(all)
}

/// Its fingerprint, and which of the versions it measures.
pub fn of_example(root: &Path, name: &str) -> io::Result<(String, Vec<&'static str>)> {
    let mut files = entries(&root.join("examples").join(name))?;
    files.retain(|file| !file.ends_with("lesson.py"));
    let own = code_in(files.clone())?;
    let names = |word: &str| own.iter().any(|token| token == word);
    files.extend(names("kernels").then(|| root.join("examples/shared")));
    let uses_library =
        own.windows(4).any(|path| path == ["inflight", ":", ":", "transfer"]);
    Ok((
        of_files(files)?,
        [CUDARC].into_iter().chain(uses_library.then_some(LIBRARY)).collect(),
    ))
}

/// The fingerprint of these files and folders.
pub fn of_files(paths: impl IntoIterator<Item = PathBuf>) -> io::Result<String> {
    Ok(hash(&[code_in(paths)?, vec![METHOD.to_string()]].concat()))
}

pub fn hash(tokens: &[String]) -> String {
    Sha256::digest(tokens.join("\0"))[..16]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// The text as the compiler sees it.
pub fn read_source(path: &Path) -> io::Result<String> {
    let text = fs::read_to_string(path).map_err(|error| {
        io::Error::new(error.kind(), format!("{}: {error}", path.display()))
    })?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// Sorted, and without the hidden files that editors leave.
fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_name().to_string_lossy().starts_with('.') {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

fn code_in(paths: impl IntoIterator<Item = PathBuf>) -> io::Result<Vec<String>> {
    let mut all = Vec::new();
    for path in paths.into_iter().filter(|path| path.exists()) {
        all.extend(match path.extension().and_then(|end| end.to_str()) {
            _ if path.is_dir() => code_in(entries(&path)?)?,
            // The numbers on its lines are comments, and make its timeline.
            _ if path.ends_with("lesson.rs") => {
                code::of_rust(&numbered::traced(&read_source(&path)?))
            }
            Some("rs" | "ptx" | "cu") => code::of_rust(&read_source(&path)?),
            Some("py") => code::of_python(&read_source(&path)?),
            _ => Vec::new(),
        });
    }
    Ok(all)
}
