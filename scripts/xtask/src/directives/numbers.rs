//! Directives that put one recorded number into a sentence.

use super::{Page, unknown};
use anyhow::{Context, Result, bail, ensure};
use inflight_report::recording::{Recording, Unit, Verdict};
use inflight_report::render::named::{number_called, series_called};
use inflight_report::render::table::machine_facts;
use inflight_report::render::{escape, units};

impl Page<'_> {
    pub(super) fn value(
        &mut self,
        example: &str,
        name: &str,
        statistic: &[&str],
    ) -> Result<String> {
        let (text, is_number) = self.look_up(example, name, statistic)?;
        Ok(if is_number { measured(&text) } else { escape(&text) })
    }

    /// Shows nothing. It stops the build when words nearby have ceased to be true.
    pub(super) fn assume(
        &mut self,
        example: &str,
        name: &str,
        assumed: &str,
    ) -> Result<String> {
        let (text, _) = self.look_up(example, name, &[])?;
        let text = text.replace('\u{a0}', " ");
        ensure!(
            text == assumed,
            "the prose assumes that {name} is {assumed:?}, but it is {text:?}. Rewrite the prose"
        );
        Ok(String::new())
    }

    fn look_up(
        &mut self,
        example: &str,
        name: &str,
        statistic: &[&str],
    ) -> Result<(String, bool)> {
        let recording = self.recording(example)?;
        let text = if name == "workload" {
            recording.workload.description.clone()
        } else if let (Some(series), ["label"]) =
            (series_called(recording, name), statistic)
        {
            series.label.clone()
        } else if let Some(key) = name.strip_prefix("machine.") {
            let fact = machine_facts(&recording.machine)
                .into_iter()
                .find(|fact| fact.0 == key);
            fact.and_then(|fact| fact.2).with_context(|| {
                format!(
                    "{example} did not record {name} on this machine. Rewrite the prose"
                )
            })?
        } else {
            let (number, unit) = number(recording, name, statistic)?;
            return Ok((units::quantity(number, unit), true));
        };
        Ok((text, false))
    }

    pub(super) fn ratio(
        &mut self,
        example: &str,
        above: &str,
        below: &str,
        bounds: &[&str],
    ) -> Result<String> {
        let mut side = |operand| {
            let (example, name) = owner(example, operand);
            Ok::<_, anyhow::Error>((self.recording(example)?, name))
        };
        Ok(measured(&units::ratio(ratio_of(side(above)?, side(below)?, bounds)?)))
    }
}

/// `OTHER:name` takes a number from another example's recording.
pub(super) fn owner<'a>(example: &'a str, operand: &'a str) -> (&'a str, &'a str) {
    operand.split_once(':').unwrap_or((example, operand))
}

/// Bounds say what the prose assumes.
pub(super) fn ratio_of(
    (upper, above): (&Recording, &str),
    (lower, below): (&Recording, &str),
    bounds: &[&str],
) -> Result<f64> {
    let (numerator, unit) = number(upper, above, &[])?;
    let (denominator, other_unit) = number(lower, below, &[])?;
    ensure!(
        unit == other_unit && denominator > 0.0,
        "{above} cannot be divided by {below}"
    );
    let ratio = numerator / denominator;
    let allowed = match bounds {
        [] => 0.0..f64::MAX,
        ["above", low] => low.parse()?..f64::MAX,
        ["below", high] => 0.0..high.parse()?,
        ["between", low, high] => low.parse()?..high.parse()?,
        _ => bail!("a ratio's bounds are `above X`, `below X` or `between X Y`"),
    };
    ensure!(
        allowed.contains(&ratio),
        "the prose assumes that {above} / {below} is {}, but it is {ratio:.3}. Rewrite the prose",
        bounds.join(" ")
    );
    Ok(ratio)
}

pub(super) fn measured(text: &str) -> String {
    format!("<span class=\"measured\">{}</span>", escape(text))
}

fn number(
    recording: &Recording,
    name: &str,
    statistic: &[&str],
) -> Result<(f64, Unit)> {
    ensure!(
        statistic.is_empty() || number_called(recording, name, statistic).is_some(),
        "{name} has no {:?}. See docs/maintaining/chapters.md",
        statistic.join(" ")
    );
    if let Some(never) =
        recording.values.iter().find(|value| value.name == format!("{name}_never"))
    {
        bail!(
            "the prose assumes a number for {name}, but the recording says {:?}. Rewrite the prose",
            never.label
        );
    }
    number_called(recording, name, statistic).ok_or_else(|| {
        let names = (recording.series.iter().map(|series| &series.name))
            .chain(recording.values.iter().map(|value| &value.name))
            .chain(recording.timelines.iter().map(|timeline| &timeline.name))
            .chain(recording.races.iter().map(|race| &race.name))
            .chain(recording.workload.sizes.keys());
        match recording.claims.iter().find(|claim| claim.verdict == Verdict::Skipped) {
            Some(skipped) => unknown("value", name, names).context(format!(
                "this machine skipped {} ({}), so the prose may need rewriting",
                skipped.id, skipped.evidence
            )),
            None => unknown("value", name, names),
        }
    })
}
