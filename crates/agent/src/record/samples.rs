//! Where the threads that launch are, in native code. A timer on each one's CPU time interrupts it,
//! so a thread that sleeps is left alone. Python's frames are sampled from outside the process.
//!
//! A sample copies the top of the stack, which `crates/trace` unwinds. Unwinding in a handler crashes
//! or deadlocks a program that is throwing an exception.

use super::queue::{IS_ACTIVE, queue};
use crate::shared::{inside, loader, os, python};
use crate::sys::libc;
use inflight_wire::events::{Event, Module, Sample};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, PoisonError};

/// It is ignored by default, so a program that resets its handlers comes to no harm.
const SIGNAL: c_int = libc::SIGURG as c_int;
/// Linux rounds it up to its tick.
const PERIOD: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 2_000_000 };
const MOST_THREADS: usize = 64;
const STACK_BYTES: usize = 2 * os::PAGE;
/// A saved frame pointer is taken to lie no further up the stack.
const LARGEST_STACK: u64 = 8 << 20;

/// A handler takes no lock, so it claims the next of these. The writer empties them.
struct Slot {
    is_claimed: AtomicBool,
    is_ready: AtomicBool,
    /// The time, the thread, its three registers, and how many bytes of its stack follow.
    words: [AtomicUsize; 6],
    stack: [AtomicUsize; STACK_BYTES / 8],
}

static SLOTS: [Slot; 512] = [const {
    Slot {
        is_claimed: AtomicBool::new(false),
        is_ready: AtomicBool::new(false),
        words: [const { AtomicUsize::new(0) }; _],
        stack: [const { AtomicUsize::new(0) }; _],
    }
}; _];
/// In Python only the library matters.
static COPIES_STACKS: AtomicBool = AtomicBool::new(false);
static NEXT_SLOT: AtomicUsize = AtomicUsize::new(0);
/// `None` unless the signal is the agent's to use.
static TIMERS: Mutex<Option<Vec<c_int>>> = Mutex::new(None);

fn with_timers(work: impl FnOnce(&mut Option<Vec<c_int>>)) {
    work(&mut TIMERS.lock().unwrap_or_else(PoisonError::into_inner))
}

fn handler() -> Option<usize> {
    let mut action = os::action(0, 0, 0);
    // SAFETY: it only fills that action.
    let status = unsafe { libc::sigaction(SIGNAL, std::ptr::null(), &mut action) };
    (status == 0).then(|| os::handler_of(&action))
}

fn announce(is_native_on: bool) {
    queue().push(Event::Sampling { has_python: python::is_present(), is_native_on });
}

/// It leaves a program's own handler in place.
pub fn start() {
    COPIES_STACKS.store(!python::is_present(), Relaxed);
    let ours = os::action(
        handle as *const () as usize,
        libc::SA_SIGINFO | libc::SA_RESTART,
        0,
    );
    // SAFETY: it is a whole action, and the handler is the agent's, which is never unloaded.
    let is_ours = handler() == Some(0)
        && unsafe { libc::sigaction(SIGNAL, &ours, std::ptr::null_mut()) } == 0;
    with_timers(|timers| *timers = is_ours.then(Vec::new));
    announce(is_ours);
}

/// Deletes a thread's timer when it exits.
struct Timer(Option<c_int>);

impl Drop for Timer {
    fn drop(&mut self) {
        // A forked child has no timers, and may have the lock as another thread held it.
        if IS_ACTIVE.load(Relaxed) {
            with_timers(|timers| {
                let own = timers
                    .iter_mut()
                    .flat_map(|all| all.extract_if(.., |one| Some(*one) == self.0));
                own.for_each(delete);
            });
        }
    }
}

/// Does nothing after the first time.
pub fn follow_this_thread() {
    thread_local!(static IS_FOLLOWED: Cell<bool> = const { Cell::new(false) });
    thread_local!(static TIMER: Cell<Timer> = const { Cell::new(Timer(None)) });
    if IS_FOLLOWED.replace(true) {
        return;
    }
    // SAFETY: it takes nothing.
    queue()
        .push(Event::Thread(inside::thread() as u32, unsafe { libc::pthread_self() }));
    // A thread that blocks the signal may be waiting for signals of its own, and would be given this one.
    if os::block_signals(0) & 1 << (SIGNAL - 1) != 0 {
        return;
    }
    let _ = TIMER.try_with(|own| {
        let mut timer = None;
        with_timers(|timers| {
            if let Some(timers) = timers.as_mut().filter(|all| all.len() < MOST_THREADS)
            {
                timer = new_timer();
                timers.extend(timer);
            }
        });
        own.set(Timer(timer));
    });
}

