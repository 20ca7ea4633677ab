//! A file of races that are known, and are not to fail a run.

use crate::side::Side;
use inflight_attach::Place;
use inflight_report::recording::file::{decode_text, read_at_most};
use std::path::Path;

const MOST_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct Suppressions(pub(crate) Vec<String>);

impl Suppressions {
    pub fn read(path: &Path) -> Result<Self, String> {
        let bytes =
            read_at_most(path, MOST_BYTES + 1).map_err(|error| error.to_string())?;
        if bytes.len() as u64 > MOST_BYTES {
            return Err("it is larger than 1 MiB".into());
        }
        Self::parse(
            &decode_text(&bytes)
                .map_err(|_| "it is not UTF-8, or UTF-16 with its mark")?,
        )
    }

    fn parse(text: &str) -> Result<Self, String> {
        let mut patterns = Vec::new();
        for (number, line) in (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r']))
        {
            let words =
                line.split_whitespace().take_while(|word| !word.starts_with('#'));
            let line = Vec::from_iter(words).join(" ");
            // ThreadSanitizer's files put `race:` before each.
            let pattern = line.strip_prefix("race:").unwrap_or(&line).trim();
            if line.is_empty() || patterns.iter().any(|earlier| earlier == pattern) {
                continue;
            } else if pattern.chars().all(|character| character == '*') {
                return Err(format!("line {number} would suppress every race"));
            } else if pattern.contains(char::is_control) {
                return Err(format!("line {number} is not text"));
            }
            patterns.push(pattern.into());
        }
        Ok(Self(patterns))
    }

    /// The first pattern that is found in a frame of either side, or in its kernel's or operator's name.
    pub fn find(&self, sides: [&Side; 2]) -> Option<usize> {
        let places =
            sides.iter().flat_map(|side| side.stack.iter().chain(&side.captured_at));
        self.find_among(
            places,
            sides.iter().flat_map(|side| side.name.iter().chain(&side.operator)),
        )
    }

    pub fn find_among<'a>(
        &self,
        places: impl IntoIterator<Item = &'a Place>,
        names: impl IntoIterator<Item = &'a String>,
    ) -> Option<usize> {
        let places = places.into_iter().map(|place| {
            format!("{}:{} in {}", place.file, place.line.unwrap_or(0), place.function)
        });
        let texts = Vec::from_iter(places.chain(names.into_iter().cloned()));
        self.0
            .iter()
            .position(|pattern| texts.iter().any(|text| is_found(pattern, text)))
    }
}

/// A pattern that ends in a line's number is not found in a longer number.
fn is_found(pattern: &str, text: &str) -> bool {
    let pieces = Vec::from_iter(pattern.split('*'));
    let (last, earlier) = pieces.split_last().expect("a split has a piece");
    let ends_in_line =
        last.rsplit_once(':').is_some_and(|(_, end)| end.parse::<u32>().is_ok());
    let rest =
        earlier.iter().try_fold(text, |rest, piece| Some(rest.split_once(piece)?.1));
    rest.is_some_and(|rest| {
        let is_whole = |at: usize| {
            !ends_in_line
                || !rest[at + last.len()..]
                    .starts_with(|next: char| next.is_ascii_digit())
        };
        rest.match_indices(last).any(|(at, _)| is_whole(at))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_as_people_type_it_gives_its_patterns() {
        let typed = "# Known\r\n\r\n  race: timm/data/loader.py \t# fixed in 1.0.32\rcache*in  update\ntimm/data/loader.py\u{a0}";
        assert_eq!(
            Suppressions::parse(typed).unwrap().0,
            ["timm/data/loader.py", "cache*in update"]
        );
        for (typed, cause) in [
            ("a\nrace:", "line 2 would"),
            ("**", "line 1 would"),
            ("a\0b", "line 1 is not"),
        ] {
            assert!(
                Suppressions::parse(typed).err().unwrap().starts_with(cause),
                "{typed}"
            );
        }
    }

    #[test]
    fn a_pattern_is_found_anywhere_but_in_a_longer_line_number() {
        let text = "/lib/timm/loader.py:120 in __iter__";
        for (pattern, expected) in [
            ("timm/*.py", true),
            ("loader.py:120", true),
            ("loader.py:12", false),
            ("py*timm", false),
            ("timm*", true),
        ] {
            assert_eq!(is_found(pattern, text), expected, "{pattern}");
        }
    }
}
