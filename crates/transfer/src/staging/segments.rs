//! Many buffers, treated as one run of bytes.

use std::ops::Range;

/// Buffers end to end, each known by its address: on the host, or on the device.
pub struct Segments {
    /// Each buffer's address, and the offset in the whole at which it ends.
    parts: Vec<(u64, usize)>,
    /// Not counting empty ones.
    pub count: usize,
}

impl FromIterator<(u64, usize)> for Segments {
    /// From addresses and lengths in bytes.
    fn from_iter<I: IntoIterator<Item = (u64, usize)>>(buffers: I) -> Self {
        let (mut end, mut count) = (0usize, 0);
        let parts = buffers.into_iter().map(|(address, bytes)| {
            end = end.saturating_add(bytes);
            count += usize::from(bytes > 0);
            (address, end)
        });
        Self { parts: parts.collect(), count }
    }
}

impl Segments {
    pub fn bytes(&self) -> usize {
        self.parts.last().map_or(0, |(_, end)| *end)
    }

    fn start_of(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.parts[before].1)
    }

    /// Each buffer that has bytes within `range`, and which of its own bytes those are.
    pub fn parts(
        &self,
        range: Range<usize>,
    ) -> impl Iterator<Item = (usize, Range<usize>)> {
        let first = self.parts.partition_point(|(_, end)| *end <= range.start);
        let mut next = self.start_of(first);
        (first..)
            .zip(&self.parts[first..])
            .map_while(move |(index, &(_, end))| {
                let start = std::mem::replace(&mut next, end);
                let within =
                    || range.start.saturating_sub(start)..end.min(range.end) - start;
                (start < range.end).then(|| (index, within()))
            })
            .filter(|(_, within)| !within.is_empty())
    }

    /// The address of each unbroken run within `range`, and its place in the whole.
    pub fn runs(
        &self,
        range: Range<usize>,
    ) -> impl Iterator<Item = (u64, Range<usize>)> {
        self.parts(range).map(|(index, within)| {
            let start = self.start_of(index);
            (
                self.parts[index].0 + within.start as u64,
                start + within.start..start + within.end,
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_name_exactly_the_bytes_of_their_range() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..2000 {
            let buffers: Vec<(u64, usize)> = (0..random.u64(..8))
                .map(|index| (index * 100, random.usize(..6)))
                .collect();
            let addresses = |(start, bytes): (u64, usize)| start..start + bytes as u64;
            let all: Vec<u64> = buffers.iter().copied().flat_map(addresses).collect();
            let start = random.usize(..=all.len());
            let range = start..random.usize(start..=all.len());
            let segments: Segments = buffers.into_iter().collect();
            let runs =
                segments.runs(range.clone()).map(|(address, run)| (address, run.len()));
            assert_eq!(runs.flat_map(addresses).collect::<Vec<_>>(), all[range]);
        }
    }
}
