//! Recordings as people store them, damage them and put odd text in them.

use super::*;
use inflight_report::recording::file::{MAX_BYTES, ReadError};
use inflight_report::render::side::Side;
use inflight_report::render::{figure_files, html, terminal};
use serde_json::{Value, json};

/// A real recording that is never regenerated: format 1 must open for good.
const FORMAT_1: &str = include_str!("../data/format-1.json");

#[test]
fn format_1_opens_whole() {
    let recording = Recording::parse(FORMAT_1.as_bytes()).unwrap();
    let written: Value = serde_json::from_str(&recording.to_json()).unwrap();
    assert_eq!(written, serde_json::from_str::<Value>(FORMAT_1).unwrap());
    assert_eq!(figure_files(&recording).len(), 4);
}

#[test]
fn the_way_it_was_saved_makes_no_difference() {
    let clean = Recording::parse(FORMAT_1.as_bytes()).unwrap();
    let pretty = serde_json::to_string_pretty(&clean).unwrap().replace('\n', "\r\n");
    let marked = format!("\u{feff}{pretty}");
    let little: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<u8> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [pretty.as_bytes(), marked.as_bytes(), &little, &big] {
        assert_eq!(Recording::parse(bytes).unwrap(), clean);
    }
    let with_points = serde_json::to_string(&clean)
        .unwrap()
        .replace("\"format\":1,", "\"format\":1.0,")
        .replace("\"cores\":16,", "\"cores\":16.0,");
    assert!(with_points.contains("16.0,"));
    assert_eq!(Recording::parse(with_points.as_bytes()).unwrap(), clean);
    let respelled =
        Recording::parse(FORMAT_1.replace("Z\",", "+05:30\",").as_bytes()).unwrap();
    assert_ne!(respelled.date, clean.date);
    assert_eq!(terminal::report(&respelled), terminal::report(&clean));
}

#[test]
fn what_is_not_a_recording_is_named_for_what_it_is() {
    for length in (0..FORMAT_1.trim_end().len()).step_by(97) {
        let error = Recording::parse(&FORMAT_1.as_bytes()[..length]).unwrap_err();
        assert!(matches!(error, ReadError::Truncated), "{length}: {error}");
    }
    let error = |bytes: &[u8]| Recording::parse(bytes).unwrap_err();
    assert!(matches!(error(br#"{"format": 2, "series": 7}"#), ReadError::Newer(2)));
    assert!(matches!(error(br#"{"name": "left-pad"}"#), ReadError::Foreign));
    assert!(matches!(error(b"\x89PNG\r\n"), ReadError::Damaged(_)));
    assert!(matches!(error(&vec![b' '; MAX_BYTES as usize + 1]), ReadError::TooLarge));
}

fn leaves<'a>(value: &'a mut Value, found: &mut Vec<&'a mut Value>) {
    match value {
        Value::Array(items) => {
            items.iter_mut().take(6).for_each(|item| leaves(item, found))
        }
        Value::Object(fields) => {
            fields.values_mut().for_each(|field| leaves(field, found))
        }
        leaf => found.push(leaf),
    }
}

#[test]
fn whatever_is_accepted_can_be_drawn_and_its_text_stays_text() {
    let hostile = json!("</svg><script>\u{1b}[2J\n\n{{#include /etc/passwd}}\"'");
    let odd = [
        hostile.clone(),
        hostile,
        json!(""),
        json!("é".repeat(300)),
        json!(0),
        json!(u64::MAX),
        json!(1e29),
        json!(null),
    ];
    let mut random = fastrand::Rng::with_seed(4);
    let mut accepted = 0;
    for name in ["copy_sizes", "what_blocks", "paging"] {
        let original: Value =
            serde_json::from_slice(&std::fs::read(reference(name)).unwrap()).unwrap();
        let ours = Recording::read(&reference(name)).unwrap();
        for _ in 0..250 {
            let (mut changed, mut found) = (original.clone(), Vec::new());
            leaves(&mut changed, &mut found);
            *found.swap_remove(random.usize(..found.len())) =
                random.choice(&odd).unwrap().clone();
            let Ok(recording) = Recording::parse(changed.to_string().as_bytes()) else {
                continue;
            };
            accepted += 1;
            assert!(!terminal::report(&recording).contains('\u{1b}'));
            let sides = [
                Side::reference(&ours),
                Side { name: "Yours", recording: &recording, is_other_code: true },
            ];
            let figures = recording
                .figures
                .iter()
                .map(|figure| html::figure(&sides, figure, &Default::default()));
            let telling = html::Telling {
                figure_link: &|id| Some(format!("#{id}")),
                contrary: &|_| None,
            };
            for fragment in figures.chain([html::verdicts(&sides, &telling)]) {
                assert!(
                    ["<script", "{{", "\n", "\u{1b}"]
                        .iter()
                        .all(|bad| !fragment.0.contains(bad))
                );
            }
            assert!(
                figure_files(&recording)
                    .iter()
                    .all(|(_, svg)| !svg.contains("<script"))
            );
        }
    }
    assert!(accepted > 150, "{accepted}");
}
