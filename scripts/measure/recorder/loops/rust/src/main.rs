//! cudarc loops with one fault each, at the marked line. Each is named for its cause.
//! Usage: slow-loops NAME [fixed]

use cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use cudarc::driver::*;
use inflight_transfer::Prefetcher;
use std::hint::black_box;
use std::sync::Arc;

const N: usize = 1 << 24;
const STEPS: usize = 40;

const PTX: &str = "
.version 6.0
.target sm_50
.address_size 64
.visible .entry relax(.param .u64 values, .param .u32 passes)
{
    .reg .pred %more;
    .reg .u32 %block, %thread, %left;
    .reg .u64 %at, %offset;
    .reg .f32 %value;
    ld.param.u64 %at, [values];
    ld.param.u32 %left, [passes];
    mov.u32 %block, %ctaid.x;
    mov.u32 %thread, %tid.x;
    mad.lo.u32 %thread, %block, 256, %thread;
    mul.wide.u32 %offset, %thread, 4;
    add.u64 %at, %at, %offset;
    ld.f32 %value, [%at];
again:
    fma.rn.f32 %value, %value, 0f3F000000, 0f3F800000;
    sub.u32 %left, %left, 1;
    setp.ne.u32 %more, %left, 0;
    @%more bra again;
    st.f32 [%at], %value;
    ret;
}";

type Outcome = Result<(), Box<dyn std::error::Error>>;

struct Rig {
    stream: Arc<CudaStream>,
    kernel: CudaFunction,
    is_fixed: bool,
}

impl Rig {
    /// The length must be a multiple of 256.
    fn relax(&self, values: &mut impl DevicePtrMut<f32>, passes: u32) -> Outcome {
        let (grid_dim, block_dim) = ((values.len() as u32 / 256, 1, 1), (256, 1, 1));
        let (address, _in_use) = values.device_ptr_mut(&self.stream);
        let mut launch = self.stream.launch_builder(&self.kernel);
        launch.arg(&address).arg(&passes);
        // SAFETY: the arguments match the kernel's, and it has a thread for each value.
        unsafe {
            launch.launch(LaunchConfig { grid_dim, block_dim, shared_mem_bytes: 0 })
        }?;
        Ok(())
    }
}

fn pageable_upload(rig: &Rig) -> Outcome {
    let Rig { stream, is_fixed, .. } = rig;
    let batches = std::iter::repeat_n(Arc::<[f32]>::from(vec![1.0; N]), STEPS);
    if *is_fixed {
        let uploads = stream.context().new_stream()?;
        // ANCHOR: prefetched
        for batch in Prefetcher::new(&uploads, 3, batches)? {
            batch?.then(stream, |input| rig.relax(input, 16_000))??;
        }
        // ANCHOR_END: prefetched
        return Ok(());
    }
    let mut input = stream.alloc_zeros(N)?;
    // ANCHOR: pageable
    for batch in batches {
        stream.memcpy_htod(&batch[..], &mut input)?; // fault
        rig.relax(&mut input, 16_000)?;
    }
    // ANCHOR_END: pageable
    Ok(())
}

fn host_work(rig: &Rig) -> Outcome {
    let mut values = rig.stream.alloc_zeros(N)?;
    for _ in 0..STEPS {
        let count = if rig.is_fixed { 0 } else { 1_000_000 };
        let sine = |one: i32| black_box(f64::from(one)).sin(); // fault
        black_box((0..count).map(sine).sum::<f64>()); // fault
        rig.relax(&mut values, 8000)?;
        rig.stream.clone_dtoh(&values.slice(..1))?;
    }
    Ok(())
}

fn scalar_readbacks(rig: &Rig) -> Outcome {
    let mut values = rig.stream.alloc_zeros(N / 16)?;
    for _ in 0..STEPS {
        rig.stream.memset_zeros(&mut values)?;
        for _ in 0..100 {
            rig.relax(&mut values, 800)?;
            if !rig.is_fixed {
                rig.stream.clone_dtoh(&values.slice(..1))?; // fault
            }
        }
    }
    Ok(())
}

fn launch_bound(rig: &Rig) -> Outcome {
    let mut values = rig.stream.alloc_zeros(256)?;
    let mut step = || {
        rig.stream.memset_zeros(&mut values)?;
        (0..1000).try_for_each(|_| rig.relax(&mut values, 1)) // fault
    };
    if !rig.is_fixed {
        return (0..STEPS).try_for_each(|_| step());
    }
    rig.stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
    step()?;
    let flags =
        CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    let graph = rig.stream.end_capture(flags)?.ok_or("nothing was captured")?;
    (0..STEPS).try_for_each(|_| graph.launch())?;
    Ok(rig.stream.synchronize()?)
}

fn allocator(rig: &Rig) -> Outcome {
    let mut kept = None;
    for _ in 0..STEPS {
        let mut scratch = match kept.take() {
            Some(scratch) => scratch,
            None => rig.stream.alloc_zeros(16 * N)?, // fault
        };
        rig.relax(&mut scratch, 400)?;
        kept = rig.is_fixed.then_some(scratch);
        rig.stream.synchronize()?;
    }
    Ok(())
}

fn needless_sync(rig: &Rig) -> Outcome {
    let mut values = rig.stream.alloc_zeros(N / 16)?;
    for _ in 0..STEPS {
        rig.stream.memset_zeros(&mut values)?;
        for _ in 0..100 {
            rig.relax(&mut values, 400)?;
            if !rig.is_fixed {
                rig.stream.synchronize()?; // fault
            }
        }
    }
    Ok(())
}

fn main() -> Outcome {
    let words = Vec::from_iter(std::env::args().skip(1));
    let program = match words.first().map_or("", |name| name) {
        "pageable_upload" => pageable_upload,
        "host_work" => host_work,
        "scalar_readbacks" => scalar_readbacks,
        "launch_bound" => launch_bound,
        "allocator" => allocator,
        "needless_sync" => needless_sync,
        other => return Err(format!("no loop is named {other:?}").into()),
    };
    let context = CudaContext::new(0)?;
    // SAFETY: each loop uses one stream, but for the prefetcher, which makes its own waits.
    unsafe { context.disable_event_tracking() };
    let rig = Rig {
        stream: context.new_stream()?,
        kernel: context.load_module(PTX.into())?.load_function("relax")?,
        is_fixed: words.iter().any(|word| word == "fixed"),
    };
    let start = std::time::Instant::now();
    program(&rig)?;
    context.synchronize()?;
    println!("{:.2?} a step", start.elapsed() / STEPS as u32);
    Ok(())
}
