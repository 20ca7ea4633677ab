//! Trains a small classifier with candle, fed in one of four ways, and prints the time of a step.
//!
//! Usage: candle-training plain|loader|loader-untracked|resident [SIDE]

use candle_core::cuda::{CudaDType, CudaStorage, cudarc::driver::CudaSlice};
use candle_core::{DType, Device, Module, Shape, Storage, Tensor, op::BackpropOp};
use candle_nn::{Optimizer, SGD, Sequential, VarBuilder, VarMap, linear, loss};
use cpu_time::ProcessTime;
use inflight::transfer::{AnyError, Loader, PinnedPool, download_from};
use std::time::Instant;

const BATCH: usize = 512;
const IMAGES: usize = 8192;
const CLASSES: usize = 10;
const WARM_UP: usize = 20;
const EPOCHS: usize = 3;
const STEPS: usize = 100;

struct Dataset {
    /// The bytes of one image.
    size: usize,
    pixels: Vec<u8>,
}

impl Dataset {
    fn new(side: usize) -> Self {
        let size = 3 * side * side;
        let pixel = |at: usize| (at % size * (1 + at / size % CLASSES) % 251) as u8;
        Self { size, pixels: (0..IMAGES * size).map(pixel).collect() }
    }

    /// One step's images and labels, which are scattered as after a shuffle.
    fn batch(&self, step: usize) -> impl Iterator<Item = (&[u8], u32)> {
        let picks = (0..BATCH).map(move |at| (step * BATCH + at) * 7919 % IMAGES);
        picks.map(|pick| {
            (&self.pixels[pick * self.size..][..self.size], (pick % CLASSES) as u32)
        })
    }
}

struct Model {
    layers: Sequential,
    optimizer: SGD,
}

impl Model {
    fn new(inputs: usize, device: &Device) -> Result<Self, AnyError> {
        let weights = VarMap::new();
        let named = VarBuilder::from_varmap(&weights, DType::F32, device);
        let layers = candle_nn::seq()
            .add(linear(inputs, 512, named.pp("hidden"))?)
            .add(candle_nn::Activation::Relu)
            .add(linear(512, CLASSES, named.pp("output"))?);
        Ok(Self { layers, optimizer: SGD::new(weights.all_vars(), 1e-4)? })
    }

    /// Returns the loss, which is still on the GPU.
    fn step(&mut self, images: &Tensor, labels: &Tensor) -> Result<Tensor, AnyError> {
        let scores = self.layers.forward(&(images.to_dtype(DType::F32)? / 255.0)?)?;
        let loss = loss::cross_entropy(&scores, labels)?;
        self.optimizer.backward_step(&loss)?;
        Ok(loss)
    }
}

/// As candle's own examples have it, but it reads each loss only once the next batch is gathered.
fn plain(
    model: &mut Model,
    data: &Dataset,
    device: &Device,
    steps: usize,
) -> Result<Vec<f32>, AnyError> {
    let (mut losses, mut latest) = (Vec::new(), None::<Tensor>);
    for step in 0..steps {
        let (images, labels): (Vec<_>, Vec<_>) = data.batch(step).unzip();
        let images = Tensor::from_vec(images.concat(), (BATCH, data.size), device)?;
        let labels = Tensor::from_vec(labels, BATCH, device)?;
        losses.extend(latest.map(|loss| loss.to_scalar::<f32>()).transpose()?);
        latest = Some(model.step(&images, &labels)?);
    }
    losses.extend(latest.map(|loss| loss.to_scalar::<f32>()).transpose()?);
    Ok(losses)
}

/// One batch that stays on the GPU, which no way of feeding it can beat.
fn resident(
    model: &mut Model,
    data: &Dataset,
    device: &Device,
    steps: usize,
) -> Result<Vec<f32>, AnyError> {
    let images = Tensor::zeros((BATCH, data.size), DType::U8, device)?;
    let labels = Tensor::zeros(BATCH, DType::U32, device)?;
    let losses = (0..steps).map(|_| Ok(model.step(&images, &labels)?.detach()));
    let losses = losses.collect::<Result<Vec<_>, AnyError>>()?;
    Ok(Tensor::stack(&losses, 0)?.to_vec1()?)
}

