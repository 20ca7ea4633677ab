//! Records what the host and the GPU do, for `inflight diagnose`. Events gather in a queue, and a
//! thread of the agent's own writes them out, so a kill loses only the last of them.

mod activity;
mod calls;
mod nvtx;
mod operators;

use crate::cupti::Subscriber;
use crate::stack::Stack;
use crate::{driver, libc, log, origin, python, search, signals};
use activity::Activity;
use inflight_races::log::trace::{
    CLOSED, EXTENSION, Event, Host, HostKind, MOST_EVENTS,
};
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

const BETWEEN_WRITES: Duration = Duration::from_millis(100);
/// For the work that was queued when the recording ended.
const LAST_WORK: Duration = Duration::from_millis(300);
/// In nanoseconds. A call that lasts so long, or ends so long a pause, always gets a stack.
const LONG: u64 = 500_000;
/// A stack that costs more, as native ones do, is otherwise taken for a fiftieth of the time.
const CHEAP_STACK: u64 = 5000;
const BETWEEN_STACKS: u64 = 50;

#[derive(Default)]
struct Queue {
    events: Vec<Event>,
    count: u64,
    names: BTreeMap<Box<[u8]>, u32>,
    stacks: BTreeSet<u64>,
    gpus: BTreeSet<u32>,
}

struct Output {
    file: File,
    path: PathBuf,
}

/// From the start of CUDA until the last event, in this process and not its forks.
static IS_ACTIVE: AtomicBool = AtomicBool::new(false);
static IS_RECORDING: AtomicBool = AtomicBool::new(false);
static QUEUE: OnceLock<Mutex<Queue>> = OnceLock::new();
static ACTIVITY: OnceLock<Activity> = OnceLock::new();
/// Whoever holds it may call CUPTI.
static OUTPUT: Mutex<Option<Output>> = Mutex::new(None);

fn queue() -> MutexGuard<'static, Queue> {
    QUEUE.get_or_init(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner)
}

fn output() -> MutexGuard<'static, Option<Output>> {
    OUTPUT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `None` unless it is recording.
fn now() -> Option<u64> {
    ACTIVITY.get().filter(|_| IS_RECORDING.load(Relaxed)).map(Activity::now)
}

impl Queue {
    fn name(&mut self, name: &[u8]) -> u32 {
        if let Some(&number) = self.names.get(name) {
            return number;
        }
        let number = self.names.len() as u32;
        self.names.insert(name.into(), number);
        self.events.push(Event::Name(String::from_utf8_lossy(name).into()));
        number
    }

    fn push(&mut self, event: Event) {
        self.events.push(event);
        self.count += 1;
        if self.count >= MOST_EVENTS && IS_RECORDING.swap(false, Relaxed) {
            self.events.push(Event::Full);
        }
    }
}

/// Records what this thread has done from `start` until now.
fn record(kind: HostKind, name: &[u8], start: u64, correlation: u32, busy: u64) {
    thread_local! {
        static LAST_END: Cell<u64> = const { Cell::new(0) };
        static NEXT_STACK: Cell<u64> = const { Cell::new(0) };
    }
    let Some(end) = now() else { return };
    let is_due = end.saturating_sub(LAST_END.get()) >= LONG || end >= NEXT_STACK.get();
    let stack = (is_due && kind != HostKind::Nvtx).then(|| {
        let (stack, cost) =
            (Stack::of_call(), now().unwrap_or(end).saturating_sub(end));
        NEXT_STACK.set(if cost > CHEAP_STACK {
            end + BETWEEN_STACKS * cost
        } else {
            0
        });
        stack
    });
    if kind == HostKind::Call {
        LAST_END.set(end);
    }
    let (thread, mut queue) = (origin::thread() as u32, queue());
    if let Some(new) = stack.as_ref().filter(|stack| queue.stacks.insert(stack.id())) {
        queue.push(Event::Stack(new.id(), new.frames()));
    }
    let (name, stack) = (queue.name(name), stack.map_or(0, |stack| stack.id()));
    queue.push(Event::Host(Host {
        kind,
        name,
        start,
        end,
        thread,
        correlation,
        stack,
        busy,
    }));
}

