//! What does the host see if it reads a download without waiting for it?

#[allow(dead_code)]
#[path = "lesson.rs"]
mod lesson;

use inflight_harness::measure::prelude::*;
use lesson::{LEN, STALL};
use traced::{Wait, pause_then_read, print_then_read, read_at_once, wait_then_read};

inflight_harness::experiment!(early_read, OnGpu(measure));

type Read = fn(&Stream, &CudaSlice<f32>, &mut [f32]) -> Result<usize, DriverError>;

fn measure(run: &mut Run, gpu: &Gpu) -> Result {
    let len =
        run.fit("elements", LEN, Need::each(F32).pageable(3).pinned(1).device(1))?;
    run.workload(format!(
        "download {len} f32 behind a kernel of {} ms",
        STALL.as_millis()
    ));
    let (stream, data) = (&gpu.stream, &random(len));
    let (device, mut hosts) = (&gpu.device_buffer(data)?, gpu.both_kinds(data)?);

    let mut trial = |&(memory, read): &(Memory, Read)| {
        let host = &mut hosts[memory];
        host.fill(0.0);
        let outcome =
            gpu.trace(&[("stream", stream)], || read(stream, device, host))?;
        require_equal(host, data).map(|()| outcome)
    };

    let cases = [
        ("early", "Read at once", (Memory::Pinned, read_at_once as Read)),
        ("waited", "Wait, then read", (Memory::Pinned, wait_then_read)),
    ];
    let figure = ("read", "Reading a pinned download");
    let [early, waited] = run.traced_race(figure, len, cases, &mut trial)?;
    let cases = [
        ("vec", "Download into a Vec", (Memory::Pageable, read_at_once as Read)),
        (
            "print",
            "Print a value from the GPU first",
            (Memory::Pinned, print_then_read),
        ),
        ("pause", "Pause for a moment first", (Memory::Pinned, pause_then_read)),
    ];
    let figure = ("hidden", "Three things that are not waits");
    let [vec, print, pause] = run.traced_race(figure, len, cases, &mut trial)?;
    run.observed("early_read_is_wrong", early.always());
    run.guaranteed("waiting_cures_it", STREAMS, waited.never());
    run.observed("a_vec_hides_it", vec.never());
    run.observed("a_print_hides_it", print.never());
    run.observed("a_pause_is_no_cure", pause.sometimes());
    three_waits(run, gpu, device, data, &mut hosts[Memory::Pinned])
}

fn three_waits(
    run: &mut Run,
    gpu: &Gpu,
    device: &CudaSlice<f32>,
    data: &[f32],
    host: &mut [f32],
) -> Result {
    let (stream, other) = (&gpu.stream, &gpu.context.new_stream()?);
    let lanes = [("stream", stream), ("other", other)];
    let cases = [
        ("event", "Wait for the event", Wait::Event),
        ("stream", "Wait for the stream", Wait::Stream),
        ("device", "Wait for the device", Wait::Device),
    ];
    let waits =
        run.timelines(("waits", "Three correct waits"), 11, cases, |&wait| {
            host.fill(0.0);
            let (timeline, ()) = gpu.trace(&lanes, || {
                traced::download_among_other_work([stream, other], device, host, wait)?;
                // Before the trace ends, which waits for everything.
                require_equal(host, data)
            })?;
            Ok(timeline)
        })?;
    let [event, stream, device] = waits.map(|traces| traces.time_in(Waiting));
    run.observed(
        "narrower_waits_end_sooner",
        event.over(&stream).below(1.0).and(stream.over(&device).below(1.0)),
    );
    Ok(())
}
