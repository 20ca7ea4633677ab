//! Can ordinary memory reach the GPU as fast as pinned memory does?

#[path = "harder.rs"]
mod harder;
#[allow(dead_code)]
#[path = "lesson.rs"]
mod lesson;

use inflight::transfer::Stager;
use inflight_harness::measure::prelude::*;
use lesson::{pack, ring, threads};
use std::cell::RefCell;

inflight_harness::experiment!(wire_speed, OnGpu(measure));

const LARGE: usize = 1_000_000;
const SMALL: usize = 1000;
/// The targets assume so many idle cores.
const CORES: usize = 12;

fn measure(run: &mut Run, gpu: &Gpu) -> Result {
    let fixed = Stager::MAX_PINNED_BYTES + 8 * LARGE;
    let cores = (run.machine().cores as usize).min(CORES);
    let workers = run.fit(
        "threads",
        cores,
        Need::each(LARGE * F32).pinned(6).plus_pinned_bytes(fixed),
    )?;
    let need = |bytes| {
        Need::each(bytes).everywhere(1).plus_pinned_bytes(fixed + 8 * LARGE * workers)
    };
    let hundred = run.fit("hundred", run.pick(100, 25), need(4 * LARGE))?;
    let thousand = run.fit("thousand", run.pick(1000, 50), need(4 * LARGE))?;
    let gibibyte = run.fit("gibibyte", run.pick(GIB, 128 * MIB), need(1))? / 4;
    run.workload("ordinary buffers, into device memory that already exists");

    let stager = &Stager::new(&gpu.context)?;
    let large = random_buffers(thousand.max(hundred), LARGE);
    let mut upload = |id, buffers: &[Vec<f32>], climbers| {
        upload(run, gpu, stager, id, buffers, climbers)
    };
    let results = [
        ("upload_1x4MB", 1.5, upload("upload_1x4MB", &large[..1], 0)?),
        (
            "upload_1000x4KB",
            2.0,
            upload("upload_1000x4KB", &random_buffers(1000, SMALL), workers)?,
        ),
        ("upload_100x4MB", 1.08, upload("upload_100x4MB", &large[..hundred], workers)?),
        ("upload_1000x4MB", 1.1, upload("upload_1000x4MB", &large[..thousand], 0)?),
        ("upload_1x1GiB", 1.08, {
            drop(large);
            upload("upload_1x1GiB", &[random(gibibyte)], 0)?
        }),
        (
            "download_100x4MB",
            1.1,
            download(run, gpu, stager, &random_buffers(hundred, LARGE))?,
        ),
        ("upload_each_1000x4KB", 1.7, harder::upload_each(run, gpu, stager, false)?),
        ("download_each_1000x4KB", 4.0, harder::download_each(run, gpu, stager)?),
        ("upload_each_tracked", 2.5, harder::upload_each(run, gpu, stager, true)?),
        ("upload_cold_38MB", 1.3, harder::upload_cold(run, gpu, stager)?),
    ];

    let with_cores = |needed: usize, finding: Finding| {
        finding.given_cores(needed as u32, cores as u32)
    };
    for (id, most, times) in &results {
        run.observed(
            &format!("{id}_is_near_the_floor"),
            with_cores(CORES, times.ratio("inflight", "floor").below(*most)),
        );
    }
    let faster = results.iter().map(|(.., times)| times.ratio("cudarc", "inflight"));
    let least =
        faster.min_by(|a, b| a.low.total_cmp(&b.low)).expect("there are workloads");
    run.observed("library_beats_plain", with_cores(2, least.above(1.0)));
    let (small, large) = (&results[1].2, &results[2].2);
    run.observed(
        "one_buffer_gains_little",
        large.ratio("one_buffer", "cudarc").above(0.75),
    );
    run.observed("a_ring_helps", large.ratio("one_buffer", "ring").above(1.0));
    run.observed(
        "threads_help",
        with_cores(4, large.ratio("ring", "threads").above(2.0)),
    );
    run.observed("packing_helps", small.ratio("threads", "packing").above(2.0));
    Ok(())
}

