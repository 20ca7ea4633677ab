//! Why does a small model slow down when its context gains a second stream?

#[allow(dead_code)]
#[path = "lesson.rs"]
mod lesson;

use inflight_harness::measure::prelude::*;
use lesson::{LAUNCHES, LEN};

inflight_harness::experiment!(event_tracking, OnGpu(measure));

fn measure(run: &mut Run, gpu: &Gpu) -> Result {
    run.workload(format!("{LAUNCHES} kernels over {LEN} f32, all on one stream"));
    let (data, mut outputs) = (random(LEN), Vec::new());
    let mut ways = Comparison::new("launches", "Time to run all the kernels");
    ways.rounds(51, Duration::from_secs(1));
    for (name, label, second_stream, tracking) in [
        ("one_stream", "One stream", false, true),
        ("two_streams", "An unused second stream", true, true),
        ("untracked", "The same, with tracking off", true, false),
    ] {
        let streams = lesson::open(gpu.context.ordinal(), second_stream, tracking)?;
        let (x, index) = (streams[0].clone_htod(&data)?, outputs.len());
        outputs.push(streams[0].alloc_zeros(LEN)?);
        ways.arm(name, label, Kernel, move |outputs: &mut Vec<CudaSlice<f32>>| {
            Ok(lesson::step(&streams[0], &x, &mut outputs[index])?)
        });
    }
    let times = run.time(ways, &mut outputs)?;
    for y in &outputs {
        require_equal(&y.stream().clone_dtoh(y)?, &cubed(&data))?;
    }

    run.observed(
        "a_second_stream_slows_it",
        times.ratio("two_streams", "one_stream").above(1.1),
    );
    run.observed(
        "tracking_is_the_cause",
        times.ratio("untracked", "one_stream").below(1.1),
    );
    Ok(())
}
