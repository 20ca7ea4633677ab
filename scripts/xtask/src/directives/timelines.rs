//! A timeline may appear only below the code that made it, call for call.

use super::Page;
use anyhow::{Context, Result, ensure};
use inflight_fingerprint::numbered::Numbered;
use inflight_report::recording::Timeline;
use inflight_report::render::distinct;

impl Page<'_> {
    /// The functions, among this page's listings so far, that made a figure's timelines.
    pub(super) fn code_behind(&self, timelines: &[&Timeline]) -> Result<Vec<&str>> {
        let functions = timelines.iter().map(|timeline| self.function_behind(timeline));
        let functions = distinct(functions.collect::<Result<Vec<_>>>()?);
        let spans = || timelines.iter().flat_map(|timeline| &timeline.spans);
        for (number, call) in
            functions.iter().flat_map(|function| numbered_calls(function))
        {
            ensure!(
                spans().any(|span| span.number == Some(number) && span.call == call),
                "call {number} of the listing ({call}) is in none of the figure's timelines. Show the code that ran"
            );
        }
        Ok(functions)
    }

    /// Of several that could have, the nearest with the fewest other calls.
    fn function_behind(&self, timeline: &Timeline) -> Result<&str> {
        let calls =
            distinct(timeline.host_spans().map(|span| (span.number, &*span.call)));
        let makes_them = |function: &&str| {
            let mut lines = function.lines();
            calls.iter().all(|&(number, call)| {
                lines.any(|line| match Numbered::read(line) {
                    Some(numbered) => {
                        number == Some(numbered.number) && numbered.call() == call
                    }
                    // A lab program has no numbers, and each line is a call.
                    None => {
                        number.is_none()
                            && Vec::from_iter(line.split_whitespace())
                                .join(" ")
                                .contains(call)
                    }
                })
            })
        };
        let candidates = self.functions().rev().filter(makes_them);
        candidates.min_by_key(|function| numbered_calls(function).count()).with_context(|| {
            format!(
                "no listing above the timeline {} makes its calls in its order ({}). Show the code that ran",
                timeline.name,
                Vec::from_iter(calls.iter().map(|(_, call)| *call)).join("; ")
            )
        })
    }

    /// Each listing so far, cut after every function.
    pub(super) fn functions(&self) -> impl DoubleEndedIterator<Item = &str> {
        let pieces = self.listings.iter().flat_map(|code| {
            Vec::from_iter(
                code.split_inclusive("\n}\n")
                    .flat_map(|code| code.split_inclusive("\n\n\n")),
            )
        });
        pieces.map(|function| function.trim_start_matches('\n'))
    }
}

fn numbered_calls(code: &str) -> impl Iterator<Item = (u32, String)> {
    code.lines().filter_map(Numbered::read).map(|line| (line.number, line.call()))
}
