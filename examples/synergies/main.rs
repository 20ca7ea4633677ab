//! A thousand large uploads: how do pinning and not waiting combine?

#[allow(dead_code)]
#[path = "lesson.rs"]
mod lesson;

use inflight_harness::measure::prelude::*;

inflight_harness::experiment!(synergies, OnGpu(measure));

const LEN: usize = 1_000_000;

fn measure(run: &mut Run, gpu: &Gpu) -> Result {
    let count = run.fit(
        "buffers",
        run.pick(1000, 50),
        Need::each(LEN * F32).everywhere(1).plus_pinned_bytes(4 * LEN * F32),
    )?;
    run.workload(format!("{count} uploads of {LEN} f32"));
    let (stream, buffers) = (&gpu.stream, random_buffers(count, LEN));
    let all_pinned = gpu.pinned_pieces(&buffers)?;
    let pageable: &[&[f32]] = &buffers.iter().map(Vec::as_slice).collect::<Vec<_>>();
    let pinned: &[&[f32]] = &all_pinned.chunks(LEN).collect::<Vec<_>>();
    let mut rings = gpu.pinned_zeros(4 * LEN)?;

    let mut ways = Comparison::new("all", "Time to upload all the buffers");
    ways.uploading_each(gpu, &buffers)
        .wait_for(stream)
        .noting_returns()
        .rounds(11, Duration::from_secs(8));
    let waits = [("each", "wait after each", true), ("once", "wait once", false)];
    for (kind, label, role, sources) in [
        ("pageable", "Pageable", Pageable, pageable),
        ("pinned", "Already pinned", Pinned, pinned),
    ] {
        for (wait, words, blocking) in waits {
            ways.arm(
                &format!("{kind}_{wait}"),
                &format!("{label}, {words}"),
                role,
                move |devices| Ok(lesson::send(stream, sources, devices, blocking)?),
            );
        }
    }
    for ((wait, words, blocking), ring) in
        waits.into_iter().zip(rings.chunks_mut(2 * LEN))
    {
        let mut slots = gpu.slots(ring, LEN)?;
        ways.arm(
            &format!("staged_{wait}"),
            &format!("Pin then copy, {words}"),
            Pinning,
            move |devices| {
                Ok(lesson::pin_and_send(
                    stream, pageable, devices, &mut slots, blocking,
                )?)
            },
        );
    }
    let times = run.time(ways, &mut gpu.zeros_like(&buffers)?)?;

    run.observed(
        "pinned_and_once_is_fastest",
        times
            .ratio("pinned_each", "pinned_once")
            .above(1.0)
            .and(times.ratio("staged_once", "pinned_once").above(1.0))
            .and(times.ratio("pageable_once", "pinned_once").above(1.0)),
    );
    run.observed(
        "memory_matters_more",
        times.ratio("pageable_once", "pinned_each").above(1.0),
    );
    run.observed(
        "staging_gains_from_not_waiting",
        times.ratio("staged_each", "staged_once").above(1.0),
    );
    run.observed(
        "staging_is_no_match_for_pinned",
        times.ratio("staged_once", "pinned_once").above(1.5),
    );
    Ok(())
}
