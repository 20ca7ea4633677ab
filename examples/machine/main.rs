//! What stands between this machine's memory and its GPU?

#[allow(dead_code)]
#[path = "lesson.rs"]
mod lesson;

use inflight_harness::measure::prelude::*;
use inflight_report::recording::Link;

inflight_harness::experiment!(machine, OnGpu(measure));

fn measure(run: &mut Run, gpu: &Gpu) -> Result {
    let context = &gpu.context;
    let (free, _total) = context.mem_get_info()?;
    let copy_engines = lesson::copy_engines(context)?;
    let integrated = lesson::shares_host_memory(context)?;
    // The harness leaves out a link that the data does not cross.
    let link = lesson::link(context).filter(|_| run.machine().link.is_some());

    run.workload("no data moves");
    run.value("gpu_free", "Free GPU memory", Host, free as f64, Unit::Bytes);
    if let Some(rate) =
        link.and_then(|(generation, width)| Link::rate_of(generation, width))
    {
        run.value(
            "link_rate",
            "Link's rate now, each way",
            Host,
            rate,
            Unit::BytesPerSecond,
        );
    }

    run.observed(
        "separate_memory",
        Finding::exact(
            !integrated,
            if integrated { "integrated" } else { "not integrated" },
        ),
    );
    run.observed(
        "two_copy_engines",
        Finding::exact(copy_engines >= 2, format!("{copy_engines} reported")),
    );
    run.observed(
        "full_width",
        link.map_or(Finding::skipped("no PCIe link was reported"), |(_, width)| {
            Finding::exact(width >= 16, format!("{width} lanes"))
        }),
    );
    Ok(())
}
