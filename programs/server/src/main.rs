//! Sends requests to the GPU from many tasks, and checks each reply. For each run it prints the rate,
//! the latency and the CPU's time. While it warms up, one request in ten is cancelled part of the way through.
//!
//! Usage: gpu-server WAYS CLIENTS [SECONDS [THREADS [ROUNDS]]]
//!
//! WAYS and THREADS are lists with commas, and each round runs every pair of them. The ways are
//! round-trip, awaited, awaited-untracked and blocking.

mod gpu;

use cpu_time::ProcessTime;
use cudarc::driver::CudaContext;
use gpu::{Gpu, LEN};
use inflight::transfer::AnyError;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
enum Way {
    RoundTrip,
    InSteps,
    Blocking,
}

async fn ask(
    gpu: &Arc<Gpu>,
    request: &Arc<[f32]>,
    way: Way,
) -> Result<Vec<f32>, AnyError> {
    match way {
        Way::RoundTrip => gpu.answer(request).await,
        Way::InSteps => gpu.answer_in_steps(request).await,
        Way::Blocking => {
            let (gpu, request) = (gpu.clone(), request.clone());
            tokio::task::spawn_blocking(move || gpu.answer_blocking(&request)).await?
        }
    }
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

#[derive(Clone, Copy)]
struct Load {
    clients: usize,
    way: Way,
    cancels: bool,
    time: Duration,
}

/// Returns how long each reply took.
async fn client(
    gpu: Arc<Gpu>,
    number: usize,
    Load { way, cancels, .. }: Load,
    end: Instant,
) -> Result<Vec<Duration>, AnyError> {
    let requests =
        [0, 1].map(|turn| Arc::from(vec![((2 * number + turn) % 200) as f32; LEN]));
    let mut latencies = Vec::new();
    for turn in (number..).take_while(|_| Instant::now() < end) {
        let (request, start) = (&requests[turn % 2], Instant::now());
        let polls =
            if cancels && turn % 10 == 9 { 1 + turn / 10 % 3 } else { usize::MAX };
        let Some(reply) = cancel_after(polls, ask(&gpu, request, way)).await else {
            continue;
        };
        latencies.push(start.elapsed());
        if reply?.iter().step_by(255).any(|cube| *cube != request[0].powi(3)) {
            return Err(format!("client {number} got a wrong reply").into());
        }
    }
    Ok(latencies)
}

async fn serve(gpu: &Arc<Gpu>, load: Load) -> Result<Vec<Duration>, AnyError> {
    let end = Instant::now() + load.time;
    let spawn = |number| tokio::spawn(client(gpu.clone(), number, load, end));
    let mut latencies = Vec::new();
    for task in Vec::from_iter((0..load.clients).map(spawn)) {
        latencies.extend(task.await??);
    }
    Ok(latencies)
}

fn set_up(name: &str) -> Result<(Way, Arc<Gpu>), AnyError> {
    let (way, is_tracked) = match name {
        "round-trip" => (Way::RoundTrip, true),
        "awaited" => (Way::InSteps, true),
        "awaited-untracked" => (Way::InSteps, false),
        "blocking" => (Way::Blocking, false),
        _ => return Err(format!("no way is named {name:?}").into()),
    };
    let context = CudaContext::new(0)?;
    if !is_tracked {
        // SAFETY: each device buffer is used on the one stream that allocated it.
        unsafe { context.disable_event_tracking() };
    }
    Ok((way, Arc::new(Gpu::new(context)?)))
}

fn measure(
    gpu: &Arc<Gpu>,
    load: Load,
    threads: NonZeroUsize,
) -> Result<String, AnyError> {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime
        .worker_threads(threads.get())
        .max_blocking_threads(threads.get())
        .build()?;
    runtime
        .block_on(serve(gpu, Load { cancels: true, time: load.time / 4, ..load }))?;

    let (start, cpu) = (Instant::now(), ProcessTime::now());
    let mut latencies = runtime.block_on(serve(gpu, load))?;
    let replies = latencies.len() as f64;
    let (rate, cpu) = (
        replies / start.elapsed().as_secs_f64(),
        cpu.elapsed().as_secs_f64() * 1e6 / replies,
    );
    latencies.sort_unstable();
    let at = |percent: usize| {
        latencies.get(latencies.len() * percent / 100).ok_or("no reply came")
    };
    Ok(format!(
        "{rate:.0} replies a second. Median {} µs, 99th percentile {} µs. Each took {cpu:.0} µs of CPU time.",
        at(50)?.as_micros(),
        at(99)?.as_micros()
    ))
}

fn main() -> Result<(), AnyError> {
    let words = Vec::from_iter(std::env::args().skip(1));
    let word = |index: usize, usual| words.get(index).map_or(usual, String::as_str);
    let (clients, time) =
        (word(1, "1").parse()?, Duration::try_from_secs_f64(word(2, "2").parse()?)?);
    let mut ways = Vec::new();
    for name in word(0, "round-trip").split(',') {
        ways.push((name, set_up(name)?));
    }
    for _ in 0..word(4, "1").parse::<usize>()? {
        for threads in word(3, "4").split(',') {
            for &(name, (way, ref gpu)) in &ways {
                let load = Load { clients, way, cancels: false, time };
                println!(
                    "{name} on {threads} threads: {}",
                    measure(gpu, load, threads.parse()?)?
                );
            }
        }
    }
    Ok(())
}
