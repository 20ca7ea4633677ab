//! Does a high-priority stream let small work overtake large work?

#[allow(dead_code)]
#[path = "lesson.rs"]
mod lesson;

use inflight_harness::measure::prelude::*;
use lesson::CROWD;

inflight_harness::experiment!(stream_priority, OnGpu(measure));

const SMALL: usize = 64 * KIB;

fn measure(run: &mut Run, gpu: &Gpu) -> Result {
    let (context, bulk) = (&gpu.context, &gpu.stream);
    let (least, greatest) = lesson::priorities(context)?;
    let (normal, high) =
        (context.new_stream()?, context.new_stream_with_priority(greatest)?);
    let mut default = i32::MAX;
    // SAFETY: the stream is alive, and `default` is a valid place for the result.
    unsafe { sys::cuStreamGetPriority(normal.cu_stream(), &mut default) }.result()?;
    run.value(
        "levels",
        "Priority levels",
        Host,
        f64::from(least - greatest + 1),
        Unit::Count,
    );
    run.observed(
        "default_is_lowest",
        Finding::exact(
            default == 0 && least == 0,
            format!("{default}, in a range of {least} to {greatest}"),
        ),
    );

    let need = Need::each(1).everywhere(1).plus_pinned_bytes(SMALL * F32);
    let len = run.fit("large_bytes", run.pick(256 * MIB, 64 * MIB), need)? / 4;
    run.workload(format!(
        "small work behind a kernel of {} ms, or an upload of {} MiB",
        CROWD.as_millis(),
        len * 4 / MIB
    ));
    let small = &gpu.pinned(&random(SMALL))?[..];
    let (x, y) = (&mut gpu.device_buffer(small)?, &mut gpu.zeros(SMALL)?);
    let cases =
        [("normal", "Normal priority", &normal), ("high", "High priority", &high)];

    let figure = ("kernels", "A small kernel behind one that fills the GPU");
    let [behind, ahead] = run.timelines(figure, 21, cases, |&urgent| {
        gpu.wipe(y)?;
        let lanes = [("bulk", bulk), ("urgent", urgent)];
        let (timeline, ()) = gpu.trace(&lanes, || {
            traced::small_kernel_behind_large(bulk, (urgent, x, y))
        })?;
        gpu.verify(y, &cubed(small)).map(|()| timeline)
    })?;
    let [behind, ahead] = [behind, ahead].map(|traces| traces.time_in(Waiting));
    run.observed("kernels_overtake", ahead.over(&behind).below(0.5));

    let (large, device) = (&gpu.pinned(&random(len))?[..], &mut gpu.zeros(len)?);
    let figure = ("copies", "A small upload behind a large one");
    let [behind, ahead] = run.timelines(figure, 21, cases, |&urgent| {
        gpu.wipe(x)?;
        let lanes = [("bulk", bulk), ("urgent", urgent)];
        let (timeline, ()) = gpu.trace(&lanes, || {
            traced::small_copy_behind_large((bulk, large, device), (urgent, small, x))
        })?;
        gpu.verify(x, small).map(|()| timeline)
    })?;
    let [behind, ahead] = [behind, ahead].map(|traces| traces.time_in(Waiting));
    run.observed("copies_do_not", ahead.over(&behind).above(0.5));
    Ok(())
}