fn new_timer() -> Option<c_int> {
    let (mut timer, period) = (0, [PERIOD; 2]);
    // SAFETY: zeros are a valid event. Each call is given the structs that Linux defines for it.
    unsafe {
        let mut event: libc::sigevent = std::mem::zeroed();
        (event.sigev_signo, event.sigev_notify) =
            (SIGNAL, libc::SIGEV_THREAD_ID as c_int);
        event.sigev_value.sival_int = inside::thread() as c_int;
        event._sigev_un._tid = os::system_call(libc::SYS_gettid, []) as c_int;
        let clock = libc::CLOCK_THREAD_CPUTIME_ID as usize;
        (os::system_call(
            libc::SYS_timer_create,
            [clock, &raw const event as usize, &raw mut timer as usize],
        ) == 0)
            .then(|| {
                os::system_call(
                    libc::SYS_timer_settime,
                    [timer as usize, 0, &raw const period as usize],
                );
                timer
            })
    }
}

fn delete(timer: c_int) {
    // SAFETY: it is the agent's own.
    unsafe { os::system_call(libc::SYS_timer_delete, [timer as usize]) };
}

/// Returns whether it was sampling.
pub fn stop() -> bool {
    let mut all = None;
    with_timers(|timers| all = timers.take());
    all.map(|all| all.into_iter().for_each(delete)).is_some()
}

/// It uses no lock, heap or thread-local.
///
/// # Safety
/// The kernel calls it, as `SA_SIGINFO` says.
unsafe extern "C" fn handle(
    _: c_int,
    about: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    // SAFETY: the caller's promise. A timer's signal has its value.
    let (thread, [rip, rsp, rbp]) = unsafe {
        if (*about).si_code != libc::SI_TIMER {
            return;
        }
        let registers = &(*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs;
        (
            (*about)._sifields._timer.si_sigval.sival_int,
            [libc::REG_RIP, libc::REG_RSP, libc::REG_RBP]
                .map(|one| registers[one as usize] as usize),
        )
    };
    let slot = &SLOTS[NEXT_SLOT.fetch_add(1, Relaxed) % SLOTS.len()];
    if slot.is_claimed.swap(true, Acquire) {
        return;
    }
    let copied = if COPIES_STACKS.load(Relaxed) { copy_stack(rsp, slot) } else { 0 };
    let words = [os::now() as usize, thread as usize, rip, rsp, rbp, copied];
    slot.words.iter().zip(words).for_each(|(place, word)| place.store(word, Relaxed));
    slot.is_ready.store(true, Release);
}

/// Returns how many bytes there were. Each page is asked for by itself, since the stack may end at any.
fn copy_stack(start: usize, slot: &Slot) -> usize {
    let piece =
        |(at, iov_len): (usize, usize)| libc::iovec { iov_base: at as *mut _, iov_len };
    let (within, next) = (start % os::PAGE, (start | (os::PAGE - 1)).wrapping_add(1));
    let local = piece((slot.stack.as_ptr() as usize, STACK_BYTES));
    let remote = [
        (start, os::PAGE - within),
        (next, os::PAGE),
        (next.wrapping_add(os::PAGE), within),
    ]
    .map(piece);
    let arguments = [
        std::process::id() as usize,
        &raw const local as usize,
        1,
        remote.as_ptr() as usize,
        remote.len(),
    ];
    // SAFETY: it writes only the atomics of a slot that this thread has claimed, and the kernel checks the other side.
    unsafe { os::system_call(libc::SYS_process_vm_readv, arguments) }.max(0) as usize
}

/// Adds those that have been loaded since, and tells the queue of each.
fn update(known: &mut Vec<Module>) {
    for module in loader::modules() {
        if !known.contains(&module) {
            queue().push(Event::Module(module.clone()));
            known.push(module);
        }
    }
}

/// Moves what the handlers have left into the queue. `modules` are those that it has been told of.
pub fn collect(modules: &mut Vec<Module>) {
    // The program has taken the signal for itself.
    if handler() != Some(handle as *const () as usize) && stop() {
        announce(false);
    }
    let holds = |modules: &[Module], address| {
        modules.iter().any(|one| one.range.contains(&address))
    };
    let mut is_current = false;
    for slot in SLOTS.iter().filter(|slot| slot.is_ready.swap(false, Acquire)) {
        let [time, thread, rip, rsp, rbp, copied] =
            slot.words.each_ref().map(|word| word.load(Relaxed) as u64);
        if !is_current && (copied > 0 || !holds(modules, rip)) {
            update(modules);
            is_current = true;
        }
        let words = slot.stack[..copied as usize / 8]
            .iter()
            .map(|word| word.load(Relaxed) as u64);
        let is_needed = |&(_, word): &(usize, u64)| {
            word.wrapping_sub(rsp) < LARGEST_STACK || holds(modules, word)
        };
        let words = words.enumerate().filter(is_needed).collect();
        slot.is_claimed.store(false, Release);
        queue().push(Event::Sample(Sample {
            time,
            thread: thread as u32,
            registers: [rip, rsp, rbp],
            words,
        }));
    }
}
