//! Can anything be faster than a pinned copy?

#[allow(dead_code)]
#[path = "lesson.rs"]
mod lesson;

use inflight::transfer::{PinnedBuffer, Stager};
use inflight_harness::measure::prelude::*;
use lesson::{narrow, narrow_tuned, narrowed};

inflight_harness::experiment!(send_less, OnGpu(measure));

const IMAGE: usize = 3 * 224 * 224;
/// Narrowing reads the floats as fast as this many cores can.
const CORES: u32 = 12;

fn measure(run: &mut Run, gpu: &Gpu) -> Result {
    run.workload("a batch of images as f32 and as u8, and f32 as bf16");
    images(run, gpu)?;
    let need = Need::each(F32).pageable(3).pinned(2).device(2);
    let need = need.plus_pinned_bytes(Stager::MAX_PINNED_BYTES);
    let floats = &random(run.fit("floats", run.pick(GIB, 64 * MIB) / F32, need)?);
    narrowing(run, gpu, floats)?;
    one_core(run, gpu, &floats[..floats.len().min(16 * MIB)])
}

fn images(run: &mut Run, gpu: &Gpu) -> Result {
    let need = Need::each(IMAGE).pageable(9).pinned(9).device(5);
    let len = run.fit("images", run.pick(256, 32), need)? * IMAGE;
    let (stream, mut pixels) = (&gpu.stream, PinnedBuffer::zeroed(&gpu.context, len)?);
    fastrand::Rng::with_seed(1).fill(&mut pixels);
    let expected = Vec::from_iter(pixels.iter().map(|&pixel| f32::from(pixel) / 255.0));
    let (ready, mut floats) = (gpu.pinned(&expected)?, gpu.pinned_zeros(len)?);
    let mut bytes = stream.alloc_zeros(len)?;

    let mut ways = Comparison::new("images", "Time until a batch is on the GPU as f32");
    ways.uploading(gpu, &expected)
        .wait_for(stream)
        .rounds(21, Duration::from_millis(500));
    ways.arm("on_the_cpu", "Widened by one core, then sent", Pinning, |input| {
        Ok(lesson::as_floats(stream, &pixels, &mut floats, input)?)
    });
    ways.arm("floor", "Already f32, and pinned", Pinned, |input| {
        Ok(stream.memcpy_htod(&ready[..], input)?)
    });
    ways.arm("on_the_gpu", "Sent as u8, and widened there", Kernel, |input| {
        Ok(lesson::as_bytes(stream, &pixels, &mut bytes, input)?)
    })
    .bytes(Some(len));
    let times = run.time(ways, &mut gpu.zeros(len)?)?;
    run.observed(
        "bytes_beat_pinned_floats",
        times.ratio("on_the_gpu", "floor").below(0.5),
    );
    Ok(())
}

/// The floats on the device, and the same narrowed.
type Landing = (CudaSlice<f32>, CudaSlice<u16>);

/// Has the floor for an arm, and checks whichever of the two buffers an arm has written.
fn against_the_floor<'a>(
    gpu: &'a Gpu,
    (id, title): (&str, &str),
    pinned: &'a [f32],
    halves: &'a [u16],
) -> Comparison<'a, Landing> {
    let mut ways = Comparison::<Landing>::new(id, title);
    ways.bytes(size_of_val(pinned))
        .wait_for(&gpu.stream)
        .settled()
        .rounds(30, Duration::from_secs(1));
    ways.check(
        |(whole, half)| gpu.wipe(whole).and(Ok(gpu.stream.memset_zeros(half)?)),
        move |(whole, half)| match gpu.stream.clone_dtoh(&half.slice(..64))? == [0; 64]
        {
            true => gpu.verify(whole, pinned),
            false => match gpu
                .stream
                .clone_dtoh(half)?
                .iter()
                .zip(halves)
                .filter(|(a, b)| a != b)
                .count()
            {
                0 => Ok(()),
                wrong => Err(Error::WrongData { wrong, of: halves.len() }),
            },
        },
    );
    ways.arm("floor", "The floor: f32, pinned", Pinned, move |(whole, _)| {
        Ok(gpu.stream.memcpy_htod(pinned, whole)?)
    });
    ways
}

