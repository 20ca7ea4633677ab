//! Can cudarc code with no `unsafe` in it read a download too early?

#[allow(dead_code)]
#[path = "lesson.rs"]
mod lesson;

use cudarc::driver::CudaContext;
use inflight_harness::measure::prelude::*;
use lesson::STALL;

inflight_harness::experiment!(cudarc_pitfalls, OnGpu(measure));

fn measure(run: &mut Run, gpu: &Gpu) -> Result {
    let len = run.fit(
        "elements",
        1_000_000,
        Need::each(F32).pageable(1).pinned(2).device(2),
    )?;
    run.workload(format!(
        "download {len} f32 behind a kernel of {} ms",
        STALL.as_millis()
    ));
    // Contexts as cudarc makes them, with tracking on. Only the second has another stream.
    let open = || CudaContext::new(gpu.context.ordinal());
    let (contexts, data) = ([open()?, open()?], &random(len));
    let _unused = contexts[1].new_stream()?;
    let mut ends = Vec::new();
    for context in &contexts {
        // SAFETY: each trial fills it before anything reads it.
        let pinned = unsafe { context.alloc_pinned_with_flags::<f32>(len, 0) }?;
        ends.push((context.default_stream().clone_htod(data)?, pinned));
    }

    let mut trial = |&(streams, as_a_slice, fixed): &(usize, bool, bool)| {
        let (stream, (device, pinned)) =
            (&contexts[streams - 1].default_stream(), &mut ends[streams - 1]);
        let read =
            if as_a_slice { traced::into_a_slice_of_it } else { traced::into_pinned };
        pinned.as_mut_slice()?.fill(0.0);
        let outcome =
            gpu.trace(&[("default", stream)], || read(stream, device, pinned, fixed))?;
        require_equal(pinned.as_slice()?, data).map(|()| outcome)
    };
    let cases = [
        ("one_stream", "The context has one stream", (1, false, false)),
        ("two_streams", "It also has an unused stream", (2, false, false)),
        ("waited", "One stream, and a wait", (1, false, true)),
    ];
    let figure = ("as_slice", "Reading a PinnedHostSlice after a download");
    let [alone, accompanied, waited] =
        run.traced_race(figure, len, cases, &mut trial)?;
    let cases = [
        ("wrong", "With no wait", (2, true, false)),
        ("fixed", "With the wait", (2, true, true)),
    ];
    let figure = ("plain_slice", "Downloading into a plain slice of pinned memory");
    let [plain, plain_waited] = run.traced_race(figure, len, cases, &mut trial)?;

    run.observed("as_slice_is_stale", alone.always());
    run.observed("second_stream_hides_it", accompanied.never());
    run.observed("plain_slice_is_stale", plain.always());
    run.guaranteed(
        "waiting_cures_both",
        STREAMS,
        waited.never().and(plain_waited.never()),
    );
    Ok(())
}
