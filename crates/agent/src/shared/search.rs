//! Finds out what the process has loaded, and where NVIDIA's libraries for tools may be.

use super::settings::{self, Settings};
use super::{loader, python};
use inflight_wire::{Loaded, PREFIX_VARIABLE};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{env, fs};

fn loaded_files() -> Vec<PathBuf> {
    let mut files = Vec::new();
    loader::any_module(&mut |path, _| {
        files.push(OsStr::from_bytes(path).into());
        false
    });
    files
}

fn name_starts(path: &Path, start: &str) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(start.as_bytes()))
}

pub fn has_library(start: &str) -> bool {
    loaded_files().iter().any(|file| name_starts(file, start))
}

pub fn loaded() -> Loaded {
    let (files, python) = (loaded_files(), python::is_present());
    let has_package = |name: &str| {
        python && files.iter().any(|file| file.iter().any(|part| part == name))
    };
    Loaded {
        python,
        torch: has_package("torch"),
        cupy: has_package("cupy"),
        jax: has_package("jaxlib"),
    }
}

/// `None` if the loader has added nothing since this was last asked.
pub fn loaded_if_changed() -> Option<Loaded> {
    static SEEN: AtomicU64 = AtomicU64::new(0);
    let mut added = 0;
    loader::any_module(&mut |_, module| {
        added = module.dlpi_adds;
        true
    });
    (SEEN.swap(added, Relaxed) != added).then(loaded)
}

fn entries(folder: &Path, start: &str) -> Vec<PathBuf> {
    let all =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut all = Vec::from_iter(all.filter(|path| name_starts(path, start)));
    all.sort();
    all.reverse();
    all
}

/// The folders for such libraries in a toolkit, a Python environment or its `site-packages`.
fn folders_in(root: &Path) -> Vec<PathBuf> {
    let pythons = entries(&root.join("lib"), "python3");
    let sites = pythons.iter().flat_map(|python| {
        ["site-packages", "dist-packages"].map(|site| python.join(site))
    });
    let wheels = sites.chain([root.into()]).flat_map(|site| {
        let nvidia =
            entries(&site.join("nvidia"), "cu").into_iter().flat_map(|package| {
                ["lib", "compute-sanitizer"].map(|folder| package.join(folder))
            });
        nvidia.chain([site.join("torch/lib")])
    });
    wheels
        .chain(
            ["extras/CUPTI/lib64", "compute-sanitizer", "lib64", "lib"]
                .map(|folder| root.join(folder)),
        )
        .collect()
}

/// In the order to try them. A second copy would collide with one that is loaded, so that is the
/// only one. Next is one from beside the program's other CUDA libraries, which it may load later.
pub fn cupti() -> Vec<PathBuf> {
    let files = loaded_files();
    let loaded = files.iter().find(|file| name_starts(file, "libcupti")).cloned();
    if let Some(only) = settings::get().and_then(|all| all.cupti.clone()).or(loaded) {
        return vec![only];
    }
    // The newest first, since an older one does not report a newer runtime's calls.
    installed(&files, &["libcupti.so.13", "libcupti.so.12"])
}

/// In the order to try them. There are none if the user has chosen CUPTI.
pub fn sanitizers() -> Vec<PathBuf> {
    match settings::get() {
        Some(Settings { sanitizer: Some(only), .. }) => vec![only.clone()],
        Some(Settings { cupti: Some(_), .. }) => Vec::new(),
        _ => installed(&loaded_files(), &["libsanitizer-public.so"]),
    }
}

fn installed(files: &[PathBuf], names: &[&str]) -> Vec<PathBuf> {
    let list = |variable| {
        Vec::from_iter(
            env::var_os(variable)
                .iter()
                .flat_map(env::split_paths)
                .filter(|path| !path.as_os_str().is_empty()),
        )
    };
    let sites = files.iter().flat_map(|file| file.ancestors()).filter(|folder| {
        folder.ends_with("site-packages") || folder.ends_with("dist-packages")
    });
    let runtimes = files
        .iter()
        .filter(|file| name_starts(file, "libcudart"))
        .filter_map(|file| file.parent());
    let beside = Vec::from_iter(runtimes.map(PathBuf::from).chain(
        distinct(sites.map(PathBuf::from)).iter().flat_map(|site| folders_in(site)),
    ));

    let named =
        [PREFIX_VARIABLE, "CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"]
            .into_iter()
            .flat_map(list);
    let programs =
        list("PATH").into_iter().filter_map(|folder| Some(folder.parent()?.into()));
    let home = list("HOME").into_iter().map(|home| home.join(".local"));
    let toolkits = entries(Path::new("/usr/local"), "cuda")
        .into_iter()
        .chain(["/opt/cuda".into()]);
    let roots = distinct(named.chain(programs).chain(home).chain(toolkits));
    let folders = list("LD_LIBRARY_PATH")
        .into_iter()
        .chain(roots.iter().flat_map(|root| folders_in(root)));
    let installed = distinct(folders.chain(["/usr/lib/x86_64-linux-gnu".into()]));
    let versions = |folders: Vec<PathBuf>| {
        Vec::from_iter(
            names
                .iter()
                .flat_map(|name| folders.iter().map(move |folder| folder.join(name))),
        )
    };
    let all = [beside, installed].into_iter().flat_map(versions);
    distinct(all.filter_map(|path| path.canonicalize().ok()))
}

fn distinct(all: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut seen = std::collections::BTreeSet::new();
    all.filter(|path| seen.insert(path.clone())).collect()
}
