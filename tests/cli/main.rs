//! The `inflight` program as a user meets it. The fake driver stands in for the GPU, so
//! these tests behave the same on a machine that has one.
#![cfg(target_os = "linux")]

mod broken_machines;
mod check;
mod compare;
mod diagnose;
use test_support::fake_driver;
mod files;
mod habits;
mod health;
mod keeping;
mod lab;
mod report;
mod running;
mod saved_recordings;

use inflight_report::recording::Recording;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// A scratch folder to run in, and the faults of its pretend GPU.
struct Bench {
    folder: tempfile::TempDir,
    faults: String,
}

struct Outcome {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Bench {
    fn new(faults: &str) -> Self {
        let bench =
            Self { folder: tempfile::tempdir().unwrap(), faults: faults.into() };
        // What the program knows a checkout by.
        std::fs::create_dir_all(bench.folder.path().join("examples/pinned_vs_paged"))
            .unwrap();
        bench
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_inflight"));
        command
            .args(arguments.split_whitespace())
            .current_dir(&self.folder)
            .env_remove("CARGO_MANIFEST_DIR")
            .env("LD_LIBRARY_PATH", fake_driver::folder(env!("CARGO_TARGET_TMPDIR")))
            .env("INFLIGHT_SKIP_CORE_CHECK", "1")
            .env("FAKE_CUDA", &self.faults);
        command
    }

    fn run(&self, arguments: &str) -> Outcome {
        self.command(arguments).output().unwrap().into()
    }

    fn results(&self) -> PathBuf {
        self.folder.path().join("target/inflight")
    }

    fn recording(&self, name: &str) -> Recording {
        Recording::read(&self.results().join(format!("{name}.json"))).unwrap()
    }

    fn files(&self) -> Vec<String> {
        let entries = std::fs::read_dir(self.results()).into_iter().flatten();
        let mut names: Vec<String> = entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let outcome = Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        };
        assert!(!outcome.stderr.contains("panicked"), "{}", outcome.stderr);
        outcome
    }
}

impl Outcome {
    #[track_caller]
    fn succeeded(self) -> Self {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self
    }

    #[track_caller]
    fn failed_with(&self, words: &str) {
        assert_eq!(self.code, Some(1), "{}", self.stderr);
        assert!(self.stderr.contains(words), "{}", self.stderr);
    }
}

/// A new example has no reference while it is pending. The book's build checks that no other lacks one.
fn is_recorded(name: &str) -> bool {
    reference(name).exists()
}

fn reference(name: &str) -> PathBuf {
    Path::new(ROOT).join(format!("assets/recordings/{name}.json"))
}
