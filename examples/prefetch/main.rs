//! A training loop that starves its GPU: which changes feed it?

#[allow(dead_code)]
#[path = "lesson.rs"]
mod lesson;
#[path = "rig.rs"]
mod rig;

use inflight_harness::measure::prelude::*;
use rig::{Rig, Version, Version::*};
use traced::{IMAGE, fresh_batch};

inflight_harness::experiment!(prefetch, OnGpu(measure));

const SHORT: Duration = Duration::from_millis(2);
const LONG: Duration = Duration::from_millis(10);
/// Even a slow core gathers a batch in this time, so one thread can keep up.
const LEISURELY: Duration = Duration::from_millis(20);

/// Enough steps for a picture.
const FEW: usize = 6;

/// The cores that it takes to gather a batch in the time of the short kernel, and to spare.
const MANY_CORES: u32 = 12;

/// From the end of one kernel to the end of the next, and the kernel's share of that. The
/// first quarter of the steps is left out, while buffers are allocated and queues fill.
fn pace(timeline: &Timeline, time: Duration) -> (f64, f64) {
    let kernels: Vec<_> = timeline.queued(Kernel).collect();
    let [before, steady @ ..] = &kernels[kernels.len() / 4..] else {
        return (0.0, 0.0);
    };
    let whole =
        steady.last().map_or(1, |last| last.end_ns - before.end_ns).max(1) as f64;
    // A span also holds the time that its launch took to arrive.
    let busy = steady.iter().map(|span| span.duration_ns().min(time.as_nanos() as u64));
    (whole / steady.len() as f64, busy.sum::<u64>() as f64 / whole)
}

fn busy(traces: &Traces, time: Duration) -> Estimate {
    traces.estimate(|timeline| pace(timeline, time).1)
}

fn measure(run: &mut Run, gpu: &Gpu) -> Result {
    let cached = run.pick(32, 11);
    let need = Need::each(IMAGE).pageable(cached + 3).pinned(16).device(16);
    let batch = run.fit("images", run.pick(256, 64), need.plus_pinned_bytes(MIB))?;
    run.workload(format!(
        "batches of {batch} x 3 x 224 x 224 u8 and their labels, gathered from {} images",
        cached * batch
    ));
    let rig = &mut Rig::new(gpu, batch, cached)?;
    by_hand(run, rig)?;
    for (figure, time, steps) in [("large_2ms", SHORT, 240), ("large_10ms", LONG, 60)] {
        at_length(run, rig, figure, time, run.pick(steps, steps / 6))?;
    }
    gathering(run, rig)
}

fn by_hand(run: &mut Run, rig: &mut Rig) -> Result {
    let mut capture = |&(version, time): &(Version, Duration)| {
        rig.capture(version, if version == Loaded { 4 * FEW } else { FEW }, time)
    };
    let cases = [
        ("pageable", "Pageable", (InTurn(Memory::Pageable), LEISURELY)),
        ("pinned", "Gathered into pinned memory", (InTurn(Memory::Pinned), LEISURELY)),
    ];
    let [starved, pinned] =
        run.timelines(("in_turn", "One stage at a time"), 7, cases, &mut capture)?;
    let mut draw = |figure, case| {
        let cases = [("loop", "Whole loop", case)];
        run.timelines(figure, 7, cases, &mut capture).map(|[traces]| traces)
    };
    draw(("library", "A loader, and a kernel of 2 ms"), (Loaded, SHORT))?;
    let ahead = draw(("run_ahead", "The host runs ahead"), (RunAhead, LEISURELY))?;
    let overlapped =
        draw(("two_streams", "Uploads on their own stream"), (TwoStreams, LEISURELY))?;
    let host_bound =
        draw(("no_gain", "The same, with a kernel of 2 ms"), (TwoStreams, SHORT))?;

    let title = "Share of the time for which a 20 ms kernel is running";
    run.figure("busy", title, FigureKind::Values);
    for (name, label, traces) in [
        ("starved", "One stage at a time", &starved),
        ("pinned", "Gathered into pinned memory", &pinned),
        ("run_ahead", "The host runs ahead", &ahead),
        ("two_streams", "Uploads on their own stream", &overlapped),
    ] {
        let share = busy(traces, LEISURELY).median;
        run.value(&format!("busy/{name}"), label, Kernel, share, Unit::Fraction);
    }

    let idle = |traces: &Traces| {
        traces.series(|timeline| ((1.0 - pace(timeline, LEISURELY).1) * 1e9) as u64)
    };
    let gather = pinned.time_in(Host).median() / FEW as f64;
    let upload =
        pinned.estimate(|one| one.queued_ns(Pinned) as f64).median / FEW as f64;
    let given = |premise: bool, otherwise: &str, finding| match premise {
        true => finding,
        false => {
            Finding::skipped(format!("this host's cores gather a batch {otherwise}"))
        }
    };
    run.observed("it_starts_starved", busy(&starved, LEISURELY).below(0.95));
    let hidden = gather < LEISURELY.as_nanos() as f64 && gather > upload;
    run.observed(
        "running_ahead_helps",
        given(
            hidden,
            "more slowly than the kernel runs, or faster than it uploads",
            idle(&ahead).over(&idle(&pinned)).below(0.5),
        ),
    );
    run.observed(
        "a_second_stream_helps",
        given(
            gather < LEISURELY.as_nanos() as f64,
            "more slowly than the kernel runs",
            idle(&overlapped).over(&idle(&ahead)).below(1.0),
        ),
    );
    let paces =
        host_bound.series(|timeline| pace(timeline, SHORT).0 as u64 * FEW as u64);
    run.observed(
        "overlap_can_gain_nothing",
        given(
            gather > upload.max(SHORT.as_nanos() as f64),
            "faster than it is uploaded or used",
            paces.over(&host_bound.time_in(Host)).between(0.8, 1.25),
        ),
    );
    Ok(())
}

