//! A lesson as one file that a reader can take away, with the dependencies that it needs.

use crate::files::read_text;
use anyhow::{Context, Result, ensure};
use inflight_fingerprint::numbered::{KERNELS, KERNELS_PATH};
use std::path::Path;
use toml::de::DeTable;

const SHARED_KERNELS: &str = "examples/shared/kernels.rs";

/// The only crates that a lesson may use, besides `inflight`'s library.
const CRATES: [&str; 8] = [
    "cudarc",
    "bytemuck",
    "half",
    "libc",
    "memmap2",
    "nvml-wrapper",
    "safetensors",
    "serde_json",
];

pub struct Lesson {
    /// The lines for `Cargo.toml`.
    pub dependencies: String,
    /// All of it, to be `src/main.rs`.
    pub file: String,
}

impl Lesson {
    /// `repository` is the book's public address, if it has one.
    pub fn read(root: &Path, name: &str, repository: Option<&str>) -> Result<Self> {
        let path = format!("examples/{name}/lesson.rs");
        let text = read_text(&root.join(&path))
            .with_context(|| format!("cannot read {path}"))?;
        let lines = text.lines().filter(|line| !line.contains("// ANCHOR"));
        let text: String = lines.map(|line| format!("{line}\n")).collect();
        ensure!(
            !text.contains("inflight_"),
            "{path} uses the harness. Of `inflight`, a lesson may use only `inflight::transfer`"
        );

        let mut file = text.replace(&format!("{KERNELS_PATH}\n{KERNELS}\n\n"), "");
        if file != text {
            let kernels =
                read_text(&root.join(SHARED_KERNELS)).context(SHARED_KERNELS)?;
            let indented =
                kernels.lines().map(|line| format!("    {line}").trim_end().to_owned());
            file += &format!(
                "\npub mod kernels {{\n{}\n}}\n",
                Vec::from_iter(indented).join("\n")
            );
        }
        let dependencies = dependencies(root, &file, repository)?;
        let commented: String =
            dependencies.lines().map(|line| format!("//   {line}\n")).collect();
        let heading = "// From the book In Flight. Save it as src/main.rs, and add under [dependencies] in Cargo.toml:";
        Ok(Self { file: format!("{heading}\n//\n{commented}\n{file}"), dependencies })
    }
}

/// With the versions that the book itself asks for.
fn dependencies(root: &Path, code: &str, repository: Option<&str>) -> Result<String> {
    let manifest = read_text(&root.join("Cargo.toml")).unwrap_or_default();
    let manifest = DeTable::parse(&manifest).context("Cargo.toml")?.into_inner();
    let version = |name: &str| {
        let all = manifest.get("workspace")?.get_ref().get("dependencies")?;
        let entry = all.get_ref().get(name)?.get_ref();
        entry.get("version").map_or(entry, |version| version.get_ref()).as_str()
    };
    let uses = |name: &str| code.contains(&format!("{}::", name.replace('-', "_")));

    let mut lines = String::new();
    for name in CRATES.into_iter().filter(|name| uses(name)) {
        let version =
            version(name).with_context(|| format!("Cargo.toml lacks {name}"))?;
        lines += &match name {
            // cudarc has to be told which CUDA to expect. Any later driver will do.
            "cudarc" => format!(
                "cudarc = {{ version = {version:?}, features = [\"cuda-12000\"] }}\n"
            ),
            _ => format!("{name} = {version:?}\n"),
        };
    }
    if uses("inflight") {
        let source = repository
            .map_or("path = \"../inflight\"".into(), |url| format!("git = {url:?}"));
        lines += &format!("inflight = {{ {source}, default-features = false }}\n");
    }
    Ok(lines)
}
