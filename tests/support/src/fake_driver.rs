//! Builds `tests/fake-driver` as `libcuda.so`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

/// The folder that holds the library. `scratch` is the test's `CARGO_TARGET_TMPDIR`.
pub fn folder(scratch: &str) -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| compile(None, Path::new(scratch).join("fake-driver")))
}

/// With a `source`, that file stands in for the driver instead.
pub fn compile(source: Option<&Path>, folder: PathBuf) -> PathBuf {
    std::fs::create_dir_all(&folder).unwrap();
    // Built aside and renamed, because another test process may be loading it.
    let scratch = tempfile::tempdir_in(&folder).unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/build-driver");
    let status =
        Command::new("bash").arg(script).arg(scratch.path()).args(source).status();
    assert!(status.unwrap().success());
    for file in
        ["libcuda.so", "libnvidia-ml.so.1", "libcupti.so.13", "libsanitizer-public.so"]
    {
        std::fs::rename(scratch.path().join(file), folder.join(file)).unwrap();
    }
    folder
}
