//! A plotters drawing area that is filled from the top down, with text that wraps.
//! plotters itself clips long labels without a word.

use super::palette::Ink;
use crate::render::{printable, units, wrap};
use plotters::coord::Shift;
use plotters::coord::ranged1d::{Ranged, ValueFormatter};
use plotters::coord::types::RangedCoordf64;
use plotters::element::DashedPathElement;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

pub type Point = (i32, i32);

/// The height of a line of text.
pub const LINE: i32 = 19;

#[derive(Clone, Copy, PartialEq)]
pub enum Font {
    Title,
    Body,
    Strong,
    Small,
    Code,
}

impl Font {
    fn pixels(self) -> f64 {
        match self {
            Self::Title => 15.0,
            Self::Body | Self::Strong => 13.5,
            Self::Small | Self::Code => 12.0,
        }
    }

    fn style(self, ink: Ink) -> TextStyle<'static> {
        let family = match self {
            Self::Code => "Source Code Pro,Consolas,monospace",
            _ => "Open Sans,Arial,sans-serif",
        };
        let bold = matches!(self, Self::Title | Self::Strong);
        let weight = if bold { FontStyle::Bold } else { FontStyle::Normal };
        // plotters divides every font size by 1.24.
        FontDesc::new(family.into(), self.pixels() * 1.24, weight)
            .color(&ink.placeholder())
    }

    /// An upper estimate. Measuring real fonts would make figures differ by machine.
    pub fn width(self, text: &str) -> i32 {
        let ems = |character| match character {
            _ if self == Self::Code && character < '\u{2e80}' => 0.61,
            'i' | 'j' | 'l' | 'I' | '.' | ',' | ':' | ';' | '\'' | ' ' | '·' => 0.29,
            'f' | 'r' | 't' | '(' | ')' | '-' | '/' => 0.41,
            'm' | 'w' | 'M' | 'W' | '%' | '@' => 0.95,
            'A'..='Z' | '&' => 0.73,
            '\u{2014}'.. => 1.05,
            _ => 0.61,
        };
        let weight =
            if matches!(self, Self::Title | Self::Strong) { 1.08 } else { 1.0 };
        (text.chars().map(ems).sum::<f64>() * self.pixels() * weight).ceil() as i32
    }
}

pub struct Canvas<'a> {
    area: DrawingArea<SVGBackend<'a>, Shift>,
    pub width: i32,
    /// Where the next thing goes.
    pub y: i32,
    pub places: Vec<Place>,
}

/// Where a timeline lies, for a page that points at its bars: the x of time 0, the x of
/// its end, the y of its first lane, the distance between lanes, and the time from which
/// a stretch is left out, with its length.
pub type Place = [i64; 6];

pub struct Drawing {
    /// SVG, without a root.
    pub elements: String,
    pub height: i32,
    pub places: Vec<Place>,
}

pub fn draw(width: i32, content: impl FnOnce(&mut Canvas)) -> Drawing {
    let mut svg = String::new();
    let area =
        SVGBackend::with_string(&mut svg, (width as u32, 1 << 30)).into_drawing_area();
    let mut canvas = Canvas { area, width, y: 3, places: Vec::new() };
    content(&mut canvas);
    let (height, places) = (canvas.y + 2, std::mem::take(&mut canvas.places));
    drop(canvas);
    let elements =
        svg.split_once('\n').and_then(|(_, rest)| rest.rsplit_once("</svg>"));
    let elements = elements.map_or("", |(elements, _)| elements).to_owned();
    Drawing { elements, height, places }
}

fn drawn<E: std::fmt::Debug>(outcome: Result<(), E>) {
    outcome.expect("writing to a string cannot fail");
}

impl<'a> Canvas<'a> {
    pub fn rectangle(&self, from: Point, to: Point, ink: Ink, opacity: f64) {
        drawn(self.area.draw(&Rectangle::new(
            [from, to],
            ink.placeholder().mix(opacity).filled(),
        )));
    }

    pub fn line(&self, points: &[Point], ink: Ink, thickness: u32) {
        drawn(self.area.draw(&PathElement::new(
            points,
            ink.placeholder().stroke_width(thickness),
        )));
    }

    /// Dashes of `length` pixels, or a solid line for 0.
    pub fn dashes(&self, points: &[Point], length: u32, ink: Ink) {
        if length == 0 {
            return self.line(points, ink, 2);
        }
        let style = ink.placeholder().stroke_width(2);
        drawn(self.area.draw(&DashedPathElement::new(
            points.to_vec(),
            length,
            4,
            style,
        )));
    }

    /// A circle, a triangle or a square, so that colour never has to stand alone.
    pub fn marker(&self, (x, y): Point, shape: usize, ink: Ink) {
        let style = ink.placeholder().filled();
        drawn(match shape % 3 {
            0 => self.area.draw(&Circle::new((x, y), 3, style)),
            1 => self.area.draw(&TriangleMarker::new((x, y), 5, style)),
            _ => {
                self.area.draw(&Rectangle::new([(x - 3, y - 3), (x + 3, y + 3)], style))
            }
        });
    }

    /// One line, centred vertically on the point.
    pub fn text(&self, text: &str, at: Point, anchor: HPos, font: Font, ink: Ink) {
        let style = font.style(ink).pos(Pos::new(anchor, VPos::Center));
        drawn(self.area.draw_text(&printable(text), &style, at));
    }