// ANCHOR: loaded
/// The tensor owns the slice from now on. The shape must have as many elements.
fn tensor<T: CudaDType>(
    slice: CudaSlice<T>,
    shape: impl Into<Shape>,
    device: &Device,
) -> Result<Tensor, AnyError> {
    let storage = CudaStorage::wrap_cuda_slice(slice, device.as_cuda_device()?.clone());
    Ok(Tensor::from_storage(Storage::Cuda(storage), shape, BackpropOp::none(), false))
}

fn loaded(
    model: &mut Model,
    data: &Dataset,
    device: &Device,
    (loader, pool): &mut (Loader, PinnedPool),
    steps: usize,
) -> Result<Vec<f32>, AnyError> {
    let stream = device.as_cuda_device()?.cuda_stream();
    let (mut losses, mut latest) = (Vec::new(), None);
    loader.for_each_batch(
        &stream,
        steps,
        |step, blank| {
            let (images, pixels) = blank.tensor_unzeroed(BATCH * data.size)?;
            let (labels, classes) = blank.tensor_unzeroed(BATCH)?;
            for (at, (image, class)) in data.batch(step).enumerate() {
                pixels[at * data.size..][..data.size].copy_from_slice(image);
                classes[at] = class;
            }
            Ok((images, labels))
        },
        |gpu, (images, labels)| {
            let images =
                tensor(gpu.take_slice(&stream, images)?, (BATCH, data.size), device)?;
            let labels = tensor(gpu.take_slice(&stream, labels)?, BATCH, device)?;
            let loss = model.step(&images, &labels)?;

            // Start to fetch this loss, and read the one from the step before.
            let (storage, layout) = loss.storage_and_layout();
            let Storage::Cuda(storage) = &*storage else { unreachable!() };
            let (start, end) = layout.contiguous_offsets().ok_or("it has gaps")?;
            let view = storage.as_cuda_slice::<f32>()?.slice(start..end);
            let download = download_from(&stream, &view, pool.take(1)?)?;
            if let Some(earlier) = latest.replace(download) {
                losses.push(earlier.wait()?[0]);
            }
            Ok(())
        },
    )?;
    if let Some(last) = latest {
        losses.push(last.wait()?[0]);
    }
    Ok(losses)
}
// ANCHOR_END: loaded

fn main() -> Result<(), AnyError> {
    let mut words = std::env::args().skip(1);
    let way = words.next().unwrap_or("loader".into());
    let data = Dataset::new(words.next().map_or(Ok(128), |side| side.parse())?);
    let device = Device::new_cuda(0)?;
    let context = device.as_cuda_device()?.cuda_stream().context().clone();
    if way == "loader-untracked" {
        // SAFETY: candle uses one stream on this one thread, and the loader makes its own waits.
        unsafe { context.disable_event_tracking() };
    }
    let mut feeders = match &*way {
        "plain" | "resident" => None,
        "loader" | "loader-untracked" => {
            Some((Loader::new(&context)?, PinnedPool::new(&context, 1 << 20)))
        }
        _ => return Err(format!("no way is named {way:?}").into()),
    };
    device.set_seed(1)?;
    let mut model = Model::new(data.size, &device)?;
    let mut train = |steps| match &mut feeders {
        Some(feeders) => loaded(&mut model, &data, &device, feeders, steps),
        None if way == "resident" => resident(&mut model, &data, &device, steps),
        None => plain(&mut model, &data, &device, steps),
    };
    let first = train(WARM_UP)?[0];
    let (mut times, mut last, cpu) = (Vec::new(), first, ProcessTime::now());
    for _ in 0..EPOCHS {
        let start = Instant::now();
        last = train(STEPS)?[STEPS - 1];
        times.push(start.elapsed().as_micros() / STEPS as u128);
    }
    println!("Microseconds a step, in each epoch: {times:?}");
    println!("Of CPU time: {}", cpu.elapsed().as_micros() / (EPOCHS * STEPS) as u128);
    println!("The loss went from {first} to {last}");
    Ok(())
}
