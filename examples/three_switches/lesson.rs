//! One loop, with and without pinned memory, a wait after each copy, and a side stream.
//!
//! Without `waits`, most of its versions race on purpose. cudarc's tracking is off, so
//! that these are all the waits that there are.

#[path = "../shared/kernels.rs"]
pub mod kernels;

use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DriverError, sys};
use std::sync::Arc;
use std::time::Instant;

pub const LEN: usize = 4 << 20;

pub fn four_steps(
    [pinned, non_blocking, side_stream, waits]: [bool; 4],
    (main, side): (&Arc<CudaStream>, &Arc<CudaStream>),
    (pinned_memory, plain_vec): (&mut [f32], &mut [f32]),
    (slots, outputs): (&mut [CudaSlice<f32>], &mut [CudaSlice<f32>]),
    passes: u32,
) -> Result<(), DriverError> {
    let sent = main.context().new_event(None)?;
    // ANCHOR: loop
    let batch = if pinned { pinned_memory } else { plain_vec };
    for (step, y) in outputs.iter_mut().enumerate() {
        let x = &mut slots[step % 2];
        if waits && pinned && non_blocking {
            sent.synchronize()?; // 1
        }
        batch.fill(step as f32 + 1.0); // 2
        if side_stream {
            side.memcpy_htod(batch, x)?; // 3
            if !non_blocking {
                side.synchronize()?; // 4
            }
            if waits && pinned && non_blocking {
                sent.record(side)?; // 5
            }
            if waits {
                main.join(side)?; // 6
                side.join(main)?; // 7
            }
        } else {
            main.memcpy_htod(batch, x)?; // 3
            if !non_blocking {
                main.synchronize()?; // 4
            }
            if waits && pinned && non_blocking {
                sent.record(main)?; // 5
            }
        }
        kernels::cube(main, x, y, passes)?; // 8
    }
    // ANCHOR_END: loop
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // SAFETY: it only looks for the driver, without which cudarc would panic.
    if !unsafe { sys::is_culib_present() } {
        return Err("no GPU here: the NVIDIA driver was not found".into());
    }
    let context = CudaContext::new(0)?;
    // SAFETY: all work ends before a buffer is freed, so a race spoils only its values.
    unsafe { context.disable_event_tracking() };
    let streams = (&context.new_stream()?, &context.new_stream()?);
    let zeros = |count| (0..count).map(|_| streams.0.alloc_zeros(LEN));
    let mut slots: Vec<_> = zeros(2).collect::<Result<_, _>>()?;
    let mut outputs: Vec<_> = zeros(4).collect::<Result<_, _>>()?;
    // SAFETY: it is written before it is read.
    let mut pinned = unsafe { context.alloc_pinned_with_flags::<f32>(LEN, 0) }?;
    let (pinned, plain) = (pinned.as_mut_slice()?, &mut vec![1.0; LEN][..]);
    kernels::cube(streams.0, &slots[0], &mut outputs[0], 1)?;
    context.synchronize()?;

    println!("[pinned, non_blocking, side_stream, waits]");
    for number in 0..16 {
        let switches = [8, 4, 2, 1].map(|bit| number & bit != 0);
        let start = Instant::now();
        four_steps(
            switches,
            streams,
            (pinned, plain),
            (&mut slots, &mut outputs),
            300,
        )?;
        context.synchronize()?;
        let (took, mut wrong) = (start.elapsed(), 0);
        for (y, cube) in outputs.iter().zip([1.0, 8.0, 27.0, 64.0]) {
            wrong += u8::from(streams.0.clone_dtoh(y)?.iter().any(|&one| one != cube));
        }
        println!("{switches:5?} {took:.1?}, {wrong} of 4 batches wrong");
    }
    Ok(())
}
