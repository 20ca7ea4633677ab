//! What `check` and `diagnose` share, to run the user's command.

use super::children::end_with_this_process;
use inflight_attach::Ending;
use inflight_harness::cli::console::warn;
use inflight_report::render::printable;
use std::ffi::OsString;
use std::io::{self, ErrorKind, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Without these, a release build has no lines.
const WITH_LINES: [(&str, &str); 2] = [
    ("CARGO_PROFILE_RELEASE_DEBUG", "line-tables-only"),
    ("CARGO_PROFILE_RELEASE_STRIP", "false"),
];

#[derive(clap::Args)]
pub struct CuptiOption {
    /// Use this libcupti.so [default: the program's own, or one that is installed]
    #[arg(long, value_name = "FILE")]
    cupti: Option<PathBuf>,
}

impl CuptiOption {
    pub fn path(&self) -> Result<Option<PathBuf>, String> {
        library(self.cupti.as_deref(), "CUPTI")
    }
}

/// The whole path of a library that an option names.
pub fn library(given: Option<&Path>, name: &str) -> Result<Option<PathBuf>, String> {
    let Some(given) = given else { return Ok(None) };
    let found = given.canonicalize().map_err(|error| error.to_string());
    let found = found.and_then(|path| {
        path.is_file().then_some(Some(path)).ok_or("it is not a file".into())
    });
    found.map_err(|cause| format!("cannot use {} as {name}: {cause}", given.display()))
}

/// There is at least one word.
pub fn of(words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    end_with_this_process(command.args(&words[1..]));
    let is_release = Path::new(&words[0]).ends_with("cargo")
        && words.iter().any(|word| word == "--release" || word == "-r");
    if is_release && std::env::var_os(WITH_LINES[0].0).is_none() {
        warn(
            "inflight: cargo will build with line tables, so that lines can be named.",
        );
        command.envs(WITH_LINES);
    }
    command
}

/// Says why, and returns the exit code that a shell would.
pub fn cannot_run(command: &Command, error: &io::Error) -> Ending {
    warn(&printable(&format!(
        "error: cannot run {}: {error}.",
        command.get_program().display()
    )));
    Ending::Status(if error.kind() == ErrorKind::NotFound { 127 } else { 126 })
}

/// Returns what puts standard input back to where it is now, for a second run. That works only for a file.
pub fn rewind_input() -> impl FnOnce() {
    #[cfg(unix)]
    let mut input = std::os::fd::AsFd::as_fd(&io::stdin())
        .try_clone_to_owned()
        .ok()
        .map(std::fs::File::from);
    #[cfg(not(unix))]
    let mut input: Option<std::fs::File> = None;
    let start = input.as_mut().and_then(|file| file.stream_position().ok());
    move || {
        _ = input.zip(start).map(|(mut file, start)| file.seek(SeekFrom::Start(start)))
    }
}
