//! `inflight check` and `inflight diagnose -- COMMAND`, on the programs in `tests/check/`. They need `python3`.
#![cfg(target_arch = "x86_64")]

mod finding;
mod recording;
mod reporting;
mod trusting;
mod waiting;

use super::*;
use serde_json::Value;

fn program(file: &str) -> String {
    format!("{ROOT}/tests/check/{file}")
}

impl Bench {
    /// `words` begins with the name of a function in that file.
    fn checking(&self, options: &str, file: &str, words: &str) -> Command {
        let mut command =
            self.command(&format!("check --out out {options} -- python3 -B"));
        command.arg(program(file)).args(words.split(' '));
        command
    }

    fn check(&self, file: &str, words: &str) -> (Outcome, Value) {
        (self.checking("", file, words).output().unwrap().into(), self.races_json())
    }

    /// Into `./native`.
    fn compile(&self, file: &str) {
        let mut compiler = Command::new("cc");
        compiler.args([
            "-g",
            "-O1",
            "-no-pie",
            "-pthread",
            &program(file),
            "-lcuda",
            "-o",
            "native",
            "-L",
        ]);
        compiler.arg(fake_driver::folder(env!("CARGO_TARGET_TMPDIR")));
        assert!(compiler.current_dir(&self.folder).status().unwrap().success());
    }

    fn races_json(&self) -> Value {
        let path = self.folder.path().join("out/races.json");
        serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
    }
}

impl Outcome {
    /// Standard error, with its lines joined.
    fn said(&self) -> String {
        Vec::from_iter(self.stderr.split_whitespace()).join(" ")
    }

    #[track_caller]
    pub fn ended(&self, code: i32, words: &str) {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        assert!(self.said().contains(words), "{}", self.stderr);
    }
}
