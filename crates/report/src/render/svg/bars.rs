//! Horizontal bars, each under its own label, so that no label competes for width.

use super::canvas::{Canvas, Font, Scale};
use super::palette::Ink;
use super::{Part, rows};
use crate::recording::{Race, Role, Series, Unit, Value};
use crate::render::units;

const THICKNESS: i32 = 16;
/// Of each bar in a group that compares machines.
const PAIRED_THICKNESS: i32 = 10;
const PALE: f64 = 0.3;

/// Where a bar goes.
#[derive(Clone, Copy)]
struct Track {
    top: i32,
    bottom: i32,
}

pub(super) fn times(canvas: &mut Canvas, parts: &[Part<&Series>]) {
    let all = || parts.iter().flat_map(|part| &part.items);
    let scale = Scale::covering(all().map(|s| s.spread().1), 0, canvas.width - 2);
    // Behind a stall all the work ends together, and only the time in the call is the point.
    let is_about_calls = all().any(|one| one.returned().is_some())
        && all().all(|one| one.median() > scale.end / 2.0);
    for row in rows(parts, |series| &series.name) {
        for (index, &(tag, series)) in row.iter().enumerate() {
            let (median, ink) = (series.median(), Ink::Of(series.role));
            let returned =
                series.returned().map_or(median, |returned| returned.min(median));
            let mut value = units::time(median);
            if returned < median / 2.0 {
                value = match is_about_calls {
                    true => format!("returns in {}", units::time(returned)),
                    false => format!("{} of {value}", units::time(returned)),
                };
            }
            // On a phone the label needs the room.
            if let Some(rate) = series
                .bandwidth()
                .filter(|&rate| rate > 0.0 && canvas.width > 500 && !is_about_calls)
            {
                value += &format!(" · {}", units::bandwidth(rate));
            }
            let labels = [&*row[0].1.label, &series.label];
            let track = track(canvas, labels, (index, tag), &value);
            bar(canvas, &scale, track, returned, ink);
            let middle = track.top.midpoint(track.bottom);
            if returned < median && !is_about_calls {
                canvas.rectangle(
                    (scale.at(returned), track.top),
                    (scale.at(median), track.bottom),
                    ink,
                    PALE,
                );
            } else if returned < median {
                canvas.dashes(
                    &[(scale.at(returned), middle), (scale.at(median), middle)],
                    2,
                    Ink::Of(Role::Waiting),
                );
            }

            let (low, high) = series.spread();
            let (low, high) = (scale.at(low), scale.at(high));
            canvas.line(&[(low, middle), (high, middle)], Ink::Text, 1);
            for x in [low, high] {
                canvas.line(&[(x, middle - 4), (x, middle + 4)], Ink::Text, 1);
            }
        }
    }
    canvas.y += if parts.len() > 1 { 6 } else { 0 };
    canvas.time_axis(&scale);
    let mut key = String::from("Bar: median. Whisker: 10th to 90th percentile.");
    if !is_about_calls && all().any(|series| series.returned().is_some()) {
        key += " Solid, and the first of two times: until the calls returned. Pale: until the work was done.";
    } else if is_about_calls {
        key = "Bar: the time for which the host was held. Dots: until the work was done, with its 10th to 90th percentile.".into();
    }
    canvas.note(&key);
}

pub(super) fn values(canvas: &mut Canvas, parts: &[Part<&Value>]) {
    let all = || parts.iter().flat_map(|part| &part.items);
    let whole = all().any(|value| value.unit == Unit::Fraction).then_some(1.0);
    let ends = all().map(|value| value.value).chain(whole);
    let scale = Scale::covering(ends, 0, canvas.width - 2);
    for row in rows(parts, |value| &value.name) {
        for (index, &(tag, value)) in row.iter().enumerate() {
            let text = units::quantity(value.value, value.unit);
            let labels = [&*row[0].1.label, &value.label];
            let track = track(canvas, labels, (index, tag), &text);
            bar(canvas, &scale, track, value.value, Ink::Of(value.role));
        }
    }
}

pub(super) fn races(canvas: &mut Canvas, parts: &[Part<&Race>]) {
    for row in rows(parts, |race| &race.name) {
        for (index, &(tag, race)) in row.iter().enumerate() {
            let (corrupted, trials) = (race.corrupted_trials(), race.wrong.len());
            let scale = Scale::covering([trials as f64], 0, canvas.width - 2);
            let text = format!("{corrupted} of {trials} wrong");
            let labels = [&*row[0].1.label, &race.label];
            let track = track(canvas, labels, (index, tag), &text);
            bar(canvas, &scale, track, corrupted as f64, Ink::Wrong);
        }
    }
    canvas.note("A trial is wrong if any of its elements is.");
}

/// Labels a bar and makes room for it. Tagged bars share their group's heading.
fn track(
    canvas: &mut Canvas,
    [heading, label]: [&str; 2],
    (index, tag): (usize, Option<&str>),
    value: &str,
) -> Track {
    let (thickness, gap) = match tag {
        None => {
            canvas.labelled(label, Font::Body, value);
            (THICKNESS, 8)
        }
        Some(tag) => {
            if index == 0 {
                canvas.y += 6;
                canvas.paragraph(heading, 0, canvas.width, Font::Strong, Ink::Text);
            }
            let own =
                if label == heading { tag.into() } else { format!("{tag}: {label}") };
            canvas.labelled(&own, Font::Small, value);
            (PAIRED_THICKNESS, 2)
        }
    };
    let top = canvas.y + 2;
    canvas.y = top + thickness + gap;
    Track { top, bottom: top + thickness }
}

fn bar(canvas: &Canvas, scale: &Scale, track: Track, value: f64, ink: Ink) {
    let start = (scale.from, track.top);
    canvas.rectangle(start, (scale.to, track.bottom), Ink::Grid, 0.3);
    if value > 0.0 {
        canvas.rectangle(start, (scale.at(value).max(2), track.bottom), ink, 1.0);
    }
}
