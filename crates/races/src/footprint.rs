//! What a kernel does to a buffer, as far as that is known, and whether two such footprints race.

use crate::region::Region;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Use {
    Read,
    Write,
    Atomic,
}

impl Use {
    pub const ALL: [Self; 3] = [Self::Read, Self::Write, Self::Atomic];
}

#[derive(Clone, Debug, PartialEq)]
pub enum Extent {
    All(Region),
    /// At least one of its bytes.
    Part(Region),
    /// Any of its bytes, or none.
    Within(Region),
    Marked(Marks),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Touch {
    pub how: Use,
    pub extent: Extent,
}

/// A bit for each granule of `1 << shift` bytes from `start`, set if any of them is touched.
#[derive(Clone, Debug, PartialEq)]
pub struct Marks {
    pub start: usize,
    pub shift: u32,
    /// The words that have any set, each after its index.
    pub words: Arc<[(usize, u64)]>,
    /// From the first byte that is touched to the last.
    pub hull: Range<usize>,
    /// Whether, within the hull, a marked granule is touched all through.
    pub is_exact: bool,
}

impl Marks {
    /// The first granule from `from` on whose bit is `wanted`, or else `end`.
    fn next(&self, wanted: bool, mut from: usize, end: usize) -> usize {
        let mut words =
            self.words[self.words.partition_point(|word| word.0 < from / 64)..].iter();
        while from < end {
            let bits = match words.next() {
                Some(&(index, bits)) if wanted || index == from / 64 => {
                    from = from.max(index * 64);
                    if wanted { bits } else { !bits }
                }
                _ => return if wanted { end } else { from },
            };
            match bits >> (from % 64) {
                0 => from = (from / 64 + 1) * 64,
                rest => return end.min(from + rest.trailing_zeros() as usize),
            }
        }
        end
    }

    /// The marked bytes near these, in runs of no more than `longest` granules.
    fn runs(
        &self,
        near: Range<usize>,
        longest: usize,
    ) -> impl Iterator<Item = Range<usize>> {
        let Range { start, end } = self.hull;
        let [from, to] =
            [near.start, near.end].map(|at| at.clamp(start, end) - self.start);
        let (mut at, last) = (from >> self.shift, to.div_ceil(1 << self.shift));
        std::iter::from_fn(move || {
            let first =
                Some(self.next(true, at, last)).filter(|&first| first < last)?;
            at = self.next(false, first, last.min(first.saturating_add(longest)));
            let [from, to] =
                [first, at].map(|granule| self.start + (granule << self.shift));
            Some(from.max(start)..to.min(end))
        })
    }

