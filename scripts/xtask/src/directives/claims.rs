//! Directives by which prose leans on a claim.

use super::{Page, unknown};
use crate::reader::YOURS;
use anyhow::{Context, Result, ensure};
use inflight_report::recording::{Claim, Recording, Verdict};
use inflight_report::render::escape;
use inflight_report::render::html::{self, Telling, prose};
use inflight_report::render::side::{self, Side};

impl<'a> Page<'a> {
    fn supported(
        &mut self,
        example: &str,
        id: &str,
        assumed: Option<&str>,
    ) -> Result<(&'a Recording, &'a Claim)> {
        let recording = self.recording(example)?;
        let claim = recording.claim(id);
        let claim = claim.ok_or_else(|| {
            unknown("claim", id, recording.claims.iter().map(|claim| &claim.id))
        })?;
        let (verdict, assumed) =
            (claim.verdict.word(), assumed.unwrap_or(claim.verdict.word()));
        ensure!(
            verdict == assumed,
            "the prose assumes the verdict {assumed:?} for {id}, but the recording says {verdict:?}: {}. \
             Rewrite the prose to say what was measured",
            claim.evidence
        );
        Ok((recording, claim))
    }

    /// A mark that links to the evidence. With nothing `assumed`, it names the verdict.
    pub(super) fn claim(
        &mut self,
        example: &str,
        id: &str,
        assumed: Option<&str>,
    ) -> Result<String> {
        let (_, claim) = self.supported(example, id, assumed)?;
        let page = self.verdict_page(example).with_context(|| {
            format!(
                "no chapter lists the evidence. Put {{{{#verdicts {example}}}}} in one"
            )
        })?;
        let verdict = claim.verdict.word();
        // The mark vouches for the sentence beside it, also when that reports a failure.
        let (class, word) = match assumed {
            Some("holds") => ("holds", claim.basis.word()),
            Some("fails") => ("holds", "observed"),
            _ => (verdict, verdict),
        };
        let contrary = self
            .index
            .contraries
            .get(&(example.into(), id.into()))
            .filter(|_| assumed == Some("fails"));
        let title = contrary
            .map_or(format!("{}: {verdict}", claim.statement), |sentence| {
                format!("{sentence}: holds")
            });
        let yours =
            self.yours(example, claim).filter(|(yours, _)| *yours != claim.verdict);
        let yours = yours.map_or(String::new(), |(yours, marks)| {
            let yours = if contrary.is_some() && yours == Verdict::Holds {
                Verdict::Fails
            } else {
                yours
            };
            format!(
                "<span class=\"yours {0}\"> · yours{marks}: {0}</span>",
                yours.word()
            )
        });
        Ok(format!(
            "<a data-live class=\"claim {class}\" href=\"{page}#{}\" title=\"{}\">{word}{yours}</a>",
            html::claim_anchor(example, claim),
            escape(&title),
        ))
    }

    pub(super) fn verdicts(&mut self, example: &str) -> Result<String> {
        let (sides, index, key) = (self.sides(example)?, self.index, |id: &str| {
            (example.to_owned(), id.to_owned())
        });
        let figure_link = |id: &str| {
            let page = index.figure_pages.get(&key(id))?;
            Some(format!("{}{}#figure-{example}-{id}", self.to_root(), page.display()))
        };
        let contrary =
            |claim: &Claim| index.contraries.get(&key(&claim.id)).map(String::as_str);
        Ok(html::verdicts(
            &sides,
            &Telling { figure_link: &figure_link, contrary: &contrary },
        )
        .0)
    }

    /// The reader's verdict, and any marks of that run, as in " (edited)".
    fn yours(&self, example: &str, claim: &Claim) -> Option<(Verdict, String)> {
        let side = side::sides(&self.project.results, example)
            .into_iter()
            .find(|side| side.name == YOURS)?;
        let own =
            side.recording.claim(&claim.id).filter(|own| own.key() == claim.key())?;
        Some((own.verdict, side.tag().replace(YOURS, "")))
    }

    /// Two answers that unfold when chosen. The first is right only if the claim holds.
    pub(super) fn predict(
        &mut self,
        example: &str,
        id: &str,
        [question, right, wrong, reason]: [&str; 4],
    ) -> Result<String> {
        let (recording, claim) = self.supported(example, id, Some("holds"))?;
        let source = html::provenance(&[Side::reference(recording)]).0;
        let yours =
            self.yours(example, claim).map_or(String::new(), |(yours, marks)| {
                format!(" On your machine{marks}: {}", html::badge(yours).0)
            });
        let why = format!(
            "{}</p><p>{} <span class=\"provenance\">{source}</span><span data-live>{yours}</span></p>",
            prose(reason).0,
            html::compared(claim).0,
        );
        let mut answers = [
            (right, format!("<p class=\"correct\"><strong>Right.</strong> {why}")),
            (wrong, format!("<p class=\"wrong\"><strong>Not so.</strong> {why}")),
        ];
        // So that its place does not give the right one away.
        answers.sort();
        let answers = answers.map(|(answer, reply)| {
            format!("<details><summary>{}</summary>{reply}</details>", prose(answer).0)
        });
        Ok(format!(
            "<div class=\"predict\" data-claim=\"{example}-{id}\"><p><strong>Predict.</strong> {}</p>{}</div>",
            prose(question).0,
            answers.concat()
        ))
    }
}
