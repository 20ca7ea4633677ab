//! Can a test prove that a copy does not block, without a stopwatch?

#[allow(dead_code)]
#[path = "lesson.rs"]
mod lesson;

use inflight_harness::measure::prelude::*;

inflight_harness::experiment!(is_it_async, OnGpu(measure));

fn measure(run: &mut Run, gpu: &Gpu) -> Result {
    let need = Need::each(F32).pageable(3).pinned(1).device(1);
    let (len, trials) = (run.fit("elements", lesson::LEN, need)?, run.repeats(10));
    run.workload(format!("{trials} trials of each copy of {len} f32"));
    let (pinned, device) = (&mut gpu.pinned_zeros(len)?, &mut gpu.zeros(len)?);

    let mut counts = [0; 4];
    for _ in 0..trials {
        for (counts, control) in counts.chunks_mut(2).zip([false, true]) {
            let data = random(len);
            pinned.copy_from_slice(&data);
            let [up, down] =
                lesson::there_and_back(&gpu.stream, pinned, device, control)?;
            require_equal(pinned, &data)?;
            counts[0] += usize::from(up);
            counts[1] += usize::from(down);
        }
    }

    run.figure(
        "early",
        "Trials in which the call returned before the stall ended",
        FigureKind::Values,
    );
    let rows = [
        ("upload", "Pinned upload"),
        ("download", "Pinned download"),
        ("upload_control", "Control: upload, then wait"),
        ("download_control", "Control: download, then wait"),
    ];
    for ((name, label), count) in rows.into_iter().zip(counts) {
        run.value(
            &format!("early/{name}"),
            label,
            Pinned,
            count as f64 / trials as f64,
            Unit::Fraction,
        );
    }
    let expect = |index: usize, expected| {
        Finding::exact(
            counts[index] == expected,
            format!("{} of {trials} returned early", counts[index]),
        )
    };
    run.observed("upload_is_async", expect(0, trials));
    run.observed("download_is_async", expect(1, trials));
    run.guaranteed("control_is_caught", STREAMS, expect(2, 0).and(expect(3, 0)));
    Ok(())
}
