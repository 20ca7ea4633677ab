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

const PTX: &str = "
.version 6.0
.target sm_50
.address_size 64
.visible .entry cube(.param .u64 from, .param .u64 to, .param .u64 count)
{
    .reg .u32 %block, %thread;
    .reg .u64 %from, %to, %offset;
    .reg .f32 %value, %square;
    ld.param.u64 %from, [from];
    ld.param.u64 %to, [to];
    mov.u32 %block, %ctaid.x;
    mov.u32 %thread, %tid.x;
    mad.lo.u32 %thread, %block, 256, %thread;
    mul.wide.u32 %offset, %thread, 4;
    add.u64 %from, %from, %offset;
    add.u64 %to, %to, %offset;
    ld.f32 %value, [%from];
    mul.f32 %square, %value, %value;
    mul.f32 %value, %square, %value;
    st.f32 [%to], %value;
    ret;
}";

pub struct Gpu {
    context: Arc<CudaContext>,
    kernel: CudaFunction,
    streams: Vec<Arc<CudaStream>>,
    turn: AtomicUsize,
    /// Two pools, or tasks that each held one buffer could all be waiting for a second.
    requests: PinnedPool,
    replies: PinnedPool,
}

impl Gpu {
    pub fn new(context: Arc<CudaContext>) -> Result<Self, AnyError> {
        let pool = || PinnedPool::new(&context, IN_FLIGHT * LEN * size_of::<f32>());
        Ok(Self {
            kernel: context.load_module(PTX.into())?.load_function("cube")?,
            streams: (0..STREAMS)
                .map(|_| context.new_stream())
                .collect::<Result<_, _>>()?,
            turn: AtomicUsize::new(0),
            requests: pool(),
            replies: pool(),
            context,
        })
    }

    fn cube(
        &self,
        stream: &CudaStream,
        from: &impl DevicePtr<f32>,
        to: &mut CudaSlice<f32>,
    ) -> Result<(), DriverError> {
        let count = from.len().min(to.len());
        let ((from, _read), (to, _written)) =
            (from.device_ptr(stream), to.device_ptr_mut(stream));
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
    /// It may be dropped at any `await`.
    pub async fn answer(&self, request: &[f32]) -> Result<Vec<f32>, AnyError> {
        let mut host = self.requests.acquire(request.len()).await?;
        host.copy_from_slice(request);
        let reply = self.replies.acquire(request.len()).await?;

        let stream = &self.streams[self.turn.fetch_add(1, Relaxed) % STREAMS];
        // SAFETY: the kernel writes all of it.
        let mut cubes = unsafe { stream.alloc(request.len()) }?;
        let mut up = upload_to_new(stream, host)?;
        up.then(stream, |numbers| self.cube(stream, numbers, &mut cubes))??;
        let (reply, _) = download(stream, cubes, reply)?.await?;
        up.await?;
        Ok(reply.to_vec())
    }
    // ANCHOR_END: answer

    /// With plain cudarc, for `spawn_blocking`. Each thread keeps a stream and its buffers.
    pub fn answer_blocking(&self, request: &[f32]) -> Result<Vec<f32>, AnyError> {
        thread_local!(static OWN: RefCell<Option<[CudaSlice<f32>; 2]>> = const { RefCell::new(None) });
        OWN.with_borrow_mut(|own| {
            let [numbers, cubes] = match own {
                Some(buffers) => buffers,
                None => {
                    let stream = self.context.new_stream()?;
                    own.insert([stream.alloc_zeros(LEN)?, stream.alloc_zeros(LEN)?])
                }
            };
            let stream = numbers.stream().clone();
            stream.memcpy_htod(request, numbers)?;
            self.cube(&stream, numbers, cubes)?;
            Ok(stream.clone_dtoh(cubes)?)
        })
    }
}
