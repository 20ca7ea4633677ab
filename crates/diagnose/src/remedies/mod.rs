//! What to do about each cause, in the program's own terms. Each remedy names the waits that it
//! needs, or it would teach a race.

mod others;
mod pytorch;
mod waits;

use super::causes::Suspect;
use super::guards::Wait;
use super::program::Program;
use super::ranking::Candidate;
use super::sites::Site;
use inflight_report::render::{distinct, grouped};
use inflight_wire::Framework;
use serde::Serialize;

const UNKNOWN: &str = "No known cause fits, so the stack above is the evidence. The GPU has nothing queued while it runs. Make it cheaper, or run it less often.";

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
        Candidate { cause, change, work, .. }: &Candidate,
        sites: &[Site],
    ) -> Self {
        let (recorder, framework) =
            (program.trace.recorder.as_ref(), program.trace.framework());
        let suspect = if work.is_some() { Suspect::Pauses } else { cause.suspect };
        let other =
            |words: Option<_>| (words.unwrap_or(others::in_cuda(suspect)), None);
        let general = match framework {
            Framework::PyTorch => pytorch::of(suspect),
            Framework::Rust => other(others::in_rust(suspect)),
            Framework::Jax => other(others::in_jax(suspect)),
            Framework::CuPy => other(others::in_cupy(suspect)),
            Framework::Cuda => other(None),
        };
        // One wait hides the cost of another, so each line needs its fix. A graph or a loader has one for all.
        let is_one_fix = matches!(suspect, Suspect::Launches | Suspect::Loading);
        let sites = &sites[..if is_one_fix { sites.len().min(1) } else { sites.len() }];
        let fixes = grouped(sites, |site| {
            site.known.map_or(general, |known| (known.fix, known.snippet))
        });
        let words = fixes.iter().map(|((words, _), sites)| match fixes.len() {
            1 => words.to_string(),
            _ => format!(
                "At {}: {words}",
                distinct(sites.iter().map(|site| site.brief())).join(" and ")
            ),
        });
        let words =
            Vec::from_iter(words.chain(fixes.is_empty().then(|| general.0.into())));
        let keeps_waits = sites
            .first()
            .is_some_and(|site| site.known.is_some_and(|known| known.keeps_waits));
        let advice = if keeps_waits {
            waits::Advice::default()
        } else {
            waits::advise(program, waits, suspect, change, framework)
        };
        let snippet = fixes.first().map_or(general.1, |((_, snippet), _)| *snippet);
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
            format!("A trace shows only what a wait may guard, and `inflight waits` finds out. Then confirm that the edit has added no race{rest}: `{command}`")
        });
        let paragraphs = words.into_iter().chain(advice.paragraphs).chain(ending);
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

    /// Those that come before the code, and the words before the command that confirms it.
    pub fn paragraphs(&self) -> (Vec<&str>, Option<&str>) {
        let mut all = Vec::from_iter(self.words.lines());
        let last = all.pop_if(|_| self.confirm.is_some());
        (all, last.and_then(|last| Some(last.rsplit_once(" `")?.0)))
    }
}
