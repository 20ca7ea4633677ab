//! What must be true of a recording beyond its shape, so that drawing one cannot fail.

use super::{Basis, FigureKind, HOST_LANE, Recording};
use std::collections::{HashMap, HashSet};

// Far above any real recording, and low enough that drawing one stays quick.
const MAX_RESULTS: usize = 5000;
const MAX_FIGURES: usize = 100;
const MAX_VIEWS: usize = 3;
const MAX_SPANS: usize = 50_000;

impl Recording {
    pub fn validate(&self) -> Result<(), String> {
        let results = self.series.len()
            + self.values.len()
            + self.claims.len()
            + self.outputs.len();
        let spans = self.timelines.iter().map(|one| one.spans.len() + one.lanes.len());
        for (count, limit, what) in [
            (results + self.races.len() + self.timelines.len(), MAX_RESULTS, "results"),
            (self.figures.len(), MAX_FIGURES, "figures"),
            (spans.sum(), MAX_SPANS, "spans"),
            (self.conditions.len(), MAX_FIGURES, "conditions"),
        ] {
            require(
                count <= limit,
                &self.example,
                &format!("has over {limit} {what}"),
            )?;
        }
        require_identifiers([&self.example])?;
        require_identifiers(self.figures.iter().map(|figure| &figure.id))?;
        require_identifiers(self.claims.iter().map(|claim| &claim.id))?;
        require_distinct(self.series.iter().map(|series| &series.name))?;
        require_distinct(self.values.iter().map(|value| &value.name))?;
        require_distinct(self.timelines.iter().map(|timeline| &timeline.name))?;
        require_distinct(self.races.iter().map(|race| &race.name))?;
        // Only the day is shown, and tools that re-save JSON may respell the time.
        let midnight = format!("{}T00:00:00Z", self.day());
        require(
            humantime::parse_rfc3339(&midnight).is_ok(),
            "date",
            "does not begin with YYYY-MM-DD",
        )?;
        require(results > 0, &self.example, "holds no result")?;

        for series in &self.series {
            let (samples, returned) =
                (series.samples_ns.len(), series.returned_ns.len());
            require(samples > 0, &series.name, "has no samples")?;
            require([0, samples].contains(&returned), &series.name, "lacks samples")?;
        }
        for value in &self.values {
            require(
                (0.0..1e30).contains(&value.value),
                &value.name,
                "is out of range",
            )?;
        }
        for race in &self.races {
            require(!race.wrong.is_empty(), &race.name, "has no trials")?;
        }
        for timeline in &self.timelines {
            let name = &timeline.name;
            let starts = timeline.host_spans().map(|span| span.start_ns);
            require(starts.is_sorted(), name, "has host calls out of order")?;
            require(
                timeline.lanes.iter().any(|lane| lane == HOST_LANE),
                name,
                "has no host",
            )?;
            let lanes: HashSet<&String> = timeline.lanes.iter().collect();
            for span in &timeline.spans {
                require(span.start_ns <= span.end_ns, name, "has a reversed span")?;
                require(lanes.contains(&span.lane), name, "lacks a lane")?;
            }
        }
        for claim in &self.claims {
            let linked = claim.source.as_ref().map(|url| url.starts_with("https://"));
            let fine = linked.unwrap_or(claim.basis == Basis::Observed);
            require(fine, &claim.id, "needs an https link to its guarantee")?;
        }
        // Or a hundred figures of the same results would be a hundred times the work.
        for (results, views) in
            self.figures.iter().fold(HashMap::new(), |mut all, figure| {
                *all.entry(figure.of.as_ref().unwrap_or(&figure.id)).or_insert(0) += 1;
                all
            })
        {
            require(
                views <= MAX_VIEWS,
                results,
                &format!("is shown in over {MAX_VIEWS} figures"),
            )?;
        }
        for figure in &self.figures {
            let members = match figure.kind {
                FigureKind::Times => self.series_in(figure).len(),
                FigureKind::TimeBySize | FigureKind::BandwidthBySize => {
                    let series = self.series_in(figure);
                    let sized = series.iter().all(|series| series.bytes > Some(0));
                    require(sized, &figure.id, "has a series without a size")?;
                    series.len()
                }
                FigureKind::Values => self.values_in(figure).len(),
                FigureKind::Timelines => self.timelines_in(figure).len(),
                FigureKind::Races => self.races_in(figure).len(),
                FigureKind::Predictions => self.predictions_in(figure).len(),
            };
            require(members > 0, &figure.id, "is a figure with nothing to show")?;
        }
        Ok(())
    }
}

fn require(condition: bool, subject: &str, complaint: &str) -> Result<(), String> {
    if condition { Ok(()) } else { Err(format!("{subject:?} {complaint}")) }
}

fn require_distinct<'a>(
    names: impl IntoIterator<Item = &'a String>,
) -> Result<(), String> {
    let mut seen = HashSet::new();
    names
        .into_iter()
        .try_for_each(|name| require(seen.insert(name), name, "appears twice"))
}

/// These names become parts of file names and of HTML ids.
fn require_identifiers<'a>(
    names: impl IntoIterator<Item = &'a String> + Clone,
) -> Result<(), String> {
    for name in names.clone() {
        let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        require(
            plain && !name.is_empty(),
            name,
            "may hold only letters, digits and _",
        )?;
    }
    require_distinct(names)
}
