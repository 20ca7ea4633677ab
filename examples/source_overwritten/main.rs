//! What reaches the GPU if the host changes the source of an upload in flight?

#[allow(dead_code)]
#[path = "lesson.rs"]
mod lesson;

use inflight_harness::measure::prelude::*;
use lesson::{LEN, STALL};

inflight_harness::experiment!(source_overwritten, OnGpu(measure));

fn measure(run: &mut Run, gpu: &Gpu) -> Result {
    let len =
        run.fit("elements", LEN, Need::each(F32).pageable(5).pinned(1).device(1))?;
    run.workload(format!(
        "upload {len} f32 behind a kernel of {} ms",
        STALL.as_millis()
    ));
    let (stream, first, next) = (&gpu.stream, &random(len), &random(len));
    let (device, lanes) = (&mut gpu.zeros(len)?, [("stream", stream)]);

    let mut hosts = gpu.both_kinds(first)?;
    let cases = [
        ("pinned", "Pinned, refilled at once", (Memory::Pinned, false)),
        ("waited", "Pinned, refilled after a wait", (Memory::Pinned, true)),
        ("pageable", "Pageable, refilled at once", (Memory::Pageable, false)),
    ];
    let figure = ("refill", "Refilling the source of an upload");
    let [pinned, waited, pageable] =
        run.traced_race(figure, len, cases, |&(memory, fixed)| {
            let source = &mut hosts[memory];
            source.copy_from_slice(first);
            gpu.wipe(device)?;
            let send =
                if fixed { traced::wait_then_refill } else { traced::refill_at_once };
            let (timeline, ()) =
                gpu.trace(&lanes, || send(stream, source, next, device))?;
            Ok((timeline, count_wrong(&gpu.read(device)?, first)))
        })?;

    let pool = &mut gpu.slots(&mut hosts[Memory::Pinned], len)?;
    let cases = [
        ("plain", "A plain pool", false),
        ("events", "A pool that keeps events", true),
    ];
    let figure = ("pool", "Returning the source to a pool");
    let [plain, events] = run.traced_race(figure, len, cases, |&fixed| {
        pool[0].0.copy_from_slice(first);
        gpu.wipe(device)?;
        let (timeline, ()) = gpu.trace(&lanes, || {
            traced::through_a_pool(stream, pool, next, device, fixed)
        })?;
        Ok((timeline, count_wrong(&gpu.read(device)?, first)))
    })?;

    run.observed("refilling_corrupts", pinned.always());
    run.guaranteed("waiting_cures_it", STREAMS, waited.never());
    run.observed("pageable_is_immune", pageable.never());
    run.observed("pools_corrupt", plain.always());
    run.guaranteed("events_cure_pools", EVENTS, events.never());
    Ok(())
}
