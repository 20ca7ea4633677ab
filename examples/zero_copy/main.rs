//! When is a kernel a better way across the link than a copy engine?

#[allow(dead_code)]
#[path = "lesson.rs"]
mod lesson;
#[path = "../shared/kernels.rs"]
mod shared;

use cudarc::driver::DevicePtr;
use inflight_harness::measure::prelude::*;
use lesson::{ROW, address_of, kernels, upload_by_kernel};

inflight_harness::experiment!(zero_copy, OnGpu(measure));

const BLOCKS: u32 = 64;
const SMALL: usize = 64 * KIB / F32;
const PATIENCE: Duration = Duration::from_millis(200);

fn measure(run: &mut Run, gpu: &Gpu) -> Result {
    let need = Need::each(ROW * F32).pageable(1).pinned(2).device(2);
    let rows =
        run.fit("rows", run.pick(GIB, 64 * MIB) / (ROW * F32), need)?.max(SMALL / ROW);
    run.workload(format!("a pinned table of {rows} rows of {} bytes", ROW * F32));
    let table = &gpu.pinned(&random(rows * ROW))?;
    let (part, device) =
        (&table[..table.len().min(16 * MIB)], &mut gpu.zeros(table.len())?);
    by_size(run, gpu, part, device)?;
    sparse(run, gpu, table)?;
    queueing(run, gpu, table, device)?;
    twice(run, gpu, part)?;
    by_blocks(run, gpu, part, device)
}

fn by_size(
    run: &mut Run,
    gpu: &Gpu,
    data: &[f32],
    device: &mut CudaSlice<f32>,
) -> Result {
    let (stream, back) = (&gpu.stream, &mut gpu.pinned_zeros(data.len())?);
    let smaller =
        [KIB, 16 * KIB, 256 * KIB, 4 * MIB].into_iter().filter(|&len| len < data.len());
    let mut at_the_largest = None;
    for len in smaller.chain([data.len()]) {
        let (data, bytes) = (&data[..len], len * F32);
        let (engine, kernel) = (&format!("engine/{bytes}"), &format!("kernel/{bytes}"));
        let mut ways = Comparison::new("upload", "Time of one upload");
        ways.drawn_as(FigureKind::TimeBySize).uploading(gpu, data).rounds(51, PATIENCE);
        ways.arm(engine, "Copy engine", Pinned, |device| {
            Ok(stream.memcpy_htod(data, device).and(stream.synchronize())?)
        });
        ways.arm(kernel, "Kernel", Kernel, |device| {
            Ok(upload_by_kernel(stream, data, device, BLOCKS)?)
        });
        let up = run.time(ways, device)?;

        let source = device.slice(..len);
        let mut ways =
            Comparison::<HostBuffer>::new("download", "Time of one download");
        ways.drawn_as(FigureKind::TimeBySize)
            .bytes(bytes)
            .wait_for(stream)
            .rounds(51, PATIENCE);
        ways.check(
            |back| {
                back[..len].fill(0.0);
                Ok(())
            },
            |back| require_equal(&back[..len], data),
        );
        ways.arm(engine, "Copy engine", Pinned, |back| {
            Ok(stream.memcpy_dtoh(&source, &mut back[..len])?)
        });
        ways.arm(kernel, "Kernel", Kernel, |back| {
            let (from, to) = (source.device_ptr(stream).0, address_of(back)?);
            // SAFETY: both have `len` floats, and the comparison waits before it touches them.
            Ok(unsafe { kernels::gather(stream, from, to, len, None, BLOCKS) }?)
        });
        let down = run.time(ways, back)?;
        at_the_largest = Some(
            [up, down].map(|times| times.ratio(kernel, engine).between(0.75, 1.33)),
        );
    }
    let [up, down] = at_the_largest.expect("there is a size");
    run.observed("a_kernel_fills_the_link", up.and(down));
    Ok(())
}

fn sparse(run: &mut Run, gpu: &Gpu, table: &[f32]) -> Result {
    let (stream, rows, mut random) =
        (&gpu.stream, table.len() / ROW, fastrand::Rng::with_seed(3));
    // Other rows each time, or the CPU would find them in its cache.
    let sets = Vec::from_iter((0..64).map(|_| {
        Vec::from_iter((0..rows.div_ceil(100)).map(|_| random.u32(..rows as u32)))
    }));
    let on_gpu = sets
        .iter()
        .map(|picks| stream.clone_htod(picks))
        .collect::<Result<Vec<_>, _>>()?;
    let (len, turn) = (sets[0].len() * ROW, &std::cell::Cell::new(0));
    let next = || turn.replace(turn.get() + 1) % sets.len();
    let mut gathered = gpu.pinned_zeros(len)?;

    let mut ways =
        Comparison::new("sparse", "Time to fetch one row in a hundred, at random");
    ways.bytes(len * F32).rounds(31, 2 * PATIENCE).check(
        |rows| gpu.wipe(rows),
        |rows| {
            let picks = sets[(turn.get() - 1) % sets.len()].iter();
            gpu.verify(
                rows,
                &Vec::from_iter(
                    picks
                        .flat_map(|&pick| &table[pick as usize * ROW..][..ROW])
                        .copied(),
                ),
            )
        },
    );
    ways.arm("cpu", "One core gathers, then a copy", Pinning, |rows| {
        Ok(lesson::rows_by_cpu(stream, table, &sets[next()], &mut gathered, rows)?)
    });
    ways.arm("kernel", "A kernel gathers", Kernel, |rows| {
        // SAFETY: the picks were drawn from the table's rows, and `rows` is as long as they need.
        Ok(unsafe { lesson::rows_by_kernel(stream, table, &on_gpu[next()], rows) }?)
    });
    ways.arm("floor", "The floor: as many bytes in one copy", Pinned, |rows| {
        Ok(stream.memcpy_htod(&table[..len], rows).and(stream.synchronize())?)
    })
    .unchecked();
    let times = run.time(ways, &mut gpu.zeros(len)?)?;
    run.observed("a_kernel_gathers_faster", times.ratio("cpu", "kernel").above(2.0));
    Ok(())
}

