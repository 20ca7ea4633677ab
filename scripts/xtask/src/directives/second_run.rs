//! Directives that show how far the results repeat, from other runs of the same code.

use super::numbers::{measured, owner, ratio_of};
use super::{Page, UNRECORDED};
use anyhow::Result;
use inflight_report::recording::folder::Recordings;
use inflight_report::render::html::{self, badge};
use inflight_report::render::side::Side;
use inflight_report::render::{distinct, escape, units};

/// Stands where a comparison would, so that recording the reference again never stops a build.
fn not_repeated(examples: &[&str]) -> String {
    format!(
        "<p class=\"notice\">There is no second run of the current code of: {}.</p>",
        escape(&examples.join(", "))
    )
}

fn made_on(run: &Recordings) -> String {
    let measured = run.values().filter(|one| one.machine.gpu.is_some());
    let gpus = distinct(measured.clone().map(|one| one.machine.name()));
    let days = measured.map(|one| one.day());
    let when = match days.clone().min().zip(days.max()) {
        None => return "no GPU yet".into(),
        Some((first, last)) if first == last => format!("on {first}"),
        Some((first, last)) => format!("from {first} to {last}"),
    };
    escape(&format!("{}, {when}", gpus.join(" and ")))
}

/// `None` if the run lacks either recording.
fn ratio_in(
    run: &Recordings,
    example: &str,
    operands: [&str; 2],
    bounds: &[&str],
) -> Result<Option<f64>> {
    let [above, below] = operands.map(|operand| {
        let (example, name) = owner(example, operand);
        Some((run.get(example)?, name))
    });
    above.zip(below).map(|(above, below)| ratio_of(above, below, bounds)).transpose()
}

impl Page<'_> {
    /// Every claim whose verdict was not the same twice.
    pub(super) fn changed_verdicts(&self) -> Result<String> {
        let (first, second) = (self.project.recordings(), self.project.other_run(0)?);
        let (mut compared, mut rows, mut missing) = (0, Vec::new(), Vec::new());
        for (example, again) in second {
            for claim in &first[example].claims {
                let Some(other) = again.claim(&claim.id) else {
                    missing.push(example.as_str());
                    continue;
                };
                compared += 1;
                if other.verdict != claim.verdict {
                    rows.push(format!(
                        "<tr><td><a href=\"{}#{}\">{}</a></td><td>{}</td><td>{}</td></tr>",
                        self.verdict_page(example).unwrap_or_default(),
                        html::claim_anchor(example, claim),
                        escape(&claim.statement),
                        badge(claim.verdict).0,
                        badge(other.verdict).0,
                    ));
                }
            }
        }
        let once = first.keys().filter(|name| !second.contains_key(*name));
        let once: Vec<&str> = once.map(String::as_str).collect();
        let mut notice =
            if once.is_empty() { String::new() } else { not_repeated(&once) };
        if !missing.is_empty() {
            notice += &format!(
                "<p class=\"notice\">Claims that the second run did not test: {}, in {}.</p>",
                missing.len(),
                escape(&distinct(missing.iter().copied()).join(", "))
            );
        }
        Ok(format!(
            "<p>The reference was made on {}. The second run was made on {}.</p>{notice}<div class=\"scorecard\"><table><thead><tr><th>Changed: {} of {compared} claims</th><th>Reference</th>\
             <th>Second run</th></tr></thead><tbody>{}</tbody></table></div>",
            made_on(first),
            made_on(second),
            rows.len(),
            rows.concat()
        ))
    }

    pub(super) fn second_ratio(
        &mut self,
        example: &str,
        operands: [&str; 2],
        bounds: &[&str],
    ) -> Result<String> {
        // A wrong name is an error even where there is no second run.
        self.ratio(example, operands[0], operands[1], &[])?;
        let ratio = ratio_in(self.project.other_run(0)?, example, operands, bounds)?;
        Ok(ratio.map_or(UNRECORDED.into(), |ratio| measured(&units::ratio(ratio))))
    }

    /// The least and the most that a ratio was on three hosts. The bounds are for the least.
    pub(super) fn lead(
        &mut self,
        example: &str,
        operands: [&str; 2],
        bounds: &[&str],
    ) -> Result<String> {
        self.ratio(example, operands[0], operands[1], &[])?;
        let (project, mut all) = (self.project, Vec::new());
        for run in [project.recordings(), project.other_run(0)?, project.other_run(1)?]
        {
            let Some(ratio) = ratio_in(run, example, operands, &[])? else {
                return Ok(UNRECORDED.into());
            };
            all.push((ratio, run));
        }
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        ratio_in(all[0].1, example, operands, bounds)?;
        let [least, most] =
            [all[0].0, all[2].0].map(|ratio| measured(&units::ratio(ratio)));
        Ok(format!("{least} (up to {most})"))
    }

    pub(super) fn figure_twice(
        &mut self,
        example: &str,
        id: &str,
        caption: &str,
    ) -> Result<String> {
        let (sides, figure) = self.figure(example, id)?;
        let Some(recording) = self.project.other_run(0)?.get(example) else {
            return Ok(not_repeated(&[example]));
        };
        let both = [sides[0], Side::alone("Second run", recording)];
        // The figure also stands, under its own anchor, in its chapter.
        Ok(html::figure_under("twice", &both, figure, &html::prose(caption)).0)
    }
}
