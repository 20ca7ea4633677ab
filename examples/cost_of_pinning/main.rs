//! What does each way of getting pinned memory cost, and when has it paid for itself?

#[allow(dead_code)]
#[path = "lesson.rs"]
mod lesson;

use cudarc::driver::PinnedHostSlice;
use inflight_harness::measure::prelude::*;
use lesson::{CACHED, WRITE_COMBINED, allocate, registered};
use std::hint::black_box;

inflight_harness::experiment!(cost_of_pinning, OnGpu(measure));

fn filled(gpu: &Gpu, data: &[f32], flags: u32) -> Result<PinnedHostSlice<f32>> {
    let mut pinned = allocate(&gpu.context, data.len(), flags)?;
    pinned.as_mut_slice()?.copy_from_slice(data);
    Ok(pinned)
}

fn measure(run: &mut Run, gpu: &Gpu) -> Result {
    let need = Need::each(F32).pageable(3).pinned(4).device(1);
    let len = run.fit("elements", 1_000_000, need)?;
    run.workload(format!("buffers of {len} f32"));
    let (data, registers) = (random(len), gpu.can_register()?);
    let setup = setup(run, gpu, &data, registers)?;
    let uploads = match registers {
        true => registered(&gpu.stream, &mut data.clone(), |in_place| {
            uploads(run, gpu, &data, Some(in_place))
        })??,
        false => uploads(run, gpu, &data, None)?,
    };

    run.figure(
        "break_even",
        "Uploads until the set-up has paid for itself",
        FigureKind::Values,
    );
    for (name, upload) in [
        ("fresh", "pinned"),
        ("pooled", "pinned"),
        ("registered", "registered"),
        ("combined", "combined"),
    ] {
        let Some(way) = setup.get(name) else { continue };
        let (pageable, pinned) =
            (uploads["pageable"].median(), uploads[upload].median());
        let (name, label, count) =
            match lesson::break_even(way.median(), pageable, pinned) {
                Some(count) => (name.into(), way.label.clone(), count),
                None => (format!("{name}_never"), format!("{}: never", way.label), 0.0),
            };
        run.value(&format!("break_even/{name}"), &label, Pinning, count, Unit::Count);
    }
    let if_registered = |finding: &dyn Fn() -> Finding| match registers {
        true => finding(),
        false => Finding::skipped("this system cannot register memory"),
    };
    run.observed(
        "fresh_needs_reuse",
        setup["fresh"].over(&uploads["pageable"]).above(1.0),
    );
    run.observed("pool_is_nearly_free", setup.ratio("pooled", "fresh").below(0.01));
    run.observed(
        "registering_is_cheaper",
        if_registered(&|| setup.ratio("registered", "fresh").below(1.0)),
    );
    run.observed(
        "registered_is_as_fast",
        if_registered(&|| uploads.ratio("registered", "pinned").below(1.25)),
    );
    run.observed(
        "combined_is_no_faster",
        uploads.ratio("combined", "pinned").above(0.95),
    );
    reads(run, gpu, &data)?;
    rounding(run, gpu)
}

fn setup(run: &mut Run, gpu: &Gpu, data: &[f32], registers: bool) -> Result<Times> {
    let (context, len, mut ordinary) = (&gpu.context, data.len(), data.to_vec());
    let mut pool = vec![allocate(context, len, CACHED)?];
    let mut ways =
        Comparison::new("setup", "Time to get pinned memory and give it back");
    for (name, label, flags) in [
        ("fresh", "Freshly allocated", CACHED),
        ("combined", "Write-combined", WRITE_COMBINED),
    ] {
        ways.arm(name, label, Pinning, move |_| {
            Ok(allocate(context, len, flags).map(drop)?)
        });
    }
    if registers {
        ways.arm("registered", "Registered in place", Pinning, |_| {
            Ok(registered(&gpu.stream, &mut ordinary, |_| ())?)
        });
    }
    ways.arm("pooled", "From a pool", Pinning, |_| {
        let buffer = black_box(pool.pop());
        pool.extend(buffer);
        Ok(())
    });
    run.time(ways, &mut ())
}

fn uploads(
    run: &mut Run,
    gpu: &Gpu,
    data: &[f32],
    in_place: Option<&[f32]>,
) -> Result<Times> {
    let (cached, combined) =
        (filled(gpu, data, CACHED)?, filled(gpu, data, WRITE_COMBINED)?);
    let mut ways = Comparison::new("upload", "Time to upload from each kind of memory");
    ways.uploading(gpu, data).wait_for(&gpu.stream).rounds(201, Duration::from_secs(1));
    for (name, label, role, source) in [
        ("pageable", "Pageable", Pageable, Some(data)),
        ("pinned", "Allocated pinned", Pinned, Some(cached.as_slice()?)),
        ("registered", "Registered in place", Pinned, in_place),
        ("combined", "Write-combined", Pinned, Some(combined.as_slice()?)),
    ] {
        let Some(source) = source else { continue };
        ways.arm(name, label, role, move |device| {
            Ok(gpu.stream.memcpy_htod(source, device)?)
        });
    }
    run.time(ways, &mut gpu.zeros(data.len())?)
}

fn reads(run: &mut Run, gpu: &Gpu, data: &[f32]) -> Result {
    let (cached, combined) =
        (filled(gpu, data, CACHED)?, filled(gpu, data, WRITE_COMBINED)?);
    let mut ways = Comparison::new("read", "Time for the CPU to read the buffer");
    ways.bytes(size_of_val(data)).rounds(51, Duration::from_secs(1));
    for (name, label, role, source) in [
        ("pageable", "Pageable", Pageable, data),
        ("pinned", "Pinned", Pinned, cached.as_slice()?),
        ("combined", "Pinned, write-combined", Pinned, combined.as_slice()?),
    ] {
        ways.arm(name, label, role, move |_| {
            black_box(
                black_box(source).iter().fold(0, |bits, value| bits ^ value.to_bits()),
            );
            Ok(())
        });
    }
    let times = run.time(ways, &mut ())?;
    run.observed(
        "pinned_reads_normally",
        times.ratio("pinned", "pageable").below(1.25),
    );
    run.observed("combined_reads_slowly", times.ratio("combined", "pinned").above(2.0));
    Ok(())
}

/// What a pool pays for rounding every request up to a power of two.
fn rounding(run: &mut Run, gpu: &Gpu) -> Result {
    let asked = run.fit(
        "rounding_bytes",
        run.pick(130 * MIB, 33 * MIB),
        Need::each(1).pinned(2),
    )?;
    let rounded = asked.next_power_of_two();
    let mut ways =
        Comparison::new("rounding", "Time to allocate and free a large buffer");
    ways.rounds(11, Duration::from_secs(2));
    for (name, label, bytes) in
        [("exact", "As asked", asked), ("rounded", "Rounded up", rounded)]
    {
        run.value(&format!("{name}_bytes"), label, Pinned, bytes as f64, Unit::Bytes);
        let label = format!("{label}: {} MiB", bytes / MIB);
        ways.arm(name, &label, Pinning, move |_| {
            Ok(allocate(&gpu.context, bytes / F32, CACHED).map(drop)?)
        });
    }
    let times = run.time(ways, &mut ())?;
    run.observed("rounding_costs_time", times.ratio("rounded", "exact").above(1.25));
    Ok(())
}
