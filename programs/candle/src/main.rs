//! Trains a small classifier with candle, and prints the time of a step in each epoch.
//!
//! Usage: candle-training WAYS [SIDE [EPOCHS [STEPS]]]
//!
//! WAYS is a list with commas. Each way of feeding has a model of its own, and they take turns. The
//! ways are plain, loader, loader-untracked and resident.

use candle_core::cuda::{CudaDType, CudaStorage, cudarc::driver::CudaSlice};
use candle_core::{DType, Device, Module, Shape, Storage, Tensor, op::BackpropOp};
use candle_nn::{Optimizer, SGD, Sequential, VarBuilder, VarMap, linear, loss};
use cpu_time::ProcessTime;
use inflight::transfer::{AnyError, Loader, PinnedPool, download_from};
use std::num::NonZeroUsize;
use std::time::Instant;

const BATCH: usize = 512;
const IMAGES: usize = 8192;
const CLASSES: usize = 10;
const WARM_UP: usize = 20;

struct Dataset {
    /// The bytes of one image.
    size: usize,
    pixels: Vec<u8>,
}

impl Dataset {
    fn new(side: usize) -> Self {
        let size = 3 * side * side;
        let image = |class| (0..size).map(move |at| (at * (1 + class) % 251) as u8);
        let mut pixels = Vec::from_iter((0..CLASSES).flat_map(image))
            .repeat(IMAGES.div_ceil(CLASSES));
        pixels.truncate(IMAGES * size);
        Self { size, pixels }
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

/// Trains for so many steps, and returns their losses.
type Train<'a> = Box<dyn FnMut(usize) -> Result<Vec<f32>, AnyError> + 'a>;

fn set_up<'a>(way: &str, data: &'a Dataset) -> Result<Train<'a>, AnyError> {
    let device = Device::new_cuda(0)?;
    let context = device.as_cuda_device()?.cuda_stream().context().clone();
    if way == "loader-untracked" {
        // SAFETY: candle uses one stream on this one thread, and the loader makes its own waits.
        unsafe { context.disable_event_tracking() };
    }
    device.set_seed(1)?;
    let mut model = Model::new(data.size, &device)?;
    Ok(match way {
        "plain" => Box::new(move |steps| plain(&mut model, data, &device, steps)),
        "resident" => Box::new(move |steps| resident(&mut model, data, &device, steps)),
        "loader" | "loader-untracked" => {
            let mut feeders =
                (Loader::new(&context)?, PinnedPool::new(&context, 1 << 20));
            Box::new(move |steps| {
                loaded(&mut model, data, &device, &mut feeders, steps)
            })
        }
        _ => return Err(format!("no way is named {way:?}").into()),
    })
}

fn main() -> Result<(), AnyError> {
    let words = Vec::from_iter(std::env::args().skip(1));
    let word = |index: usize, usual| words.get(index).map_or(usual, String::as_str);
    let (data, mut ways) = (Dataset::new(word(1, "128").parse()?), Vec::new());
    for way in word(0, "loader").split(',') {
        let mut train = set_up(way, &data)?;
        train(WARM_UP)?;
        ways.push((way, train));
    }
    let steps = word(3, "100").parse::<NonZeroUsize>()?.get();
    for _ in 0..word(2, "3").parse::<usize>()? {
        for (way, train) in &mut ways {
            let (start, cpu) = (Instant::now(), ProcessTime::now());
            let loss = train(steps)?[steps - 1];
            let [step, cpu] = [start.elapsed(), cpu.elapsed()]
                .map(|time| time.as_micros() / steps as u128);
            println!(
                "{way}: {step} µs a step, and {cpu} µs of CPU time. The loss is {loss}"
            );
        }
    }
    Ok(())
}
