//! Sends requests to the GPU from many tasks, checks each reply, and prints the rate and the latency.
//! One request in ten is cancelled part of the way through.
//!
//! Usage: gpu-server awaited|awaited-untracked|blocking CLIENTS [SECONDS [THREADS]]

mod gpu;

use cudarc::driver::CudaContext;
use gpu::{Gpu, LEN};
use inflight::transfer::AnyError;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

async fn ask(
    gpu: &Arc<Gpu>,
    request: &Arc<[f32]>,
    blocks: bool,
) -> Result<Vec<f32>, AnyError> {
    if !blocks {
        return gpu.answer(request).await;
    }
    let (gpu, request) = (gpu.clone(), request.clone());
    tokio::task::spawn_blocking(move || gpu.answer_blocking(&request)).await?
}

/// `None` if it is still pending when it has been polled so many times.
async fn cancel_after<T>(mut polls: usize, work: impl Future<Output = T>) -> Option<T> {
    let mut work = std::pin::pin!(work);
    std::future::poll_fn(|context| {
        polls -= 1;
        match work.as_mut().poll(context) {
            Poll::Pending if polls == 0 => Poll::Ready(None),
            poll => poll.map(Some),
        }
    })
    .await
}

/// Returns how long each reply took.
async fn client(
    gpu: Arc<Gpu>,
    number: usize,
    blocks: bool,
    end: Instant,
) -> Result<Vec<Duration>, AnyError> {
    let requests =
        [0, 1].map(|turn| Arc::from(vec![((2 * number + turn) % 200) as f32; LEN]));
    let mut latencies = Vec::new();
    for turn in (number..).take_while(|_| Instant::now() < end) {
        let (request, start) = (&requests[turn % 2], Instant::now());
        let polls = if turn % 10 == 9 { 1 + turn / 10 % 3 } else { usize::MAX };
        let Some(reply) = cancel_after(polls, ask(&gpu, request, blocks)).await else {
            continue;
        };
        latencies.push(start.elapsed());
        if reply?.iter().step_by(255).any(|cube| *cube != request[0].powi(3)) {
            return Err(format!("client {number} got a wrong reply").into());
        }
    }
    Ok(latencies)
}

async fn load(
    gpu: &Arc<Gpu>,
    clients: usize,
    blocks: bool,
    time: Duration,
) -> Result<Vec<Duration>, AnyError> {
    let end = Instant::now() + time;
    let tasks = Vec::from_iter(
        (0..clients)
            .map(|number| tokio::spawn(client(gpu.clone(), number, blocks, end))),
    );
    let mut latencies = Vec::new();
    for task in tasks {
        latencies.extend(task.await??);
    }
    Ok(latencies)
}

fn main() -> Result<(), AnyError> {
    let words = Vec::from_iter(std::env::args().skip(1));
    let word = |index: usize, usual| words.get(index).map_or(usual, String::as_str);
    let (way, clients) = (word(0, "awaited"), word(1, "1").parse()?);
    let time = Duration::try_from_secs_f64(word(2, "2").parse()?)?;
    let threads: std::num::NonZeroUsize = word(3, "4").parse()?;
    let context = CudaContext::new(0)?;
    match way {
        "awaited" => {}
        // SAFETY: each device buffer is used on the one stream that allocated it.
        "awaited-untracked" | "blocking" => unsafe { context.disable_event_tracking() },
        _ => return Err(format!("no way is named {way:?}").into()),
    }
    let gpu = Arc::new(Gpu::new(context)?);
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime
        .worker_threads(threads.get())
        .max_blocking_threads(threads.get())
        .build()?;

    let run = |time| runtime.block_on(load(&gpu, clients, way == "blocking", time));
    run(time / 5)?;
    let start = Instant::now();
    let mut latencies = run(time)?;
    let rate = latencies.len() as f64 / start.elapsed().as_secs_f64();
    latencies.sort_unstable();
    let at = |percent: usize| {
        latencies.get(latencies.len() * percent / 100).ok_or("no reply came")
    };
    println!(
        "{rate:.0} replies a second. Median {} µs, 99th percentile {} µs.",
        at(50)?.as_micros(),
        at(99)?.as_micros()
    );
    Ok(())
}