/// A small upload while another stream has the engine, and then while it has the cores.
fn queueing(
    run: &mut Run,
    gpu: &Gpu,
    table: &[f32],
    device: &mut CudaSlice<f32>,
) -> Result {
    let (stream, other, small) =
        (&gpu.stream, &gpu.context.new_stream()?, &table[..SMALL]);
    let device = &std::cell::RefCell::new(device);
    let mut race = |id, title, by_a_copy: bool| {
        let occupy = move |_: &mut CudaSlice<f32>| {
            other.synchronize()?;
            match by_a_copy {
                true => other.memcpy_htod(table, *device.borrow_mut())?,
                false => shared::crowd(other, Duration::from_millis(10), 1)?,
            }
            // Time for it to get under way.
            std::thread::sleep(Duration::from_micros(200));
            Ok(())
        };
        let mut ways = Comparison::new(id, title);
        ways.uploading(gpu, small).rounds(11, PATIENCE);
        ways.arm("engine", "Copy engine", Pinned, |device| {
            Ok(stream.memcpy_htod(small, device).and(stream.synchronize())?)
        })
        .prepare(occupy);
        ways.arm("kernel", "Kernel", Kernel, |device| {
            Ok(upload_by_kernel(stream, small, device, 4)?)
        })
        .prepare(occupy);
        let times = run.time(ways, &mut gpu.zeros(SMALL)?)?;
        other.synchronize().map(|()| times).map_err(Error::from)
    };
    let behind_a_copy = race(
        "behind_a_copy",
        "Time to upload 64 KiB while another stream uploads the table",
        true,
    )?;
    let behind_a_kernel = race(
        "behind_a_kernel",
        "Time to upload 64 KiB while another stream's kernel fills the GPU",
        false,
    )?;
    run.observed(
        "a_kernel_passes_a_copy",
        behind_a_copy.ratio("engine", "kernel").above(4.0),
    );
    run.observed(
        "a_kernel_needs_cores",
        behind_a_kernel.ratio("kernel", "engine").above(4.0),
    );
    Ok(())
}

fn twice(run: &mut Run, gpu: &Gpu, data: &[f32]) -> Result {
    let (stream, mut copy) = (&gpu.stream, gpu.zeros(data.len())?);
    let mut ways =
        Comparison::new("twice", "Time for two kernels that read the same data");
    ways.uploading(gpu, data).wait_for(stream).rounds(21, PATIENCE);
    ways.arm("in_place", "Both read pinned memory", Kernel, |output| {
        Ok((0..2).try_for_each(|_| upload_by_kernel(stream, data, output, BLOCKS))?)
    });
    ways.arm("uploaded", "It is uploaded first", Pinned, |output| {
        stream.memcpy_htod(data, &mut copy)?;
        let (from, to) = (copy.device_ptr(stream).0, output.device_ptr(stream).0);
        // SAFETY: both are as long as the data, and the comparison waits before it touches them.
        Ok((0..2).try_for_each(|_| unsafe {
            kernels::gather(stream, from, to, data.len(), None, BLOCKS)
        })?)
    });
    let times = run.time(ways, &mut gpu.zeros(data.len())?)?;
    let finding = match run.machine().integrated {
        Some(true) => Finding::skipped("this GPU has no memory of its own"),
        _ => times.ratio("in_place", "uploaded").above(1.0),
    };
    run.observed("reading_twice_crosses_twice", finding);
    Ok(())
}

fn by_blocks(
    run: &mut Run,
    gpu: &Gpu,
    data: &[f32],
    device: &mut CudaSlice<f32>,
) -> Result {
    let mut ways =
        Comparison::new("blocks", "Time of a large upload, by the number of blocks");
    ways.uploading(gpu, data).rounds(11, PATIENCE);
    for blocks in [1, 2, 4, 8, 16, BLOCKS] {
        let label = format!("{blocks} of 1024 threads");
        ways.arm(&blocks.to_string(), &label, Kernel, move |device| {
            Ok(upload_by_kernel(&gpu.stream, data, device, blocks)?)
        });
    }
    let times = run.time(ways, device)?;
    let attribute = sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;
    run.value(
        "multiprocessors",
        "The GPU's multiprocessors",
        Kernel,
        gpu.context.attribute(attribute)?.into(),
        Unit::Count,
    );
    run.observed("few_blocks_are_enough", times.ratio("16", "64").below(1.2));
    Ok(())
}