    /// Centred on `x`, but moved in from either edge if it would cross it.
    pub fn centred(&self, text: &str, (x, y): Point, font: Font, ink: Ink) {
        let half = font.width(text) / 2 + 1;
        self.text(
            text,
            (x.min(self.width - half).max(half), y),
            HPos::Center,
            font,
            ink,
        );
    }

    pub fn paragraph(
        &mut self,
        text: &str,
        left: i32,
        right: i32,
        font: Font,
        ink: Ink,
    ) {
        for line in wrap(text, |line| font.width(line) <= right - left) {
            self.text(&line, (left, self.y + LINE / 2 + 1), HPos::Left, font, ink);
            self.y += if font == Font::Title { LINE + 2 } else { LINE };
        }
    }

    /// A label on the left, and its value on the right of the label's last line.
    pub fn labelled(&mut self, label: &str, font: Font, value: &str) {
        let room = self.width - Font::Strong.width(value) - 10;
        self.paragraph(label, 0, room, font, Ink::Text);
        self.text(
            value,
            (self.width - 1, self.y - LINE / 2),
            HPos::Right,
            Font::Strong,
            Ink::Text,
        );
    }

    pub fn note(&mut self, text: &str) {
        self.paragraph(text, 0, self.width, Font::Small, Ink::Muted);
    }

    /// Swatches with their names, on as many lines as they need.
    pub fn legend(&mut self, entries: &[(Ink, f64, &str)]) {
        let mut x = 0;
        for &(ink, opacity, name) in entries {
            let width = 16 + Font::Small.width(name);
            if x > 0 && x + width > self.width {
                (x, self.y) = (0, self.y + LINE);
            }
            self.rectangle((x, self.y + 4), (x + 11, self.y + 15), ink, opacity);
            self.text(name, (x + 16, self.y + 10), HPos::Left, Font::Small, Ink::Muted);
            x += width + 12;
        }
        self.y += LINE;
    }

    /// Has plotters draw a grid with its labels, and returns the place of any point on it.
    pub fn plot<X, Y>(
        &mut self,
        height: i32,
        across: Axis<X>,
        up: Axis<Y>,
    ) -> impl Fn(f64, f64) -> Point + use<'a, X, Y>
    where
        X: Ranged<ValueType = f64> + ValueFormatter<f64>,
        Y: Ranged<ValueType = f64> + ValueFormatter<f64>,
    {
        const TICKS_UP: usize = 7;
        let widths = up
            .range
            .key_points(TICKS_UP)
            .into_iter()
            .map(|tick| Font::Small.width(&(up.label)(tick)));
        let left = widths.max().unwrap_or(0) + 12;
        let area = self.area.clone().shrink((0, self.y), (self.width, height));
        let mut frame = ChartBuilder::on(&area);
        frame
            .margin_top(10)
            .margin_right(24)
            .y_label_area_size(left)
            .x_label_area_size(LINE + 8);
        let mut chart =
            frame.build_cartesian_2d(across.range, up.range).expect("it has room");
        drawn(
            (chart.configure_mesh())
                .x_labels(((self.width - left) / 64) as usize)
                .y_labels(TICKS_UP)
                .x_label_formatter(&|&tick| (across.label)(tick))
                .y_label_formatter(&|&tick| (up.label)(tick))
                .label_style(Font::Small.style(Ink::Muted))
                .max_light_lines(0)
                .light_line_style(TRANSPARENT)
                .bold_line_style(Ink::Grid.placeholder())
                .axis_style(Ink::Muted.placeholder())
                .draw(),
        );
        self.y += height;
        move |x, y| chart.backend_coord(&(x, y))
    }

    /// A ruler from 0 to `scale.end` nanoseconds.
    pub fn time_axis(&mut self, scale: &Scale) {
        let (divisor, unit) = units::time_unit(scale.end);
        self.line(&[(scale.from, self.y), (scale.to, self.y)], Ink::Muted, 1);
        for tick in scale.ticks(((scale.to - scale.from) / 66) as usize + 1) {
            let x = scale.at(tick);
            let label = match (tick / divisor * 1000.0).round() / 1000.0 {
                0.0 => "0".into(),
                number => format!("{number} {unit}"),
            };
            self.line(&[(x, self.y), (x, self.y + 4)], Ink::Muted, 1);
            self.centred(&label, (x, self.y + 14), Font::Small, Ink::Muted);
        }
        self.y += LINE + 8;
    }
}

pub struct Axis<R> {
    pub range: R,
    pub label: fn(f64) -> String,
}

/// A logarithmic range with a margin around all of `values`, which count as at least 1.
pub fn around(values: impl Iterator<Item = f64>, base: f64) -> LogCoord<f64> {
    let (least, most) = values.fold((f64::MAX, 1.0f64), |(least, most), value| {
        (least.min(value.max(1.0)), most.max(value))
    });
    (least.min(most) / 1.3..most * 1.3).log_scale().base(base).into()
}

/// Maps 0 to `end` onto the pixels `from` to `to`.
pub struct Scale {
    pub end: f64,
    pub from: i32,
    pub to: i32,
}

impl Scale {
    /// Just long enough for all of `values`.
    pub fn covering(values: impl IntoIterator<Item = f64>, from: i32, to: i32) -> Self {
        let end = values.into_iter().fold(0.0, f64::max);
        Self { end: if end > 0.0 { end } else { 1.0 }, from, to }
    }

    pub fn at(&self, value: f64) -> i32 {
        RangedCoordf64::from(0.0..self.end).map(&value, (self.from, self.to))
    }

    fn ticks(&self, at_most: usize) -> Vec<f64> {
        RangedCoordf64::from(0.0..self.end).key_points(at_most)
    }
}
