//! How near does the stream lab's model come to a real GPU?

use inflight_harness::lab::{self, Calibration, LabKernel, Program, Rig, Timings};
use inflight_harness::measure::prelude::*;
use inflight_report::recording::Prediction;

inflight_harness::experiment!(lab, OnGpuWithProgram(measure));

/// Programs between one pass of the calibration and the next.
const BETWEEN_PASSES: usize = 15;

fn measure(run: &mut Run, gpu: &Gpu, yours: Option<&Program>) -> Result {
    let kernel = &LabKernel::load(gpu)?;
    match yours {
        Some(program) => one_program(run, gpu, kernel, program),
        None => trials(run, gpu, kernel),
    }
}

fn one_program(
    run: &mut Run,
    gpu: &Gpu,
    kernel: &LabKernel,
    program: &Program,
) -> Result {
    run.workload("a program exported from the lab");
    run.fit("programs", 1, program.need())?;
    let mut calibration = Calibration::new(run, gpu, kernel)?;
    (0..2).try_for_each(|_| calibration.pass())?;
    let model = calibration.finish(run)?;
    let wrong = side_by_side(run, gpu, kernel, &model, "program", program)?;
    run.observed(
        "your_bytes_are_right",
        Finding::exact(wrong == 0, format!("wrong buffers and reads: {wrong}")),
    );
    Ok(())
}

fn trials(run: &mut Run, gpu: &Gpu, kernel: &LabKernel) -> Result {
    let (sample, mut programs) = lab::built_in();
    programs.truncate(run.pick(programs.len(), 12));
    let wanted = programs.len();
    let fitting: Vec<_> =
        (0..).zip(programs).filter(|(_, one)| fits(run, one)).collect();
    if fitting.len() < wanted {
        run.shrunk(format!(
            "programs cut from {wanted} to {} to fit memory",
            fitting.len()
        ));
    }
    run.workload(format!("{} random programs with no race", fitting.len()));

    let mut calibration = Calibration::new(run, gpu, kernel)?;
    calibration.pass()?;
    let (mut wrong, mut measured) = (0, Vec::new());
    for batch in fitting.chunks(BETWEEN_PASSES) {
        for (number, program) in batch {
            let mut times = Series::new(format!("trials/{number}"), "Measured", Host);
            let mut rig = Rig::new(gpu, kernel, program)?;
            wrong += rig.count_wrong()?.min(1);
            for _ in 0..Estimate::MIN_SAMPLES {
                times.samples_ns.push(rig.run()?.as_nanos() as u64);
            }
            measured.push((program, times));
        }
        calibration.pass()?;
    }

    let model = calibration.finish(run)?;
    if fits(run, &sample) {
        wrong += side_by_side(run, gpu, kernel, &model, "sample", &sample)?.min(1);
    }
    let mut points = Vec::new();
    for (program, times) in measured {
        let predicted_ns = model.predict(program).end_ns() as f64;
        points.push(Prediction { predicted_ns, measured_ns: times.median() });
        run.value(&times.name, "Predicted", Host, predicted_ns, Unit::Nanoseconds);
        run.series(times);
        run.figure("trials", "The model against the GPU", FigureKind::Predictions);
    }

    let of_the_trials = |finding| match points.len() {
        0 => Finding::skipped("no program fits in memory"),
        _ => finding,
    };
    for (id, fraction, most) in [("median_error", 0.5, 0.10), ("high_error", 0.9, 0.25)]
    {
        let error = Prediction::error_at(&points, fraction);
        run.value(
            id,
            &format!("Error, {}th percentile", fraction * 100.0),
            Host,
            error,
            Unit::Fraction,
        );
        run.observed(
            &format!("{id}_is_small"),
            of_the_trials(Finding::exact(
                error <= most,
                format!("within {:.1}%", error * 100.0),
            )),
        );
    }
    run.observed(
        "no_race_means_right_bytes",
        of_the_trials(Finding::exact(wrong == 0, format!("{wrong} went wrong"))),
    );
    Ok(())
}

fn fits(run: &mut Run, program: &Program) -> bool {
    run.fit("at_once", 1, program.need()).is_ok()
}

/// Draws the model's timeline above the GPU's. Returns how much came out wrong.
fn side_by_side(
    run: &mut Run,
    gpu: &Gpu,
    kernel: &LabKernel,
    model: &Timings,
    figure: &str,
    program: &Program,
) -> Result<usize> {
    let mut rig = Rig::new(gpu, kernel, program)?;
    let wrong = rig.count_wrong()?;
    let cases = [("model", "The model", false), ("measured", "Measured", true)];
    run.timelines((figure, "One program, predicted and run"), 6, cases, |&real| {
        if real { rig.trace() } else { Ok(model.predict(program)) }
    })?;
    Ok(wrong)
}
