//! Figures, drawn with plotters. One recording or several side by side take the same path.

mod bars;
mod canvas;
mod lines;
mod palette;
mod scatter;
mod stall;
mod timeline;

use super::side::{Side, showing};
use super::table::Table;
use super::{escape, grouped};
use crate::recording::{Figure, FigureKind, Recording};
use canvas::{Canvas, Font};
use palette::Ink;

/// A figure is laid out afresh for phones. Scaled down, its text would be unreadable.
#[derive(Clone, Copy)]
pub enum Width {
    Wide = 720,
    Narrow = 336,
}

/// What one side contributes to a figure. A side that stands alone needs no tag.
struct Part<T> {
    tag: Option<String>,
    items: Vec<T>,
}

/// A file of its own: fixed colours, a background, and the machine's name.
pub(crate) fn standalone(recording: &Recording, figure: &Figure) -> String {
    const MARGIN: i32 = 16;
    let sides = [Side::reference(recording)];
    let drawing = canvas::draw(Width::Wide as i32, |canvas| {
        draw(canvas, &sides, figure);
        let (example, machine) = (&recording.example, recording.machine.name());
        canvas.note(&format!("{example} on {machine}.{}", sides[0].caveats()));
    });
    let (width, height) =
        (Width::Wide as i32 + 2 * MARGIN, drawing.height + 2 * MARGIN);
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
         viewBox=\"-{MARGIN} -{MARGIN} {width} {height}\" role=\"img\">\n\
         <title>{}</title>\n<desc>{}</desc>\n\
         <rect x=\"-{MARGIN}\" y=\"-{MARGIN}\" width=\"{width}\" height=\"{height}\" \
         fill=\"#FFFFFF\"/>\n{}</svg>\n",
        escape(&figure.title),
        escape(&alternative(&sides, figure)),
        palette::with_fixed_colours(&drawing.elements),
    )
}

/// For a page: on one line, and in the colours of the reader's theme.
pub fn inline(sides: &[Side], figure: &Figure, width: Width) -> String {
    on_page(width, &alternative(sides, figure), |canvas| draw(canvas, sides, figure))
}

/// Likewise, the two sides of a race. `overlap` is when both use the same bytes.
pub fn race(
    timeline: &crate::recording::Timeline,
    overlap: (u64, u64),
    width: Width,
) -> String {
    on_page(width, &timeline.label, |canvas| {
        timeline::draw_race(canvas, timeline, overlap)
    })
}

fn on_page(
    width: Width,
    alternative: &str,
    content: impl FnOnce(&mut Canvas),
) -> String {
    let class = if matches!(width, Width::Wide) { "wide" } else { "narrow" };
    let drawing = canvas::draw(width as i32, content);
    // Braces in a label could otherwise be taken for one of mdBook's directives.
    let body = palette::with_theme_colours(&drawing.elements)
        .replace('\n', "")
        .replace('{', "&#123;");
    let places = match drawing.places.is_empty() {
        true => String::new(),
        false => format!(" data-places=\"{:?}\"", drawing.places).replace(", ", ","),
    };
    format!(
        "<svg class=\"{class}\" viewBox=\"-2 0 {} {}\" role=\"img\" aria-label=\"{}\"{places}>\
         {body}</svg>",
        // Some letters, such as J, reach a little to the left of where they start.
        width as i32 + 2,
        drawing.height,
        escape(alternative),
    )
}

fn parts<'a, T>(
    sides: &[Side<'a>],
    figure: &Figure,
    items: impl Fn(&'a Recording, &Figure) -> Vec<T>,
) -> Vec<Part<T>> {
    let shown = showing(sides, figure);
    let part = |(side, own): &(Side<'a>, &Figure)| Part {
        tag: (shown.len() > 1).then(|| side.tag()),
        items: items(side.recording, own),
    };
    shown.iter().map(part).collect()
}

fn draw(canvas: &mut Canvas, sides: &[Side], figure: &Figure) {
    canvas.paragraph(&figure.title, 0, canvas.width, Font::Title, Ink::Text);
    canvas.y += 8;
    let series = || parts(sides, figure, Recording::series_in);
    match figure.kind {
        FigureKind::Times => bars::times(canvas, &series()),
        FigureKind::TimeBySize => lines::draw(canvas, &series(), lines::Measure::Time),
        FigureKind::BandwidthBySize => {
            lines::draw(canvas, &series(), lines::Measure::Bandwidth)
        }
        FigureKind::Values => {
            bars::values(canvas, &parts(sides, figure, Recording::values_in))
        }
        FigureKind::Races => {
            bars::races(canvas, &parts(sides, figure, Recording::races_in))
        }
        FigureKind::Timelines => timeline::draw(canvas, &timelines(sides, figure)),
        FigureKind::Predictions => {
            scatter::draw(canvas, &parts(sides, figure, Recording::predictions_in))
        }
    }
}

/// The timelines of a figure as they are drawn, from the top, each with its heading.
pub fn timelines<'a>(
    sides: &[Side<'a>],
    figure: &Figure,
) -> Vec<(String, &'a crate::recording::Timeline)> {
    let parts = parts(sides, figure, Recording::timelines_in);
    let rows = rows(&parts, |timeline| &timeline.name).into_iter().flatten();
    rows.map(|(tag, timeline)| (tagged(&timeline.label, tag), timeline)).collect()
}

/// The items of all parts, grouped by name, each with its part's tag.
fn rows<'p, 'a, T>(
    parts: &'p [Part<&'a T>],
    name: fn(&T) -> &String,
) -> Vec<Vec<(Option<&'p str>, &'a T)>> {
    let items = parts
        .iter()
        .flat_map(|part| part.items.iter().map(|&item| (part.tag.as_deref(), item)));
    grouped(items, |&(_, item)| name(item)).into_iter().map(|(_, row)| row).collect()
}

fn tagged(label: &str, tag: Option<&str>) -> String {
    tag.map_or(label.into(), |tag| format!("{label} · {tag}"))
}

/// The figure in words, for those who cannot see it.
fn alternative(sides: &[Side], figure: &Figure) -> String {
    let mut text = format!("{}.", figure.title);
    let shown = showing(sides, figure);
    for (side, own) in &shown {
        text.extend((shown.len() > 1).then(|| format!(" {}:", side.tag())));
        let table = Table::of_figure(side.recording, own);
        for row in &table.rows {
            let cells = row.iter().enumerate().filter(|(_, cell)| !cell.is_empty());
            let named = cells.map(|(column, cell)| match table.head.get(column) {
                Some(title) if column > 0 => format!("{title} {cell}"),
                _ => cell.clone(),
            });
            text += &format!(" {}.", named.collect::<Vec<_>>().join(", "));
        }
    }
    text
}
