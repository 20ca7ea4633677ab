//! What goes wrong when two streams share a buffer and nothing orders them?

#[allow(dead_code)]
#[path = "lesson.rs"]
mod lesson;

use inflight_harness::measure::prelude::*;

inflight_harness::experiment!(cross_stream, OnGpu(measure));

const PAIR: [(&str, &str, bool); 2] =
    [("wrong", "With no wait", false), ("fixed", "With the wait", true)];

fn measure(run: &mut Run, gpu: &Gpu) -> Result {
    let compute = &gpu.context.new_stream()?;
    there_and_back(run, gpu, compute)?;
    synchronous(run, gpu, compute)
}

fn there_and_back(run: &mut Run, gpu: &Gpu, compute: &Stream) -> Result {
    let len = run.fit(
        "elements",
        1_000_000,
        Need::each(F32).pageable(4).pinned(2).device(2),
    )?;
    run.workload(format!("upload {len} f32 on one stream, and cube them on another"));
    let upload = &gpu.stream;
    let (streams, lanes) =
        ([upload, compute], [("upload", upload), ("compute", compute)]);
    let (batch, next) = (&gpu.pinned(&random(len))?[..], &gpu.pinned(&random(len))?);
    let (x, y, expected) = (&mut gpu.zeros(len)?, &mut gpu.zeros(len)?, cubed(batch));

    let figure = ("too_early", "A kernel that reads an upload from another stream");
    let [early, ordered] = run.traced_race(figure, len, PAIR, |&fixed| {
        gpu.wipe(x)?;
        let (timeline, ()) =
            gpu.trace(&lanes, || traced::hand_over(streams, batch, [x, y], fixed))?;
        Ok((timeline, count_wrong(&gpu.read(y)?, &expected)))
    })?;

    let figure = ("too_soon", "Device memory reused while a kernel still needs it");
    let [reused, kept] = run.traced_race(figure, len, PAIR, |&fixed| {
        upload.memcpy_htod(batch, x)?;
        gpu.wipe(y)?;
        let (timeline, ()) =
            gpu.trace(&lanes, || traced::hand_back(streams, next, [x, y], fixed))?;
        Ok((timeline, count_wrong(&gpu.read(y)?, &expected)))
    })?;

    run.observed("kernel_reads_too_early", early.always());
    run.guaranteed("stream_wait_cures_it", STREAMS, ordered.never());
    run.observed("memory_reused_too_soon", reused.always());
    run.guaranteed("waiting_back_cures_it", STREAMS, kept.never());
    Ok(())
}

fn synchronous(run: &mut Run, gpu: &Gpu, compute: &Stream) -> Result {
    let wanted = run.pick(256 * MIB, 64 * MIB);
    let room = run.fit("bulk_bytes", wanted, Need::each(1).everywhere(1))? / F32;
    // The two small buffers come out of the same room, however little there is.
    let len = (room / 16).min(32 * KIB);
    let bulk = &gpu.pinned(&random(room - 2 * len))?;
    let (other, bulk_device) = (&gpu.stream, &mut gpu.zeros(bulk.len())?);
    let (batch, x, y) = (&random(len), &mut gpu.zeros(len)?, &mut gpu.zeros(len)?);
    // The default stream has no lane: an event there would queue behind the bulk copy,
    // and the synchronous call would wait for that event.
    let (lanes, expected) = ([("other", other), ("compute", compute)], cubed(batch));

    let figure = ("synchronous", "A kernel after a \"synchronous\" pageable upload");
    let [early, waited] = run.traced_race(figure, len, PAIR, |&fixed| {
        gpu.wipe(x)?;
        let (timeline, ()) = gpu.trace(&lanes, || {
            traced::after_a_synchronous_copy(
                (other, bulk, bulk_device),
                (compute, batch),
                [x, y],
                fixed,
            )
        })?;
        Ok((timeline, count_wrong(&gpu.read(y)?, &expected)))
    })?;
    run.observed("synchronous_is_not", early.always());
    run.guaranteed("default_wait_cures_it", STREAMS, waited.never());
    Ok(())
}
