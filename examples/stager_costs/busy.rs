//! The stager when other threads want the cores too.

use inflight::transfer::Stager;
use inflight_harness::measure::prelude::*;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub fn beside_busy_cores(
    run: &mut Run,
    gpu: &Gpu,
    stager: &Stager,
    data: &[f32],
) -> Result {
    let (stream, cores) = (&gpu.stream, run.machine().cores as usize);
    let device = &mut gpu.zeros(data.len())?;
    let mut all = Vec::new();
    for (name, busy) in
        [("none", 0), ("half", cores / 2), ("all", cores), ("twice", 2 * cores)]
    {
        let mut ways = Comparison::new(
            "busy",
            "Time of a large upload beside other threads that never rest",
        );
        ways.uploading(gpu, data)
            .wait_for(stream)
            .rounds(11, Duration::from_millis(400));
        ways.arm(
            &format!("{name}/cudarc"),
            &format!("{busy} busy: plain cudarc"),
            Pageable,
            |device| Ok(stream.memcpy_htod(data, device)?),
        );
        ways.arm(
            &format!("{name}/inflight"),
            &format!("{busy} busy: the stager"),
            Pinning,
            |device| Ok(stager.upload(stream, data, device)?),
        );
        let done = AtomicBool::new(false);
        all.push(std::thread::scope(|scope| {
            let spin = || {
                while !done.load(Relaxed) {
                    std::hint::spin_loop();
                }
            };
            let spawn = |_| {
                std::thread::Builder::new()
                    .stack_size(64 * KIB)
                    .spawn_scoped(scope, spin)
                    .map(drop)
            };
            let times = (0..busy)
                .try_for_each(spawn)
                .map_err(Error::from)
                .and_then(|()| run.time(ways, device));
            done.store(true, Relaxed);
            times
        })?);
    }
    let with_cores = |finding: Finding| finding.given_cores(4, cores as u32);
    run.observed(
        "half_the_cores_are_enough",
        with_cores(all[1].nth(0).over(all[1].nth(1)).above(1.0)),
    );
    run.observed(
        "busy_cores_take_the_gain",
        with_cores(
            Estimate::of(
                all[3]
                    .nth(1)
                    .samples_ns
                    .iter()
                    .map(|&time| time as f64 / all[0].nth(1).median()),
            )
            .above(2.0),
        ),
    );
    Ok(())
}
