//! The bytes of a buffer, or of a strided view into one.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Dimension {
    stride: usize,
    count: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Region {
    start: usize,
    end: usize,
    /// The bytes that lie next to each other.
    run: usize,
    /// How that run is repeated, with the widest stride last.
    repeats: Vec<Dimension>,
}

impl Region {
    pub fn new(start: usize, bytes: usize) -> Self {
        let end = start.saturating_add(bytes);
        Self { start, end, run: end - start, repeats: Vec::new() }
    }

    /// One byte.
    pub fn at(address: usize) -> Self {
        Self::new(address, 1)
    }

    /// Each dimension is a count and a stride in bytes. `None` if it leaves the address space.
    pub fn strided(
        mut start: usize,
        element: usize,
        dimensions: impl IntoIterator<Item = (usize, isize)>,
    ) -> Option<Self> {
        let (mut repeats, mut span) = (Vec::new(), element);
        for (count, stride) in dimensions {
            let Some(steps) = count.checked_sub(1) else {
                return Some(Self::new(start, 0));
            };
            let reach = steps.checked_mul(stride.unsigned_abs())?;
            start = start.checked_sub(if stride < 0 { reach } else { 0 })?;
            span = span.checked_add(reach)?;
            if reach > 0 {
                repeats.push(Dimension { stride: stride.unsigned_abs(), count });
            }
        }
        repeats.sort_unstable();
        let mut run = element;
        repeats.retain(|&Dimension { stride, count }| {
            let has_gaps = stride > run;
            run += if has_gaps { 0 } else { (count - 1) * stride };
            has_gaps
        });
        Some(Self { start, end: start.checked_add(span)?, run, repeats })
    }

    /// From its first byte to its last, with any gaps.
    pub fn bounds(&self) -> Range<usize> {
        self.start..self.end
    }

    pub fn is_empty(&self) -> bool {
        self.run == 0
    }

    pub fn is_contiguous(&self) -> bool {
        self.repeats.is_empty()
    }

    /// The distance wraps, so it may be backwards.
    pub(crate) fn moved(&self, distance: usize) -> Self {
        let [start, end] = [self.start, self.end].map(|at| at.wrapping_add(distance));
        Self { start, end, ..self.clone() }
    }

    /// It may say no for a strided region that does.
    pub fn covers(&self, other: &Self) -> bool {
        self == other
            || self.is_contiguous()
                && self.start <= other.start
                && other.end <= self.end
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        !self.is_empty() && !other.is_empty() && meet(self.part(), other.part())
    }

    fn part(&self) -> Part<'_> {
        Part { start: self.start, end: self.end, repeats: &self.repeats }
    }
}

#[derive(Clone, Copy)]
struct Part<'a> {
    start: usize,
    end: usize,
    repeats: &'a [Dimension],
}

impl<'a> Part<'a> {
    /// The rows of its widest dimension that lie within the bounds of `other`, up to row `limit`.
    fn rows_near(
        self,
        other: Part,
        limit: usize,
    ) -> impl ExactSizeIterator<Item = Self> + use<'a> {
        let (&Dimension { stride, count }, repeats) =
            self.repeats.split_last().expect("it has rows");
        let length = self.end - self.start - (count - 1) * stride;
        let first =
            (other.start + 1).saturating_sub(self.start + length).div_ceil(stride);
        let last = (other.end - self.start).div_ceil(stride).min(count).min(limit);
        (first..last).map(move |row| {
            let start = self.start + row * stride;
            Self { start, end: start + length, repeats }
        })
    }
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

/// Splits the part with the wider stride into its rows, and tries those near the other part.
fn meet(a: Part, b: Part) -> bool {
    if a.end <= b.start || b.end <= a.start {
        return false;
    }
    let (a, b) = if a.repeats.last() >= b.repeats.last() { (a, b) } else { (b, a) };
    let Some(wide) = a.repeats.last() else { return true };
    let any = |a: Part, b: Part, limit| a.rows_near(b, limit).any(|row| meet(row, b));
    // The pattern repeats where both strides come round together. So if any two rows meet, then
    // two do of which one is within its own first period.
    if let Some(narrow) = b.repeats.last() {
        let shared = greatest_common_divisor(wide.stride, narrow.stride);
        let periods = [narrow.stride / shared, wide.stride / shared];
        if periods[0].saturating_add(periods[1]) < a.rows_near(b, usize::MAX).len() {
            return any(a, b, periods[0]) || any(b, a, periods[1]);
        }
    }
    any(a, b, usize::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    fn random_view(random: &mut fastrand::Rng) -> (Region, BTreeSet<usize>) {
        let (start, element) = (random.usize(2000..2100), random.usize(1..5));
        let dimensions = Vec::from_iter((0..random.usize(..4)).map(|at| {
            (random.usize(..if at == 0 { 20 } else { 5 }), random.isize(-40..40))
        }));
        let mut bytes = BTreeSet::from_iter(start..start + element);
        for &(count, stride) in &dimensions {
            let steps = |&byte: &usize| {
                (0..count as isize).map(move |at| byte.wrapping_add_signed(at * stride))
            };
            bytes = bytes.iter().flat_map(steps).collect();
        }
        (Region::strided(start, element, dimensions).unwrap(), bytes)
    }

    #[test]
    fn views_overlap_exactly_when_they_share_a_byte() {
        let (mut random, mut met) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let ((a, in_a), (b, in_b)) =
                (random_view(&mut random), random_view(&mut random));
            assert_eq!(a.overlaps(&b), !in_a.is_disjoint(&in_b), "{a:?} {b:?}");
            met += usize::from(a.overlaps(&b));
        }
        assert!((1000..19_000).contains(&met), "{met}");
    }

    #[test]
    fn views_that_first_meet_far_in_do_overlap() {
        let every = |start, stride, count| {
            Region::strided(start, 1, [(count, stride)]).unwrap()
        };
        // They first share a byte in row 9999 of the second.
        assert!(every(9999, 10_000, 20_000).overlaps(&every(0, 10_001, 10_000)));
        assert!(!every(9999, 10_000, 20_000).overlaps(&every(0, 10_001, 9999)));
        assert!(!every(0, 4, 1 << 40).overlaps(&every(1, 6, 1 << 40)));
    }

    #[test]
    fn the_columns_of_a_large_matrix_are_apart() {
        let columns = |first: usize, count| {
            Region::strided(4096 + first * 4, 4, [(1 << 20, 4096), (count, 4)]).unwrap()
        };
        assert!(!columns(0, 512).overlaps(&columns(512, 512)));
        assert!(columns(0, 513).overlaps(&columns(512, 512)));
        assert!(columns(0, 1024).is_contiguous());
        assert_eq!(Region::strided(8, 4, [(usize::MAX, 4)]), None);
    }
}
