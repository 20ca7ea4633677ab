//! Which calls make the host wait for a busy GPU?

#[allow(dead_code)]
#[path = "lesson.rs"]
mod lesson;

use cudarc::driver::result;
use inflight_harness::measure::prelude::*;
use lesson::{STALL, behind_a_stall};
use std::any::Any;

inflight_harness::experiment!(what_blocks, OnGpu(measure));

const LEGACY: &str =
    "https://docs.nvidia.com/cuda/cuda-driver-api/stream-sync-behavior.html";

fn measure(run: &mut Run, gpu: &Gpu) -> Result {
    let largest = run.fit(
        "largest_bytes",
        16 * MIB,
        Need::each(1).pageable(3).pinned(2).device(2),
    )?;
    run.workload(format!("each call behind a kernel of {} ms", STALL.as_millis()));
    run.duration("stall", "Length of the kernel", Kernel, STALL);
    let data = random(largest / 4);
    copies(run, gpu, &data)?;
    threshold(run, gpu, &data)?;
    memory_calls(run, gpu, largest / 16)?;
    legacy_stream(run, gpu, &data)
}

fn blocks(series: &Series) -> Finding {
    series.share_blocked().above(0.5)
}

fn returns(series: &Series) -> Finding {
    series.share_blocked().below(0.5)
}

fn size_in_words(bytes: usize) -> String {
    if bytes < MIB {
        format!("{} KiB", bytes / KIB)
    } else {
        format!("{} MiB", bytes / MIB)
    }
}

fn copies(run: &mut Run, gpu: &Gpu, data: &[f32]) -> Result {
    let stream = &gpu.stream;
    let sizes = [
        ("small", data.len().min(KIB)),
        ("medium", data.len() / 16),
        ("large", data.len()),
    ];
    let cases = Memory::BOTH.into_iter().flat_map(|memory| {
        sizes.map(|(size, len)| {
            let label = format!("{}, {}", memory.label(), size_in_words(len * F32));
            (format!("{}_{size}", memory.name()), label, memory, len)
        })
    });
    let mut hosts = gpu.both_kinds(data)?;

    let mut ups = Comparison::new("uploads", "Uploads behind a busy stream");
    ups.rounds(11, Duration::from_secs(2)).noting_returns().check(
        |(device, _): &mut (CudaSlice<f32>, usize)| gpu.wipe(device),
        |(device, sent)| gpu.verify(device, &data[..*sent]),
    );
    for (name, label, memory, len) in cases.clone() {
        let source = &hosts[memory][..len];
        ups.clocked_arm(&name, &label, memory.role(), move |(device, sent)| {
            *sent = len;
            Ok(behind_a_stall(stream, || stream.memcpy_htod(source, device))?)
        });
    }
    let ups = run.time(ups, &mut (gpu.zeros(data.len())?, 0))?;

    let device = &gpu.device_buffer(data)?;
    let mut downs = Comparison::new("downloads", "Downloads behind a busy stream");
    downs.rounds(11, Duration::from_secs(2)).noting_returns().check(
        |(hosts, ..): &mut (&mut BothKinds, Memory, usize)| {
            Memory::BOTH.into_iter().for_each(|kind| hosts[kind].fill(0.0));
            Ok(())
        },
        |(hosts, used, len)| require_equal(&hosts[*used][..*len], &data[..*len]),
    );
    for (name, label, memory, len) in cases {
        downs.clocked_arm(
            &name,
            &label,
            memory.role(),
            move |(hosts, used, fetched)| {
                (*used, *fetched) = (memory, len);
                let (device, host) = (&device.slice(..len), &mut hosts[memory][..len]);
                Ok(behind_a_stall(stream, || stream.memcpy_dtoh(device, host))?)
            },
        );
    }
    let downs = run.time(downs, &mut (&mut hosts, Memory::Pageable, 0))?;

    run.observed(
        "pinned_copies_return",
        returns(&ups["pinned_large"]).and(returns(&downs["pinned_large"])),
    );
    run.observed("small_pageable_upload_returns", returns(&ups["pageable_small"]));
    run.observed("large_pageable_upload_blocks", blocks(&ups["pageable_large"]));
    run.observed(
        "pageable_download_blocks",
        blocks(&downs["pageable_small"]).and(blocks(&downs["pageable_large"])),
    );
    Ok(())
}

fn threshold(run: &mut Run, gpu: &Gpu, data: &[f32]) -> Result {
    const STEP: usize = KIB;
    let mut device = gpu.zeros(data.len())?;
    let mut blocks_at = |steps: usize| -> Result<bool> {
        let mut votes = 0;
        for _ in 0..3 {
            votes += u8::from(lesson::upload_blocks(
                &gpu.stream,
                &data[..steps * STEP],
                &mut device,
            )?);
        }
        Ok(votes >= 2)
    };
    let (mut returning, mut blocking) = (1, data.len() / STEP);
    let finding = if blocks_at(returning)? || !blocks_at(blocking)? {
        Finding::exact(false, "the smallest upload blocked, or the largest did not")
    } else {
        while blocking - returning > 1 {
            let middle = returning.midpoint(blocking);
            *(if blocks_at(middle)? { &mut blocking } else { &mut returning }) = middle;
        }
        let bytes = returning * STEP * 4;
        run.value(
            "threshold",
            "Largest pageable upload that returned",
            Pageable,
            bytes as f64,
            Unit::Bytes,
        );
        Finding::exact(true, format!("{bytes} bytes returned, 4096 more blocked"))
    };
    run.observed("there_is_a_threshold", finding);
    Ok(())
}

/// Runs a driver call when dropped.
struct Undo<F: FnMut()>(F);

