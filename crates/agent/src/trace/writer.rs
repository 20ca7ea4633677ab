//! Begins and ends the recording, and writes the queue out meanwhile.

use super::activity::Activity;
use super::{ACTIVITY, IS_ACTIVE, IS_RECORDING, calls, operators, queue};
use crate::cupti::Subscriber;
use crate::state::Inside;
use crate::{driver, heap, libc, log, python, search, signals};
use inflight_races::log::trace::{CLOSED, EXTENSION, Event, FAILED};
use std::cell::Cell;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const BETWEEN_WRITES: Duration = Duration::from_millis(100);
/// For the work that was queued when the recording ended.
const LAST_WORK: Duration = Duration::from_millis(300);

struct Writer {
    file: File,
    path: PathBuf,
    subscriber: Option<Subscriber>,
    /// Those that have done work.
    gpus: BTreeSet<u32>,
}

/// Whoever holds it may call CUPTI.
static WRITER: Mutex<Option<Writer>> = Mutex::new(None);

thread_local!(static FORKING: Cell<Option<ManuallyDrop<heap::Locked>>> = const { Cell::new(None) });

fn writer() -> MutexGuard<'static, Option<Writer>> {
    WRITER.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Writer {
    fn write(&mut self) -> io::Result<()> {
        let (events, mut bytes) = (std::mem::take(&mut queue().events), Vec::new());
        for event in events {
            if let Event::Work(work) = event
                && self.gpus.insert(work.device)
            {
                Event::Framework(search::framework()).append_to(&mut bytes);
                if let Some(name) = driver::device_name(work.device) {
                    Event::Gpu(work.device, name).append_to(&mut bytes);
                }
            }
            event.append_to(&mut bytes);
        }
        let written = self.file.write_all(&bytes);
        written.inspect_err(|error| {
            log::mark_unwritable(self.path.parent().unwrap_or(&self.path), error)
        })
    }
}

/// `mark` is the ending of the file that says so, if the process runs on.
fn finish(failure: Option<&str>, mark: Option<&str>) {
    // An exit waits here for the other thread, if that has begun to finish.
    let mut held = IS_ACTIVE.load(Relaxed).then(writer);
    let Some(mut writer) = held.as_mut().and_then(|held| held.take()) else { return };
    IS_RECORDING.store(false, Relaxed);
    ACTIVITY.get().inspect(|activity| activity.finish());
    queue().events.extend(failure.map(|why| Event::Failure(why.into())));
    let _ = writer.write();
    if let Some(mark) = mark {
        // The program may want CUPTI for itself.
        writer.subscriber.inspect(|subscriber| subscriber.unsubscribe());
        let _ = File::create(writer.path.with_extension(mark));
    }
    IS_ACTIVE.store(false, Relaxed);
}

/// Ends the recording of this process, which runs on.
pub fn fail(why: &str) {
    finish(Some(why), Some(FAILED))
}

extern "C" fn at_exit() {
    // A signal's handler may exit from the middle of the agent's own work.
    if !Inside::enter().was_inside && !heap::holds_lock() {
        finish(None, None)
    }
}

/// A child frees its thread's lists when it exits, so the heap must not be left locked.
extern "C" fn before_fork() {
    FORKING.set((!heap::holds_lock()).then(|| ManuallyDrop::new(heap::lock())));
}

extern "C" fn after_fork() {
    drop(FORKING.take().map(ManuallyDrop::into_inner));
}

extern "C" fn in_child() {
    after_fork();
    IS_RECORDING.store(false, Relaxed);
    IS_ACTIVE.store(false, Relaxed);
}

fn begin(activity: &Activity) -> Result<(), String> {
    activity.enable().map(|()| IS_RECORDING.store(true, Relaxed))
}

/// `skip` and `length` are in seconds. The length counts from the first work.
fn keep_writing(activity: &Activity, [skip, length]: [f64; 2]) -> Result<(), String> {
    signals::block_all();
    let (started, mut has_begun, mut idle_until) = (Instant::now(), skip == 0.0, 0.0);
    loop {
        std::thread::sleep(BETWEEN_WRITES);
        let (elapsed, mut held) = (started.elapsed().as_secs_f64(), writer());
        let Some(writer) = held.as_mut() else { return Ok(()) };
        if has_begun {
            activity.flush();
            writer.write().map_err(|_| "its events cannot be written")?;
        } else if elapsed >= skip {
            begin(activity)?;
            has_begun = true;
        }
        if !calls::has_launched() && writer.gpus.is_empty() {
            idle_until = elapsed;
        }
        if has_begun && (elapsed > idle_until + length || !IS_RECORDING.load(Relaxed)) {
            drop(held);
            IS_RECORDING.store(false, Relaxed);
            std::thread::sleep(LAST_WORK);
            finish(None, Some(CLOSED));
            return Ok(());
        }
    }
}

fn subscribe(window: [f64; 2]) -> Result<(), String> {
    python::find();
    let subscriber = Subscriber::new(calls::callback)?;
    writer().iter_mut().for_each(|writer| writer.subscriber = Some(subscriber));
    let activity = Activity::new(subscriber.library)?;
    let activity = ACTIVITY.get_or_init(|| activity);
    calls::enable(subscriber)?;
    operators::attach();
    if window[0] == 0.0 {
        begin(activity)?;
    }
    libc::atexit(at_exit);
    let work = move || keep_writing(activity, window).unwrap_or_else(|why| fail(&why));
    let thread = std::thread::Builder::new().name("inflight".into()).spawn(work);
    thread.map(drop).map_err(|error| format!("it cannot start a thread: {error}"))
}

/// `window` is the value of `WINDOW_VARIABLE`.
pub fn start(folder: &Path, window: &str) {
    static HAS_STARTED: AtomicBool = AtomicBool::new(false);
    if HAS_STARTED.swap(true, Relaxed) {
        return;
    }
    let path = folder.join(log::file_name()).with_extension(EXTENSION);
    match File::create_new(&path) {
        Ok(file) => {
            *writer() =
                Some(Writer { file, path, subscriber: None, gpus: BTreeSet::new() })
        }
        Err(error) => return log::mark_unwritable(folder, &error),
    }
    libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(in_child));
    IS_ACTIVE.store(true, Relaxed);
    let mut seconds = window.split(' ').map(|word| word.parse().unwrap_or(0.0));
    if let Err(why) =
        subscribe([(); 2].map(|()| seconds.next().unwrap_or(f64::INFINITY)))
    {
        fail(&why);
    }
}
