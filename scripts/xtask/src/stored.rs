//! The traces that come with a recording, in a folder of its name. It holds each one's hash.

use inflight_report::recording::Recording;
use sha2::{Digest, Sha256};
use std::path::{Path, PathBuf};

pub const LESSONS: &str = "lessons";
pub const TRACES: &str = "traces";
pub const RECORDER: &str = "recorder";
pub const ADVICE: &str = "advice";
pub const WITH_FILES: [&str; 3] = [TRACES, RECORDER, ADVICE];

/// The recording that a trace belongs to.
pub fn owner(name: &str) -> &'static str {
    WITH_FILES.into_iter().find(|owner| name.starts_with(owner)).unwrap_or(TRACES)
}

/// Those of its outputs that are traces.
pub fn names(recording: &Recording) -> impl Iterator<Item = &String> {
    recording.outputs.keys().filter(|name| owner(name) == recording.example)
}

/// Beside the recording.
pub fn path(name: &str) -> PathBuf {
    Path::new(owner(name)).join(format!("{}.json.gz", name.replace(['/', '\\'], "-")))
}

pub fn hash(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn read(
    folder: &Path,
    recording: &Recording,
    name: &str,
) -> Result<Vec<u8>, String> {
    let file = path(name);
    let bytes = std::fs::read(folder.join(&file))
        .map_err(|error| format!("{} cannot be read: {error}", file.display()))?;
    match recording.outputs.get(name) == Some(&hash(&bytes)) {
        true => Ok(bytes),
        false => Err(format!("{} is not the trace that was recorded", file.display())),
    }
}
