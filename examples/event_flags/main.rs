//! What does each of an event's three flags change, and how can a test tell?

#[allow(dead_code)]
#[path = "lesson.rs"]
mod lesson;

use inflight_harness::gpu::host::cpu_time;
use inflight_harness::measure::prelude::*;
use lesson::{CHILD, SHARED, SHARED_STALL, STALL};
use sys::CUevent_flags::*;

inflight_harness::experiment!(event_flags, OnGpu(measure));

fn measure(run: &mut Run, gpu: &Gpu) -> Result {
    // The second process is this same program.
    if std::env::var_os(CHILD).is_some() {
        std::process::exit(lesson::child().is_err().into());
    }
    run.workload(format!("events behind a kernel of {} ms", STALL.as_millis()));
    run.duration("stall", "Length of the kernel", Kernel, STALL);
    timing(run, gpu)?;
    sleeping(run, gpu)?;
    interprocess(run, gpu)
}

fn timing(run: &mut Run, gpu: &Gpu) -> Result {
    // A kernel's first launch is slow.
    lesson::time_a_stall(&gpu.stream, CU_EVENT_DEFAULT)?;
    let timed = lesson::time_a_stall(&gpu.stream, CU_EVENT_DEFAULT)?;
    let untimed = lesson::time_a_stall(&gpu.stream, CU_EVENT_DISABLE_TIMING);

    let elapsed = f64::from(timed) * 1e6;
    run.value(
        "elapsed",
        "Its length by timed events",
        Kernel,
        elapsed,
        Unit::Nanoseconds,
    );
    run.observed(
        "timed_events_measure",
        Finding::exact(
            (elapsed / STALL.as_nanos() as f64 - 1.0).abs() < 0.1,
            format!("{timed:.2} ms"),
        ),
    );
    run.guaranteed(
        "untimed_events_refuse",
        EVENTS,
        Finding::exact(
            untimed.is_err(),
            format!("{:?}", untimed.map_err(|error| error.0)),
        ),
    );

    let mut records =
        Comparison::new("records", "Time to record 1000 events and wait for them");
    records.wait_for(&gpu.stream).rounds(31, Duration::from_secs(1));
    for (name, label, flags) in [
        ("untimed", "Timing off", CU_EVENT_DISABLE_TIMING),
        ("timed", "Timing on", CU_EVENT_DEFAULT),
    ] {
        let event = gpu.context.new_event(Some(flags))?;
        records.arm(name, label, Host, move |_| {
            Ok((0..1000).try_for_each(|_| event.record(&gpu.stream))?)
        });
    }
    let times = run.time(records, &mut ())?;
    run.observed("timing_costs", times.ratio("timed", "untimed").above(1.0));
    Ok(())
}

fn sleeping(run: &mut Run, gpu: &Gpu) -> Result {
    let ways = [
        ("spinning", "Spinning", CU_EVENT_DEFAULT),
        ("sleeping", "Sleeping", CU_EVENT_BLOCKING_SYNC),
    ];
    let named = |figure| {
        ways.map(|(name, label, _)| {
            Series::new(format!("{figure}/{name}"), label, Waiting)
        })
    };
    let (mut cpu, mut late) = (named("cpu"), named("late"));
    for _ in 0..run.repeats(41) {
        for (index, (_, _, flags)) in ways.into_iter().enumerate() {
            let cpu_before = cpu_time();
            let overshoot = lesson::lateness(&gpu.stream, flags)?;
            let cpu_after = cpu_time();
            late[index].samples_ns.push(overshoot.as_nanos() as u64);
            let used = cpu_before.zip(cpu_after).map(|(before, after)| after - before);
            cpu[index].samples_ns.extend(used.map(|used| used.as_nanos() as u64));
        }
    }

    let frugal = if cpu[0].samples_ns.is_empty() {
        Finding::skipped("this system does not report CPU time")
    } else {
        run.figure(
            "cpu",
            "CPU time used while waiting for the kernel",
            FigureKind::Times,
        );
        cpu.iter().for_each(|series| run.series(series.clone()));
        cpu[1].over(&cpu[0]).below(0.1)
    };
    run.observed("sleeping_frees_the_core", frugal);
    run.observed("sleeping_wakes_late", late[1].over(&late[0]).above(1.0));
    run.figure(
        "late",
        "Time beyond the kernel's length until the wait returned",
        FigureKind::Times,
    );
    late.into_iter().for_each(|series| run.series(series));
    Ok(())
}

fn interprocess(run: &mut Run, gpu: &Gpu) -> Result {
    let (flagged, seen) = match lesson::export(SHARED) {
        Err(error) => {
            let reason = format!("this system shares no events: {:?}", error.0);
            (Finding::skipped(&reason), Finding::skipped(reason))
        }
        Ok(_) => {
            let alone = [CU_EVENT_DISABLE_TIMING, CU_EVENT_INTERPROCESS];
            let refusals = alone
                .map(|flag| lesson::export(flag as u32).err().map(|error| error.0));
            let evidence = format!("with one flag or the other: {refusals:?}");
            let flagged =
                Finding::exact(refusals.iter().all(Option::is_some), evidence);
            (flagged, second_process(run, gpu)?)
        }
    };
    run.guaranteed("sharing_needs_both_flags", EVENTS, flagged);
    run.observed("another_process_waits", seen);
    Ok(())
}

fn second_process(run: &mut Run, gpu: &Gpu) -> Result<Finding> {
    let mut child = lesson::start_child()?;
    let heard = lesson::parent(&gpu.stream, &mut child);
    child.wait()?;
    let (fired, waited) = match heard {
        Ok(heard) => heard,
        // As on a GPU that only one process may use at a time.
        Err(cause) => return Ok(Finding::skipped(cause.to_string())),
    };
    run.duration("shared_stall", "The first process's kernel", Kernel, SHARED_STALL);
    run.duration("child_wait", "The second process's wait", Waiting, waited);
    let evidence =
        format!("fired at first: {fired}; then it waited {} ms", waited.as_millis());
    Ok(Finding::exact(!fired && waited > SHARED_STALL / 2, evidence))
}
