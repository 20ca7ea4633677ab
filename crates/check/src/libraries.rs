//! Whether a race is an installed Python package's own, and that package's version.

use crate::side::Side;
use inflight_attach::{Place, shown};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fs;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Library {
    pub name: String,
    pub version: Option<String>,
    /// Each side's innermost frame in it.
    pub places: [Place; 2],
    /// A line for a suppressions file.
    pub suppression: String,
}

/// By the folder that they are installed in, and their package's name.
#[derive(Default)]
pub struct Libraries(HashMap<(String, String), Option<String>>);

/// The folder that it is installed in, and its name.
fn package(place: &Place) -> Option<(&str, &str)> {
    let at = place.file.rfind("-packages/")? + "-packages/".len();
    Some((&place.file[..at], place.file[at..].split(['/', '.']).next()?))
}

/// The frames that lie within the user's own.
fn inner(side: &Side) -> impl Iterator<Item = &Place> {
    side.stack.iter().take_while(|place| place.is_library)
}

/// That of the distribution which lists the package's files.
fn version(folder: &str, name: &str) -> Option<String> {
    let entries = fs::read_dir(folder)
        .ok()?
        .flatten()
        .map(|entry| entry.file_name().to_string_lossy().into_owned());
    let mut all = Vec::from_iter(entries.filter(|entry| entry.ends_with(".dist-info")));
    all.sort_by_key(|entry| !entry.to_lowercase().starts_with(&format!("{name}-")));
    let lists_it = |entry: &&String| {
        let files =
            fs::read_to_string(format!("{folder}{entry}/RECORD")).unwrap_or_default();
        files.lines().any(|file| file.split(['/', '.']).next() == Some(name))
    };
    Some(
        all.iter()
            .find(lists_it)?
            .trim_end_matches(".dist-info")
            .split_once('-')?
            .1
            .into(),
    )
}

impl Libraries {
    /// Nearly every access passes through a framework. It owns a race only if it made a stream of it.
    pub fn of(&mut self, sides: [&Side; 2]) -> Option<Library> {
        let makers = Vec::from_iter(
            sides
                .iter()
                .filter_map(|side| Some(package(&side.stream_made.as_ref()?.place))),
        );
        if makers.contains(&None)
            || sides.iter().any(|side| side.is_collective()) && !is_same_call(sides)
        {
            return None;
        }
        let is_framework = |(_, name): &(&str, &str)| {
            ["torch", "triton", "cupy", "jax"].contains(name)
        };
        let candidates = makers.into_iter().flatten().chain(
            inner(sides[0]).filter_map(package).filter(|one| !is_framework(one)),
        );
        let ((folder, name), places) =
            Vec::from_iter(candidates).into_iter().find_map(|own| {
                let [first, second] = sides.map(|side| {
                    inner(side).find(|place| package(place) == Some(own)).cloned()
                });
                Some((own, [first?, second?]))
            })?;
        let version = self
            .0
            .entry((folder.into(), name.into()))
            .or_insert_with(|| version(folder, name))
            .clone();
        let suppression =
            format!("{}*in {}", shown(&places[1].file), places[1].function);
        Some(Library { name: name.into(), version, places, suppression })
    }
}

/// Whether one line of the user's leads to both, so that the user cannot put a wait between them.
pub fn is_same_call([first, second]: [&Side; 2]) -> bool {
    first.place == second.place
}
