//! The basic copies and the stager's, each timed until its data has arrived.

use criterion::{
    BatchSize, BenchmarkId, Criterion, Throughput, criterion_group, criterion_main,
};
use criterion::{BenchmarkGroup, measurement::WallTime};
use inflight_harness::gpu::host as host_facts;
use inflight_harness::measure::Budget;
use inflight_harness::measure::prelude::*;
use inflight_transfer::Stager;
use std::hint::black_box;

const SIZES: [usize; 3] = [4_000, 4_000_000, 64 * MIB];

fn gpu_for(group: &str) -> Option<Gpu> {
    Gpu::open(0).inspect_err(|reason| eprintln!("{group}: skipped: {reason}")).ok()
}

fn fits(gpu: &Gpu, workload: &str, bytes: usize) -> bool {
    let free = gpu.context.mem_get_info().unwrap().0 as u64;
    let budget = Budget::new(host_facts::memory().available, free, None);
    let fits = matches!(budget.fit(1, Need::each(bytes).everywhere(1)), Ok((_, None)));
    if !fits {
        eprintln!("{workload}: skipped: too little memory");
    }
    fits
}

/// Starts a workload's group with its floor, one pinned upload of so many bytes.
fn above_the_floor<'a>(
    criterion: &'a mut Criterion,
    gpu: &Gpu,
    workload: &str,
    bytes: usize,
) -> BenchmarkGroup<'a, WallTime> {
    let mut group = criterion.benchmark_group(workload);
    group.sample_size(10).throughput(Throughput::BytesDecimal(bytes as u64));
    let pinned = gpu.pinned_zeros(bytes / F32).unwrap();
    let (stream, mut device) = (&gpu.stream, gpu.zeros(pinned.len()).unwrap());
    group.bench_function("floor", |bencher| {
        bencher.iter(|| {
            stream
                .memcpy_htod(&pinned[..], &mut device)
                .and(stream.synchronize())
                .unwrap()
        });
    });
    group
}

fn host(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("host");
    for bytes in SIZES {
        let (source, mut reused) = (random(bytes / 4), random(bytes / 4));
        group.throughput(Throughput::BytesDecimal(bytes as u64));
        group.bench_function(BenchmarkId::new("into_reused", bytes), |bencher| {
            bencher.iter(|| black_box(&mut reused).copy_from_slice(&source));
        });
        group.bench_function(BenchmarkId::new("into_fresh", bytes), |bencher| {
            bencher.iter(|| black_box(&source).clone());
        });
    }
}

fn link(criterion: &mut Criterion) {
    let Some(gpu) = gpu_for("link") else { return };
    let mut group = criterion.benchmark_group("link");
    for bytes in SIZES {
        group.throughput(Throughput::BytesDecimal(bytes as u64));
        for memory in Memory::BOTH {
            let name = memory.name();
            let mut host = gpu.host_buffer(memory, &random(bytes / 4)).unwrap();
            let mut device = gpu.zeros(host.len()).unwrap();
            group.bench_function(
                BenchmarkId::new(format!("upload_{name}"), bytes),
                |bencher| {
                    bencher.iter(|| {
                        gpu.stream.memcpy_htod(&host[..], &mut device).unwrap();
                        gpu.stream.synchronize().unwrap();
                    });
                },
            );
            group.bench_function(
                BenchmarkId::new(format!("download_{name}"), bytes),
                |bencher| {
                    bencher.iter(|| {
                        gpu.stream.memcpy_dtoh(&device, &mut host[..]).unwrap();
                        gpu.stream.synchronize().unwrap();
                    });
                },
            );
        }
    }
}

/// The workloads of the `wire_speed` example that have one device buffer.
fn staged(criterion: &mut Criterion) {
    let Some(gpu) = gpu_for("staged") else { return };
    let (stream, stager) = (&gpu.stream, Stager::new(&gpu.context).unwrap());
    for (workload, count, len) in [
        ("upload_1x4MB", 1, 1_000_000),
        ("upload_1000x4KB", 1000, 1000),
        ("upload_100x4MB", 100, 1_000_000),
        ("upload_1000x4MB", 1000, 1_000_000),
        ("upload_1x1GiB", 1, GIB / 4),
        ("download_100x4MB", 100, 1_000_000),
    ] {
        if !fits(&gpu, workload, count * len * F32) {
            continue;
        }
        let mut buffers = random_buffers(count, len);
        let mut pinned = gpu.pinned_pieces(&buffers).unwrap();
        let mut device = gpu.device_buffer(&pinned).unwrap();
        let mut group = criterion.benchmark_group(workload);
        group
            .sample_size(10)
            .throughput(Throughput::BytesDecimal(device.num_bytes() as u64));
        for way in ["floor", "cudarc", "inflight"] {
            let mut copy = || -> Result {
                let places = (0..count).map(|index| index * len..(index + 1) * len);
                match (way, workload.starts_with("upload")) {
                    ("floor", true) => stream.memcpy_htod(&pinned[..], &mut device)?,
                    ("floor", false) => stream.memcpy_dtoh(&device, &mut pinned[..])?,
                    ("cudarc", true) => {
                        places.zip(&buffers).try_for_each(|(place, buffer)| {
                            stream.memcpy_htod(buffer, &mut device.slice_mut(place))
                        })?
                    }
                    ("cudarc", false) => {
                        places.zip(&mut buffers).try_for_each(|(place, buffer)| {
                            stream.memcpy_dtoh(&device.slice(place), buffer)
                        })?
                    }
                    (_, true) => stager.upload_packed(stream, &buffers, &mut device)?,
                    (_, false) => {
                        stager.download_packed(stream, &device, &mut buffers)?
                    }
                }
                Ok(stream.synchronize()?)
            };
            group.bench_function(way, |bencher| bencher.iter(|| copy().unwrap()));
        }
    }
}

fn apart(criterion: &mut Criterion) {
    let Some(gpu) = gpu_for("apart") else { return };
    let (stream, stager) = (&gpu.stream, Stager::new(&gpu.context).unwrap());
    let mut buffers = random_buffers(1000, 1000);
    let mut devices = gpu.zeros_like(&buffers).unwrap();
    above_the_floor(criterion, &gpu, "each_1000x4KB", 4_000_000)
        .bench_function("upload", |bencher| {
            bencher
                .iter(|| stager.upload_each(stream, &buffers, &mut devices).unwrap());
        })
        .bench_function("download", |bencher| {
            bencher
                .iter(|| stager.download_each(stream, &devices, &mut buffers).unwrap());
        });
}

fn cold(criterion: &mut Criterion) {
    let (workload, bytes, count) = ("upload_cold_38MB", 256 * 3 * 224 * 224, 32);
    let Some(gpu) = gpu_for(workload).filter(|gpu| fits(gpu, workload, count * bytes))
    else {
        return;
    };
    let (stager, batches) =
        (Stager::new(&gpu.context).unwrap(), random_buffers(count, bytes / F32));
    let (mut turns, mut device) =
        (batches.iter().cycle(), gpu.zeros(bytes / F32).unwrap());
    above_the_floor(criterion, &gpu, workload, bytes).bench_function(
        "inflight",
        |bencher| {
            bencher.iter_batched(
                || {
                    std::thread::sleep(Duration::from_millis(3));
                    turns.next().unwrap()
                },
                |batch| stager.upload(&gpu.stream, batch, &mut device).unwrap(),
                BatchSize::PerIteration,
            );
        },
    );
}

criterion_group!(benches, host, link, staged, apart, cold);
criterion_main!(benches);
