//! What do pinned memory, not waiting, and a side stream each do to one loop?

#[allow(dead_code)]
#[path = "lesson.rs"]
mod lesson;

use inflight_harness::measure::prelude::*;
use lesson::{LEN, kernels};

inflight_harness::experiment!(three_switches, OnGpu(measure));

const SWITCHES: [&str; 4] = ["pinned", "not waiting", "side stream", "guarded"];
const KERNEL: Duration = Duration::from_millis(1);

fn measure(run: &mut Run, gpu: &Gpu) -> Result {
    let len =
        run.fit("elements", LEN, Need::each(F32).pageable(3).pinned(1).device(6))?;
    run.workload(format!("four steps that each fill, upload and cube {len} f32"));
    let (main, side) = (&gpu.stream, &gpu.context.new_stream()?);
    let (mut pinned, mut plain) = (gpu.pinned(&random(len))?, random(len));
    let zeros = |count| (0..count).map(|_| gpu.zeros(len)).collect::<Result<Vec<_>>>();
    let (mut slots, mut outputs) = (zeros(2)?, zeros(4)?);
    let passes = passes_lasting(KERNEL, |passes| {
        kernels::cube(main, &slots[0], &mut outputs[0], passes).and(main.synchronize())
    })?;

    // Each is named by its switches, as in 1010.
    let states: [_; 16] = std::array::from_fn(|number| {
        let switches = [8, 4, 2, 1].map(|bit| number & bit != 0);
        let on = SWITCHES.into_iter().zip(switches).filter(|(_, is_on)| *is_on);
        let label = Vec::from_iter(on.map(|(name, _)| name)).join(", ");
        (
            format!("{number:04b}"),
            if number == 0 { "plain".into() } else { label },
            switches,
        )
    });
    let cases =
        states.each_ref().map(|(name, label, switches)| (&**name, &**label, *switches));
    let trials = run.take_turns("loop", 11, &cases, |&switches| {
        // Or the first state of each kind of memory would find its batch in no cache.
        let (memory, buffers) =
            ((&mut pinned[..], &mut plain[..]), (&mut slots[..], &mut outputs[..]));
        lesson::four_steps(switches, (main, side), memory, buffers, passes)?;
        gpu.context.synchronize()?;
        slots.iter_mut().chain(&mut outputs).try_for_each(|buffer| gpu.wipe(buffer))?;
        let (timeline, ()) = gpu.trace(&[("main", main), ("side", side)], || {
            let (memory, buffers) =
                ((&mut pinned[..], &mut plain[..]), (&mut slots[..], &mut outputs[..]));
            traced::four_steps(switches, (main, side), memory, buffers, passes)
        })?;
        let mut wrong = 0;
        for (y, cube) in outputs.iter().zip([1.0, 8.0, 27.0, 64.0]) {
            let ends = [
                main.clone_dtoh(&y.slice(..1))?[0],
                main.clone_dtoh(&y.slice(len - 1..))?[0],
            ];
            wrong += usize::from(ends != [cube; 2]);
        }
        Ok((timeline, wrong))
    })?;

    let counts =
        trials.each_ref().map(|all| all.iter().map(|(_, wrong)| *wrong).collect());
    let races =
        run.draw_races(("wrong", "Runs in which a batch was wrong"), 4, &cases, counts);
    let traces =
        trials.map(|all| Traces(all.into_iter().map(|(one, _)| one).collect()));
    run.figure("total", "Time for the four steps", FigureKind::Times);
    for ((name, label, [is_pinned, ..]), traces) in cases.iter().zip(&traces) {
        let role = if *is_pinned { Pinned } else { Pageable };
        run.series(traces.totals().named(format!("total/{name}"), label, role));
    }
    run.keep_timelines("loop", &cases, &traces);

    let guarded = races.iter().skip(1).step_by(2).map(|race| race.corrupted_trials());
    let wrong = guarded.sum::<usize>();
    run.observed(
        "waits_make_it_right",
        Finding::exact(wrong == 0, format!("{wrong} runs wrong")),
    );
    run.observed(
        "all_three_are_faster",
        traces[15].totals().over(&traces[0].totals()).below(1.0),
    );
    Ok(())
}
