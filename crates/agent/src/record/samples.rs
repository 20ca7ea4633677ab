//! Where the threads that launch are, in native code. A timer on each one's CPU time interrupts it,
//! so a thread that sleeps is left alone. Python's frames are sampled from outside the process.

use super::queue::queue;
use crate::shared::loader::Library;
use crate::shared::{inside, os, python, stack};
use crate::sys::libc;
use inflight_wire::events::{Event, Sample};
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
const MOST_FRAMES: usize = 48;

/// A handler takes no lock, so it claims the next of these. The writer empties them.
struct Slot {
    is_claimed: AtomicBool,
    /// How many words are ready: the time, the thread, and its addresses.
    length: AtomicUsize,
    words: [AtomicUsize; 2 + MOST_FRAMES],
}

static SLOTS: [Slot; 1024] = [const {
    Slot {
        is_claimed: AtomicBool::new(false),
        length: AtomicUsize::new(0),
        words: [const { AtomicUsize::new(0) }; _],
    }
}; _];
static NEXT_SLOT: AtomicUsize = AtomicUsize::new(0);
static UNWINDS: AtomicBool = AtomicBool::new(false);
/// `None` unless the signal is the agent's to use.
static TIMERS: Mutex<Option<Vec<c_int>>> = Mutex::new(None);

fn with_timers(work: impl FnOnce(&mut Option<Vec<c_int>>)) {
    work(&mut TIMERS.lock().unwrap_or_else(PoisonError::into_inner))
}

/// Returns whether it can. It leaves a program's own handler in place.
pub fn start() -> bool {
    // Without this function, the unwinder takes a lock that the interrupted code may hold.
    let unwinds =
        !python::is_present() && Library::GLOBAL.address(c"_dl_find_object").is_some();
    // The first use sets the unwinder up, which a handler must not.
    UNWINDS.store(unwinds && stack::unwind_into(&mut [0]) > 0, Relaxed);
    let (ours, mut was) = (
        os::action(
            handle as *const () as usize,
            libc::SA_SIGINFO | libc::SA_RESTART,
            0,
        ),
        os::action(0, 0, 0),
    );
    // SAFETY: both are whole actions, and the handler is the agent's, which is never unloaded.
    let is_ours = unsafe {
        libc::sigaction(SIGNAL, std::ptr::null(), &mut was) == 0
            && os::handler_of(&was) == 0
            && libc::sigaction(SIGNAL, &ours, &mut was) == 0
    };
    with_timers(|timers| *timers = is_ours.then(Vec::new));
    is_ours
}

/// Does nothing after the first time.
pub fn follow_this_thread() {
    thread_local!(static IS_FOLLOWED: Cell<bool> = const { Cell::new(false) });
    if IS_FOLLOWED.replace(true) {
        return;
    }
    // SAFETY: it takes nothing.
    queue()
        .push(Event::Thread(inside::thread() as u32, unsafe { libc::pthread_self() }));
    with_timers(|timers| {
        if let Some(timers) = timers.as_mut().filter(|all| all.len() < MOST_THREADS) {
            timers.extend(new_timer());
        }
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

pub fn stop() {
    with_timers(|timers| {
        for timer in timers.take().into_iter().flatten() {
            // SAFETY: it is the agent's own.
            unsafe { os::system_call(libc::SYS_timer_delete, [timer as usize]) };
        }
    });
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
    let (thread, instruction) = unsafe {
        if (*about).si_code != libc::SI_TIMER {
            return;
        }
        let registers = &(*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs;
        (
            (*about)._sifields._timer.si_sigval.sival_int,
            registers[libc::REG_RIP as usize] as usize,
        )
    };
    let slot = &SLOTS[NEXT_SLOT.fetch_add(1, Relaxed) % SLOTS.len()];
    if slot.is_claimed.swap(true, Acquire) {
        return;
    }
    let mut all = [0; MOST_FRAMES];
    let count = if UNWINDS.load(Relaxed) {
        os::keeping_errno(|| stack::unwind_into(&mut all))
    } else {
        0
    };
    let callers =
        all[..count].iter().copied().skip_while(|&one| one != instruction).skip(1);
    let words =
        [os::now() as usize, thread as usize, instruction].into_iter().chain(callers);
    let stored =
        slot.words.iter().zip(words).map(|(place, word)| place.store(word, Relaxed));
    slot.length.store(stored.count(), Release);
}

/// Moves what the handlers have left into the queue.
pub fn collect() {
    for slot in &SLOTS {
        let length = slot.length.swap(0, Acquire);
        let words =
            Vec::from_iter(slot.words[..length].iter().map(|word| word.load(Relaxed)));
        if let [time, thread, ref addresses @ ..] = words[..] {
            slot.is_claimed.store(false, Release);
            let (stack, mut queue) = (stack::of_native(addresses), queue());
            let stack = queue.stack(&stack);
            queue.push(Event::Sample(Sample {
                time: time as u64,
                thread: thread as u32,
                stack,
            }));
        }
    }
}
