//! Colours. plotters draws in placeholders, which become either CSS variables or fixed
//! colours. The host's work is ochre, copies are blue, kernels green and hazards red. Two of
//! one hue differ in lightness.

use crate::recording::Role;
use plotters::style::RGBColor;

#[derive(Clone, Copy, PartialEq)]
pub enum Ink {
    Text,
    Muted,
    Grid,
    Wrong,
    Of(Role),
}

/// Each ink's variable in `results.css`, and its colour on white.
const INKS: [(Ink, &str, &str); 10] = [
    (Ink::Text, "ink", "#1B1F23"),
    (Ink::Muted, "muted", "#555D66"),
    (Ink::Grid, "grid", "#D5D9DE"),
    (Ink::Wrong, "wrong", "#C81E4A"),
    (Ink::Of(Role::Pageable), "pageable", "#3F9BDC"),
    (Ink::Of(Role::Pinned), "pinned", "#14559C"),
    (Ink::Of(Role::Pinning), "pinning", "#D9A441"),
    (Ink::Of(Role::Kernel), "kernel", "#12906A"),
    (Ink::Of(Role::Waiting), "waiting", "#A9AFB6"),
    (Ink::Of(Role::Host), "host", "#94641A"),
];

impl Ink {
    pub fn placeholder(self) -> RGBColor {
        let index = INKS.iter().position(|(ink, ..)| *ink == self);
        RGBColor(1, 2, index.expect("every ink is listed") as u8)
    }
}

pub fn with_fixed_colours(svg: &str) -> String {
    recolour(svg, |_, colour| colour.into())
}

pub fn with_theme_colours(svg: &str) -> String {
    recolour(svg, |variable, _| format!("var(--{variable})"))
}

/// plotters escapes quotes in text, so only attributes can match.
fn recolour(svg: &str, colour: fn(&str, &str) -> String) -> String {
    let svg = svg.replace(" opacity=\"1\"", "").replace(" stroke=\"none\"", "");
    INKS.iter().enumerate().fold(svg, |svg, (index, (_, variable, fixed))| {
        svg.replace(
            &format!("\"#0102{index:02X}\""),
            &format!("\"{}\"", colour(variable, fixed)),
        )
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn files_and_light_pages_share_their_colours() {
        let css = include_str!("../results.css").to_uppercase();
        for (_, variable, colour) in super::INKS {
            let declaration = format!("--{variable}: {colour};").to_uppercase();
            assert!(css.contains(&declaration), "results.css lacks {declaration}");
        }
    }
}
