//! The memory in which a patched launch marks its bytes, laid out as `kernels/patches.cu` has it.

use inflight_races::{Extent, Marks, Touch, Use};
use std::ops::Range;

const HEADER_WORDS: usize = 4;
const SPAN_WORDS: usize = 16;
const FLAGS: usize = 2;
const USES_BARRIER: u64 = 1;
const IS_FULL: u64 = 2;
const SPARE_SPANS: usize = 32;
const SPARE: Span = Span { start: 0, bytes: 1 << 21, shift: 9 };
/// Granules in a span. With the most, a buffer of 4 MiB is exact to the float.
const MOST_GRANULES: usize = 1 << 20;
const FEWEST_GRANULES: usize = 1 << 8;

#[derive(Clone, Copy)]
struct Span {
    start: usize,
    bytes: usize,
    shift: u32,
}

impl Span {
    /// Of one use's marks.
    fn words(self) -> usize {
        ((self.bytes - 1) >> self.shift) / 64 + 1
    }
}

pub struct Layout {
    spans: Vec<Span>,
    given: usize,
}

/// Of one span.
pub struct Seen {
    pub start: usize,
    pub touches: Vec<Touch>,
    /// A warp's threads count once for what they read together.
    pub bytes_read: usize,
}

pub struct Reading {
    pub given: Vec<Seen>,
    /// What lay outside them, and whether there was more than that.
    pub others: Vec<Touch>,
    pub is_full: bool,
    pub uses_barrier: bool,
}

impl Layout {
    /// The spans are sorted, and two that overlap are the same. The marks take about `room` bytes at most.
    pub fn new(mut given: Vec<Range<usize>>, has_spare: bool, room: usize) -> Self {
        given.dedup();
        given.retain(|span| !span.is_empty());
        let granules = (8 * room / Use::ALL.len() / given.len().max(1))
            .clamp(FEWEST_GRANULES, MOST_GRANULES);
        let span = |bytes: &Range<usize>| {
            let shift = bytes.len().div_ceil(granules).next_power_of_two().ilog2();
            Span { start: bytes.start, bytes: bytes.len(), shift }
        };
        let spare = std::iter::repeat_n(SPARE, if has_spare { SPARE_SPANS } else { 0 });
        Self {
            spans: given.iter().map(span).chain(spare).collect(),
            given: given.len(),
        }
    }

    /// Each span, with the places of its own words and of its marks.
    fn places(&self) -> impl Iterator<Item = (Span, usize, usize)> {
        let first_marks = HEADER_WORDS + SPAN_WORDS * self.spans.len();
        self.spans.iter().enumerate().scan(first_marks, |next, (at, &span)| {
            let marks = std::mem::replace(next, *next + Use::ALL.len() * span.words());
            Some((span, HEADER_WORDS + SPAN_WORDS * at, marks))
        })
    }

    pub fn words(&self) -> usize {
        HEADER_WORDS
            + self
                .spans
                .iter()
                .map(|span| SPAN_WORDS + Use::ALL.len() * span.words())
                .sum::<usize>()
    }

    /// What the kernel copies into its record.
    pub fn write(&self, plan: &mut [u64]) {
        plan[..2].copy_from_slice(
            &[self.given, self.spans.len() - self.given].map(|count| count as u64),
        );
        for (Span { start, bytes, shift }, own, marks) in self.places() {
            plan[own..own + 4].copy_from_slice(
                &[start, bytes, shift as usize, marks].map(|word| word as u64),
            );
        }
    }

    pub fn read(&self, record: &[u64]) -> Reading {
        let mut all = self.places().map(|(span, own, marks)| {
            let (start, shift) = (
                if span.start == 0 { record[own] as usize } else { span.start },
                span.shift,
            );
            let touch = |how: Use| {
                let [first, end, total, edges] = std::array::from_fn(|at| {
                    record[own + 4 + 4 * how as usize + at] as usize
                });
                let hull = Some(!first..end)
                    .filter(|hull| !hull.is_empty() && hull.end <= span.bytes)?;
                let words = record[marks + how as usize * span.words()..]
                    [..span.words()]
                    .iter()
                    .copied();
                let words = words.enumerate().filter(|word| word.1 != 0).collect();
                let marks = Marks {
                    start,
                    shift,
                    words,
                    hull: start + hull.start..start + hull.end,
                    is_exact: false,
                };
                // If the accesses add up to just what is marked, they left no gap, short of repeating exactly as many bytes.
                let is_exact =
                    edges % (1 << shift) == 0 || total == marks.marked_bytes();
                Some(Touch { how, extent: Extent::from(Marks { is_exact, ..marks }) })
            };
            Seen {
                start,
                touches: Use::ALL.into_iter().filter_map(touch).collect(),
                bytes_read: record[own + 6] as usize,
            }
        });
        Reading {
            given: all.by_ref().take(self.given).collect(),
            others: all.flat_map(|seen| seen.touches).collect(),
            is_full: record[FLAGS] & IS_FULL != 0,
            uses_barrier: record[FLAGS] & USES_BARRIER != 0,
        }
    }
}
