//! Do more threads fill pinned memory fast enough to keep the link busy?

#[allow(dead_code)]
#[path = "lesson.rs"]
mod lesson;

use inflight_harness::measure::prelude::*;
use std::cell::RefCell;

inflight_harness::experiment!(threaded_pinning, OnGpu(measure));

fn measure(run: &mut Run, gpu: &Gpu) -> Result {
    const LARGE: usize = 1_000_000;
    let cores = run.machine().cores as usize;
    let most = run.fit(
        "threads",
        1 << cores.min(16).ilog2(),
        Need::each(LARGE * F32).pinned(2),
    )?;
    let slots = 2 * LARGE * F32 * most;
    let count = run.fit(
        "buffers",
        run.pick(1000, 48),
        Need::each(LARGE * F32).pageable(1).device(1).plus_pinned_bytes(slots),
    )?;
    run.workload(format!("{count} buffers of {LARGE} f32, and 1000 of 1000"));

    let large = sweep(
        run,
        gpu,
        ("large", "Time to pin and upload the large buffers"),
        &random_buffers(count, LARGE),
        most,
    )?;
    let small = sweep(
        run,
        gpu,
        ("small", "Time to pin and upload the small buffers"),
        &random_buffers(1000, 1000),
        most,
    )?;

    let medians = (0..=most.ilog2())
        .map(|power| (1 << power, large[&format!("threads_{}", 1 << power)].median()));
    let fastest = medians.clone().map(|(_, median)| median).fold(f64::MAX, f64::min);
    let enough = medians
        .clone()
        .find(|(_, median)| *median <= fastest * 1.1)
        .map_or(most, |(threads, _)| threads);
    run.value(
        "enough_threads",
        "Fewest threads within 10% of the best",
        Pinning,
        enough as f64,
        Unit::Count,
    );

    let with_four = |finding: &dyn Fn() -> Finding| match most {
        4.. => finding(),
        _ => Finding::skipped("it needs four threads"),
    };
    run.observed(
        "one_thread_gains_nothing",
        large.ratio("threads_1", "inline").above(0.85),
    );
    run.observed(
        "threads_help_large",
        with_four(&|| large.ratio("inline", "threads_4").above(1.5)),
    );
    run.observed(
        "threads_hurt_small",
        with_four(&|| small.ratio(&format!("threads_{most}"), "inline").above(1.0)),
    );
    Ok(())
}

fn sweep(
    run: &mut Run,
    gpu: &Gpu,
    (id, title): (&str, &str),
    buffers: &[Vec<f32>],
    most: usize,
) -> Result<Times> {
    let (stream, len) = (&gpu.stream, buffers[0].len());
    let mut pinned = gpu.pinned_zeros(2 * most * len)?;
    let slots = &RefCell::new(gpu.slots(&mut pinned, len)?);

    let mut ways = Comparison::new(id, title);
    ways.uploading_each(gpu, buffers)
        .wait_for(stream)
        .rounds(31, Duration::from_secs(6));
    ways.arm("inline", "Inline", Pinning, |devices| {
        Ok(lesson::inline(stream, buffers, devices, &mut slots.borrow_mut()[..2])?)
    });
    for threads in (0..=most.ilog2()).map(|power| 1 << power) {
        let label = format!("{threads} thread{}", if threads == 1 { "" } else { "s" });
        ways.arm(&format!("threads_{threads}"), &label, Pinning, move |devices| {
            let slots = &mut slots.borrow_mut()[..2 * threads];
            Ok(lesson::threaded(stream, buffers, devices, slots)?)
        });
    }
    run.time(ways, &mut gpu.zeros_like(buffers)?)
}
