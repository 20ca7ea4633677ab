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
