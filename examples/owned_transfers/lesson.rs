//! A guard that borrows can be forgotten. A transfer that owns its buffers survives that.
//!
//! The forgotten guard races on purpose. It depends on `host` being pinned.

#[path = "../shared/kernels.rs"]
pub mod kernels;

use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DriverError, sys};
use inflight::transfer::{self, PinnedBuffer, PinnedPool};
use std::marker::PhantomData;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake};
use std::time::Duration;
use std::{mem, thread};

pub const STALL: Duration = Duration::from_millis(5);

// ANCHOR: unchecked
/// # Safety
/// Do not touch or free `host` until `stream` has been waited for.
unsafe fn download_unchecked(
    stream: &Arc<CudaStream>,
    device: &CudaSlice<f32>,
    host: &mut [f32],
) -> Result<(), DriverError> {
    stream.memcpy_dtoh(device, host)
}
// ANCHOR_END: unchecked

// ANCHOR: guard
/// Keeps `host` borrowed, and waits for the copy when it is dropped.
struct Guard<'a> {
    stream: &'a CudaStream,
    host: PhantomData<&'a mut [f32]>,
}

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        self.stream.context().record_err(self.stream.synchronize());
    }
}

fn download_guarded<'a>(
    stream: &'a Arc<CudaStream>,
    device: &CudaSlice<f32>,
    host: &'a mut [f32],
) -> Result<Guard<'a>, DriverError> {
    // SAFETY: the guard waits before `host` can be used again. This argument is WRONG.
    unsafe { download_unchecked(stream, device, host) }?;
    Ok(Guard { stream, host: PhantomData })
}
// ANCHOR_END: guard

// ANCHOR: forget
/// How many of `host`'s zeros are still there once the guard has gone.
pub fn read_after_guard(
    stream: &Arc<CudaStream>,
    device: &CudaSlice<f32>,
    host: &mut [f32],
    forget: bool,
) -> Result<usize, DriverError> {
    kernels::stall(stream, STALL)?;
    let guard = download_guarded(stream, device, host)?;
    match forget {
        true => mem::forget(guard),
        false => drop(guard),
    }
    Ok(host.iter().filter(|&&value| value == 0.0).count())
}
// ANCHOR_END: forget

// ANCHOR: owned
/// Uploads `data` from a pooled buffer, and returns a copy of what arrived.
pub fn upload_and_spoil(
    stream: &Arc<CudaStream>,
    pool: &PinnedPool,
    data: &[f32],
    forget: bool,
) -> Result<CudaSlice<f32>, transfer::Error> {
    let (mut host, mut copy) =
        (pool.take(data.len())?, stream.alloc_zeros(data.len())?);
    host.copy_from_slice(data);
    kernels::stall(stream, STALL)?;
    let mut upload = transfer::upload(stream, host, stream.alloc_zeros(data.len())?)?;
    upload.then(stream, |arrived| stream.memcpy_dtod(arrived, &mut copy))??;
    match forget {
        true => mem::forget(upload),
        false => drop(upload),
    }
    // Try to get the source back from the pool, and spoil it.
    pool.take::<f32>(data.len())?.fill(0.0);
    Ok(copy)
}
// ANCHOR_END: owned

// ANCHOR: fetch
pub async fn fetch(
    stream: &Arc<CudaStream>,
    pool: &PinnedPool,
    answer: CudaSlice<f32>,
) -> Result<Vec<f32>, transfer::Error> {
    let host = pool.acquire(answer.len()).await?;
    let (host, _) = transfer::download(stream, answer, host)?.await?;
    Ok(host.to_vec())
}
// ANCHOR_END: fetch

/// The smallest executor. Any other would do as well.
pub fn block_on<T>(future: impl IntoFuture<Output = T>) -> T {
    struct Unpark(thread::Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let waker = Arc::new(Unpark(thread::current())).into();
    let mut future = pin!(future.into_future());
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // SAFETY: it only looks for the driver, without which cudarc would panic.
    if !unsafe { sys::is_culib_present() } {
        return Err("no GPU here: the NVIDIA driver was not found".into());
    }
    let context = CudaContext::new(0)?;
    let (stream, data) = (&context.new_stream()?, &vec![1.0; 16_384]);
    let (device, pool) =
        (&stream.clone_htod(data)?, &PinnedPool::new(&context, 1 << 20));
    for (name, forget) in [("dropped", false), ("forgotten", true)] {
        let mut host = PinnedBuffer::zeroed(&context, data.len())?;
        let missing = read_after_guard(stream, device, &mut host, forget)?;
        stream.synchronize()?;
        let arrived = upload_and_spoil(stream, pool, data, forget)?;
        let arrived = block_on(fetch(stream, pool, arrived))?;
        println!(
            "guard {name}: {missing} missing; transfer right: {}",
            arrived == *data
        );
    }
    Ok(())
}
