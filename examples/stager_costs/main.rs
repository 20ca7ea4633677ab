//! What does the library's stager cost, and does it ever lose to a plain copy?

#[path = "busy.rs"]
mod busy;

use inflight::transfer::Stager;
use inflight_harness::gpu::{affinity, host::cpu_time};
use inflight_harness::measure::prelude::*;
use std::cell::RefCell;
use std::thread::sleep;

inflight_harness::experiment!(stager_costs, OnGpu(measure));

const IDLE: Duration = Duration::from_millis(100);

fn measure(run: &mut Run, gpu: &Gpu) -> Result {
    let need =
        Need::each(1).pageable(2).device(2).plus_pinned_bytes(Stager::MAX_PINNED_BYTES);
    let largest = run.fit("largest_bytes", run.pick(GIB, 16 * MIB), need)?;
    run.workload(format!("single copies from 64 bytes to {} MiB", largest / MIB));
    let data = random(largest / 4);
    let mut ends = (data.clone(), gpu.zeros(data.len())?);

    let mut worst = Vec::new();
    for cores in [Some(1), Some(2), Some(4), None] {
        let limited = affinity::limit(cores);
        if limited.is_some() {
            let stager = Stager::new(&gpu.context)?;
            let name = cores.map_or("all".into(), |cores| cores.to_string());
            let findings = [true, false]
                .map(|up| sweep(run, gpu, &stager, &name, up, &data, &mut ends));
            for finding in findings {
                worst.push(finding?);
            }
        }
    }
    run.figure(
        "worst",
        "The stager's time over a plain copy's, at its worst size",
        FigureKind::Values,
    );
    let worst = worst.into_iter().max_by(|a, b| a.high.total_cmp(&b.high));
    run.observed(
        "never_much_slower",
        worst.map_or(Finding::skipped("nothing ran"), |worst| worst.below(1.0)),
    );
    drop(ends);
    cold_starts(run, gpu, &data[..data.len().min(1_000_000)])?;
    let stager = Stager::new(&gpu.context)?;
    run.value(
        "threads",
        "The stager's threads",
        Pinning,
        stager.threads() as f64,
        Unit::Count,
    );
    run.value(
        "pinned",
        "Its pinned memory",
        Pinned,
        Stager::MAX_PINNED_BYTES as f64,
        Unit::Bytes,
    );
    processor_time(run, gpu, &stager, &data)?;
    busy::beside_busy_cores(run, gpu, &stager, &data[..data.len().min(100_000_000)])?;
    ten_times(run, gpu, &stager, &data)
}

/// Returns the stager's time over the most that it may take, at its worst size.
fn sweep(
    run: &mut Run,
    gpu: &Gpu,
    stager: &Stager,
    cores: &str,
    up: bool,
    data: &[f32],
    ends: &mut (Vec<f32>, CudaSlice<f32>),
) -> Result<Estimate> {
    let (stream, direction) = (&gpu.stream, if up { "upload" } else { "download" });
    let id = format!("{direction}_{cores}");
    let title = format!("Time of one {direction}, cores: {cores}");
    let smaller = [64, KIB, 16 * KIB, 256 * KIB, MIB, 4 * MIB, 32 * MIB].into_iter();
    let (mut worst, mut slowest) = (Vec::new(), 0f64);
    for bytes in
        smaller.filter(|&bytes| bytes < size_of_val(data)).chain([size_of_val(data)])
    {
        let len = bytes / 4;
        let mut ways = Comparison::new(&id, &title);
        ways.drawn_as(FigureKind::TimeBySize)
            .bytes(bytes)
            .rounds(101, Duration::from_millis(100));
        ways.rehearsed(bytes <= 4 * MIB).check(
            |(host, device): &mut (Vec<f32>, CudaSlice<f32>)| {
                if up {
                    gpu.wipe(device)?
                } else {
                    host[..len].fill(0.0)
                }
                Ok(())
            },
            |(host, device)| {
                if up {
                    gpu.verify(device, &data[..len])
                } else {
                    require_equal(&host[..len], &data[..len])
                }
            },
        );
        let (plain, staged) =
            (&format!("cudarc/{bytes}"), &format!("inflight/{bytes}"));
        if up {
            ways.arm(plain, "Plain cudarc", Pageable, |(_, device)| {
                stream.memcpy_htod(&data[..len], device)?;
                Ok(stream.synchronize()?)
            });
            ways.arm(staged, "The stager", Pinning, |(_, device)| {
                Ok(stager.upload(stream, &data[..len], &mut device.slice_mut(..len))?)
            });
        } else {
            ways.arm(plain, "Plain cudarc", Pageable, |(host, device)| {
                stream.memcpy_dtoh(&device.slice(..len), &mut host[..len])?;
                Ok(stream.synchronize()?)
            });
            ways.arm(staged, "The stager", Pinning, |(host, device)| {
                Ok(stager.download(stream, &device.slice(..len), &mut host[..len])?)
            });
        }
        let times = run.time(ways, ends)?;
        let (plain, staged) = (times.nth(0), times.nth(1));
        let allowed = plain.samples_ns.iter().map(|&ns| (ns + ns / 10).max(ns + 2000));
        worst.push(
            staged.over(&Series { samples_ns: allowed.collect(), ..Series::default() }),
        );
        slowest = slowest.max(staged.median() / plain.median());
    }
    let label = format!("{}, cores: {cores}", if up { "Upload" } else { "Download" });
    run.value(&format!("worst/{id}"), &label, Pinning, slowest, Unit::Ratio);
    Ok(worst
        .into_iter()
        .max_by(|a, b| a.high.total_cmp(&b.high))
        .expect("there are sizes"))
}

