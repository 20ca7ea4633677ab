//! How much memory an experiment may take, and how a workload shrinks to fit it.

use super::data::VERIFYING_BYTES;
use crate::gpu::{Error, Result};

/// The memory that a workload needs: so many copies of each unit, and some regardless.
///
/// `Need::each(F32).pageable(2).pinned(4).device(1)` is for elements of `f32`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Need {
    unit: usize,
    pageable: usize,
    pinned: usize,
    device: usize,
    fixed_pinned: usize,
}

impl Need {
    /// For units of so many bytes.
    pub fn each(unit: usize) -> Self {
        Self { unit, ..Self::default() }
    }

    pub fn pageable(self, copies: usize) -> Self {
        Self { pageable: copies * self.unit, ..self }
    }

    pub fn pinned(self, copies: usize) -> Self {
        Self { pinned: copies * self.unit, ..self }
    }

    pub fn device(self, copies: usize) -> Self {
        Self { device: copies * self.unit, ..self }
    }

    /// So many copies in each of the three kinds of memory.
    pub fn everywhere(self, copies: usize) -> Self {
        self.pageable(copies).pinned(copies).device(copies)
    }

    pub fn plus_pinned_bytes(self, bytes: usize) -> Self {
        Self { fixed_pinned: bytes, ..self }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    host: u64,
    pinned: u64,
    device: u64,
}

impl Budget {
    /// A quarter of the available memory may be pinned, and half of it used in all.
    pub fn new(host_available: u64, device_free: u64, max_pinned: Option<u64>) -> Self {
        Self {
            host: host_available / 2,
            pinned: (host_available / 4)
                .min(max_pinned.unwrap_or(u64::MAX))
                .saturating_sub(VERIFYING_BYTES as u64),
            device: device_free / 4 * 3,
        }
    }

    /// Halves `wanted` until it fits. Says which memory was short if it had to.
    pub fn fit(
        &self,
        wanted: usize,
        need: Need,
    ) -> Result<(usize, Option<&'static str>)> {
        // No workload here still makes its point at less than a thousandth of its size.
        let least = wanted.div_ceil(1024);
        let (mut units, mut short) = (wanted, None);
        loop {
            let all = |each: usize| (each as u64).saturating_mul(units as u64);
            let pinned = all(need.pinned) + need.fixed_pinned as u64;
            let limits = [
                ("pinned", pinned, self.pinned),
                ("host", all(need.pageable) + pinned, self.host),
                ("GPU", all(need.device), self.device),
            ];
            let exceeded =
                limits.into_iter().find(|(_, needed, allowed)| needed > allowed);
            let Some((kind, needed, allowed)) = exceeded else {
                return Ok((units, short));
            };
            if units / 2 < least {
                return Err(Error::TooLittleMemory { kind, needed, allowed });
            }
            (units, short) = (units / 2, Some(kind));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    #[test]
    fn a_laptop_gets_half_of_a_thousand_buffers() {
        let need = Need::each(4_000_000).everywhere(1);
        let fit =
            |host, device| Budget::new(host, device, None).fit(1000, need).unwrap();
        assert_eq!(fit(128 * GIB, 80 * GIB), (1000, None));
        assert_eq!(fit(64 * GIB, 4 * GIB), (500, Some("GPU")));
        assert_eq!(fit(6 * GIB, 4 * GIB), (250, Some("pinned")));
    }

    #[test]
    fn whatever_fits_pins_a_quarter_at_most() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut fitted = 0;
        for _ in 0..5000 {
            let (host, device) = (random.u64(..8 * GIB), random.u64(..8 * GIB));
            let need = Need::each(random.usize(1..1 << 24))
                .pageable(random.usize(..4))
                .pinned(random.usize(..4))
                .device(random.usize(..4));
            let wanted = random.usize(1..5000);
            if let Ok((units, short)) =
                Budget::new(host, device, None).fit(wanted, need)
            {
                assert!((units * need.pinned) as u64 <= host / 4);
                assert!((units * need.device) as u64 <= device);
                assert!(units > 0 && (units < wanted) == short.is_some());
                fitted += 1;
            }
        }
        assert!(fitted > 4000);
    }

    #[test]
    fn no_room_names_the_memory() {
        let error =
            Budget::new(GIB, 100, None).fit(1000, Need::each(400).everywhere(1));
        assert!(error.unwrap_err().to_string().starts_with("too little GPU memory"));
    }
}
