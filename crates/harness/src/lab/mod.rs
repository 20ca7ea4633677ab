//! The stream lab's programs on a real GPU. The language's one parser is in the page,
//! `assets/web/lab/language.js`, and programs arrive here as the JSON that it exports.

mod calibrate;
mod contents;
mod model;
mod program;
mod rig;

pub use calibrate::Calibration;
pub use model::Timings;
pub use program::{MAX_FILE_BYTES, Program};
pub use rig::{LabKernel, Rig};

/// The program of `sample.lab`, and then random ones with no race. `scripts/lab/trials.js`
/// writes them.
pub fn built_in() -> (Program, Vec<Program>) {
    let mut programs = include_str!("programs.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).expect("a test checks them all"));
    (programs.next().expect("the sample comes first"), programs.collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_built_in_programs_are_valid() {
        assert!(super::built_in().1.len() >= 100);
        for line in include_str!("programs.jsonl").lines() {
            super::Program::parse(line.as_bytes()).unwrap();
        }
    }
}
