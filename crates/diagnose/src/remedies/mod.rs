//! What to do about each cause, in the program's own terms. Each remedy names the waits that it
//! needs, or it would teach a race.

mod others;
mod pytorch;
mod waits;

use super::causes::Suspect;
use super::evidence::Evidence;
use super::guards::Wait;
use super::program::Program;
use super::replay::Change;
use inflight_report::render::distinct;
use inflight_wire::Framework;
use serde::Serialize;

#[derive(Serialize)]
pub struct Remedy {
    /// A paragraph on each line, with `code` between backticks.
    #[serde(rename = "remedy")]
    pub words: String,
    pub code: Option<String>,
    pub waits: Vec<waits::Judged>,
    /// The command that shows whether the edit has added a race. The last paragraph gives it too.
    pub confirm: Option<String>,
}

impl Remedy {
    pub fn of(
        program: &Program,
        waits: &[Wait],
        suspect: Suspect,
        change: &Change,
        evidence: &Evidence,
    ) -> Self {
        let recorder = program.trace.recorder.as_ref();
        let framework = program.trace.framework();
        let other =
            |words: Option<_>| (words.unwrap_or(others::in_cuda(suspect)), None);
        let (words, snippet) = match framework {
            Framework::PyTorch => pytorch::of(suspect, evidence),
            Framework::Rust => other(others::in_rust(suspect)),
            Framework::Jax => other(others::in_jax(suspect)),
            Framework::CuPy => other(others::in_cupy(suspect)),
            Framework::Cuda => other(None),
        };
        let advice = waits::advise(program, waits, suspect, change, framework);
        let snippets = distinct(snippet.into_iter().chain(advice.snippets));
        let code = Vec::from_iter(snippets.into_iter().filter_map(pytorch::snippet))
            .join("\n\n");

        let command = recorder.and_then(|one| one.command.as_deref());
        let confirm = advice.touches_a_wait.then(|| {
            format!("inflight check -- {}", command.unwrap_or("YOUR_COMMAND"))
        });
        let ending = confirm.iter().map(|command| {
            let rest = if command.contains("...") {
                ", with your own arguments for the dots"
            } else {
                ""
            };
            format!("Then confirm that the edit has added no race{rest}: `{command}`")
        });
        let pointer = advice.touches_a_wait.then(|| {
            format!("A trace shows only what a wait may guard. `inflight waits -- {}` finds out, line by line.", command.unwrap_or("YOUR_COMMAND"))
        });
        let paragraphs = [words.to_owned()]
            .into_iter()
            .chain(advice.paragraphs)
            .chain(pointer)
            .chain(ending);
        Self {
            words: Vec::from_iter(paragraphs.map(|one| one.replace('\n', " ")))
                .join("\n"),
            code: Some(code).filter(|code| {
                !code.is_empty() && matches!(framework, Framework::PyTorch)
            }),
            waits: advice.lines,
            confirm,
        }
    }

    /// Those that come before the code. The command that confirms it comes after.
    pub fn paragraphs(&self) -> (Vec<&str>, Option<&str>) {
        let mut all = Vec::from_iter(self.words.lines());
        let last = all.pop_if(|_| self.confirm.is_some());
        (all, last.and_then(|last| Some(last.split_once(" `")?.0)))
    }
}
