//! A `claims.toml`: the words of an experiment's claims. They are put to a recording whenever it is
//! shown, so changing them needs no GPU. `docs/maintaining/chapters.md` describes the file.

use super::named::number_called;
use super::units;
use crate::recording::stats::Estimate;
use crate::recording::{Claim, Finding, Recording, Verdict};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Words {
    #[serde(default, rename = "claim")]
    pub claims: Vec<Wording>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wording {
    pub id: String,
    says: String,
    pub figure: Option<String>,
    /// What was compared. `{NAME WHAT}` is a recorded number, and `*` is the next part of the evidence.
    pub found: Option<String>,
    /// The claim's own evidence, with `*` for each such part.
    evidence: Option<String>,
    /// For a script, which stores only its numbers. All must pass.
    #[serde(default)]
    tests: Vec<Test>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Test {
    of: String,
    over: Option<String>,
    /// For two series, by the interval of their ratio round by round.
    above: Option<f64>,
    at_least: Option<f64>,
    at_most: Option<f64>,
}

impl Test {
    /// `None` if the recording lacks its numbers.
    fn run(&self, recording: &Recording) -> Option<Finding> {
        if let Some(bound) = self.above {
            let [a, b] = [&self.of, self.over.as_ref()?]
                .map(|name| recording.series_named(name));
            let rounds = a?.samples_ns.iter().zip(&b?.samples_ns);
            return Some(
                Estimate::of(rounds.map(|(&a, &b)| a as f64 / b.max(1) as f64))
                    .above(bound),
            );
        }
        let number = |name: &String| number_called(recording, name, &[]);
        let (own, unit) = number(&self.of)?;
        let (value, found) = match &self.over {
            Some(over) => number(over)
                .map(|(other, _)| (own / other, format!("ratio {:.3}", own / other)))?,
            None => (own, units::quantity(own, unit)),
        };
        let bounds = [("at least", self.at_least), ("at most", self.at_most)];
        let needs = Vec::from_iter(
            bounds
                .iter()
                .filter_map(|(word, bound)| Some(format!("{word} {}", (*bound)?))),
        );
        let holds = value >= self.at_least.unwrap_or(f64::MIN)
            && value <= self.at_most.unwrap_or(f64::MAX);
        Some(Finding::exact(holds, format!("{found}, needs {}", needs.join(" and "))))
    }
}

/// What the stars of `pattern` stand for, if the text fits it.
fn parts<'a>(text: &'a str, pattern: &str) -> Option<Vec<&'a str>> {
    let mut between = pattern.split('*');
    let (mut rest, mut parts) = (text.strip_prefix(between.next()?)?, Vec::new());
    for end in between {
        let (part, after) =
            if end.is_empty() { (rest, "") } else { rest.split_once(end)? };
        parts.push(part);
        rest = after;
    }
    rest.is_empty().then_some(parts)
}

impl Wording {
    /// `None` if the recording lacks one of its numbers.
    fn sentence(&self, recording: &Recording, claim: &Claim) -> Option<String> {
        let found =
            self.found.as_deref().filter(|_| claim.verdict != Verdict::Skipped)?;
        if let Some(pattern) = &self.evidence {
            let parts = parts(&claim.evidence, pattern)?.into_iter().chain([""]);
            return Some(
                found.split('*').zip(parts).flat_map(<[&str; 2]>::from).collect(),
            );
        }
        let piece = |piece: &str| {
            let Some((text, wanted)) = piece.split_once('{') else {
                return Some(piece.to_owned());
            };
            let words = Vec::from_iter(wanted.split(' '));
            let (value, unit) = number_called(recording, words[0], &words[1..])?;
            Some(text.to_owned() + &units::quantity(value, unit))
        };
        found.split('}').map(piece).collect()
    }
}

impl Words {
    pub fn parse(text: &str) -> Result<Self, String> {
        toml::from_str(text).map_err(|error| {
            format!("claims.toml cannot be read: {}", error.to_string().trim_end())
        })
    }

    /// Other code may have tested something else under an id, so its claims keep their own statements.
    pub fn apply(&self, recording: &mut Recording, is_same_code: bool) {
        for wording in &self.claims {
            if recording.claim(&wording.id).is_none() {
                let findings: Option<Vec<_>> =
                    wording.tests.iter().map(|test| test.run(recording)).collect();
                let finding =
                    findings.and_then(|all| all.into_iter().reduce(Finding::and));
                recording.claims.extend(
                    finding
                        .filter(|_| is_same_code)
                        .map(|one| Claim::observed(&wording.id, one)),
                );
            }
            let is_its = |claim: &Claim| {
                claim.id == wording.id
                    && (is_same_code || claim.statement == wording.says)
            };
            let Some(at) = recording.claims.iter().position(is_its) else { continue };
            let sentence = wording.sentence(recording, &recording.claims[at]);
            let figure = wording
                .figure
                .clone()
                .filter(|id| recording.figures.iter().any(|one| one.id == *id));
            recording.claims[at] = Claim {
                statement: wording.says.clone(),
                sentence,
                figure,
                ..recording.claims[at].clone()
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recording::{Role, Series};

    const WORDS: &str = r#"
        [[claim]]
        id = "engines"
        says = "It has two"
        evidence = "* reported"
        found = "The driver reports *."

        [[claim]]
        id = "slower"
        says = "One is slower"
        found = "It took {t/a}."
        tests = [{ of = "t/a", over = "t/b", above = 1 }]

        [[claim]]
        id = "near"
        says = "They are near"
        found = "It took {absent}."
        tests = [{ of = "t/a", over = "t/b", at_least = 1 }, { of = "t/a", over = "t/b", at_most = 1.5 }]
    "#;

    fn worded(
        evidence: &str,
        is_same_code: bool,
    ) -> Vec<(String, Verdict, Option<String>)> {
        let series = |name, time| Series {
            samples_ns: vec![time; 9],
            ..Series::new(name, "", Role::Host)
        };
        let claims = vec![Claim::observed("engines", Finding::exact(true, evidence))];
        let mut recording = Recording {
            series: vec![series("t/a", 2000), series("t/b", 1000)],
            claims,
            ..Recording::default()
        };
        Words::parse(WORDS).unwrap().apply(&mut recording, is_same_code);
        recording
            .claims
            .into_iter()
            .map(|claim| (claim.statement, claim.verdict, claim.sentence))
            .collect()
    }

    #[test]
    fn claims_are_tested_and_worded_only_where_the_words_fit() {
        assert_eq!(
            worded("7 reported", true),
            [
                (
                    "It has two".into(),
                    Verdict::Holds,
                    Some("The driver reports 7.".into())
                ),
                (
                    "One is slower".into(),
                    Verdict::Holds,
                    Some("It took 2.00 µs.".into())
                ),
                ("They are near".into(), Verdict::Fails, None),
            ]
        );
        assert_eq!(worded("7 reported, or so", true)[0].2, None);
        assert_eq!(
            worded("7 reported", false),
            [("engines".into(), Verdict::Holds, None)]
        );
    }
}
