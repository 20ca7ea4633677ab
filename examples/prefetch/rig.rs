//! What the versions of the loop need, and one traced and checked run of any of them.

use super::traced::{self, Dataset, IMAGE, Inputs, Job};
use inflight::transfer::{Loader, PinnedPool};
use inflight_harness::measure::prelude::*;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    InTurn(Memory),
    Loaded,
    RunAhead,
    TwoStreams,
    PrefetchedFresh,
    PrefetchedReady,
}

pub struct Rig<'a> {
    gpu: &'a Gpu,
    upload: Stream,
    pub data: Arc<Dataset>,
    pub ordinary: Vec<u8>,
    pinned: [traced::Pinned; 2],
    inputs: [Inputs; 2],
    no_labels: CudaSlice<i64>,
    loader: Loader,
    pool: PinnedPool,
    /// For each batch until they repeat: the sums of its images, its labels, and `Ready`.
    sums: Vec<[u64; 3]>,
}

/// A source that costs nothing: a batch's worth of the dataset, where it lies.
struct Ready(Arc<Dataset>, usize);

impl AsRef<[u8]> for Ready {
    fn as_ref(&self) -> &[u8] {
        let batches = self.0.pixels.chunks(self.0.batch * IMAGE);
        batches.cycle().nth(self.1).unwrap_or_default()
    }
}

fn sum(bytes: &[u8]) -> u64 {
    let words = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
    words.fold(0, u64::wrapping_add)
}

impl<'a> Rig<'a> {
    pub fn new(gpu: &'a Gpu, batch: usize, cached: usize) -> Result<Self> {
        let mut pixels = vec![0; cached * batch * IMAGE];
        fastrand::Rng::with_seed(1).fill(&mut pixels);
        let labels = (0..(cached * batch) as i64).collect();
        let data = Arc::new(Dataset { pixels, labels, batch });
        let (mut ordinary, mut labels) = (vec![0; batch * IMAGE], vec![0; batch]);
        let sums = Vec::from_iter((0..cached).map(|step| {
            data.gather(step, &mut ordinary, &mut labels);
            let ready = sum(Ready(data.clone(), step).as_ref());
            [sum(&ordinary), labels.iter().sum::<i64>() as u64, ready]
        }));
        let room = || traced::room(&gpu.stream, batch);
        let [(a, x), (b, y)] = [room()?, room()?];
        Ok(Self {
            gpu,
            upload: gpu.context.new_stream()?,
            data,
            ordinary,
            pinned: [a, b],
            inputs: [x, y],
            no_labels: gpu.stream.alloc_zeros(1)?,
            loader: Loader::new(&gpu.context)?,
            pool: PinnedPool::new(&gpu.context, MIB),
            sums,
        })
    }

    pub fn upload_time(&mut self) -> Result<Duration> {
        let start = Instant::now();
        self.gpu.stream.memcpy_htod(&self.pinned[0].0, &mut self.inputs[0].0)?;
        self.gpu.stream.synchronize()?;
        Ok(start.elapsed())
    }

    pub fn capture(
        &mut self,
        version: Version,
        steps: usize,
        time: Duration,
    ) -> Result<Timeline> {
        let Self {
            gpu,
            upload,
            data,
            ordinary,
            pinned: [a, b],
            inputs,
            no_labels,
            loader,
            pool,
            sums,
        } = self;
        let (compute, job) = (&gpu.stream, Job { data, steps, time });
        let (streams, owned) = ([&*upload, compute], data.clone());
        let both = [("upload", &*upload), ("compute", compute)];
        let lanes = &both[usize::from(version != Version::TwoStreams)..];
        let (slots, mut losses) =
            (&mut [traced::slot(a)?, traced::slot(b)?], Vec::new());
        let (timeline, left_on_the_gpu) = gpu.trace(lanes, || -> Result<_> {
            let [(images, labels, _), _] = slots;
            let host = match version {
                Version::InTurn(Memory::Pinned) => (&mut images[..], &mut labels[..]),
                _ => (&mut ordinary[..], &mut vec![0; data.batch][..]),
            };
            Ok(match version {
                Version::InTurn(_) => {
                    losses = traced::in_turn(compute, job, host, &mut inputs[0])?;
                    Vec::new()
                }
                Version::Loaded => {
                    losses = traced::loaded(compute, job, loader, pool)?;
                    Vec::new()
                }
                Version::RunAhead => {
                    traced::run_ahead(compute, job, slots, &mut inputs[0])?
                }
                Version::TwoStreams => {
                    traced::two_streams(streams, job, slots, inputs)?
                }
                Version::PrefetchedFresh => {
                    let batches =
                        (0..steps).map(move |step| traced::fresh_batch(&owned, step));
                    traced::prefetched(streams, batches, no_labels, time)?
                }
                Version::PrefetchedReady => {
                    let batches =
                        (0..steps).map(move |step| Ready(owned.clone(), step));
                    traced::prefetched(streams, batches, no_labels, time)?
                }
            })
        })?;
        for loss in left_on_the_gpu {
            losses.extend(compute.clone_dtoh(&loss)?);
        }

        let expected = sums.iter().map(|&[images, labels, ready]| match version {
            Version::PrefetchedFresh => images,
            Version::PrefetchedReady => ready,
            _ => images.wrapping_add(labels),
        });
        let right =
            expected.cycle().zip(&losses).filter(|(wanted, found)| wanted == *found);
        match steps - right.count() {
            0 => Ok(timeline),
            wrong => Err(Error::WrongData { wrong, of: steps }),
        }
    }
}