fn title(direction: &str, buffers: &[Vec<f32>]) -> String {
    let size = match buffers[0].len() * 4 {
        bytes if bytes % MIB == 0 => format!("{} MiB", bytes / MIB),
        bytes @ 1_000_000.. => format!("{} MB", bytes / 1_000_000),
        bytes => format!("{} KB", bytes / 1000),
    };
    format!("Time to {direction} {} × {size}", buffers.len())
}

/// With `climbers` above 0, also times each step on the way, on that many threads.
fn upload(
    run: &mut Run,
    gpu: &Gpu,
    stager: &Stager,
    id: &str,
    buffers: &[Vec<f32>],
    climbers: usize,
) -> Result<Times> {
    let (stream, pinned) = (&gpu.stream, gpu.pinned_pieces(buffers)?);
    let mut rings = gpu.pinned_zeros(2 * climbers * LARGE)?;
    let slots = &RefCell::new(gpu.slots(&mut rings, LARGE)?);

    let mut ways = Comparison::new(id, &title("upload", buffers));
    ways.bytes(size_of_val(&pinned[..])).rounds(101, Duration::from_secs(2)).settled();
    ways.check(|device| gpu.wipe(device), |device| gpu.verify_packed(device, buffers));
    ways.wait_for(stream);
    ways.arm("cudarc", "Plain cudarc", Pageable, |device| {
        Ok(lesson::plain(stream, buffers, device)?)
    });
    if climbers > 0 {
        for (name, label, count) in
            [("one_buffer", "One staging buffer", 1), ("ring", "A ring of two", 2)]
        {
            ways.arm(name, label, Pinning, move |device| {
                let slots = &mut slots.borrow_mut()[..count];
                Ok(ring(stream, &mut pack(buffers, 1, device), slots)?)
            });
        }
        let on_threads = |each| {
            move |device: &mut CudaSlice<f32>| {
                Ok(threads(
                    stream,
                    &mut pack(buffers, each, device),
                    &mut slots.borrow_mut(),
                )?)
            }
        };
        let label = format!("A ring on each of {climbers} threads");
        ways.arm("threads", &label, Pinning, on_threads(1));
        if buffers[0].len() == SMALL {
            ways.arm(
                "packing",
                "Threads, packing 50 at a time",
                Pinning,
                on_threads(50),
            );
        }
    }
    ways.arm("inflight", "The library", Pinning, |device| {
        Ok(lesson::staged(stager, stream, buffers, device)?)
    });
    ways.arm("floor", "The floor: one pinned copy", Pinned, |device| {
        Ok(stream.memcpy_htod(&pinned[..], device)?)
    });
    run.time(ways, &mut gpu.zeros(pinned.len())?)
}

fn download(
    run: &mut Run,
    gpu: &Gpu,
    stager: &Stager,
    data: &[Vec<f32>],
) -> Result<Times> {
    let (stream, mut pinned) = (&gpu.stream, gpu.pinned_pieces(data)?);
    let device = gpu.device_buffer(&pinned)?;
    pinned.fill(0.0);

    let mut ways = Comparison::new("download_100x4MB", &title("download", data));
    ways.bytes(device.num_bytes())
        .rounds(31, Duration::from_secs(1))
        .settled()
        .wait_for(stream);
    ways.check(
        |buffers: &mut Vec<Vec<f32>>| {
            buffers.iter_mut().for_each(|buffer| buffer.fill(0.0));
            Ok(())
        },
        |buffers| {
            buffers
                .iter()
                .zip(data)
                .try_for_each(|(found, expected)| require_equal(found, expected))
        },
    );
    ways.arm("cudarc", "Plain cudarc", Pageable, |buffers| {
        for (buffer, place) in
            buffers.iter_mut().zip(device.as_view().chunks_exact(LARGE))
        {
            stream.memcpy_dtoh(&place, buffer)?;
        }
        Ok(())
    });
    ways.arm("inflight", "The library", Pinning, |buffers| {
        Ok(stager.download_packed(stream, &device, buffers)?)
    });
    ways.arm("floor", "The floor: one pinned copy", Pinned, |_| {
        Ok(stream.memcpy_dtoh(&device, &mut pinned[..])?)
    })
    .unchecked();
    let times = run.time(ways, &mut data.to_vec())?;
    pinned
        .chunks(LARGE)
        .zip(data)
        .try_for_each(|(found, expected)| require_equal(found, expected))?;
    Ok(times)
}