fn cold_starts(run: &mut Run, gpu: &Gpu, data: &[f32]) -> Result {
    let (stream, stager) = (&gpu.stream, RefCell::new(None));
    let create = || {
        stager.replace(None);
        stager.replace(Some(Stager::new(&gpu.context)?));
        Ok(())
    };
    let upload = |device: &mut CudaSlice<f32>| {
        Ok(stager
            .borrow()
            .as_ref()
            .expect("it was created")
            .upload(stream, data, device)?)
    };
    let idle = |_: &mut CudaSlice<f32>| {
        sleep(IDLE);
        Ok(())
    };
    let mut device = gpu.zeros(data.len())?;

    let mut making = Comparison::new("making", "Time to make a stager");
    making
        .rounds(6, Duration::ZERO)
        .arm("new", "Stager::new", Pinning, |_| create())
        .prepare(|_| {
            stager.replace(None);
            Ok(())
        });
    run.time(making, &mut ())?;

    let mut ways =
        Comparison::new("cold", "Time of one upload when the stager is not warm");
    ways.uploading(gpu, data).wait_for(stream).rounds(9, Duration::from_secs(2));
    ways.arm("warm", "Straight after another", Pinning, upload).prepare(upload);
    ways.arm("first", "The first of a new stager", Pinning, upload)
        .prepare(|_| create());
    ways.arm("idle", "After 100 ms of idleness", Pinning, upload).prepare(idle);
    ways.arm("cudarc", "Plain cudarc, after the same", Pageable, |device| {
        Ok(stream.memcpy_htod(data, device)?)
    })
    .prepare(idle);
    run.time(ways, &mut device).map(drop)
}

fn processor_time(run: &mut Run, gpu: &Gpu, stager: &Stager, data: &[f32]) -> Result {
    if cpu_time().is_none() {
        run.observed(
            "idle_is_free",
            Finding::skipped("this system does not report CPU time"),
        );
        return Ok(());
    }
    let (stream, mut device) = (&gpu.stream, gpu.zeros(data.len())?);
    let used = |work: &mut dyn FnMut() -> Result| -> Result<u64> {
        let before = cpu_time().unwrap_or_default();
        work()?;
        // Long enough to include the spinning that workers do before they sleep.
        sleep(IDLE / 20);
        Ok((cpu_time().unwrap_or_default() - before).as_nanos() as u64)
    };
    let rows = [
        ("cudarc", "Plain cudarc", Pageable),
        ("inflight", "The stager", Pinning),
        ("idle", "The stager, idle for 50 ms", Waiting),
    ];
    let mut series =
        rows.map(|(name, label, role)| Series::new(format!("cpu/{name}"), label, role));
    for _ in 0..Estimate::MIN_SAMPLES {
        series[0].samples_ns.push(used(&mut || {
            Ok(stream.memcpy_htod(data, &mut device).and(stream.synchronize())?)
        })?);
        series[1]
            .samples_ns
            .push(used(&mut || Ok(stager.upload(stream, data, &mut device)?))?);
        series[2].samples_ns.push(used(&mut || {
            sleep(IDLE / 2 - IDLE / 20);
            Ok(())
        })?);
    }
    let share =
        series[2].samples_ns.iter().map(|&ns| ns as f64 / (IDLE / 2).as_nanos() as f64);
    run.observed("idle_is_free", Estimate::of(share).below(0.01));
    run.figure(
        "cpu",
        "CPU time, over all threads, for the largest upload",
        FigureKind::Times,
    );
    series.into_iter().for_each(|series| run.series(series));
    Ok(())
}

/// The same source ten times over. It is far larger than any cache, so that is no easier.
fn ten_times(run: &mut Run, gpu: &Gpu, stager: &Stager, data: &[f32]) -> Result {
    let times = run.fit("repeats", 10, Need::each(size_of_val(data)).device(1))?;

    let (stream, sources) = (&gpu.stream, &vec![data; times]);
    let mut ways = Comparison::new(
        "scale",
        "Time of the largest upload, and of several in one call",
    );
    ways.rounds(7, Duration::from_secs(1))
        .check(|device| gpu.wipe(device), |device| gpu.verify_packed(device, sources));
    ways.arm("one", "Once", Pinning, |device| {
        Ok(stager.upload(stream, data, &mut device.slice_mut(..data.len()))?)
    })
    .bytes(Some(size_of_val(data)))
    .unchecked();
    ways.arm("many", &format!("{times} times"), Pinning, |device| {
        Ok(stager.upload_packed(stream, sources, device)?)
    })
    .bytes(Some(size_of_val(data) * times));
    let measured = run.time(ways, &mut gpu.zeros(data.len() * times)?)?;
    let each = measured["many"].samples_ns.iter().map(|ns| ns / times as u64).collect();
    run.observed(
        "time_per_byte_is_steady",
        Series { samples_ns: each, ..Series::default() }
            .over(&measured["one"])
            .between(0.9, 1.1),
    );
    Ok(())
}
