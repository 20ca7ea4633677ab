//! Two ways to answer a request: each number's cube.

use cudarc::driver::*;
use inflight::transfer::{AnyError, PinnedPool, download, upload_to_new};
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

    fn cube(
        &self,
        stream: &CudaStream,
        numbers: &mut CudaSlice<f32>,
    ) -> Result<(), DriverError> {
        let (count, (address, _in_use)) =
            (numbers.len(), numbers.device_ptr_mut(stream));
        let (grid_dim, block_dim) = ((count as u32 / 256, 1, 1), (256, 1, 1));
        let mut launch = stream.launch_builder(&self.kernel);
        launch.arg(&address).arg(&address).arg(&count);
        // SAFETY: the arguments match the kernel's, and it has no more threads than numbers.
        unsafe {
            launch.launch(LaunchConfig { grid_dim, block_dim, shared_mem_bytes: 0 })
        }
        .map(drop)
    }

    // ANCHOR: answer
    /// It may be dropped at any `await`.
    pub async fn answer(&self, request: &[f32]) -> Result<Vec<f32>, AnyError> {
        let mut host = self.pool.acquire(request.len()).await?;
        host.copy_from_slice(request);
        let stream = &self.streams[self.requests.fetch_add(1, Relaxed) % STREAMS];
        let (host, mut device) = upload_to_new(stream, host)?.await?;
        self.cube(stream, &mut device)?;
        let (host, _) = download(stream, device, host)?.await?;
        Ok(host.to_vec())
    }
    // ANCHOR_END: answer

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
            self.cube(&stream, device)?;
            Ok(stream.clone_dtoh(device)?)
        })
    }
}
