//! Is an upload faster from pinned memory, and is pinning first worth its price?

#[allow(dead_code)]
#[path = "lesson.rs"]
mod lesson;

use inflight_harness::measure::prelude::*;
use lesson::{ELEMENTS, pin, pin_then_upload, refill_then_upload, upload};

inflight_harness::experiment!(pinned_vs_paged, OnGpu(measure));

fn measure(run: &mut Run, gpu: &Gpu) -> Result {
    let need = Need::each(F32).pageable(2).pinned(4).device(1);
    let elements = run.fit("elements", ELEMENTS, need)?;
    run.workload(format!("one upload of {elements} f32"));
    let (stream, data) = (&gpu.stream, &random(elements));
    let pinned = pin(&gpu.context, data)?;
    let pinned = pinned.as_slice()?;
    let (kept, spare) =
        (&mut gpu.pinned_zeros(elements)?, &mut gpu.pinned_zeros(elements)?);

    let mut ways = Comparison::new("upload", "Time until the data is on the GPU");
    ways.uploading(gpu, data).rounds(301, Duration::from_secs(2));
    ways.arm("pageable", "Pageable", Pageable, |device| {
        Ok(upload(stream, data, device)?)
    });
    ways.arm("pinned", "Already pinned", Pinned, |device| {
        Ok(upload(stream, pinned, device)?)
    });
    ways.arm("pin_fresh", "Pin, then copy: fresh buffer", Pinning, |device| {
        Ok(pin_then_upload(stream, data, device)?)
    });
    ways.arm("pin_reused", "Pin, then copy: reused buffer", Pinning, |device| {
        Ok(refill_then_upload(stream, data, kept, device)?)
    });
    let uploads = run.time(ways, &mut gpu.zeros(elements)?)?;

    let mut pinning =
        Comparison::new("pinning", "Time to pin the data, with no upload");
    pinning.bytes(elements * F32).rounds(301, Duration::from_secs(1));
    pinning.arm("reused", "Fill a reused buffer", Pinning, |_| {
        spare.copy_from_slice(data);
        Ok(())
    });
    pinning.arm("fresh", "Allocate, fill and free", Pinning, |_| {
        Ok(pin(&gpu.context, data).map(drop)?)
    });
    let pinning = run.time(pinning, &mut ())?;
    require_equal(spare, data)?;

    run.observed("pinned_is_faster", uploads.ratio("pageable", "pinned").above(1.0));
    run.observed(
        "fresh_pinning_loses",
        uploads.ratio("pin_fresh", "pageable").above(1.0),
    );
    run.observed(
        "reuse_gains_little",
        uploads.ratio("pin_reused", "pageable").above(0.75),
    );
    run.observed("allocation_dominates", pinning.ratio("fresh", "reused").above(2.0));
    Ok(())
}