/// A loop that keeps up needs many `steps` to show it. One that does not needs few.
fn at_length(
    run: &mut Run,
    rig: &mut Rig,
    figure: &str,
    time: Duration,
    steps: usize,
) -> Result {
    let cases = [
        ("serial", "One stage at a time", (InTurn(Memory::Pageable), FEW)),
        ("by_hand", "Two streams, by hand", (TwoStreams, 2 * FEW)),
        ("fresh", "Prefetcher, a fresh Vec for each batch", (PrefetchedFresh, FEW + 2)),
        ("ready", "Prefetcher, nothing to gather", (PrefetchedReady, steps / 3 + 12)),
        ("library", "Loader", (Loaded, steps)),
    ];
    let capture = |&(version, steps): &_| rig.capture(version, steps, time);
    let all = run.take_turns(figure, 6, &cases, capture)?.map(Traces);
    let title = format!(
        "Share of the time for which a {} ms kernel is running",
        time.as_millis()
    );
    run.figure(figure, &title, FigureKind::Values);
    for ((name, label, _), traces) in cases.iter().zip(&all) {
        let (share, step) =
            (busy(traces, time), traces.estimate(|one| pace(one, time).0));
        run.value(
            &format!("{figure}/{name}"),
            label,
            Kernel,
            share.median,
            Unit::Fraction,
        );
        run.value(
            &format!("{figure}_step/{name}"),
            label,
            Kernel,
            step.median,
            Unit::Nanoseconds,
        );
    }

    let [.., ready, loaded] = all.map(|traces| busy(&traces, time));
    let cores = run.machine().cores;
    let with_cores = |finding: Finding| finding.given_cores(MANY_CORES, cores);
    if time == SHORT {
        let link_keeps_up = rig.upload_time()? < SHORT;
        run.observed(
            "loader_feeds_a_short_kernel",
            with_cores(match link_keeps_up {
                true => loaded.above(0.9),
                false => Finding::skipped(
                    "on this link, a batch takes longer than that to upload",
                ),
            }),
        );
    } else {
        run.observed("loader_feeds_a_long_kernel", with_cores(loaded.above(0.98)));
        run.observed("prefetcher_keeps_it_busy", ready.above(0.95));
    }
    Ok(())
}

fn gathering(run: &mut Run, rig: &mut Rig) -> Result {
    let (data, images) = (&rig.data, &mut rig.ordinary);
    let mut ways =
        Comparison::<usize>::new("gather", "Time for one thread to gather a batch");
    ways.bytes(images.len()).rounds(21, Duration::from_secs(1));
    // The state is the step, so that no arm finds its images in the cache.
    ways.arm("reused", "Into a Vec that is used again", Pageable, |step| {
        *step += 1;
        data.gather(*step, images, &mut vec![0; data.batch]);
        Ok(())
    });
    ways.arm("fresh", "Into a fresh Vec", Pageable, |step| {
        *step += 1;
        std::hint::black_box(fresh_batch(data, *step));
        Ok(())
    });
    let times = run.time(ways, &mut 0)?;
    run.observed(
        "a_fresh_vec_costs",
        match rig.ordinary.len() > 32 * MIB {
            true => times.ratio("fresh", "reused").above(1.0),
            false => Finding::skipped(
                "the allocator may keep a batch this small for the next one",
            ),
        },
    );
    Ok(())
}
