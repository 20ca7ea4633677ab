//! A fix as lines to add to the user's own source. `edits.py` works them out, under the interpreter
//! that ran the program, since that alone is sure to parse it.

use crate::advice::Kind;
use crate::libraries::is_same_call;
use crate::race::Race;
use crate::side::{Made, Side};
use inflight_attach::{Place, Places, as_shown};
use inflight_report::render::grouped;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::io::{Seek, Write};
use std::process::{Command, Stdio};

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Edit {
    #[serde(serialize_with = "as_shown")]
    pub file: String,
    /// It goes before this line, or in the place of so many from there.
    pub line: u32,
    #[serde(default)]
    pub replaces: u32,
    /// With its indentation.
    pub text: String,
}

#[derive(Deserialize)]
struct Answer {
    edits: Vec<Edit>,
    streams: [Option<String>; 2],
}

/// Runs a script that defines `answer(sources, question)`, and gives its answer to each question.
/// It reads these files. `None` if the program is not Python, or the script fails.
pub fn ask_python<'a, T: DeserializeOwned>(
    (program, script): (&str, &str),
    questions: &[Value],
    files: impl IntoIterator<Item = &'a str>,
    places: &mut Places,
) -> Option<Vec<T>> {
    let name = std::path::Path::new(program).file_name()?.to_str()?;
    let sources = BTreeMap::from_iter(files.into_iter().map(|file| (file, ())));
    let sources = BTreeMap::from_iter(
        sources.into_keys().map(|file| (file, places.lines(file).join("\n"))),
    );
    let mut input = name.starts_with("python").then(tempfile::tempfile)?.ok()?;
    input
        .write_all(
            json!({ "sources": sources, "questions": questions })
                .to_string()
                .as_bytes(),
        )
        .and_then(|()| input.rewind())
        .ok()?;
    let script = [
        include_str!("source.py"),
        &script.replace("from source import ", "# ").replace("from __future__ ", "# "),
        "main(answer)",
    ]
    .join("\n");
    let output = Command::new(program)
        .args(["-I", "-S", "-c", &script])
        .stdin(input)
        .stderr(Stdio::null())
        .output()
        .ok()?;
    serde_json::from_slice(&output.stdout).ok()
}

fn own_frames(side: &Side) -> impl Iterator<Item = &Place> {
    side.stack.iter().filter(|place| !place.is_library)
}

fn question(race: &Race) -> Value {
    let made = |made: &Option<Made>| {
        made.as_ref().map(|Made { place, earlier, .. }| json!({ "file": place.file, "line": place.line, "earlier": earlier, "is_library": place.is_library }))
    };
    let side = |side: &Side| {
        json!({
            "frames": Vec::from_iter(own_frames(side).map(|place| json!([place.file, place.line, place.function]))),
            "is_cpu": side.stream.is_none(),
            "is_collective": side.is_collective(),
            "stream": made(&side.stream_made),
            "buffer": made(&side.buffer_made),
        })
    };
    json!({
        "first": side(&race.first),
        "second": side(&race.second),
        "is_torch": race.facts.framework == "pytorch",
        "is_reuse": race.facts.kind == Kind::MemoryReused,
        "needs_whole_stream": race.needs_whole_stream,
        "can_edit": !(race.facts.is_between_processes || race.library.is_some() && is_same_call(race.sides())),
    })
}

pub fn suggest(races: &mut [Race], places: &mut Places) {
    let in_python = races
        .iter_mut()
        .filter(|race| ["pytorch", "cupy"].contains(&&*race.facts.framework));
    for (program, races) in grouped(in_python, |race| race.program.clone()) {
        let sides = races.iter().flat_map(|race| race.sides());
        let frames = sides.flat_map(|side| {
            own_frames(side).chain(
                side.stream_made
                    .iter()
                    .chain(&side.buffer_made)
                    .map(|made| &made.place),
            )
        });
        let questions = Vec::from_iter(races.iter().map(|race| question(race)));
        let answers = ask_python(
            (&program, include_str!("edits.py")),
            &questions,
            frames.map(|place| &*place.file),
            places,
        );
        for (race, Answer { edits, streams }) in
            races.into_iter().zip(answers.unwrap_or_default())
        {
            race.edits = edits;
            [race.first.stream_variable, race.second.stream_variable] = streams;
            race.advise();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROGRAM: &str = "import torch
side = torch.cuda.Stream()
with torch.cuda.stream(side):
    batch = host.cuda(non_blocking=True)
total = batch.sum()
with torch.cuda.graph(graph):
    first()
    second()
";

    /// The lines added for a race between these lines. A side's stream is `side`, or a library's.
    fn edits(
        lines: [u32; 2],
        on_side: [bool; 2],
        is_reuse: bool,
    ) -> Vec<(u32, String)> {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("train.py").display().to_string();
        std::fs::write(&file, PROGRAM).unwrap();
        let made = |line, is_library| json!({ "file": file, "line": line, "earlier": 0, "is_library": is_library });
        let side = |at: usize| {
            json!({
                "frames": [[file, lines[at], "<module>"]],
                "is_cpu": false,
                "is_collective": false,
                "stream": match (on_side[at], lines[at] > 5) {
                    (true, _) => made(2, false),
                    (_, true) => made(1, true),
                    _ => Value::Null,
                },
                "buffer": made(4, false),
            })
        };
        let question = json!({
            "first": side(0), "second": side(1), "is_torch": true, "is_reuse": is_reuse,
            "needs_whole_stream": true, "can_edit": true,
        });
        let script = ("python3", include_str!("edits.py"));
        let answers: Vec<Value> =
            ask_python(script, &[question], [&*file], &mut Places::default()).unwrap();
        let edits: Vec<Edit> =
            serde_json::from_value(answers[0]["edits"].clone()).unwrap();
        Vec::from_iter(edits.into_iter().map(|edit| (edit.line, edit.text)))
    }

    #[test]
    fn an_edit_uses_the_programs_names_and_never_waits_within_a_capture() {
        let current = "torch.cuda.default_stream()";
        assert_eq!(
            edits([4, 5], [true, false], false),
            [(5, format!("{current}.wait_stream(side)"))]
        );
        assert_eq!(
            edits([5, 4], [false, true], true),
            [(5, format!("batch.record_stream({current})"))]
        );
        assert_eq!(edits([7, 8], [false, false], false), []);
    }
}
