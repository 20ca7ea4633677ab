//! A thousand small uploads: what does waiting after each one cost?

#[allow(dead_code)]
#[path = "lesson.rs"]
mod lesson;

use inflight_harness::measure::prelude::*;
use lesson::{LEN, packed, wait_after_each, wait_once};

inflight_harness::experiment!(non_blocking, OnGpu(measure));

fn measure(run: &mut Run, gpu: &Gpu) -> Result {
    let need = Need::each(LEN * F32).pageable(8).pinned(7).device(2);
    let count = run.fit("buffers", 1000, need)?;
    run.workload(format!("{count} uploads of {LEN} f32"));
    let (stream, buffers) = (&gpu.stream, random_buffers(count, LEN));
    let (all, all_pinned) = (buffers.concat(), gpu.pinned_pieces(&buffers)?);
    let pageable: Vec<&[f32]> = buffers.iter().map(Vec::as_slice).collect();
    let pinned: Vec<&[f32]> = all_pinned.chunks(LEN).collect();
    let (mut staging, mut device) =
        (gpu.pinned_zeros(all.len())?, gpu.zeros(all.len())?);

    let mut ways = Comparison::new("many", "Time to upload all the buffers");
    ways.uploading(gpu, &all).rounds(51, Duration::from_secs(3));
    for (memory, buffers) in Memory::BOTH.into_iter().zip([&pageable, &pinned]) {
        let waits = [("each", "wait after each"), ("once", "wait once")];
        for ((name, words), upload) in
            waits.into_iter().zip([wait_after_each, wait_once])
        {
            let name = format!("{}_{name}", memory.name());
            let label = format!("{}, {words}", memory.label());
            ways.arm(&name, &label, memory.role(), move |device| {
                Ok(upload(stream, buffers, device)?)
            });
        }
    }
    ways.arm("packed", "Pageable, packed into one copy", Pinning, |device| {
        Ok(packed(stream, &pageable, &mut staging, device)?)
    });
    let times = run.time(ways, &mut device)?;
    run.observed(
        "waiting_once_is_faster",
        times.ratio("pageable_each", "pageable_once").above(1.0),
    );
    run.observed(
        "pinning_gains_little",
        times.ratio("pinned_once", "pageable_once").above(0.5),
    );
    run.observed(
        "packing_wins",
        times
            .ratio("pinned_once", "packed")
            .above(1.0)
            .and(times.ratio("pageable_once", "packed").above(1.0)),
    );

    host_time(run, gpu, &pageable, &mut device)?;
    let figure = ("wide", "Wide rows: a quarter of each row of 4000");
    let wide = strided(run, gpu, figure, count, LEN)?;
    let figure = ("narrow", "Narrow rows: a quarter of each row of 16");
    let narrow = strided(run, gpu, figure, count * LEN / 4, 4)?;
    run.observed("one_call_beats_row_by_row", wide.ratio("rows", "pitched").above(2.0));
    run.observed(
        "narrow_rows_are_slow",
        narrow["pitched"].over(&wide["pitched"]).above(2.0),
    );
    Ok(())
}

/// The same two loops, with a clock around every call.
fn host_time(
    run: &mut Run,
    gpu: &Gpu,
    buffers: &[&[f32]],
    device: &mut CudaSlice<f32>,
) -> Result {
    let cases = [("each", "Wait after each", 0), ("once", "Wait once", 1)];
    let loops = run.take_turns("host_time", 31, &cases, |&index| {
        let upload = [traced::wait_after_each, traced::wait_once][index];
        Ok(gpu.trace(&[], || upload(&gpu.stream, buffers, device))?.0)
    })?;
    let loops = loops.map(Traces);
    run.figure("host_time", "Where the host's time goes, by call", FigureKind::Times);
    for ((name, label, _), traces) in cases.iter().zip(&loops) {
        for (part, call, role) in
            [("copy", "memcpy_htod", Pageable), ("wait", "synchronize", Waiting)]
        {
            let (name, label) =
                (format!("host_time/{name}_{part}"), format!("{label}: in {call}"));
            run.series(traces.time_in(role).named(name, &label, role));
        }
    }
    let [each, once] = loops.map(|traces| traces.time_in(Waiting));
    run.observed("the_waits_vanish", once.over(&each).below(0.05));
    Ok(())
}

/// Uploads the first `width` columns of a pinned matrix that is four times as wide.
fn strided(
    run: &mut Run,
    gpu: &Gpu,
    (id, title): (&str, &str),
    rows: usize,
    width: usize,
) -> Result<Times> {
    let (stream, pitch) = (&gpu.stream, 4 * width);
    let matrix = gpu.pinned(&random(rows * pitch))?;
    let wanted = || matrix.chunks(pitch).map(|row| &row[..width]);
    let rows: &Vec<&[f32]> = &wanted().collect();
    let expected: Vec<f32> = wanted().flatten().copied().collect();
    let mut staging = gpu.pinned_zeros(expected.len())?;

    let mut ways = Comparison::new(id, title);
    ways.uploading(gpu, &expected).rounds(31, Duration::from_secs(1));
    if width == LEN {
        ways.arm("rows", "A copy for each row", Pinned, |device| {
            Ok(wait_once(stream, rows, device)?)
        });
    }
    ways.arm("gathered", "Gathered by the CPU, then one copy", Pinning, |device| {
        for (place, row) in staging.chunks_mut(width).zip(wanted()) {
            place.copy_from_slice(row);
        }
        stream.memcpy_htod(&staging[..], device)?;
        Ok(stream.synchronize()?)
    });
    ways.arm("pitched", "One two-dimensional copy", Pinned, |device| {
        Ok(lesson::columns(stream, &matrix, (width, pitch), device)?)
    });
    run.time(ways, &mut gpu.zeros(expected.len())?)
}
