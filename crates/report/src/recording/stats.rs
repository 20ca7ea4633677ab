//! Numbers derived from samples. Nothing here assumes a distribution.

use super::{HOST_LANE, Link, Race, Role, Series, Span, Timeline};

/// The value below which `fraction` of the samples lie, interpolated. 0 for no samples.
pub(crate) fn quantile(samples: impl IntoIterator<Item = f64>, fraction: f64) -> f64 {
    let sorted = sorted(samples);
    let Some(last) = sorted.len().checked_sub(1) else { return 0.0 };
    let position = fraction * last as f64;
    let (below, above) = (sorted[position as usize], sorted[position.ceil() as usize]);
    below + (above - below) * position.fract()
}

pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    quantile(samples, 0.5)
}

fn sorted(samples: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut sorted: Vec<f64> = samples.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    sorted
}

/// A median, and an interval that contains the true median with 95% confidence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub median: f64,
    pub low: f64,
    pub high: f64,
}

impl Estimate {
    /// With fewer samples, even the whole range falls short of 95%.
    pub const MIN_SAMPLES: usize = 6;

    /// The sign test's interval: the k-th smallest sample to the k-th largest.
    pub fn of(samples: impl IntoIterator<Item = f64>) -> Self {
        let sorted = sorted(samples);
        let (count, median) = (sorted.len(), median(sorted.iter().copied()));
        if count < Self::MIN_SAMPLES {
            return Self { median, low: f64::NEG_INFINITY, high: f64::INFINITY };
        }
        let outside = samples_outside_interval(count);
        Self { median, low: sorted[outside], high: sorted[count - 1 - outside] }
    }
}

/// The largest k for which P(Binomial(count, 1/2) <= k) is 2.5% or less.
fn samples_outside_interval(count: usize) -> usize {
    // In logarithms, because 2^-count underflows past a thousand samples.
    let mut log_term = -(count as f64) * std::f64::consts::LN_2;
    let mut tail = log_term.exp();
    for k in 0..count {
        log_term += ((count - k) as f64 / (k + 1) as f64).ln();
        tail += log_term.exp();
        if tail > 0.025 {
            return k;
        }
    }
    0
}

fn as_floats(samples: &[u64]) -> impl Iterator<Item = f64> {
    samples.iter().map(|&sample| sample as f64)
}

impl Series {
    pub fn median(&self) -> f64 {
        median(as_floats(&self.samples_ns))
    }

    /// The 10th and 90th percentiles.
    pub fn spread(&self) -> (f64, f64) {
        let at = |fraction| quantile(as_floats(&self.samples_ns), fraction);
        (at(0.1), at(0.9))
    }

    /// The median time until the calls had returned, where that was measured.
    pub fn returned(&self) -> Option<f64> {
        (!self.returned_ns.is_empty()).then(|| median(as_floats(&self.returned_ns)))
    }

    /// Bytes a second at the median time.
    pub fn bandwidth(&self) -> Option<f64> {
        self.bytes.map(|bytes| bytes as f64 * 1e9 / self.median().max(1.0))
    }

    /// How many times as long as `other` this takes, round by round, so that drift
    /// which touches both cancels.
    pub fn over(&self, other: &Series) -> Estimate {
        ratios(&self.samples_ns, &other.samples_ns)
    }

    /// The share of the whole time that passed before the calls returned.
    pub fn share_blocked(&self) -> Estimate {
        ratios(&self.returned_ns, &self.samples_ns)
    }
}

fn ratios(numerators: &[u64], denominators: &[u64]) -> Estimate {
    let pairs = as_floats(numerators).zip(as_floats(denominators));
    Estimate::of(pairs.map(|(above, below)| above / below.max(1.0)))
}

/// `time = latency + bytes / bandwidth`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fit {
    pub latency_ns: f64,
    pub bytes_per_second: f64,
    pub median_error: f64,
    pub worst_error: f64,
}

impl Fit {
    /// Least squares on relative error, or the largest size alone would decide.
    pub fn of<'a>(series: impl IntoIterator<Item = &'a Series>) -> Option<Self> {
        let points: Vec<(f64, f64)> = series
            .into_iter()
            .filter_map(|series| Some((series.bytes? as f64, series.median().max(1.0))))
            .collect();
        let sum = |term: fn(f64, f64) -> f64| -> f64 {
            points.iter().map(|&(x, y)| term(x, y) / (y * y)).sum()
        };
        let (w, wx, wxx) = (sum(|_, _| 1.0), sum(|x, _| x), sum(|x, _| x * x));
        let (wy, wxy) = (sum(|_, y| y), sum(|x, y| x * y));
        let ns_per_byte = (w * wxy - wx * wy) / (w * wxx - wx * wx);
        let latency_ns = (wy - ns_per_byte * wx) / w;
        let errors = || {
            points.iter().map(|(x, y)| ((latency_ns + x * ns_per_byte) / y - 1.0).abs())
        };
        let sensible =
            ns_per_byte.is_finite() && ns_per_byte > 0.0 && latency_ns >= 0.0;
        (points.len() > 1 && sensible).then(|| Self {
            latency_ns,
            bytes_per_second: 1e9 / ns_per_byte,
            median_error: median(errors()),
            worst_error: quantile(errors(), 1.0),
        })
    }
}

