//! A recording as terminal text, SVG and HTML. The same input gives the same bytes.

pub mod advice;
mod differences;
pub mod health;
pub mod html;
pub mod named;
pub mod report;
pub mod scorecard;
pub mod side;
pub mod svg;
pub mod table;
pub mod terminal;
pub mod units;
pub mod words;

use crate::recording::{Figure, Recording};
use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

/// The name and content of a standalone SVG file for each figure.
pub fn figure_files(recording: &Recording) -> Vec<(String, String)> {
    let file = |figure: &Figure| {
        (
            format!("{}-{}.svg", recording.example, figure.id),
            svg::standalone(recording, figure),
        )
    };
    recording.figures.iter().map(file).collect()
}

/// Control characters would command a terminal, and are not allowed in XML.
pub fn printable(text: &str) -> String {
    let forbidden = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    text.chars().map(|c| if forbidden(c) { ' ' } else { c }).collect()
}

/// Text as it must stand in HTML or SVG. It also escapes what Markdown and mdBook's
/// directives would act on.
pub fn escape(text: &str) -> String {
    let escaped = |c: char| match c {
        '&' | '<' | '>' | '"' | '\'' | '{' | '}' | '[' | ']' | '*' | '_' | '`'
        | '|' | '\\' | '~' => {
            format!("&#{};", c as u32)
        }
        _ => c.to_string(),
    };
    printable(text).chars().map(escaped).collect()
}

/// Breaks `text` into lines for which `fits` holds: between words where it can.
fn wrap(text: &str, fits: impl Fn(&str) -> bool) -> Vec<String> {
    let mut lines = Vec::new();
    let mut line = String::new();
    for word in printable(text).split(' ').filter(|word| !word.is_empty()) {
        let longer = format!("{line} {word}");
        if !line.is_empty() && fits(&longer) {
            line = longer;
            continue;
        }
        lines.extend((!line.is_empty()).then(|| std::mem::take(&mut line)));
        for character in word.chars() {
            if !line.is_empty() && !fits(&format!("{line}{character}")) {
                lines.push(std::mem::take(&mut line));
            }
            line.push(character);
        }
    }
    lines.push(line);
    lines
}

/// The items of `all`, each once, in order of first appearance.
pub fn distinct<T: Eq + Hash + Clone>(all: impl IntoIterator<Item = T>) -> Vec<T> {
    grouped(all, T::clone).into_iter().map(|(item, _)| item).collect()
}

/// The items of `all` by their keys, in order of first appearance.
pub fn grouped<T, K: Eq + Hash + Clone>(
    all: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<(K, Vec<T>)> {
    let (mut groups, mut places) = (Vec::<(K, Vec<T>)>::new(), HashMap::new());
    for item in all {
        let place = *places.entry(key(&item)).or_insert_with_key(|key| {
            groups.push((key.clone(), Vec::new()));
            groups.len() - 1
        });
        groups[place].1.push(item);
    }
    groups
}

/// The first of the items that share each id.
fn distinct_by<'a, T, K: Ord>(
    all: impl Iterator<Item = &'a T>,
    id: impl Fn(&'a T) -> K,
) -> Vec<&'a T> {
    let mut seen = BTreeSet::new();
    all.filter(|item| seen.insert(id(item))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapping_keeps_every_character_and_every_line_fits() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..500 {
            let text: String = (0..random.usize(..90))
                .map(|_| random.choice(" aµ<bcd".chars().collect::<Vec<_>>()).unwrap())
                .collect();
            let width = random.usize(1..30);
            let lines = wrap(&text, |line| line.chars().count() <= width);
            assert!(lines.iter().all(|line| line.chars().count() <= width));
            assert_eq!(lines.concat().replace(' ', ""), text.replace(' ', ""));
        }
    }
}
