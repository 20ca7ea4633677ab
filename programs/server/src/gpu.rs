//! Three ways to answer a request: each number's cube.

use cudarc::driver::*;
use inflight::transfer::{AnyError, Lent, PinnedPool, download, upload_to_new};
use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The numbers in a request, which is a multiple of 256.
pub const LEN: usize = 1 << 16;
const STREAMS: usize = 8;
const IN_FLIGHT: usize = 32;

const PTX: &str = include_str!("cube.ptx");

pub struct Gpu {
    context: Arc<CudaContext>,
    kernel: CudaFunction,
    streams: Vec<Arc<CudaStream>>,
    requests: AtomicUsize,
    pool: PinnedPool,
}

impl Gpu {
    pub fn new(context: Arc<CudaContext>) -> Result<Self, AnyError> {
        Ok(Self {
            kernel: context.load_module(PTX.into())?.load_function("cube")?,
            streams: (0..STREAMS)
                .map(|_| context.new_stream())
                .collect::<Result<_, _>>()?,
            requests: AtomicUsize::new(0),
            pool: PinnedPool::new(&context, IN_FLIGHT * LEN * size_of::<f32>()),
            context,
        })
    }

    fn next_stream(&self) -> &Arc<CudaStream> {
        &self.streams[self.requests.fetch_add(1, Relaxed) % STREAMS]
    }

    fn cube_in_place(
        &self,
        stream: &CudaStream,
        numbers: &mut CudaSlice<f32>,
    ) -> Result<(), DriverError> {
        let (count, (address, _in_use)) =
            (numbers.len(), numbers.device_ptr_mut(stream));
        self.launch(stream, [address, address], count)
    }

    fn cube(
        &self,
        stream: &CudaStream,
        numbers: &Lent<f32>,
        cubes: &mut Lent<f32>,
    ) -> Result<(), DriverError> {
        let addresses = [numbers.device_ptr(stream).0, cubes.device_ptr_mut(stream).0];
        self.launch(stream, addresses, numbers.len().min(cubes.len()))
    }

    fn launch(
        &self,
        stream: &CudaStream,
        [from, to]: [u64; 2],
        count: usize,
    ) -> Result<(), DriverError> {
        let (grid_dim, block_dim) = ((count as u32 / 256, 1, 1), (256, 1, 1));
        let mut launch = stream.launch_builder(&self.kernel);
        launch.arg(&from).arg(&to).arg(&count);
        // SAFETY: the arguments match the kernel's, and it has no more threads than numbers.
        unsafe {
            launch.launch(LaunchConfig { grid_dim, block_dim, shared_mem_bytes: 0 })
        }
        .map(drop)
    }

    // ANCHOR: answer
    pub async fn answer(&self, request: &[f32]) -> Result<Vec<f32>, AnyError> {
        let stream = self.next_stream();
        let reply = self.pool.round_trip(stream, request, LEN, |numbers, cubes| {
            Ok(self.cube(stream, numbers, cubes)?)
        });
        reply.await
    }
    // ANCHOR_END: answer

    // ANCHOR: in_steps
    pub async fn answer_in_steps(&self, request: &[f32]) -> Result<Vec<f32>, AnyError> {
        let mut host = self.pool.acquire(request.len()).await?;
        host.copy_from_slice(request);
        let stream = self.next_stream();
        let (host, mut device) = upload_to_new(stream, host)?.await?;
        self.cube_in_place(stream, &mut device)?;
        let (host, _) = download(stream, device, host)?.await?;
        Ok(host.to_vec())
    }
    // ANCHOR_END: in_steps

    /// With plain cudarc, for `spawn_blocking`. Each thread keeps a stream and a buffer.
    pub fn answer_blocking(&self, request: &[f32]) -> Result<Vec<f32>, AnyError> {
        thread_local!(static OWN: RefCell<Option<CudaSlice<f32>>> = const { RefCell::new(None) });
        OWN.with_borrow_mut(|own| {
            let device = match own {
                Some(device) => device,
                None => own.insert(self.context.new_stream()?.alloc_zeros(LEN)?),
            };
            let stream = device.stream().clone();
            stream.memcpy_htod(request, device)?;
            self.cube_in_place(&stream, device)?;
            Ok(stream.clone_dtoh(device)?)
        })
    }
}