impl Link {
    /// Bytes a second in one direction, after line coding and before packet headers.
    pub fn rate_of(generation: u32, width: u32) -> Option<f64> {
        let (gigatransfers, payload) = match generation {
            1 => (2.5, 8.0 / 10.0),
            2 => (5.0, 8.0 / 10.0),
            3 => (8.0, 128.0 / 130.0),
            4 => (16.0, 128.0 / 130.0),
            5 => (32.0, 128.0 / 130.0),
            6 => (64.0, 242.0 / 256.0),
            _ => return None,
        };
        Some(gigatransfers * 1e9 * payload * f64::from(width) / 8.0)
    }
}

impl Race {
    pub fn corrupted_trials(&self) -> usize {
        self.wrong.iter().filter(|&&wrong| wrong > 0).count()
    }
}

impl Span {
    pub fn duration_ns(&self) -> u64 {
        self.end_ns.saturating_sub(self.start_ns)
    }

    pub(crate) fn overlap_ns(&self, other: &Span) -> u64 {
        self.end_ns.min(other.end_ns).saturating_sub(self.start_ns.max(other.start_ns))
    }
}

impl Timeline {
    pub fn end_ns(&self) -> u64 {
        self.spans.iter().map(|span| span.end_ns).max().unwrap_or(0)
    }

    /// The work of one role that ran anywhere but on the host's lane.
    pub fn queued(&self, role: Role) -> impl Iterator<Item = &Span> {
        self.spans
            .iter()
            .filter(move |span| span.lane != HOST_LANE && span.role == role)
    }

    pub fn queued_ns(&self, role: Role) -> u64 {
        self.queued(role).map(Span::duration_ns).sum()
    }

    /// The share of the kernels' time during which a copy was also under way.
    pub fn overlap(&self) -> f64 {
        let copies = || self.queued(Role::Pinned).chain(self.queued(Role::Pageable));
        let shared: u64 = self
            .queued(Role::Kernel)
            .flat_map(|kernel| copies().map(|copy| kernel.overlap_ns(copy)))
            .sum();
        shared as f64 / self.queued_ns(Role::Kernel).max(1) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_interpolate() {
        assert_eq!(median([4.0, 1.0, 3.0, 2.0]), 2.5);
        assert_eq!(quantile([0.0, 10.0], 0.1), 1.0);
        assert_eq!(quantile([7.0], 0.9), 7.0);
    }

    #[test]
    fn intervals_match_the_sign_test_tables() {
        for (count, low, high) in [(6, 1, 6), (10, 2, 9), (20, 6, 15), (100, 40, 61)] {
            let estimate = Estimate::of((1..=count).map(f64::from));
            assert_eq!((estimate.low, estimate.high), (low.into(), high.into()));
        }
        assert_eq!(Estimate::of((1..=2000).map(f64::from)).low, 956.0);
        assert!(Estimate::of([1.0; 5]).high.is_infinite());
    }

    #[test]
    fn intervals_cover_the_median_of_skewed_noise() {
        let mut random = fastrand::Rng::with_seed(1);
        let covered = (0..2000)
            .map(|_| Estimate::of((0..25).map(|_| -random.f64().ln())))
            .filter(|estimate| (estimate.low..estimate.high).contains(&2f64.ln()))
            .count();
        assert!((1890..1960).contains(&covered), "{covered}");
    }

    #[test]
    fn a_fit_recovers_latency_and_bandwidth() {
        let series: Vec<Series> = (6..30)
            .map(|power| Series {
                bytes: Some(1 << power),
                samples_ns: vec![8000 + (1 << power) / 32],
                ..Series::default()
            })
            .collect();
        let fit = Fit::of(&series).unwrap();
        assert!((fit.latency_ns - 8000.0).abs() < 1.0);
        assert!((fit.bytes_per_second / 32e9 - 1.0).abs() < 1e-6);
        assert!(fit.worst_error < 1e-6);
        assert_eq!(Fit::of(&series[..1]), None);
    }

    #[test]
    fn sixteen_lanes_of_generation_five_carry_63_gigabytes() {
        assert_eq!((Link::rate_of(5, 16).unwrap() / 1e9).round(), 63.0);
    }
}
