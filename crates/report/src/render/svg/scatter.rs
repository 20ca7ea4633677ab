//! A model's predictions against what was measured.

use super::Part;
use super::canvas::{Axis, Canvas, Font, LINE, Point, around};
use super::palette::Ink;
use crate::recording::{Prediction, Role};
use crate::render::units;
use plotters::coord::ranged1d::Ranged;
use plotters::coord::types::RangedCoordf64;
use plotters::style::text_anchor::HPos;
use std::ops::Range;

const HEIGHT: i32 = 336;
/// Times that differ by less than this factor get plain axes: a logarithmic one may have no tick.
const WIDE: f64 = 100.0;

pub(super) fn draw(canvas: &mut Canvas, parts: &[Part<Prediction>]) {
    let inks =
        [Ink::Of(Role::Host), Ink::Wrong, Ink::Of(Role::Kernel)].into_iter().cycle();
    for ((shape, part), ink) in parts.iter().enumerate().zip(inks.clone()) {
        let [median, most] = [0.5, 0.9].map(|at| Prediction::error_at(&part.items, at));
        let text = format!(
            "{}{} programs. Half are within {}, and nine in ten within {}.",
            part.tag.as_ref().map_or(String::new(), |tag| format!("{tag}: ")),
            part.items.len(),
            units::percent(median),
            units::percent(most),
        );
        canvas.marker((6, canvas.y + LINE / 2 + 1), shape, ink);
        canvas.paragraph(&text, 18, canvas.width, Font::Body, Ink::Text);
    }
    canvas.y += 6;
    canvas.note("Predicted time");
    let times = parts
        .iter()
        .flat_map(|part| &part.items)
        .flat_map(|point| [point.predicted_ns, point.measured_ns]);
    let least = times.clone().fold(f64::MAX, f64::min);
    let most = times.clone().fold(1.0, f64::max);
    let label = units::round_time;
    // Plain axes have room for a closer band.
    let (place, Range { start, end }, band): (Box<dyn Fn(f64, f64) -> Point>, _, _) =
        if most < WIDE * least {
            let span = 0.0..1.05 * most;
            let axis = || Axis { range: RangedCoordf64::from(span.clone()), label };
            (Box::new(canvas.plot(HEIGHT, axis(), axis())), span, 0.15)
        } else {
            let axis = || Axis { range: around(times.clone(), 10.0), label };
            (Box::new(canvas.plot(HEIGHT, axis(), axis())), axis().range.range(), 0.25)
        };
    canvas.line(&[place(start, start), place(end, end)], Ink::Muted, 1);
    let (over, under) = (1.0 + band, 1.0 - band);
    canvas.line(&[place(start, start * over), place(end / over, end)], Ink::Grid, 2);
    canvas.line(&[place(start / under, start), place(end, end * under)], Ink::Grid, 2);
    for ((shape, part), ink) in parts.iter().enumerate().zip(inks) {
        for point in &part.items {
            canvas.marker(
                place(point.measured_ns.max(1.0), point.predicted_ns.max(1.0)),
                shape,
                ink,
            );
        }
    }
    let corner = (canvas.width - 1, canvas.y + LINE / 2);
    canvas.text("Measured time", corner, HPos::Right, Font::Small, Ink::Muted);
    canvas.y += LINE + 4;
    canvas.note(&format!(
        "On the thin line the two are equal. Between the pale ones, a prediction is within {:.0}%.",
        100.0 * band
    ));
}
