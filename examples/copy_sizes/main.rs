//! How does the time of a copy grow with its size, and how close is it to the link's?

#[allow(dead_code)]
#[path = "lesson.rs"]
mod lesson;

use inflight_harness::measure::prelude::*;
use inflight_report::recording::Link;
use inflight_report::recording::stats::Fit;

inflight_harness::experiment!(copy_sizes, OnGpu(measure));

fn measure(run: &mut Run, gpu: &Gpu) -> Result {
    let largest =
        run.fit("largest_bytes", run.pick(GIB, 64 * MIB), Need::each(1).everywhere(2))?;
    run.workload(format!("single copies from 64 bytes to {} MiB", largest / MIB));
    let mut sizes: Vec<usize> = std::iter::successors(Some(64), |size| Some(size * 4))
        .take_while(|&size| size < largest)
        .collect();
    sizes.push(largest);

    let data = random(largest / 4);
    let pinned = gpu.pinned(&data)?;
    let mut device = gpu.zeros(data.len())?;
    let mut ups = Vec::new();
    for size in &sizes {
        ups.push(uploads(
            run,
            gpu,
            &data[..size / 4],
            &pinned[..size / 4],
            &mut device,
        )?);
    }
    run.figure_of(
        "upload",
        "upload_rate",
        "Upload bandwidth by size",
        FigureKind::BandwidthBySize,
    );

    let mut landings = gpu.both_kinds(&data)?;
    let mut downs = Vec::new();
    for size in &sizes {
        downs.push(downloads(run, gpu, &device, &data[..size / 4], &mut landings)?);
    }

    let [pinned_fit, ..] = [
        fit(run, "pinned_upload", "Pinned upload", &ups, Memory::Pinned),
        fit(run, "pageable_upload", "Pageable upload", &ups, Memory::Pageable),
        fit(run, "pinned_download", "Pinned download", &downs, Memory::Pinned),
        fit(run, "pageable_download", "Pageable download", &downs, Memory::Pageable),
    ];
    let (up, down) = (&ups[ups.len() - 1], &downs[downs.len() - 1]);
    let pinned_gain = |times: &Times| times.nth(0).over(times.nth(1));
    run.observed(
        "small_copies_cost_alike",
        ups[2].nth(1).over(ups[0].nth(1)).below(1.5),
    );
    run.observed("pinning_is_no_help_when_tiny", pinned_gain(&ups[0]).below(1.5));
    run.observed(
        "pinned_wins_when_large",
        pinned_gain(up).above(1.0).and(pinned_gain(down).above(1.0)),
    );
    run.observed(
        "two_numbers_describe_it",
        pinned_fit.map_or(Finding::exact(false, "no line fits"), |fit| {
            let worst = fit.worst_error;
            Finding::exact(worst < 0.25, format!("worst error {:.0}%", worst * 100.0))
        }),
    );
    link_under_load(run, gpu, &pinned, &mut device, up.nth(1))?;
    both_ways(run, gpu, &pinned, &device, &mut landings[Memory::Pinned])
}

fn uploads(
    run: &mut Run,
    gpu: &Gpu,
    pageable: &[f32],
    pinned: &[f32],
    device: &mut CudaSlice<f32>,
) -> Result<Times> {
    let (stream, bytes) = (&gpu.stream, size_of_val(pageable));
    let mut copies = Comparison::new("upload", "Upload time by size");
    copies.drawn_as(FigureKind::TimeBySize).rounds(51, Duration::from_millis(300));
    copies.uploading(gpu, pageable);
    for (memory, source) in Memory::BOTH.into_iter().zip([pageable, pinned]) {
        let name = format!("{}/{bytes}", memory.name());
        copies.arm(&name, memory.label(), memory.role(), move |device| {
            Ok(lesson::upload(stream, source, device)?)
        });
    }
    run.time(copies, device)
}

fn downloads(
    run: &mut Run,
    gpu: &Gpu,
    device: &CudaSlice<f32>,
    expected: &[f32],
    landings: &mut BothKinds,
) -> Result<Times> {
    let (stream, len, bytes) = (&gpu.stream, expected.len(), size_of_val(expected));
    let mut copies = Comparison::new("download", "Download bandwidth by size");
    copies.drawn_as(FigureKind::BandwidthBySize).rounds(51, Duration::from_millis(300));
    copies.bytes(bytes).check(
        |(landings, _): &mut (&mut BothKinds, Memory)| {
            Memory::BOTH.into_iter().for_each(|kind| landings[kind][..len].fill(0.0));
            Ok(())
        },
        |(landings, used)| require_equal(&landings[*used][..len], expected),
    );
    let device = &device.slice(..len);
    for memory in Memory::BOTH {
        let name = format!("{}/{bytes}", memory.name());
        copies.arm(&name, memory.label(), memory.role(), move |(landings, used)| {
            *used = memory;
            Ok(lesson::download(stream, device, &mut landings[memory][..len])?)
        });
    }
    run.time(copies, &mut (landings, Memory::Pageable))
}