impl Output {
    fn write(&mut self) -> io::Result<()> {
        let (events, mut bytes) = (std::mem::take(&mut queue().events), Vec::new());
        for event in events {
            match event {
                Event::Work(work) if queue().gpus.insert(work.device) => {
                    Event::Framework(search::framework()).append_to(&mut bytes);
                    if let Some(name) = driver::device_name(work.device) {
                        Event::Gpu(work.device, name).append_to(&mut bytes);
                    }
                }
                _ => {}
            }
            event.append_to(&mut bytes);
        }
        self.file.write_all(&bytes)
    }

    fn close(mut self, runs_on: bool) {
        let written = self.write();
        if runs_on {
            let _ = File::create(self.path.with_extension(CLOSED));
        }
        if let (Err(error), Some(folder)) = (written, self.path.parent()) {
            log::mark_unwritable(folder, &error);
        }
    }
}

fn stop() -> bool {
    IS_RECORDING.store(false, Relaxed);
    IS_ACTIVE.swap(false, Relaxed)
}

/// Ends the recording of this process, which runs on.
pub fn fail(why: &str) {
    if stop() {
        queue().events.push(Event::Failure(why.into()));
        if let Some(output) = output().take() {
            output.close(true);
        }
    }
}

extern "C" fn at_exit() {
    finish(false)
}

fn finish(runs_on: bool) {
    // An exit waits here for the other thread, if that has begun to finish.
    let mut output = IS_ACTIVE.load(Relaxed).then(output);
    if let Some((output, activity)) =
        output.as_mut().and_then(|output| output.take()).zip(ACTIVITY.get())
    {
        IS_RECORDING.store(false, Relaxed);
        activity.finish();
        output.close(runs_on);
        stop();
    }
}

extern "C" fn in_child() {
    stop();
}

/// `skip` and `length` are in seconds.
fn keep_writing(activity: &Activity, folder: &Path, [skip, length]: [f64; 2]) {
    signals::block_all();
    let started = Instant::now();
    let mut has_begun = skip == 0.0;
    while IS_ACTIVE.load(Relaxed) {
        std::thread::sleep(BETWEEN_WRITES);
        let (elapsed, mut held) = (started.elapsed().as_secs_f64(), output());
        let Some(output) = held.as_mut() else { return };
        if has_begun {
            activity.flush();
            if let Err(error) = output.write() {
                drop(held);
                log::mark_unwritable(folder, &error);
                return fail("its events cannot be written");
            }
        } else if elapsed >= skip {
            has_begun = true;
            if let Err(why) = begin(activity) {
                drop(held);
                return fail(&why);
            }
        }
        if has_begun && (elapsed >= skip + length || !IS_RECORDING.load(Relaxed)) {
            drop(held);
            IS_RECORDING.store(false, Relaxed);
            std::thread::sleep(LAST_WORK);
            return finish(true);
        }
    }
}

fn begin(activity: &Activity) -> Result<(), String> {
    activity.enable().map(|()| IS_RECORDING.store(true, Relaxed))
}

fn subscribe(folder: PathBuf, window: [f64; 2]) -> Result<(), String> {
    python::find();
    let subscriber = Subscriber::new(calls::callback)?;
    let activity = Activity::new(subscriber.library)?;
    let activity = ACTIVITY.get_or_init(|| activity);
    calls::enable(subscriber)?;
    operators::attach();
    if window[0] == 0.0 {
        begin(activity)?;
    }
    libc::atexit(at_exit);
    let writer = std::thread::Builder::new().name("inflight".into());
    writer
        .spawn(move || keep_writing(activity, &folder, window))
        .map(drop)
        .map_err(|error| format!("it cannot start a thread: {error}"))
}

/// `window` is the value of `WINDOW_VARIABLE`.
pub fn start(folder: &Path, window: &str) {
    static HAS_STARTED: AtomicBool = AtomicBool::new(false);
    if HAS_STARTED.swap(true, Relaxed) {
        return;
    }
    let path = folder.join(log::file_name()).with_extension(EXTENSION);
    match File::create_new(&path) {
        Ok(file) => *output() = Some(Output { file, path }),
        Err(error) => return log::mark_unwritable(folder, &error),
    }
    libc::pthread_atfork(None, None, Some(in_child));
    IS_ACTIVE.store(true, Relaxed);
    let mut seconds = window.split(' ').map(|word| word.parse().unwrap_or(0.0));
    if let Err(why) = subscribe(
        folder.into(),
        [(); 2].map(|()| seconds.next().unwrap_or(f64::INFINITY)),
    ) {
        fail(&why);
    }
}
