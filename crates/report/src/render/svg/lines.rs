//! Time or bandwidth against size, with size on a logarithmic axis.

use super::canvas::{Axis, Canvas, Font, LINE, Point, around};
use super::palette::Ink;
use super::{Part, tagged};
use crate::recording::Series;
use crate::render::{grouped, units};
use plotters::coord::types::RangedCoordf64;

const HEIGHT: i32 = 276;

#[derive(Clone, Copy, PartialEq)]
pub enum Measure {
    Time,
    Bandwidth,
}

fn bytes(series: &Series) -> f64 {
    series.bytes.unwrap_or(1) as f64
}

struct Line<'a> {
    label: String,
    /// Which of its side's lines it is, and the length of that side's dashes.
    shape: usize,
    dash: u32,
    points: Vec<&'a Series>,
}

pub(super) fn draw(canvas: &mut Canvas, parts: &[Part<&Series>], measure: Measure) {
    let mut lines = Vec::new();
    for (part, dash) in parts.iter().zip([0, 7, 2].into_iter().cycle()) {
        let by_label = grouped(part.items.iter().copied(), |series| &series.label);
        for (shape, (label, points)) in by_label.into_iter().enumerate() {
            lines.push(Line {
                label: tagged(label, part.tag.as_deref()),
                shape,
                dash,
                points,
            });
        }
    }
    let series: Vec<&Series> =
        parts.iter().flat_map(|part| part.items.clone()).collect();
    legend(canvas, &lines, measure);
    let level = move |series: &Series, nanoseconds: f64| match measure {
        Measure::Time => nanoseconds.max(1.0),
        Measure::Bandwidth => bytes(series) / nanoseconds.max(1.0),
    };
    let levels = series
        .iter()
        .flat_map(|one| [level(one, one.spread().0), level(one, one.spread().1)]);
    let sizes = Axis {
        range: around(series.iter().map(|one| bytes(one)), 4.0),
        label: |size: f64| units::size(size.round()),
    };
    let place: Box<dyn Fn(f64, f64) -> Point> = match measure {
        Measure::Time => Box::new(canvas.plot(
            HEIGHT,
            sizes,
            Axis { range: around(levels, 10.0), label: units::round_time },
        )),
        Measure::Bandwidth => {
            let range = RangedCoordf64::from(0.0..levels.fold(1e-3, f64::max));
            Box::new(canvas.plot(
                HEIGHT,
                sizes,
                Axis {
                    range,
                    label: |rate| format!("{} GB/s", (rate * 1e3).round() / 1e3),
                },
            ))
        }
    };

    for &Line { shape, dash, points: ref line, .. } in &lines {
        let ink = Ink::Of(line[0].role);
        let point = |series: &Series, nanoseconds| {
            place(bytes(series), level(series, nanoseconds))
        };
        let medians: Vec<_> =
            line.iter().map(|series| point(series, series.median())).collect();
        canvas.dashes(&medians, dash, ink);
        for (series, median) in line.iter().zip(medians) {
            let (low, high) = series.spread();
            canvas.line(&[point(series, low), point(series, high)], ink, 1);
            canvas.marker(median, shape, ink);
        }
    }
    canvas.note("Point: median. Upright line: 10th to 90th percentile.");
}

/// Above the plot, where it can cover no data. It gives each line's telling value.
fn legend(canvas: &mut Canvas, lines: &[Line], measure: Measure) {
    for Line { label, shape, dash, points } in lines {
        let (first, last) = (points[0], points[points.len() - 1]);
        let at = |value, series| format!("{value} at {}", units::size(bytes(series)));
        let values = match measure {
            Measure::Time => {
                [first, last].map(|end| at(units::time(end.median()), end)).join(", ")
            }
            Measure::Bandwidth => {
                at(units::bandwidth(last.bandwidth().unwrap_or(0.0)), last)
            }
        };
        let (ink, middle) = (Ink::Of(first.role), canvas.y + LINE / 2 + 1);
        canvas.dashes(&[(0, middle), (40, middle)], *dash, ink);
        canvas.marker((20, middle), *shape, ink);
        canvas.paragraph(
            &format!("{label}: {values}"),
            46,
            canvas.width,
            Font::Body,
            Ink::Text,
        );
    }
}
