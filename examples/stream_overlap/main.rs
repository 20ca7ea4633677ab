//! When does a copy run at the same time as a kernel?

#[allow(dead_code)]
#[path = "lesson.rs"]
mod lesson;

use inflight_harness::measure::prelude::*;
use lesson::kernels;

inflight_harness::experiment!(stream_overlap, OnGpu(measure));

const STREAM_ORDER: &str = "https://docs.nvidia.com/cuda/cuda-programming-guide/02-basics/asynchronous-execution.html#cuda-streams";

#[derive(Clone, Copy)]
enum First {
    Copy,
    Kernel,
}

fn measure(run: &mut Run, gpu: &Gpu) -> Result {
    let need = Need::each(F32).pageable(6).pinned(1).device(3);
    let len = run.fit("elements", 20 * MIB / F32, need)?;
    run.workload(format!("upload {len} f32, and cube as many others"));
    let (data, input) = (random(len), random(len));
    let sources = &gpu.both_kinds(&data)?;
    let (landing, x, y) =
        (&mut gpu.zeros(len)?, &gpu.device_buffer(&input)?, &mut gpu.zeros(len)?);
    let (main, side) = (&gpu.stream, &gpu.context.new_stream()?);

    let mut alone = Comparison::new("untraced", "The upload alone, with no tracing");
    alone.uploading(gpu, &data).wait_for(main);
    for memory in [Memory::Pinned, Memory::Pageable] {
        alone.arm(memory.name(), memory.label(), memory.role(), move |landing| {
            Ok(main.memcpy_htod(&sources[memory], landing)?)
        });
    }
    let alone = run.time(alone, landing)?;
    let untraced = alone["pinned"].median();
    let mut as_long_as = |memory: &str| {
        let time = Duration::from_nanos(alone[memory].median() as u64);
        passes_lasting(time, |passes| {
            kernels::cube(main, x, y, passes).and(main.synchronize())
        })
    };
    let (long, longest) = (as_long_as("pinned")?, as_long_as("pageable")?);
    run.value(
        "passes",
        "Passes of the longer kernel",
        Kernel,
        long.into(),
        Unit::Count,
    );

    let (lanes, expected) = ([("main", main), ("side", side)], cubed(&input));
    let mut capture =
        |&(first, memory, copy, passes): &(First, Memory, &Stream, u32)| {
            gpu.wipe(landing)?;
            gpu.wipe(y)?;
            let listing = match first {
                First::Copy => traced::copy_first,
                First::Kernel => traced::kernel_first,
            };
            let (timeline, ()) = gpu.trace(&lanes, || {
                listing((copy, &sources[memory], landing), (main, x, y), passes)
            })?;
            gpu.verify_each(&[(landing, &data), (y, &expected)])?;
            Ok(timeline)
        };

    let four = [
        ("pageable_same", "Pageable, one stream", Memory::Pageable, main),
        ("pageable_side", "Pageable, side stream", Memory::Pageable, side),
        ("pinned_same", "Pinned, one stream", Memory::Pinned, main),
        ("pinned_side", "Pinned, side stream", Memory::Pinned, side),
    ];
    let cases = |passes| {
        four.map(|(name, label, memory, copy)| {
            (name, label, (First::Copy, memory, copy, passes))
        })
    };
    let figure = ("short", "An upload, then a short kernel");
    let [.., short_side] = run.timelines(figure, 21, cases(1), &mut capture)?;
    let figure = ("long", "An upload, then a longer kernel");
    let longer = run.timelines(figure, 21, cases(long), &mut capture)?;
    let cases = [
        ("copy_first", "Pageable upload first", First::Copy),
        ("kernel_first", "Kernel first", First::Kernel),
    ]
    .map(|(name, label, first)| {
        (name, label, (first, Memory::Pageable, side, longest))
    });
    let figure = ("order", "A pageable upload and a kernel, on two streams");
    let [late, early] = run.timelines(figure, 21, cases, &mut capture)?;

    run.figure(
        "overlap",
        "Share of the kernel that ran during the copy",
        FigureKind::Values,
    );
    for ((name, label, memory, _), traces) in four.into_iter().zip(&longer) {
        let (overlap, role) =
            (traces.estimate(Timeline::overlap).median, memory.role());
        run.value(&format!("overlap/{name}"), label, role, overlap, Unit::Fraction);
        run.series(traces.totals().named(format!("total/{name}"), label, role));
    }
    let fifth = early.estimate(Timeline::overlap).median;
    let label = "Pageable, side stream, kernel first";
    run.value("overlap/kernel_first", label, Pageable, fifth, Unit::Fraction);
    run.figure("total", "Time for the upload and the longer kernel", FigureKind::Times);

    let [pageable_same, pageable_side, pinned_same, pinned_side] = longer;
    let overlap = |traces: &Traces| traces.estimate(Timeline::overlap);
    run.guaranteed(
        "one_stream_never_overlaps",
        STREAM_ORDER,
        overlap(&pageable_same).below(0.01).and(overlap(&pinned_same).below(0.01)),
    );
    run.observed("pinned_side_overlaps", overlap(&pinned_side).above(0.5));
    run.observed("pageable_side_does_not", overlap(&pageable_side).below(0.5));
    run.observed("kernel_first_overlaps", overlap(&early).above(0.5));
    run.observed(
        "kernel_first_is_faster",
        early.totals().over(&late.totals()).below(0.9),
    );
    let second_over_first = |timeline: &Timeline| {
        let waits = timeline.host_spans().filter(|span| span.role == Waiting);
        let waits: Vec<f64> = waits.map(|span| span.duration_ns() as f64).collect();
        // An edited lesson may have fewer waits.
        waits.get(1).map_or(1.0, |second| second / waits[0].max(1.0))
    };
    run.observed(
        "second_wait_is_instant",
        short_side.estimate(second_over_first).below(0.05),
    );
    run.observed(
        "tracing_is_faithful",
        short_side
            .estimate(|t| t.queued_ns(Pinned) as f64 / untraced)
            .between(0.9, 1.1),
    );
    Ok(())
}
