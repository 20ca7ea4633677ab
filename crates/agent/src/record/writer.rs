//! Begins and ends the recording, and writes the queue out meanwhile.

use super::activity::{ACTIVITY, Activity};
use super::queue::{IS_ACTIVE, IS_RECORDING, now, queue};
use super::{calls, collector, operators, samples, uploads};
use crate::shared::cupti::Subscriber;
use crate::shared::inside::Inside;
use crate::shared::mapped::MappedFile;
use crate::shared::settings::Settings;
use crate::shared::{driver, heap, os, python, search};
use crate::sys::libc;
use inflight_wire::events::{CLOSED, EXTENSION, Event, FAILED, HEADER_BYTES, Module};
use std::cell::Cell;
use std::collections::BTreeSet;
use std::io;
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{
    AtomicBool,
    Ordering::{Relaxed, Release},
};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// Several times what the most events take.
const MOST_BYTES: usize = 1 << 30;
const BETWEEN_WRITES: Duration = Duration::from_millis(100);
/// For the work that was queued when the recording ended.
const LAST_WORK: Duration = Duration::from_millis(300);

struct Writer {
    settings: &'static Settings,
    file: MappedFile,
    length: usize,
    subscriber: Option<Subscriber>,
    /// Those that have done work.
    gpus: BTreeSet<u32>,
    modules: Vec<Module>,
}

/// Whoever holds it may call CUPTI.
static WRITER: Mutex<Option<Writer>> = Mutex::new(None);

/// The thread that writes, and its process. A child of `vfork` shares this memory.
static THREAD: OnceLock<(Thread, u32)> = OnceLock::new();
static IS_EXITING: AtomicBool = AtomicBool::new(false);

thread_local!(static FORKING: Cell<Option<ManuallyDrop<heap::Locked>>> = const { Cell::new(None) });

fn writer() -> MutexGuard<'static, Option<Writer>> {
    WRITER.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Writer {
    fn write(&mut self) -> io::Result<()> {
        samples::collect(&mut self.modules);
        let (events, mut bytes) = (std::mem::take(&mut queue().events), Vec::new());
        for event in events {
            if let Event::Work(work) = event
                && self.gpus.insert(work.device)
            {
                Event::Loaded(search::loaded()).append_to(&mut bytes);
                if let Some(name) = driver::device_name(work.device) {
                    Event::Gpu(work.device, name).append_to(&mut bytes);
                }
            }
            event.append_to(&mut bytes);
        }
        let written = self.file.write(HEADER_BYTES + self.length, &bytes);
        written.inspect_err(|error| self.settings.mark_unwritable(error))?;
        self.length += bytes.len();
        self.file.word(0).store(self.length as u64, Release);
        Ok(())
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
    samples::stop();
    if let Some(mark) = mark {
        // The program may want CUPTI for itself.
        writer.subscriber.inspect(|subscriber| subscriber.unsubscribe());
        let stem = writer.file.path().file_stem().unwrap_or_default();
        writer.settings.mark(&[stem.as_bytes(), b".", mark.as_bytes()]);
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

/// Python's `os._exit` and the children of `multiprocessing` end so, with no `atexit` handlers. It may be
/// called from a signal's handler, so the other thread finishes, and is waited for only briefly.
#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn _exit(status: i32) -> ! {
    if let Some((writing, _)) =
        THREAD.get().filter(|(_, process)| *process == std::process::id())
    {
        IS_EXITING.store(true, Relaxed);
        writing.unpark();
        let start = Instant::now();
        while IS_ACTIVE.load(Relaxed) && start.elapsed() < Duration::from_secs(2) {
            thread::sleep(Duration::from_millis(1));
        }
    }
    loop {
        // SAFETY: it ends the process, which is all that glibc's does.
        unsafe { os::system_call(libc::SYS_exit_group, [status as usize]) };
    }
}

#[cfg_attr(not(test), unsafe(export_name = "_Exit"))]
extern "C" fn exit_at_once(status: i32) -> ! {
    _exit(status)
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
    activity.enable()?;
    IS_RECORDING.store(true, Relaxed);
    let clocks = [now().unwrap_or(0), os::now()];
    queue().push(Event::Clocks(clocks));
    Ok(())
}

/// `skip` and `length` are in seconds. The length counts from the first work.
fn keep_writing(activity: &Activity, [skip, length]: [f64; 2]) -> Result<(), String> {
    // The program's signals must not be given to the agent's thread.
    os::block_signals(u64::MAX);
    let (started, mut has_begun, mut idle_until) = (Instant::now(), skip == 0.0, 0.0);
    loop {
        thread::park_timeout(BETWEEN_WRITES);
        if IS_EXITING.load(Relaxed) {
            finish(None, None);
            return Ok(());
        }
        let (elapsed, mut held) = (started.elapsed().as_secs_f64(), writer());
        let Some(writer) = held.as_mut() else { return Ok(()) };
        if has_begun {
            activity.flush();
            writer.write().map_err(|_| "its events cannot be written")?;
        } else if elapsed >= skip {
            begin(activity)?;
            has_begun = true;
        }
        if !calls::HAS_LAUNCHED.load(Relaxed) && writer.gpus.is_empty() {
            idle_until = elapsed;
        }
        if has_begun && (elapsed > idle_until + length || !IS_RECORDING.load(Relaxed)) {
            drop(held);
            IS_RECORDING.store(false, Relaxed);
            thread::sleep(LAST_WORK);
            finish(None, Some(CLOSED));
            return Ok(());
        }
        drop(held);
        uploads::compare_one();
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
    collector::attach();
    samples::start();
    if window[0] == 0.0 {
        begin(activity)?;
    }
    // SAFETY: the function is the agent's, which is never unloaded.
    unsafe { libc::atexit(Some(at_exit)) };
    let work = move || keep_writing(activity, window).unwrap_or_else(|why| fail(&why));
    let writing = thread::Builder::new().name("inflight".into()).spawn(work);
    let writing =
        writing.map_err(|error| format!("it cannot start a thread: {error}"))?;
    THREAD.get_or_init(|| (writing.thread().clone(), std::process::id()));
    Ok(())
}

pub fn start(settings: &'static Settings, window: [f64; 2]) {
    let file =
        match MappedFile::create(&settings.folder, EXTENSION, HEADER_BYTES, MOST_BYTES)
        {
            Ok(file) => file,
            Err(error) => return settings.mark_unwritable(&error),
        };
    calls::HAS_QUEUED.get_or_init(|| file.word(8));
    *writer() = Some(Writer {
        settings,
        file,
        length: 0,
        subscriber: None,
        gpus: BTreeSet::new(),
        modules: Vec::new(),
    });
    os::at_fork([before_fork, after_fork, in_child]);
    IS_ACTIVE.store(true, Relaxed);
    subscribe(window).unwrap_or_else(|why| fail(&why));
}
