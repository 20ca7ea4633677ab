//! cudarc programs with one race each, at the marked line. Usage: race-programs NAME [fixed]
//!
//! Each prints whether its values were right. At first `host` is all 1, `x` all 2 and `y` all 0.

use cudarc::driver::*;
use std::io::{Read, Seek, Write};
use std::sync::Arc;

const N: usize = 1 << 18;

/// The fake driver knows this kernel by its name.
const PTX: &str = include_str!("../../../../../../programs/server/src/cube.ptx");

type Outcome<T = bool> = Result<T, Box<dyn std::error::Error>>;
type Program = fn(&Rig, Buffers) -> Outcome;

struct Rig {
    first: Arc<CudaStream>,
    second: Arc<CudaStream>,
    kernel: CudaFunction,
    is_fixed: bool,
}

struct Buffers<'a> {
    host: &'a mut [f32],
    x: &'a mut CudaSlice<f32>,
    y: &'a mut CudaSlice<f32>,
}

impl Rig {
    /// The length must be a multiple of 256.
    fn cube(
        &self,
        on: &CudaStream,
        x: &CudaView<f32>,
        y: &mut CudaViewMut<f32>,
    ) -> Outcome<()> {
        let count = x.len().min(y.len());
        let (grid_dim, block_dim) = ((count as u32 / 256, 1, 1), (256, 1, 1));
        let mut launch = on.launch_builder(&self.kernel);
        launch.arg(x).arg(y).arg(&count);
        // SAFETY: the arguments match the kernel's, and it stays below `count` in both.
        unsafe {
            launch.launch(LaunchConfig { grid_dim, block_dim, shared_mem_bytes: 0 })
        }?;
        Ok(())
    }

    fn holds(&self, values: &CudaView<f32>, wanted: f32) -> Outcome {
        self.first.context().synchronize()?;
        Ok(self.first.clone_dtoh(values)?.iter().all(|&value| value == wanted))
    }

    fn sync_if_fixed(&self) -> Result<(), DriverError> {
        if self.is_fixed { self.first.synchronize() } else { Ok(()) }
    }

    fn join_if_fixed(&self) -> Result<(), DriverError> {
        if self.is_fixed { self.second.join(&self.first) } else { Ok(()) }
    }
}

fn source_refilled(rig: &Rig, Buffers { host, x, .. }: Buffers) -> Outcome {
    rig.first.memcpy_htod(host, x)?;
    rig.sync_if_fixed()?;
    host.fill(3.0); // race
    rig.holds(&x.as_view(), 1.0)
}

fn result_summed_early(rig: &Rig, Buffers { host, x, .. }: Buffers) -> Outcome {
    rig.first.memcpy_dtoh(x, host)?;
    rig.sync_if_fixed()?;
    Ok(host.iter().sum::<f32>() == 2.0 * N as f32) // race
}

fn result_saved_early(rig: &Rig, Buffers { host, x, .. }: Buffers) -> Outcome {
    let mut file = tempfile::tempfile()?;
    rig.first.memcpy_dtoh(x, host)?;
    rig.sync_if_fixed()?;
    file.write_all(bytemuck::cast_slice(host))?; // race
    let mut first = [0; 4];
    file.rewind().and_then(|()| file.read_exact(&mut first))?;
    Ok(f32::from_ne_bytes(first) == 2.0)
}

fn kernel_before_second_half(rig: &Rig, Buffers { host, x, y }: Buffers) -> Outcome {
    rig.second.memcpy_htod(&host[..N / 2], &mut x.slice_mut(..N / 2))?;
    rig.first.memcpy_htod(&host[N / 2..], &mut x.slice_mut(N / 2..))?;
    rig.join_if_fixed()?;
    rig.cube(&rig.second, &x.as_view(), &mut y.as_view_mut())?; // race
    rig.holds(&y.as_view(), 1.0)
}

fn outputs_overlap(rig: &Rig, Buffers { x, y, .. }: Buffers) -> Outcome {
    let start = if rig.is_fixed { N / 2 } else { N / 4 };
    rig.first.memset_zeros(&mut x.slice_mut(N / 2..))?;
    rig.first.synchronize()?;
    rig.cube(&rig.first, &x.slice(N / 2..), &mut y.slice_mut(..N / 2))?;
    rig.cube(&rig.second, &x.as_view(), &mut y.slice_mut(start..))?; // race
    rig.holds(&y.slice(start..start + 256), 8.0)
}

fn dropped_while_read(rig: &Rig, Buffers { x, y, .. }: Buffers) -> Outcome {
    let temporary = rig.second.clone_dtod(x)?;
    rig.first.join(&rig.second)?;
    rig.cube(&rig.first, &temporary.as_view(), &mut y.as_view_mut())?;
    rig.join_if_fixed()?;
    drop(temporary); // race
    let _next = rig.second.alloc_zeros::<f32>(N)?;
    rig.holds(&y.as_view(), 8.0)
}

fn main() -> Outcome<()> {
    let words = Vec::from_iter(std::env::args().skip(1));
    let program: Program = match words.first().map_or("", |name| name) {
        "source_refilled" => source_refilled,
        "result_summed_early" => result_summed_early,
        "result_saved_early" => result_saved_early,
        "kernel_before_second_half" => kernel_before_second_half,
        "outputs_overlap" => outputs_overlap,
        "dropped_while_read" => dropped_while_read,
        other => return Err(format!("no program is named {other:?}").into()),
    };
    let context = CudaContext::new(0)?;
    // SAFETY: the races that follow are on purpose, and stay within this program's buffers.
    let mut pinned = unsafe {
        context.disable_event_tracking();
        context.alloc_pinned::<f32>(N)?
    };
    let rig = Rig {
        first: context.new_stream()?,
        second: context.new_stream()?,
        kernel: context.load_module(PTX.into())?.load_function("cube")?,
        is_fixed: words.iter().any(|word| word == "fixed"),
    };
    let (mut x, mut y) =
        (rig.first.clone_htod(&vec![2.0; N])?, rig.first.alloc_zeros(N)?);
    let host = pinned.as_mut_slice()?;
    host.fill(1.0);
    context.synchronize()?;
    let is_right = program(&rig, Buffers { host, x: &mut x, y: &mut y })?;
    println!("{}", if is_right { "right" } else { "wrong" });
    Ok(context.synchronize()?)
}
