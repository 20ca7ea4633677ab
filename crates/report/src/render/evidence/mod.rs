//! A claim's evidence in words. The wording is kept apart from the experiments, so that it also
//! serves recordings of earlier releases, and can be improved with no GPU.

use super::named::number_called;
use super::units;
use crate::recording::{Claim, Recording, Unit, Verdict};

const WORDINGS: &str = include_str!("wordings.txt");

pub(crate) struct Worded {
    /// The id of the figure that shows it.
    pub figure_id: Option<&'static str>,
    /// What was compared, with both values. Nothing, if the claim's own evidence has to do.
    pub sentence: Option<String>,
}

/// Each line's example, claim, figure and wording.
fn wordings() -> impl Iterator<Item = [&'static str; 4]> {
    let mut example = "";
    WORDINGS
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .filter_map(move |line| {
            let Some((claim, rest)) = line.trim().split_once(' ') else {
                example = line.trim();
                return None;
            };
            let (figure, wording) = rest.split_once(' ').unwrap_or((rest, ""));
            Some([example, claim, figure, wording])
        })
}

/// Some text, and the number that follows it.
type Piece = (&'static str, Option<(f64, Unit)>);

/// Nothing, if the recording lacks one of the wording's numbers.
fn filled_in(recording: &Recording, wording: &'static str) -> Option<Vec<Piece>> {
    let piece = |piece: &'static str| {
        let Some((text, wanted)) = piece.split_once('{') else {
            return Some((piece, None));
        };
        let words = Vec::from_iter(wanted.split(' '));
        Some((text, Some(number_called(recording, words[0], &words[1..])?)))
    };
    wording.split('}').map(piece).collect()
}

/// The claim's own evidence in other words, if it fits the pattern. Each `*` carries its text over.
fn reworded(evidence: &str, pattern: &str, sentence: &str) -> Option<String> {
    let (mut between, mut words) = (pattern.split('*'), sentence.split('*'));
    let (mut rest, mut reworded) =
        (evidence.strip_prefix(between.next()?)?, words.next()?.to_owned());
    for (end, following) in between.zip(words) {
        let (found, after) =
            if end.is_empty() { (rest, "") } else { rest.split_once(end)? };
        (reworded, rest) = (reworded + found + following, after);
    }
    rest.is_empty().then_some(reworded)
}

pub(crate) fn worded(recording: &Recording, claim: &Claim) -> Worded {
    let [.., figure, wording] = wordings()
        .find(|line| line[..2] == [&*recording.example, &*claim.id])
        .unwrap_or_default();
    let pieces = filled_in(recording, wording)
        .filter(|_| !wording.is_empty() && claim.verdict != Verdict::Skipped);
    let written = |(text, number): Piece| {
        text.to_owned()
            + &number
                .map_or(String::new(), |(value, unit)| units::quantity(value, unit))
    };
    Worded {
        figure_id: recording
            .figures
            .iter()
            .any(|one| one.id == figure)
            .then_some(figure),
        sentence: match wording.split_once(" => ") {
            Some((pattern, sentence)) => reworded(&claim.evidence, pattern, sentence),
            None => pieces.map(|pieces| pieces.into_iter().map(written).collect()),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RECORDINGS: &str =
        concat!(env!("CARGO_MANIFEST_DIR"), "/../../assets/recordings");

    fn read(example: &str) -> Recording {
        Recording::read(format!("{RECORDINGS}/{example}.json").as_ref()).unwrap()
    }

    fn reference(example: &str) -> Option<Recording> {
        let pending =
            std::fs::read_to_string(format!("{RECORDINGS}/pending.txt")).unwrap();
        let is_pending =
            pending.lines().any(|line| line.split_whitespace().next() == Some(example));
        (!is_pending).then(|| read(example))
    }

    /// Their ratios are of numbers that the recording does not keep.
    const DERIVED: [&str; 10] = [
        "a_future_wakes_promptly",
        "a_second_stream_helps",
        "cancelling_does_not_wait",
        "idle_is_free",
        "legacy_stream_serialises",
        "never_much_slower",
        "non_blocking_stream_escapes",
        "overlap_can_gain_nothing",
        "running_ahead_helps",
        "time_per_byte_is_steady",
    ];

    #[test]
    fn every_ratio_is_put_in_words_whose_numbers_give_it() {
        let mut checked = 0;
        for (example, lines) in crate::render::grouped(wordings(), |line| line[0]) {
            // xtask makes the claims of `traces`, and tests their wording.
            let Some(recording) = reference(example).filter(|_| example != "traces")
            else {
                continue;
            };
            for claim in recording
                .claims
                .iter()
                .filter(|claim| claim.verdict != Verdict::Skipped)
            {
                let line = lines.iter().find(|line| line[1] == claim.id);
                let [.., figure, wording] = line.copied().unwrap_or_default();
                assert!(
                    ["", "-"].contains(&figure)
                        || worded(&recording, claim).figure_id.is_some(),
                    "{}",
                    claim.id
                );
                let pieces = filled_in(&recording, wording)
                    .unwrap_or_else(|| panic!("{} lacks a number", claim.id));
                let numbers =
                    Vec::from_iter(pieces.iter().filter_map(|piece| Some(piece.1?.0)));
                let clauses = claim.evidence.split("ratio ").skip(1);
                for clause in clauses.filter(|_| !wording.contains(" => ")) {
                    let ratio: f64 = clause.split(' ').next().unwrap().parse().unwrap();
                    let gives_it = |a: &f64| {
                        numbers
                            .iter()
                            .chain(&[1.0])
                            .any(|b| (a / b - ratio).abs() < 0.002 + 0.15 * ratio)
                    };
                    assert!(
                        numbers.iter().any(gives_it)
                            || (DERIVED.contains(&&*claim.id) && !numbers.is_empty()),
                        "{example} {}: {ratio}, {numbers:?}",
                        claim.id
                    );
                    checked += 1;
                }
            }
            assert!(
                lines.iter().all(|line| recording.claim(line[1]).is_some()),
                "{example} has a wording with no claim"
            );
        }
        assert!(checked > 0);
    }

    #[test]
    fn raw_evidence_is_reworded_only_where_it_fits() {
        let mut recording = read("machine");
        let mut claim = recording.claims.swap_remove(1);
        assert_eq!(claim.id, "two_copy_engines");
        claim.evidence = "7 reported".into();
        assert_eq!(
            worded(&recording, &claim).sentence.unwrap(),
            "The number of copy engines that the driver reports is 7."
        );
        claim.evidence = "7 reported, or so".into();
        assert_eq!(worded(&recording, &claim).sentence, None);
    }

    #[test]
    fn a_recording_that_lacks_a_number_keeps_its_own_evidence() {
        let mut recording = read("pinned_vs_paged");
        let claim = recording.claim("pinned_is_faster").unwrap().clone();
        assert!(
            worded(&recording, &claim)
                .sentence
                .unwrap()
                .starts_with("The upload took ")
        );
        recording.series.remove(0);
        assert_eq!(worded(&recording, &claim).sentence, None);
    }
}
