//! Samples a process's Python threads from outside, with py-spy. The process is never stopped.

use inflight_wire::Frame;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_millis(1);
const WORKERS_PERIOD: Duration = Duration::from_millis(10);
const MOST_RUNS: usize = 1_000_000;
const MOST_STACKS: usize = 100_000;
/// What PyTorch calls a DataLoader's worker.
const WORKER: &str = "pt_data_worker\n";

/// What one sample shows of a thread.
#[derive(Clone, Copy, PartialEq)]
pub struct State {
    /// Its `pthread_t`.
    pub thread: u64,
    pub stack: usize,
    pub has_gil: bool,
    pub is_running: bool,
}

/// Successive samples that are alike: the first one's time and the last one's, on the monotonic clock.
pub struct Run {
    pub state: State,
    pub time: [u64; 2],
}

#[derive(Default)]
pub struct Samples {
    /// Each with its number.
    pub stacks: HashMap<Vec<Frame>, usize>,
    pub runs: Vec<Run>,
    /// The mean time from one to the next, in nanoseconds.
    pub period: u64,
}

#[derive(Default)]
pub struct Sampled {
    pub own: Samples,
    /// Of one of its DataLoader's workers at a time.
    pub worker: Samples,
    /// The most that it had at once.
    pub workers: usize,
    pub failure: Option<String>,
}

pub struct Sampler {
    is_over: Arc<AtomicBool>,
    thread: JoinHandle<Sampled>,
}

impl Sampler {
    pub fn start(process: u32, delay: Duration) -> Self {
        let is_over = Arc::new(AtomicBool::new(false));
        let (flag, started) = (is_over.clone(), Instant::now());
        let thread = thread::spawn(move || {
            let is_on = || !flag.load(Relaxed);
            while is_on() && started.elapsed() < delay {
                thread::sleep(WORKERS_PERIOD);
            }
            thread::scope(|scope| {
                let of_workers = scope.spawn(|| sample_workers(process, &is_on));
                let mut own = Samples::default();
                let failure = own.take(process, PERIOD, &is_on).err();
                let (worker, workers) = of_workers.join().unwrap_or_default();
                Sampled { own, worker, workers, failure }
            })
        });
        Self { is_over, thread }
    }

    pub fn stop(&self) {
        self.is_over.store(true, Relaxed);
    }

    pub fn finish(self) -> Sampled {
        self.stop();
        let failed =
            |_| Sampled { failure: Some("py-spy failed".into()), ..Sampled::default() };
        self.thread.join().unwrap_or_else(failed)
    }
}

fn workers(process: u32) -> Vec<u32> {
    let read = |path: String| std::fs::read_to_string(path).unwrap_or_default();
    let children = read(format!("/proc/{process}/task/{process}/children"));
    let children = children.split_whitespace().filter_map(|child| child.parse().ok());
    children.filter(|child| read(format!("/proc/{child}/comm")) == WORKER).collect()
}

fn sample_workers(process: u32, is_on: &dyn Fn() -> bool) -> (Samples, usize) {
    let (mut samples, most) = (Samples::default(), std::cell::Cell::new(0));
    let first = || {
        let all = workers(process);
        most.set(all.len().max(most.get()));
        all.first().copied()
    };
    while is_on() {
        if let Some(worker) = first() {
            let _ = samples
                .take(worker, WORKERS_PERIOD, &|| is_on() && first() == Some(worker));
        }
        thread::sleep(5 * WORKERS_PERIOD);
    }
    (samples, most.get())
}

impl Samples {
    /// `open` has each thread's last run, if that is from the last sample.
    fn add(&mut self, time: u64, state: State, open: &HashMap<u64, usize>) -> usize {
        let last =
            open.get(&state.thread).copied().filter(|&at| self.runs[at].state == state);
        let at = last.unwrap_or_else(|| {
            self.runs.push(Run { state, time: [time; 2] });
            self.runs.len() - 1
        });
        self.runs[at].time[1] = time;
        at
    }

    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    fn take(
        &mut self,
        process: u32,
        period: Duration,
        is_on: &dyn Fn() -> bool,
    ) -> Result<(), String> {
        let config = py_spy::Config {
            blocking: py_spy::config::LockingStrategy::NonBlocking,
            collect_thread_names: false,
            ..Default::default()
        };
        let mut spy = py_spy::PythonSpy::retry_new(process as _, &config, 3)
            .map_err(|error| error.root_cause().to_string())?;
        let (mut open, mut count, mut span) = (HashMap::new(), 0, None);
        while is_on() {
            if self.runs.len() > MOST_RUNS || self.stacks.len() > MOST_STACKS {
                return Err("the recording is too long. Use --seconds".into());
            }
            let start = Instant::now();
            // A thread that returns while it is read spoils only that sample.
            if let Ok(threads) = spy.get_stack_traces() {
                let time = monotonic();
                let running =
                    threads.into_iter().filter(|thread| !thread.frames.is_empty());
                open = HashMap::from_iter(running.map(|thread| {
                    // The agent's stacks have a function's name with no class.
                    let frame = |frame: py_spy::Frame| Frame::Python {
                        file: frame.filename,
                        line: frame.line.max(0) as u32,
                        function: frame
                            .name
                            .rsplit('.')
                            .next()
                            .unwrap_or_default()
                            .into(),
                    };
                    let number = self.stacks.len();
                    let stack = *self
                        .stacks
                        .entry(thread.frames.into_iter().map(frame).collect())
                        .or_insert(number);
                    let state = State {
                        thread: thread.thread_id,
                        stack,
                        has_gil: thread.owns_gil,
                        is_running: thread.active,
                    };
                    (state.thread, self.add(time, state, &open))
                }));
                self.period = (time - *span.get_or_insert(time)) / count.max(1);
                count += 1;
            }
            // It takes a third of a core at most.
            thread::sleep(period.max(2 * start.elapsed()).min(10 * WORKERS_PERIOD));
        }
        Ok(())
    }

    #[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
    fn take(
        &mut self,
        _: u32,
        _: Duration,
        _: &dyn Fn() -> bool,
    ) -> Result<(), String> {
        Err("that needs Linux".into())
    }
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn monotonic() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it fills that place.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    (time.tv_sec * 1_000_000_000 + time.tv_nsec) as u64
}
