//! Ties a recording to the code that measured it. The build script compiles each
//! fingerprint into its example, and xtask computes it again from the same files.
//! `docs/maintaining/recording.md` says what counts.

pub mod numbered;
mod parts;
mod paths;
mod reach;
mod settings;
mod tokens;

use parts::Source;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

pub use settings::cudarc_version;

/// What an experiment can draw on: each module's name, its crate, and its folder there.
const MODULES: [(&str, &str, &str); 6] = [
    ("gpu", "harness", "src/gpu"),
    ("lab", "harness", "src/lab"),
    ("measure", "harness", "src/measure"),
    ("recording", "report", "src/recording"),
    ("render", "report", "src/render"),
    ("transfer", "transfer", "src"),
];

fn modules(root: &Path) -> [(&'static str, PathBuf); 6] {
    MODULES.map(|(module, package, folder)| {
        let package = match root.join("crates") {
            crates if crates.is_dir() => crates.join(package),
            // Cargo unpacks packages side by side.
            _ => root.with_file_name(format!(
                "inflight-{package}-{}",
                env!("CARGO_PKG_VERSION")
            )),
        };
        (module, package.join(folder))
    })
}

/// Every file and folder that a fingerprint depends on.
pub fn inputs(root: &Path) -> impl Iterator<Item = PathBuf> {
    let own = ["examples", "Cargo.lock", "Cargo.toml"].map(|path| root.join(path));
    modules(root).into_iter().map(|(_, folder)| folder).chain(own)
}

/// The names of the examples, sorted.
pub fn examples(root: &Path) -> io::Result<Vec<String>> {
    let folders = entries(&root.join("examples"))?.into_iter();
    let examples = folders.filter(|folder| folder.join("main.rs").is_file());
    Ok(examples
        .filter_map(|folder| Some(folder.file_name()?.to_str()?.into()))
        .collect())
}

/// Each example's fingerprint, by name.
pub fn of_examples(root: &Path) -> io::Result<BTreeMap<String, String>> {
    let mut shared = sources(&root.join("examples/shared"), None)?;
    for (module, folder) in modules(root) {
        shared.extend(sources(&folder, Some(module))?);
    }
    let paths = paths::Paths::among(&shared);
    let settings = settings::of(root)?;
    let mut all = BTreeMap::new();
    for name in examples(root)? {
        let own = sources(&root.join("examples").join(&name), None)?;
        let mut code = reach::from_experiment(&own, &shared, &paths);
        code.extend(settings.clone());
        all.insert(name, hash(&code));
    }
    Ok(all)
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

fn sources(path: &Path, module: Option<&'static str>) -> io::Result<Vec<Source>> {
    if path.is_dir() {
        let each = entries(path)?.into_iter().map(|path| sources(&path, module));
        return Ok(each
            .collect::<io::Result<Vec<_>>>()?
            .into_iter()
            .flatten()
            .collect());
    }
    // An error ends a run, and so is in no result.
    if path.extension().is_none_or(|end| end != "rs") || path.ends_with("error.rs") {
        return Ok(Vec::new());
    }
    let mut text = read_source(path)?;
    if path.ends_with("lesson.rs") {
        text = numbered::traced(&text);
    }
    Ok(vec![Source::parse(path, module, &text)])
}