fn fit(
    run: &mut Run,
    name: &str,
    label: &str,
    sizes: &[Times],
    memory: Memory,
) -> Option<Fit> {
    let fit = Fit::of(sizes.iter().map(|times| times.nth(memory as usize)))?;
    for (part, words, value, unit) in [
        ("latency", "latency", fit.latency_ns, Unit::Nanoseconds),
        ("bandwidth", "bandwidth", fit.bytes_per_second, Unit::BytesPerSecond),
        (
            "half_rate",
            "size at half rate",
            (fit.latency_ns * fit.bytes_per_second / 1e9).round(),
            Unit::Bytes,
        ),
        ("median_error", "median error", fit.median_error, Unit::Fraction),
        ("worst_error", "worst error", fit.worst_error, Unit::Fraction),
    ] {
        run.value(
            &format!("{name}_{part}"),
            &format!("{label} fit: {words}"),
            Host,
            value,
            unit,
        );
    }
    Some(fit)
}

fn link_under_load(
    run: &mut Run,
    gpu: &Gpu,
    pinned: &[f32],
    device: &mut CudaSlice<f32>,
    largest: &Series,
) -> Result {
    // An idle link may slow down to save power, so ask while copies are queued.
    for _ in 0..8 {
        gpu.stream.memcpy_htod(pinned, device)?;
    }
    let link = gpu.link();
    gpu.stream.synchronize()?;

    let rated = |link: Link| Some((link, Link::rate_of(link.generation, link.width)?));
    let finding = match link?.and_then(rated) {
        None => Finding::skipped("no PCIe link was reported"),
        // A GPU that is joined to its host in some other way reports a placeholder.
        Some((_, rate)) if largest.bandwidth() > Some(rate) => {
            Finding::skipped("the data does not cross the PCIe link that was reported")
        }
        Some((Link { generation, width, .. }, rate)) => {
            let share = |&ns: &u64| size_of_val(pinned) as f64 * 1e9 / ns as f64 / rate;
            let share = Estimate::of(largest.samples_ns.iter().map(share));
            for (name, label, value, unit) in [
                (
                    "link_generation",
                    "Link under load: generation",
                    generation.into(),
                    Unit::Count,
                ),
                ("link_width", "Link under load: lanes", width.into(), Unit::Count),
                ("link_rate", "Its theoretical rate", rate, Unit::BytesPerSecond),
                ("link_share", "Share of that reached", share.median, Unit::Fraction),
            ] {
                run.value(name, label, Host, value, unit);
            }
            share.above(0.7)
        }
    };
    run.observed("near_link_rate", finding);
    Ok(())
}

fn both_ways(
    run: &mut Run,
    gpu: &Gpu,
    source: &[f32],
    device: &CudaSlice<f32>,
    landing: &mut [f32],
) -> Result {
    let len = source.len().min(64 * MIB);
    let (source, outgoing) = (&source[..len], &device.slice(..len));
    let (up, other) = (&gpu.stream, &gpu.context.new_stream()?);
    let mut ways = Comparison::new("both_ways", "One pinned upload and one download");
    ways.bytes(2 * size_of_val(source)).rounds(21, Duration::from_secs(1));
    ways.check(
        |(incoming, landing): &mut (CudaSlice<f32>, &mut [f32])| {
            landing.fill(0.0);
            gpu.wipe(incoming)
        },
        |(incoming, landing)| {
            gpu.verify(incoming, source).and(require_equal(landing, source))
        },
    );
    for (name, label, down) in
        [("in_turn", "On one stream", up), ("at_once", "On two streams", other)]
    {
        ways.arm(name, label, Pinned, move |(incoming, landing)| {
            Ok(lesson::both_ways((up, source, incoming), (down, outgoing, landing))?)
        });
    }
    let times = run.time(ways, &mut (gpu.zeros(len)?, &mut landing[..len]))?;
    let overlap = match run.machine().copy_engines {
        Some(..2) => Finding::skipped("it needs two copy engines"),
        _ => times.ratio("at_once", "in_turn").below(0.9),
    };
    run.observed("directions_overlap", overlap);
    Ok(())
}
