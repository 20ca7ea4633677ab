//! Tests that run on either driver. On a real one, stalls make a missing wait show.

mod awaiting;
mod buffers;
mod capture;
mod frameworks;
mod holding;
mod loader;
pub mod other_streams;
mod prefetcher;
mod producing;
mod round_trips;
mod sequences;
mod stager;
mod transfers;

pub use cudarc::driver::*;
pub use inflight::transfer::*;
pub use pollster::block_on;
pub use std::sync::Arc;

/// A caller's own context: a stream that copies, and another.
pub struct Rig {
    pub context: Arc<CudaContext>,
    pub stream: Arc<CudaStream>,
    pub other: Arc<CudaStream>,
    spin: CudaFunction,
    pub cube: CudaFunction,
}

/// A loader uploads a batch of the first size on its user's stream, and one of the second on its own.
pub const BATCH_BYTES: [usize; 2] = [100, 20_000];

pub const ONE_BLOCK: LaunchConfig =
    LaunchConfig { grid_dim: (1, 1, 1), block_dim: (256, 1, 1), shared_mem_bytes: 0 };

impl Rig {
    pub fn plain() -> Self {
        Self::new(true, 0)
    }

    /// As a program that captures graphs has it.
    pub fn untracked() -> Self {
        Self::new(false, 0)
    }

    /// Tracking on and off, with created streams, the default stream, and no created one.
    pub fn all() -> impl Iterator<Item = Self> {
        [true, false]
            .into_iter()
            .flat_map(|tracking| (0..3).map(move |kind| Self::new(tracking, kind)))
    }

    fn new(tracking: bool, kind: u8) -> Self {
        let context = CudaContext::new(0).unwrap();
        if !tracking {
            // SAFETY: the tests order whatever they queue outside the library.
            unsafe { context.disable_event_tracking() };
        }
        let (stream, other) = match kind {
            0 => (context.new_stream().unwrap(), context.new_stream().unwrap()),
            1 => (context.default_stream(), context.new_stream().unwrap()),
            _ => (context.per_thread_stream(), context.default_stream()),
        };
        let module = context
            .load_module(cudarc::nvrtc::Ptx::from_src(include_str!("kernels.ptx")))
            .unwrap();
        let [spin, cube] =
            ["spin", "cube"].map(|name| module.load_function(name).unwrap());
        Self { context, stream, other, spin, cube }
    }

    pub fn stall(&self, stream: &CudaStream) {
        // SAFETY: `spin` takes a time in nanoseconds, and touches no memory.
        unsafe {
            stream.launch_builder(&self.spin).arg(&3_000_000u64).launch(ONE_BLOCK)
        }
        .unwrap();
    }

    pub fn pinned<T: bytemuck::Pod>(&self, data: &[T]) -> PinnedBuffer<T> {
        PinnedBuffer::from_slice(&self.context, data).unwrap()
    }

    pub fn device<T: DeviceRepr>(&self, data: &[T]) -> CudaSlice<T> {
        let device = self.stream.clone_htod(data).unwrap();
        self.stream.synchronize().unwrap();
        device
    }

    /// Reads on a stream of its own, so that it waits for nothing on the library's behalf.
    pub fn read<T: DeviceRepr>(&self, device: &impl DevicePtr<T>) -> Vec<T> {
        let stream = CudaContext::new(0).unwrap();
        // SAFETY: this handle allocates nothing and only reads.
        unsafe { stream.disable_event_tracking() };
        let stream = stream.new_stream().unwrap();
        let (address, _) = device.device_ptr(device.stream());
        let mut contents = Vec::with_capacity(device.len());
        // SAFETY: the vector has room for the bytes, which are there after the wait.
        unsafe {
            let room = &mut contents.spare_capacity_mut()[..device.len()];
            result::memcpy_dtoh_async(room, address, stream.cu_stream()).unwrap();
            stream.synchronize().unwrap();
            contents.set_len(device.len());
        }
        contents
    }
}

pub fn bytes(seed: u64, len: usize) -> Vec<u8> {
    // A tile of prime length is quick in a debug build, and still shows misplaced pieces.
    let mut tile = vec![0; len.min(65_521)];
    fastrand::Rng::with_seed(seed).fill(&mut tile);
    let mut all = tile.repeat(len.div_ceil(65_521));
    all.truncate(len);
    all
}
