//! Reads a recording's outputs, and adds results to it.

use inflight_check::Report;
use inflight_report::recording::{
    Claim, Figure, FigureKind, Finding, Recording, Role, Unit, Value,
};

/// Those whose names begin with `group/`, by the rest of their names.
pub fn outputs<'a>(
    raw: &'a Recording,
    group: &'a str,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    raw.outputs.iter().filter_map(move |(name, text)| {
        Some((name.strip_prefix(group)?.strip_prefix('/')?, &**text))
    })
}

/// Each such output is a `races.json`.
pub fn reports<'a>(
    raw: &'a Recording,
    group: &'a str,
) -> Result<Vec<(&'a str, Report)>, String> {
    let parse = |(name, json)| {
        Ok((
            name,
            Report::parse(json).map_err(|error| format!("{group}/{name}: {error}"))?,
        ))
    };
    outputs(raw, group).map(parse).collect()
}

pub fn figure(id: &str, title: &str, kind: FigureKind) -> Figure {
    Figure { id: id.into(), title: title.into(), kind, of: None }
}

pub fn time(name: String, label: String, role: Role, value: f64) -> Value {
    Value { name, label, role, value, unit: Unit::Nanoseconds }
}

pub fn count(name: impl Into<String>, label: &str, value: usize) -> Value {
    Value {
        unit: Unit::Count,
        ..time(name.into(), label.into(), Role::Host, value as f64)
    }
}

/// How many of the cases came out right.
pub fn met(outcomes: &[(String, bool)]) -> usize {
    outcomes.iter().filter(|(_, is_right)| *is_right).count()
}

/// That at least so many in a hundred of the cases came out right.
pub fn score(id: &str, outcomes: &[(String, bool)], percent: usize) -> Claim {
    let wrong = Vec::from_iter(
        outcomes.iter().filter(|(_, is_right)| !is_right).map(|(name, _)| &**name),
    );
    let (right, all) = (outcomes.len() - wrong.len(), outcomes.len());
    let named = if wrong.is_empty() {
        String::new()
    } else {
        format!(". Not: {}", wrong.join(", "))
    };
    Claim::observed(
        id,
        Finding::exact(
            all > 0 && 100 * right >= percent * all,
            format!("{right} of {all}{named}"),
        ),
    )
}
