//! Two workloads that are commoner than they are easy: small buffers that each have their
//! own place on the device, and a batch that is in no cache.

use super::{SMALL, lesson, title};
use cudarc::driver::CudaContext;
use inflight::transfer::Stager;
use inflight_harness::measure::prelude::*;
use std::cell::Cell;

/// A batch of 256 images of 3 x 224 x 224 bytes.
const BATCH: usize = 256 * 3 * 224 * 224 / F32;
const PAUSE: Duration = Duration::from_millis(3);

pub fn upload_each(
    run: &mut Run,
    gpu: &Gpu,
    stager: &Stager,
    tracking: bool,
) -> Result<Times> {
    // A second handle to the same GPU, with cudarc's tracking on.
    let tracked = CudaContext::new(gpu.context.ordinal())?.new_stream()?;
    let (stream, id, ending) = match tracking {
        true => (&tracked, "upload_each_tracked", ", with tracking on"),
        false => (&gpu.stream, "upload_each_1000x4KB", ""),
    };
    let buffers = &random_buffers(1000, SMALL);
    let (pinned, mut whole) = (gpu.pinned_pieces(buffers)?, gpu.zeros(1000 * SMALL)?);
    let devices = buffers.iter().map(|_| stream.alloc_zeros(SMALL));
    let devices = &mut devices.collect::<Result<Vec<_>, _>>()?;
    stream.synchronize()?;

    let mut ways = Comparison::new(
        id,
        &format!("{}, to separate buffers{ending}", title("upload", buffers)),
    );
    ways.uploading_each(gpu, buffers).settled().rounds(99, Duration::from_millis(500));
    ways.arm("cudarc", "Plain cudarc", Pageable, |devices| {
        buffers
            .iter()
            .zip(devices)
            .try_for_each(|(buffer, device)| stream.memcpy_htod(buffer, device))?;
        Ok(stream.synchronize()?)
    });
    ways.arm("inflight", "The library", Pinning, |devices| {
        Ok(lesson::staged_apart(stager, stream, buffers, devices)?)
    });
    ways.arm("floor", "The floor: one pinned copy", Pinned, |_| {
        Ok(gpu
            .stream
            .memcpy_htod(&pinned[..], &mut whole)
            .and(gpu.stream.synchronize())?)
    })
    .unchecked();
    run.time(ways, devices)
}

pub fn download_each(run: &mut Run, gpu: &Gpu, stager: &Stager) -> Result<Times> {
    let (stream, data) = (&gpu.stream, &random_buffers(1000, SMALL));
    let devices = data
        .iter()
        .map(|buffer| gpu.device_buffer(buffer))
        .collect::<Result<Vec<_>>>()?;
    let mut pinned = gpu.pinned_pieces(data)?;
    let whole = gpu.device_buffer(&pinned)?;

    let title = format!("{}, from separate buffers", title("download", data));
    let mut ways = Comparison::<Vec<Vec<f32>>>::new("download_each_1000x4KB", &title);
    ways.bytes(whole.num_bytes())
        .wait_for(stream)
        .settled()
        .rounds(99, Duration::from_millis(500));
    ways.check(
        |buffers| {
            buffers.iter_mut().for_each(|buffer| buffer.fill(0.0));
            Ok(())
        },
        |buffers| require_equal(&buffers.concat(), &data.concat()),
    );
    ways.arm("cudarc", "Plain cudarc", Pageable, |buffers| {
        Ok(devices
            .iter()
            .zip(buffers)
            .try_for_each(|(device, buffer)| stream.memcpy_dtoh(device, buffer))?)
    });
    ways.arm("inflight", "The library", Pinning, |buffers| {
        Ok(stager.download_each(stream, &devices, buffers)?)
    });
    ways.arm("floor", "The floor: one pinned copy", Pinned, |_| {
        Ok(stream.memcpy_dtoh(&whole, &mut pinned[..])?)
    })
    .unchecked();
    run.time(ways, &mut data.clone())
}

pub fn upload_cold(run: &mut Run, gpu: &Gpu, stager: &Stager) -> Result<Times> {
    // Together they are larger than any cache, so each has left it by its next turn.
    let count = run.pick(32, 8);
    let need = Need::each(F32)
        .pageable(count)
        .pinned(1)
        .device(1)
        .plus_pinned_bytes(Stager::MAX_PINNED_BYTES);
    let batches =
        &random_buffers(count, run.fit("batch", run.pick(BATCH, BATCH / 4), need)?);
    let (stream, pinned, turn) = (&gpu.stream, gpu.pinned(&batches[0])?, Cell::new(0));
    let pause = |_: &mut CudaSlice<f32>| {
        turn.set((turn.get() + 1) % count);
        std::thread::sleep(PAUSE);
        Ok(())
    };

    let title =
        format!("{}, uncached and after a pause", title("upload", &batches[..1]));
    let mut ways = Comparison::new("upload_cold_38MB", &title);
    ways.bytes(size_of_val(&pinned[..]))
        .wait_for(stream)
        .settled()
        .rounds(60, Duration::from_secs(1));
    ways.check(
        |device| gpu.wipe(device),
        |device| gpu.verify(device, &batches[turn.get()]),
    );
    ways.arm("cudarc", "Plain cudarc", Pageable, |device| {
        Ok(stream.memcpy_htod(&batches[turn.get()], device)?)
    })
    .prepare(pause);
    ways.arm("inflight", "The library", Pinning, |device| {
        Ok(stager.upload(stream, &batches[turn.get()], device)?)
    })
    .prepare(pause);
    ways.arm("floor", "The floor: one pinned copy", Pinned, |device| {
        Ok(stream.memcpy_htod(&pinned[..], device)?)
    })
    .prepare(pause)
    .unchecked();
    run.time(ways, &mut gpu.zeros(pinned.len())?)
}
