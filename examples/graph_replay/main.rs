//! What becomes of a copy that is captured into a CUDA graph?

#[allow(dead_code)]
#[path = "lesson.rs"]
mod lesson;

use cudarc::driver::CudaGraph;
use inflight::transfer::{self, PinnedBuffer, Stager};
use inflight_harness::measure::prelude::*;
use lesson::{STALL, capture, kernels, upload_all};

inflight_harness::experiment!(graph_replay, OnGpu(measure));

const LEN: usize = 1000;

fn measure(run: &mut Run, gpu: &Gpu) -> Result {
    let need =
        Need::each(LEN * F32).everywhere(1).plus_pinned_bytes(Stager::MAX_PINNED_BYTES);
    let count = run.fit("buffers", 1000, need)?;
    run.workload(format!(
        "uploads of {LEN} f32, behind a kernel of {} ms or {count} at a time",
        STALL.as_millis()
    ));
    kernels::load(&gpu.context)?;
    snapshots(run, gpu)?;
    races(run, gpu)?;
    savings(run, gpu, count)?;
    refusals(run, gpu)
}

/// A host buffer, and a captured upload from it.
type Captured = (CudaGraph, HostBuffer);

fn captured(
    gpu: &Gpu,
    memory: Memory,
    device: &mut CudaSlice<f32>,
) -> Result<Captured> {
    let host = gpu.host_buffer(memory, &[0.0; LEN])?;
    Ok((capture(&gpu.stream, || gpu.stream.memcpy_htod(&host[..], device))?, host))
}

fn snapshots(run: &mut Run, gpu: &Gpu) -> Result {
    let (host, device) = (&mut vec![0.0; LEN], &mut gpu.zeros(LEN)?);
    let cases =
        [("copy", "Copied", false), ("captured", "Captured, and replayed later", true)];
    let figure =
        ("snapshot", "A pageable source is refilled after the call that copies it");
    let [copied, captured] = run.race(figure, LEN, cases, |&captures| {
        gpu.wipe(device)?;
        match captures {
            false => lesson::copy_then_refill(&gpu.stream, host, device)?,
            true => lesson::capture_then_refill(&gpu.stream, host, device)?,
        }
        Ok(count_wrong(&gpu.read(device)?, &[1.0; LEN]))
    })?;
    run.observed("a_call_takes_a_snapshot", copied.never());
    run.observed("a_capture_takes_none", captured.sometimes());
    Ok(())
}

fn races(run: &mut Run, gpu: &Gpu) -> Result {
    let (stream, device) = (&gpu.stream, &mut gpu.zeros(LEN)?);
    let mut kinds = [
        captured(gpu, Memory::Pageable, device)?,
        captured(gpu, Memory::Pinned, device)?,
    ];
    let cases = [
        ("pinned", "Pinned", (1, false)),
        ("waited", "Pinned, after a wait for an event", (1, true)),
        ("pageable", "Pageable", (0, false)),
    ];
    let figure = ("refill", "The source is refilled after a replay is launched");
    let [pinned, waited, pageable] =
        run.race(figure, LEN, cases, |&(kind, waits)| {
            let (upload, host) = &mut kinds[kind];
            gpu.wipe(device)?;
            match waits {
                false => lesson::replay_then_refill(stream, upload, host)?,
                true => lesson::replay_wait_refill(stream, upload, host)?,
            }
            Ok(count_wrong(&gpu.read(device)?, &[1.0; LEN]))
        })?;
    run.observed("pinned_replays_race", pinned.sometimes());
    run.guaranteed("an_event_fixes_it", EVENTS, waited.never());
    run.observed("pageable_replays_do_not", pageable.never());

    let mut ways = Comparison::new("launch", "Time of one replay behind a stall");
    ways.wait_for(stream).noting_returns().rounds(21, Duration::from_millis(200));
    for ((upload, _), (name, label, role)) in kinds
        .iter()
        .zip([("pageable", "Pageable", Pageable), ("pinned", "Pinned", Pinned)])
    {
        ways.arm(name, label, role, |()| Ok(upload.launch()?))
            .prepare(|()| Ok(kernels::stall(stream, STALL)?));
    }
    let times = run.time(ways, &mut ())?;
    run.observed(
        "a_pageable_launch_waits",
        returned(&times["pageable"]).over(&times["pageable"]).above(0.5),
    );
    Ok(())
}