    /// How many bytes of the hull lie in marked granules.
    pub fn marked_bytes(&self) -> usize {
        let granules: usize =
            self.words.iter().map(|word| word.1.count_ones() as usize).sum();
        let ([from, to], granule) = (
            [self.hull.start, self.hull.end].map(|at| at - self.start),
            1 << self.shift,
        );
        (granules * granule)
            .saturating_sub(from % granule + to.wrapping_neg() % granule)
    }
}

fn region(bytes: Range<usize>) -> Region {
    Region::new(bytes.start, bytes.len())
}

impl From<Marks> for Extent {
    fn from(marks: Marks) -> Self {
        match marks.is_exact && marks.marked_bytes() == marks.hull.len() {
            true => Self::All(region(marks.hull)),
            false => Self::Marked(marks),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Overlap {
    No,
    Maybe,
    Yes,
}

impl Extent {
    pub fn bounds(&self) -> Range<usize> {
        match self {
            Self::All(own) | Self::Part(own) | Self::Within(own) => own.bounds(),
            Self::Marked(marks) => marks.hull.clone(),
        }
    }

    /// Whether no granule within its bounds is left out.
    pub fn is_dense(&self) -> bool {
        match self {
            Self::All(own) => own.is_contiguous(),
            Self::Part(_) | Self::Within(_) => false,
            Self::Marked(marks) => marks.marked_bytes() == marks.hull.len(),
        }
    }

    /// The same bytes of a buffer that lies at `to`, and not at `from`.
    pub fn moved(&self, from: usize, to: usize) -> Self {
        let by = to.wrapping_sub(from);
        match self {
            Self::All(own) => Self::All(own.moved(by)),
            Self::Part(own) => Self::Part(own.moved(by)),
            Self::Within(own) => Self::Within(own.moved(by)),
            Self::Marked(marks) => Self::Marked(Marks {
                start: marks.start.wrapping_add(by),
                hull: marks.hull.start.wrapping_add(by)
                    ..marks.hull.end.wrapping_add(by),
                ..marks.clone()
            }),
        }
    }

    fn overlap(&self, other: &Self) -> Overlap {
        use Extent::*;
        let (own, its) = (self.bounds(), other.bounds());
        if own.end <= its.start || its.end <= own.start {
            return Overlap::No;
        }
        match (self, other) {
            (Marked(marks), _) => {
                let edges = [own.start, own.end - 1].map(|byte| All(Region::at(byte)));
                let (piece, longest): (fn(Region) -> Self, _) =
                    if marks.is_exact { (All, usize::MAX) } else { (Part, 1) };
                let pieces = marks.runs(its, longest).map(|run| piece(region(run)));
                let mut most = Overlap::No;
                for piece in edges.into_iter().chain(pieces) {
                    most = most.max(piece.overlap(other));
                    if most == Overlap::Yes {
                        break;
                    }
                }
                most
            }
            (_, Marked(_)) => other.overlap(self),
            (All(a) | Part(a) | Within(a), All(b) | Part(b) | Within(b))
                if !a.overlaps(b) =>
            {
                Overlap::No
            }
            (All(_), All(_)) => Overlap::Yes,
            (All(all), Part(part)) | (Part(part), All(all)) if all.covers(part) => {
                Overlap::Yes
            }
            _ => Overlap::Maybe,
        }
    }
}

/// Where two footprints collide, and whether each writes there.
#[derive(Clone, Debug, PartialEq)]
pub struct Collision {
    pub writes: [bool; 2],
    pub bytes: Range<usize>,
    pub is_sure: bool,
}

fn pairs<'a>(
    first: &'a [Touch],
    second: &'a [Touch],
) -> impl Iterator<Item = [&'a Touch; 2]> {
    first.iter().flat_map(move |a| second.iter().map(move |b| [a, b]))
}

/// For two accesses that nothing orders. `None` if they are sure not to race.
pub fn collision(first: &[Touch], second: &[Touch]) -> Option<Collision> {
    let clash = |[a, b]: &[&Touch; 2]| a.how != b.how || a.how == Use::Write;
    let found = pairs(first, second).filter(clash).filter_map(|[a, b]| {
        let overlap =
            Some(a.extent.overlap(&b.extent)).filter(|&one| one != Overlap::No)?;
        let (own, its) = (a.extent.bounds(), b.extent.bounds());
        Some(Collision {
            writes: [a, b].map(|touch| touch.how != Use::Read),
            bytes: own.start.max(its.start)..own.end.min(its.end),
            is_sure: overlap == Overlap::Yes,
        })
    });
    found.max_by_key(|one| (one.is_sure, one.writes))
}

/// Two kernels that do can order their other accesses themselves.
pub fn meet_at_an_atomic(first: &[Touch], second: &[Touch]) -> bool {
    pairs(first, second).any(|[a, b]| {
        [a.how, b.how] == [Use::Atomic; 2]
            && a.extent.overlap(&b.extent) == Overlap::Yes
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    /// As a patched kernel would mark some random runs.
    fn random_kernel(random: &mut fastrand::Rng) -> (Extent, BTreeSet<usize>) {
        let (start, shift) = (random.usize(1000..1010), random.u32(..5));
        let mut bytes = BTreeSet::new();
        for _ in 0..random.usize(1..4) {
            let first = start + random.usize(..300);
            bytes.extend(
                (first..first + random.usize(1..60)).step_by(random.usize(1..3)),
            );
        }
        let mut bits = [0; 6];
        for granule in bytes.iter().map(|byte| (byte - start) >> shift) {
            bits[granule / 64] |= 1 << (granule % 64);
        }
        let hull = *bytes.first().unwrap()..bytes.last().unwrap() + 1;
        let words = bits.into_iter().enumerate().filter(|word| word.1 != 0).collect();
        let marks = Marks { start, shift, words, hull, is_exact: false };
        (Marks { is_exact: marks.marked_bytes() == bytes.len(), ..marks }.into(), bytes)
    }

    #[test]
    fn a_sure_answer_is_right_and_exact_marks_always_give_one() {
        let (mut random, mut counts) = (fastrand::Rng::with_seed(1), [0; 3]);
        for _ in 0..20_000 {
            let ((a, in_a), (b, in_b)) =
                (random_kernel(&mut random), random_kernel(&mut random));
            let overlap = a.moved(0, 77).overlap(&b.moved(3, 80));
            counts[overlap as usize] += 1;
            let is_rough =
                |one: &Extent| matches!(one, Extent::Marked(marks) if !marks.is_exact);
            match overlap {
                Overlap::Maybe => assert!(is_rough(&a) || is_rough(&b)),
                _ => assert_eq!(
                    overlap == Overlap::No,
                    in_a.is_disjoint(&in_b),
                    "{a:?} {b:?}"
                ),
            }
        }
        assert!(counts.iter().all(|&count| count > 1000), "{counts:?}");
    }

    #[test]
    fn an_atomic_races_with_anything_but_another() {
        let touch = |how| [Touch { how, extent: Extent::All(Region::new(8, 4)) }];
        let races = Use::ALL
            .map(|a| Use::ALL.map(|b| collision(&touch(a), &touch(b)).is_some()));
        assert_eq!(
            races,
            [[false, true, true], [true, true, true], [true, true, false]]
        );
        assert!(meet_at_an_atomic(&touch(Use::Atomic), &touch(Use::Atomic)));
        assert!(!meet_at_an_atomic(&touch(Use::Atomic), &touch(Use::Read)));
    }
}