impl<F: FnMut()> Drop for Undo<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

fn memory_calls(run: &mut Run, gpu: &Gpu, bytes: usize) -> Result {
    type Held = Option<Box<dyn Any>>;
    let (context, stream) = (&gpu.context, &gpu.stream);
    let mut ordinary = vec![1u8; bytes];
    let start = ordinary.as_mut_ptr().cast();

    let plain = || -> Result<Held, DriverError> {
        // SAFETY: the memory is never used.
        let address = unsafe { result::malloc_sync(bytes) }?;
        let context = context.clone();
        Ok(Some(Box::new(Undo(move || {
            // SAFETY: it is freed once, and no work uses it.
            context.record_err(unsafe { result::free_sync(address) })
        }))))
    };
    // SAFETY: the memory is never read.
    let pooled = || Ok(Some(Box::new(unsafe { stream.alloc::<u8>(bytes) }?) as _));
    let pinned = || {
        Ok(Some(
            // SAFETY: the memory is never read.
            Box::new(unsafe { context.alloc_pinned_with_flags::<u8>(bytes, 0) }?) as _,
        ))
    };
    let registered = || -> Result<Held, DriverError> {
        // SAFETY: `ordinary` outlives the comparison, and so every registration.
        unsafe { sys::cuMemHostRegister_v2(start, bytes, 0) }.result()?;
        let context = context.clone();
        Ok(Some(Box::new(Undo(move || {
            // SAFETY: it undoes the registration above, once.
            context.record_err(unsafe { sys::cuMemHostUnregister(start) }.result())
        }))))
    };
    let pairs: [(_, _, _, &dyn Fn() -> Result<Held, DriverError>); 4] = [
        ("cuMemAlloc", "cuMemFree", Host, &plain),
        ("cuMemAllocAsync", "cuMemFreeAsync", Host, &pooled),
        ("cuMemHostAlloc", "cuMemFreeHost", Pinning, &pinned),
        ("cuMemHostRegister", "cuMemHostUnregister", Pinning, &registered),
    ];
    let registers = gpu.can_register()?;

    let total = &gpu.device_buffer(&[7.0])?;
    let mut calls = Comparison::new("calls", "Other calls behind a busy stream");
    calls.rounds(11, Duration::from_secs(3)).noting_returns();
    for &(acquiring, releasing, role, acquire) in &pairs[..3 + usize::from(registers)] {
        calls.clocked_arm(acquiring, acquiring, role, move |held: &mut Held| {
            *held = None;
            Ok(behind_a_stall(stream, || acquire().map(|new| *held = new))?)
        });
        calls.clocked_arm(releasing, releasing, role, move |held| {
            *held = None;
            let mine = acquire()?;
            Ok(behind_a_stall(stream, || {
                drop(mine);
                Ok(())
            })?)
        });
    }
    calls.clocked_arm("scalar", "Reading back one number", Pageable, |_| {
        let mut value = Vec::new();
        let read = || stream.clone_dtoh(total).map(|read| value = read);
        let times = behind_a_stall(stream, read)?;
        require_equal(&value, &[7.0]).map(|()| times)
    });
    let times = run.time(calls, &mut None)?;

    let all = |names: &[&str], test: fn(&Series) -> Finding| {
        names
            .iter()
            .filter_map(|name| times.get(name))
            .map(test)
            .reduce(Finding::and)
            .expect("there are names")
    };
    run.observed(
        "allocating_returns",
        all(&["cuMemAlloc", "cuMemHostAlloc", "cuMemHostRegister"], returns),
    );
    run.observed(
        "freeing_blocks",
        all(&["cuMemFree", "cuMemFreeHost", "cuMemHostUnregister"], blocks),
    );
    run.observed(
        "pool_calls_return",
        match context.has_async_alloc() {
            true => all(&["cuMemAllocAsync", "cuMemFreeAsync"], returns),
            false => Finding::skipped("this GPU has no memory pools"),
        },
    );
    run.observed("scalar_readback_blocks", blocks(&times["scalar"]));
    Ok(())
}

fn legacy_stream(run: &mut Run, gpu: &Gpu, data: &[f32]) -> Result {
    let (context, source) = (&gpu.context, &gpu.pinned(data)?);
    let device = &mut gpu.zeros(data.len())?;
    let default = &context.default_stream();
    // cudarc makes only non-blocking streams. C's cudaStreamCreate makes this kind.
    let raw = result::stream::create(result::stream::StreamKind::Default)?;
    // SAFETY: the stream is destroyed once, after `blocking`, which is declared later.
    let _destroy = Undo(|| context.record_err(unsafe { result::stream::destroy(raw) }));
    // SAFETY: `raw` belongs to this context and outlives the wrapper.
    let blocking = unsafe { context.wrap_borrowed_stream(raw) };

    let cases = [
        ("blocking", "A blocking side stream", &blocking),
        ("non_blocking", "A non-blocking side stream", &gpu.stream),
    ];
    let figure = ("legacy", "A kernel on the default stream, an upload on another");
    let [blocking, free] = run.timelines(figure, 11, cases, |&side| {
        gpu.wipe(device)?;
        let lanes = [("default", default), ("side", side)];
        let (timeline, ()) = gpu.trace(&lanes, || {
            traced::beside_the_default_stream(side, source, device)
        })?;
        gpu.verify(device, data)?;
        Ok(timeline)
    })?;
    run.guaranteed(
        "legacy_stream_serialises",
        LEGACY,
        blocking.estimate(Timeline::overlap).below(0.01),
    );
    run.observed(
        "non_blocking_stream_escapes",
        free.estimate(Timeline::overlap).above(0.01),
    );
    Ok(())
}