fn returned(series: &Series) -> Series {
    Series { samples_ns: series.returned_ns.clone(), ..Series::default() }
}

fn savings(run: &mut Run, gpu: &Gpu, count: usize) -> Result {
    let (stream, stager, buffers) =
        (&gpu.stream, Stager::new(&gpu.context)?, &random_buffers(count, LEN));
    let (pinned, devices) =
        (&gpu.pinned_pieces(buffers)?, &mut gpu.zeros_like(buffers)?);
    let graph = capture(stream, || upload_all(stream, pinned, devices))?;
    let mut ways =
        Comparison::new("many", &format!("Time to upload {count} small buffers"));
    ways.uploading_each(gpu, buffers)
        .wait_for(stream)
        .noting_returns()
        .rounds(51, Duration::from_millis(500));
    ways.arm("calls", "A call for each, pinned", Pinned, |devices| {
        Ok(upload_all(stream, pinned, devices)?)
    });
    ways.arm("graph", "One replay of those calls", Pinned, |_| Ok(graph.launch()?));
    ways.arm("stager", "The stager, from pageable memory", Pinning, |devices| {
        Ok(stager.upload_each(stream, buffers, devices)?)
    });
    let times = run.time(ways, devices)?;
    run.observed("copies_gain_little", times.ratio("graph", "calls").above(0.5));

    let few = count.min(10);
    let title = format!("Time to upload {few} of them");
    against_a_replay(run, gpu, ("few", &title), Pinned, || {
        upload_all(stream, pinned, &mut devices[..few])
    })?;
    let title = format!("Time to run {count} empty kernels");
    let launches =
        || (0..count).try_for_each(|_| kernels::stall(stream, Duration::ZERO));
    let times = against_a_replay(run, gpu, ("kernels", &title), Kernel, launches)?;
    run.observed(
        "kernels_gain_much",
        returned(&times["graph"]).over(&returned(&times["calls"])).below(0.5),
    );
    Ok(())
}

fn against_a_replay(
    run: &mut Run,
    gpu: &Gpu,
    (id, title): (&str, &str),
    role: Role,
    mut calls: impl FnMut() -> Result<(), DriverError>,
) -> Result<Times> {
    let graph = capture(&gpu.stream, &mut calls)?;
    let mut ways = Comparison::new(id, title);
    ways.wait_for(&gpu.stream).noting_returns().rounds(51, Duration::from_millis(300));
    ways.arm("calls", "A call for each", role, |()| Ok(calls()?));
    ways.arm("graph", "One replay of those calls", role, |()| Ok(graph.launch()?));
    run.time(ways, &mut ())
}

fn refusals(run: &mut Run, gpu: &Gpu) -> Result {
    let (stream, other) = (&gpu.stream, &gpu.context.new_stream()?);
    let refused = |call: &dyn Fn() -> Result<(), DriverError>| {
        let error = capture(stream, call).err();
        Finding::exact(
            error.is_some(),
            error.map_or("it was allowed".into(), |error| format!("{:?}", error.0)),
        )
    };
    run.observed("no_waiting", refused(&|| stream.synchronize()));
    run.observed("no_waiting_elsewhere", refused(&|| other.synchronize()));
    // SAFETY: the memory is never read.
    let pin =
        || unsafe { gpu.context.alloc_pinned_with_flags::<f32>(LEN, 0) }.map(drop);
    run.observed("no_pinning", refused(&pin));

    let (host, device) =
        (PinnedBuffer::<f32>::zeroed(&gpu.context, LEN)?, gpu.zeros(LEN)?);
    let mut outcome = None;
    capture(stream, || {
        outcome = Some(transfer::upload(stream, host, device));
        kernels::stall(stream, Duration::ZERO)
    })?;
    let error = outcome.and_then(Result::err).map(transfer::Error::from);
    let evidence = error.as_ref().map_or("it was captured".into(), ToString::to_string);
    run.observed(
        "the_library_refuses",
        Finding::exact(error == Some(transfer::Error::Capturing), evidence),
    );
    Ok(())
}
