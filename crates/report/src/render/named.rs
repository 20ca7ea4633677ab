//! Finds a recorded number by the name that prose gives it. `docs/maintaining/chapters.md` lists the forms.

use crate::recording::{HOST_LANE, Recording, Series, Unit};

/// A name that ends in `*` means the fastest of the series that begin so, and one that
/// ends in `>` the last of them, which in a sweep is the largest that the machine allowed.
pub fn series_called<'a>(recording: &'a Recording, name: &str) -> Option<&'a Series> {
    let all = recording.series.iter();
    match (name.strip_suffix('>'), name.strip_suffix('*')) {
        (Some(prefix), _) => all.rev().find(|series| series.name.starts_with(prefix)),
        (_, Some(prefix)) => all
            .filter(|series| series.name.starts_with(prefix))
            .min_by(|a, b| a.median().total_cmp(&b.median())),
        _ => recording.series_named(name),
    }
}

pub fn number_called(
    recording: &Recording,
    name: &str,
    statistic: &[&str],
) -> Option<(f64, Unit)> {
    let size = |name: &str| recording.workload.sizes.get(name).map(|&size| size as f64);
    if let Some(series) = series_called(recording, name) {
        return Some(match statistic {
            [] => (series.median(), Unit::Nanoseconds),
            ["returned"] => (series.returned()?, Unit::Nanoseconds),
            ["bandwidth"] => (series.bandwidth()?, Unit::BytesPerSecond),
            ["bytes"] => (series.bytes? as f64, Unit::Bytes),
            ["per", count] => (series.median() / size(count)?, Unit::Nanoseconds),
            _ => return None,
        });
    }
    if let Some(timeline) = recording.timelines.iter().find(|one| one.name == name) {
        let lasting = |call: &str, on_host: bool| {
            let mut spans = timeline
                .spans
                .iter()
                .filter(|span| (span.lane == HOST_LANE) == on_host);
            spans.find(|span| span.call.contains(call)).map(|span| span.duration_ns())
        };
        let time = match statistic {
            [] => timeline.end_ns(),
            ["call", call] => lasting(call, true)?,
            ["work", call] => lasting(call, false)?,
            _ => return None,
        };
        return Some((time as f64, Unit::Nanoseconds));
    }
    let race = recording.races.iter().find(|race| race.name == name);
    let value = recording.values.iter().find(|value| value.name == name);
    match (race, statistic) {
        (Some(race), []) => Some((race.corrupted_trials() as f64, Unit::Count)),
        (Some(race), ["trials"]) => Some((race.wrong.len() as f64, Unit::Count)),
        (None, []) => value
            .map(|value| (value.value, value.unit))
            .or(size(name).map(|size| (size, Unit::Count))),
        _ => None,
    }
}
