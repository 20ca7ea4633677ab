//! The data that experiments move, and the check that it arrived.

use crate::gpu::{Error, Gpu, Result};
use cudarc::driver::CudaSlice;
use std::sync::atomic::{AtomicU64, Ordering};

/// Threads that make and check large workloads, outside any timing.
const HELPERS: usize = 4;
const PIECE: usize = 64 << 10;

/// The pinned memory that checking device data takes, beyond a workload's own.
pub(super) const VERIFYING_BYTES: usize = HELPERS * PIECE * size_of::<f32>();

/// Different values on every call, from 1 up to 2, so that zero means "never arrived".
pub fn random(len: usize) -> Vec<f32> {
    static SEED: AtomicU64 = AtomicU64::new(0);
    let mut random = fastrand::Rng::with_seed(SEED.fetch_add(1, Ordering::Relaxed));
    let mut values = vec![0f32; len];
    random.fill(bytemuck::cast_slice_mut(&mut values));
    for value in &mut values {
        *value = f32::from_bits(1f32.to_bits() | value.to_bits() >> 9);
    }
    values
}

/// `count` separate buffers of `len` random values.
pub fn random_buffers(count: usize, len: usize) -> Vec<Vec<f32>> {
    let mut buffers = vec![Vec::new(); count];
    // Gigabytes of first-touch faults take seconds on one thread.
    std::thread::scope(|scope| {
        for share in buffers.chunks_mut(count.div_ceil(HELPERS).max(1)) {
            scope.spawn(|| share.fill_with(|| random(len)));
        }
    });
    buffers
}

/// What the `cube` kernel makes of `values`.
pub fn cubed(values: &[f32]) -> Vec<f32> {
    values.iter().map(|x| x * x * x).collect()
}

pub fn count_wrong(found: &[f32], expected: &[f32]) -> usize {
    let differ = found.iter().zip(expected).filter(|(a, b)| a.to_bits() != b.to_bits());
    differ.count() + found.len().abs_diff(expected.len())
}

pub fn require_equal(found: &[f32], expected: &[f32]) -> Result {
    if bytemuck::cast_slice::<_, u8>(found) == bytemuck::cast_slice::<_, u8>(expected) {
        return Ok(());
    }
    Err(Error::WrongData { wrong: count_wrong(found, expected), of: expected.len() })
}

impl Gpu {
    /// Zeroed device memory, ready for use on any stream.
    pub fn zeros(&self, len: usize) -> Result<CudaSlice<f32>> {
        let zeros = self.stream.alloc_zeros(len)?;
        self.stream.synchronize()?;
        Ok(zeros)
    }

    /// A copy of `data` in device memory, ready for use on any stream.
    pub fn device_buffer(&self, data: &[f32]) -> Result<CudaSlice<f32>> {
        let copy = self.stream.clone_htod(data)?;
        self.stream.synchronize()?;
        Ok(copy)
    }

    /// Zeroes `device`, so that data left by an earlier copy cannot pass for new.
    pub fn wipe(&self, device: &mut CudaSlice<f32>) -> Result {
        self.stream.memset_zeros(device)?;
        Ok(self.stream.synchronize()?)
    }

    /// One zeroed device buffer for each of `buffers`.
    pub fn zeros_like(&self, buffers: &[Vec<f32>]) -> Result<Vec<CudaSlice<f32>>> {
        buffers.iter().map(|buffer| self.zeros(buffer.len())).collect()
    }

    /// The contents of `device`, once `self.stream` has finished.
    pub fn read(&self, device: &CudaSlice<f32>) -> Result<Vec<f32>> {
        let contents = self.stream.clone_dtoh(device)?;
        self.stream.synchronize()?;
        Ok(contents)
    }

    /// Fails unless `device` starts with `expected`.
    pub fn verify(&self, device: &CudaSlice<f32>, expected: &[f32]) -> Result {
        self.verify_packed(device, &[expected])
    }

    pub fn verify_each(&self, pairs: &[(&CudaSlice<f32>, &[f32])]) -> Result {
        self.verify_at(pairs.iter().map(|&(device, expected)| (device, 0, expected)))
    }

    /// Fails unless `device` starts with `buffers`, end to end.
    pub fn verify_packed(
        &self,
        device: &CudaSlice<f32>,
        buffers: &[impl AsRef<[f32]>],
    ) -> Result {
        self.verify_at(buffers.iter().map(AsRef::as_ref).scan(0, |end, expected| {
            *end += expected.len();
            Some((device, *end - expected.len(), expected))
        }))
    }

    fn verify_at<'a>(&self, places: impl Iterator<Item = Place<'a>>) -> Result {
        let cut = |(device, start, expected): Place<'a>| {
            (start..)
                .step_by(PIECE)
                .zip(expected.chunks(PIECE))
                .map(move |(start, piece)| (device, start, piece))
        };
        let pieces: Vec<Place> = places.flat_map(cut).collect();
        let mut landings = self.pinned_zeros(HELPERS * PIECE)?;
        let verify = |share: &[Place], landing: &mut [f32]| {
            share.iter().try_for_each(|&(device, start, expected)| {
                let landing = &mut landing[..expected.len()];
                self.stream.memcpy_dtoh(
                    &device.slice(start..start + expected.len()),
                    landing,
                )?;
                self.stream.synchronize()?;
                require_equal(landing, expected)
            })
        };
        let shares = pieces.chunks(pieces.len().div_ceil(HELPERS).max(1));
        std::thread::scope(|scope| {
            let helpers: Vec<_> = (shares.zip(landings.chunks_mut(PIECE)))
                .map(|(share, landing)| scope.spawn(|| verify(share, landing)))
                .collect();
            helpers.into_iter().try_for_each(|helper| helper.join().expect("no panic"))
        })
    }
}

/// A device buffer, an index into it, and what should be there.
type Place<'a> = (&'a CudaSlice<f32>, usize, &'a [f32]);
