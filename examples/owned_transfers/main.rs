//! Can a type make the early read impossible?

#[allow(dead_code)]
#[path = "lesson.rs"]
mod lesson;

use inflight::transfer::{PinnedPool, download};
use inflight_harness::gpu::host::cpu_time;
use inflight_harness::measure::prelude::*;
use lesson::{STALL, block_on, kernels};

inflight_harness::experiment!(owned_transfers, OnGpu(measure));

const PROMPT_NS: f64 = 100_000.0;

fn measure(run: &mut Run, gpu: &Gpu) -> Result {
    // Each forgotten transfer leaks its buffers.
    let need = Need::each(F32).pageable(2).pinned(256).device(128);
    let len = run.fit("elements", 16 * KIB, need)?;
    run.workload(format!("copy {len} f32 behind a kernel of {} ms", STALL.as_millis()));
    let (stream, data) = (&gpu.stream, &random(len));

    let (device, host) = (&gpu.device_buffer(data)?, &mut gpu.pinned(data)?);
    let cases = [
        ("dropped", "The guard is dropped", false),
        ("forgotten", "The guard is forgotten", true),
    ];
    let [dropped, forgotten] =
        run.race(("guard", "A guard that borrows"), len, cases, |&forget| {
            host.fill(0.0);
            let missing = lesson::read_after_guard(stream, device, host, forget)?;
            stream.synchronize()?;
            require_equal(host, data).map(|()| missing)
        })?;
    run.observed("a_dropped_guard_works", dropped.never());
    run.observed("a_forgotten_guard_fails", forgotten.always());

    let pool = &PinnedPool::new(&gpu.context, 256 * len * F32);
    let cases = [
        ("dropped", "The transfer is dropped", false),
        ("forgotten", "The transfer is forgotten", true),
    ];
    let [dropped, forgotten] =
        run.race(("owned", "A transfer that owns"), len, cases, |&forget| {
            let arrived = lesson::upload_and_spoil(stream, pool, data, forget)?;
            Ok(count_wrong(&gpu.read(&arrived)?, data))
        })?;
    run.observed("owning_survives_both", dropped.never().and(forgotten.never()));
    awaiting(run, gpu, &data[..len.min(256)])
}

fn awaiting(run: &mut Run, gpu: &Gpu, data: &[f32]) -> Result {
    let (stream, pool) = (&gpu.stream, &PinnedPool::new(&gpu.context, 64 * KIB));
    let ways =
        [("spinning", "wait"), ("awaiting", ".await"), ("sleeping", "wait_sleeping")];
    let named = |figure| {
        ways.map(|(name, label)| {
            Series::new(format!("{figure}/{name}"), label, Waiting)
        })
    };
    let (mut late, mut cpu) = (named("late"), named("cpu"));
    let mut cancelled = Series::new("cancelled", "Dropping a pending future", Host);
    for round in 0..run.repeats(61) {
        // Of many lengths, so that it does not end in step with anybody's naps.
        let stall = STALL + Duration::from_micros(7) * round as u32;
        for (index, (way, _)) in ways.into_iter().enumerate() {
            let answer = gpu.device_buffer(data)?;
            let (cpu_before, start) = (cpu_time(), Instant::now());
            kernels::stall(stream, stall)?;
            let host = match way {
                "awaiting" => block_on(lesson::fetch(stream, pool, answer))?,
                "spinning" => {
                    download(stream, answer, pool.take(data.len())?)?.wait()?.0.to_vec()
                }
                _ => download(stream, answer, pool.take(data.len())?)?
                    .wait_sleeping()?
                    .0
                    .to_vec(),
            };
            late[index]
                .samples_ns
                .push(start.elapsed().saturating_sub(stall).as_nanos() as u64);
            let used = cpu_before.zip(cpu_time()).map(|(before, after)| after - before);
            cpu[index].samples_ns.extend(used.map(|used| used.as_nanos() as u64));
            require_equal(&host, data)?;
        }

        let answer = gpu.device_buffer(data)?;
        kernels::stall(stream, stall)?;
        let future = download(stream, answer, pool.take(data.len())?)?.into_future();
        let start = Instant::now();
        drop(future);
        cancelled.samples_ns.push(start.elapsed().as_nanos() as u64);
        stream.synchronize()?;
    }

    run.figure(
        "late",
        "Time from the kernel's end until a small result is in hand",
        FigureKind::Times,
    );
    let frugal = match cpu[0].samples_ns.is_empty() {
        true => Finding::skipped("this system does not report CPU time"),
        false => {
            run.figure(
                "cpu",
                "CPU time used meanwhile, by all threads",
                FigureKind::Times,
            );
            cpu.iter().for_each(|series| run.series(series.clone()));
            cpu[1].over(&cpu[0]).below(0.5)
        }
    };
    let [spinning, awaiting, _] =
        late.each_ref().map(|series| series.samples_ns.iter());
    let behind = Estimate::of(
        awaiting.zip(spinning).map(|(&a, &b)| (a as f64 - b as f64) / PROMPT_NS),
    );
    let label = "How much later than a spinning thread a future wakes";
    run.value(
        "wake",
        label,
        Waiting,
        behind.median.max(0.0) * PROMPT_NS,
        Unit::Nanoseconds,
    );
    run.observed("a_future_wakes_promptly", behind.below(1.0));
    run.observed("a_future_spares_the_core", frugal);
    let shares =
        cancelled.samples_ns.iter().map(|&time| time as f64 / STALL.as_nanos() as f64);
    run.observed("cancelling_does_not_wait", Estimate::of(shares).below(0.1));
    late.into_iter().chain([cancelled]).for_each(|series| run.series(series));
    Ok(())
}
