//! Short trials that show whether the GPU and the cores are ours alone. Asking the system
//! would not do: a container is not told of its neighbours, and a desktop's are mostly idle.

use crate::gpu::{Gpu, Result};
use cudarc::driver::{LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;
use std::thread;
use std::time::{Duration, Instant};

/// Watches the GPU's clock for `duration`, and writes the total of its jumps over 200 µs.
const WATCH: &str = "
.version 6.0
.target sm_50
.address_size 64

.visible .entry watch(.param .u64 duration, .param .u64 total)
{
    .reg .pred %is;
    .reg .u64 %end, %before, %now, %step, %lost, %total;

    ld.param.u64 %end, [duration];
    mov.u64 %lost, 0;
    mov.u64 %before, %globaltimer;
    add.u64 %end, %end, %before;
AGAIN:
    mov.u64 %now, %globaltimer;
    sub.u64 %step, %now, %before;
    setp.gt.s64 %is, %step, 200000;
    @%is add.u64 %lost, %lost, %step;
    mov.u64 %before, %now;
    setp.lt.u64 %is, %now, %end;
    @%is bra AGAIN;
    ld.param.u64 %total, [total];
    st.u64 [%total], %lost;
    ret;
}
";

/// Processes take turns on a GPU, a millisecond or two at a time. Where a kernel sees the
/// clock jump, it was another's turn.
pub fn share_of_gpu_taken(gpu: &Gpu) -> Result<f64> {
    const NANOSECONDS: u64 = 40_000_000;
    let kernel =
        gpu.context.load_module(Ptx::from_src(WATCH))?.load_function("watch")?;
    let one_thread =
        LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };
    let mut lost = gpu.stream.alloc_zeros::<u64>(1)?;
    let mut launch = gpu.stream.launch_builder(&kernel);
    // SAFETY: the arguments are the kernel's, which writes that one word.
    unsafe { launch.arg(&NANOSECONDS).arg(&mut lost).launch(one_thread) }?;
    let lost = gpu.stream.clone_dtoh(&lost)?;
    gpu.stream.synchronize()?;
    Ok((lost[0] as f64 / NANOSECONDS as f64).min(1.0))
}

/// A thread for each core watches the clock. Where the clock jumps, it was not running.
pub fn share_of_cores_free(cores: usize) -> f64 {
    // No experiment uses more threads.
    let threads = cores.min(16);
    let once = || {
        thread::scope(|scope| {
            let spawn = |_| {
                thread::Builder::new()
                    .stack_size(64 << 10)
                    .spawn_scoped(scope, share_of_time_running)
            };
            let started: Vec<_> = (0..threads).flat_map(spawn).collect();
            let count = started.len().max(1) as f64;
            started.into_iter().flat_map(|thread| thread.join()).sum::<f64>() / count
        })
    };
    // New threads can start on one core, and a blip is no reason to call a run spoiled.
    let mut best = once();
    for _ in 0..2 {
        if best < 0.9 {
            best = best.max(once());
        }
    }
    best
}

fn share_of_time_running() -> f64 {
    const WATCH: Duration = Duration::from_millis(50);
    const JUMP: Duration = Duration::from_micros(200);
    let (start, mut running) = (Instant::now(), Duration::ZERO);
    let mut before = start;
    while before - start < WATCH {
        let now = Instant::now();
        running += Some(now - before).filter(|&step| step < JUMP).unwrap_or_default();
        before = now;
    }
    running.div_duration_f64(before - start)
}
