//! A stall only keeps a stream busy. So it is drawn pale, and most of its length is left out.

use super::canvas::{Canvas, Font, LINE, Scale};
use super::palette::Ink;
use crate::recording::{Span, Timeline};
use crate::render::units;

pub const PALE: f64 = 0.22;

pub fn is_stall(span: &Span) -> bool {
    span.call.starts_with("kernels::stall(")
        || span.call.starts_with("torch.cuda._sleep(")
}

/// A stretch in which no span of a figure begins or ends. It may have no length.
#[derive(Default)]
pub struct Cut {
    pub at_ns: u64,
    pub ns: u64,
}

impl Cut {
    pub fn of<'a>(timelines: impl Iterator<Item = &'a Timeline>) -> Self {
        let spans = Vec::from_iter(timelines.flat_map(|one| &one.spans));
        let mut ends =
            Vec::from_iter(spans.iter().flat_map(|span| [span.start_ns, span.end_ns]));
        ends.sort_unstable();
        let Some(&[from, to]) = ends.windows(2).max_by_key(|pair| pair[1] - pair[0])
        else {
            return Self::default();
        };
        let (gap, rest) = (to - from, ends[ends.len() - 1] - (to - from));
        if gap <= rest
            || !spans.iter().any(|span| {
                is_stall(span) && span.start_ns <= from && span.end_ns >= to
            })
        {
            return Self::default();
        }
        // What is kept of it still looks long.
        Self { at_ns: from + rest / 4, ns: gap - rest / 2 }
    }

    pub fn drawn(&self, ns: u64) -> u64 {
        if ns > self.at_ns { ns - self.ns } else { ns }
    }

    pub fn apply(&self, timeline: &Timeline) -> Timeline {
        let mut shorter = timeline.clone();
        for span in &mut shorter.spans {
            (span.start_ns, span.end_ns) =
                (self.drawn(span.start_ns), self.drawn(span.end_ns));
        }
        shorter
    }

    /// A zigzag through the lanes that were drawn from `top`.
    pub fn mark(&self, canvas: &Canvas, scale: &Scale, top: i32) {
        let x = scale.at(self.at_ns as f64);
        let zigzag = (top - 2..=canvas.y).step_by(5).zip([-3, 3].into_iter().cycle());
        if self.ns > 0 {
            canvas.line(
                &Vec::from_iter(zigzag.map(|(y, across)| (x + across, y))),
                Ink::Muted,
                1,
            );
        }
    }

    pub fn axis(&self, canvas: &mut Canvas, scale: &Scale) {
        if self.ns == 0 {
            return canvas.time_axis(scale);
        }
        let words = format!("{} left out", units::time(self.ns as f64));
        canvas.centred(
            &words,
            (scale.at(self.at_ns as f64), canvas.y),
            Font::Small,
            Ink::Muted,
        );
        canvas.y += LINE;
    }
}

#[test]
fn only_the_quiet_middle_of_a_stall_is_cut() {
    use crate::recording::Role;
    let cut = |call: &str| {
        let span = |call: &str, start_ns, end_ns| Span {
            lane: "a".into(),
            call: call.into(),
            number: None,
            role: Role::Kernel,
            start_ns,
            end_ns,
        };
        let spans =
            vec![span("copy", 0, 40), span(call, 10, 5000), span("cube", 5000, 5060)];
        let cut = Cut::of(
            [&Timeline {
                name: String::new(),
                label: String::new(),
                lanes: Vec::new(),
                spans,
            }]
            .into_iter(),
        );
        [40, 5000, 5060].map(|ns| cut.drawn(ns))
    };
    assert_eq!(cut("kernels::stall(a, STALL)"), [40, 90, 150]);
    assert_eq!(cut("kernels::train(a)"), [40, 5000, 5060]);
}