/// Not by the lesson's own rounding: of the two nearest bf16, the closer or the even one.
fn nearest(floats: &[f32]) -> Vec<u16> {
    let one = |float: &f32| {
        let (upper, lower) = ((float.to_bits() >> 16) as u16, float.to_bits() as u16);
        upper + u16::from(lower > 0x8000 || (lower == 0x8000 && upper % 2 == 1))
    };
    floats.iter().map(one).collect()
}

/// Brings every float into the cache, as narrowing must, and computes almost nothing.
fn only_read(from: &[f32], to: &mut [u16]) {
    for (line, to) in from.chunks(16).zip(to.chunks_mut(16)) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch may name any address.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T1>(line.as_ptr().wrapping_add(1024).cast());
        }
        to[0] = line[0].to_bits() as u16;
    }
}

fn landing(gpu: &Gpu, len: usize) -> Result<Landing> {
    Ok((gpu.zeros(len)?, gpu.stream.alloc_zeros(len)?))
}

fn narrowing(run: &mut Run, gpu: &Gpu, floats: &[f32]) -> Result {
    let (stream, stager) = (&gpu.stream, &Stager::new(&gpu.context)?);
    let (pinned, halves) = (gpu.pinned(floats)?, nearest(floats));
    let mut whole = PinnedBuffer::zeroed(&gpu.context, floats.len())?;
    let title = format!("Time to upload {} MiB of f32", size_of_val(floats) / MIB);
    let mut ways = against_the_floor(gpu, ("bf16_1GiB", &title), &pinned, &halves);
    let threads = stager.threads();
    ways.arm(
        "two_passes",
        &format!("Narrowed by {threads} threads, then sent"),
        Pinning,
        |(_, half)| {
            let share = floats.len().div_ceil(threads);
            std::thread::scope(|scope| {
                for (from, to) in floats.chunks(share).zip(whole.chunks_mut(share)) {
                    scope.spawn(|| narrow_tuned(from, to));
                }
            });
            Ok(stream.memcpy_htod(&whole[..], half)?)
        },
    );
    ways.arm(
        "plain_loop",
        "Narrowed while staged: plain loop",
        Pinning,
        |(_, half)| Ok(narrowed(stager, stream, floats, half, narrow)?),
    );
    ways.arm("inflight", "Narrowed while staged: tuned loop", Pinning, |(_, half)| {
        Ok(narrowed(stager, stream, floats, half, narrow_tuned)?)
    });
    ways.arm("only_read", "The bound: staged, but only read", Pinning, |(_, half)| {
        Ok(narrowed(stager, stream, floats, half, only_read)?)
    })
    .unchecked();
    let times = run.time(ways, &mut landing(gpu, floats.len())?)?;
    let cores = run.machine().cores;
    for (id, other, bound) in [
        ("narrowing_beats_the_floor", "floor", 1.0),
        ("one_pass_beats_two", "two_passes", 1.0),
        ("tuning_pays", "plain_loop", 1.0),
        ("narrowing_meets_its_target", "floor", 0.6),
    ] {
        let finding =
            times.ratio("inflight", other).below(bound).given_cores(CORES, cores);
        run.observed(id, finding);
    }
    Ok(())
}

fn one_core(run: &mut Run, gpu: &Gpu, floats: &[f32]) -> Result {
    let (pinned, halves) = (gpu.pinned(floats)?, nearest(floats));
    let stager = &Stager::with_threads(&gpu.context, 1)?;
    let title = format!(
        "Time to upload {} MiB of f32, with one core to spare",
        size_of_val(floats) / MIB
    );
    let mut ways = against_the_floor(gpu, ("one_core", &title), &pinned, &halves);
    ways.arm("pageable", "f32, pageable", Pageable, |(whole, _)| {
        Ok(gpu.stream.memcpy_htod(floats, whole)?)
    });
    ways.arm("narrowed", "Narrowed while it is staged", Pinning, |(_, half)| {
        Ok(narrowed(stager, &gpu.stream, floats, half, narrow_tuned)?)
    });
    let times = run.time(ways, &mut landing(gpu, floats.len())?)?;
    run.observed("one_core_is_too_few", times.ratio("narrowed", "floor").above(1.0));
    Ok(())
}
