//! Keeps the agent's handler first for SIGSEGV and SIGTRAP. The program still sets and reads its own
//! as if they were installed, and gets every signal that is not the agent's.

use super::faults;
use crate::shared::loader::Next;
use crate::shared::os::{self, action, handler_of};
use crate::sys::libc;
use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst};

type Action = libc::sigaction;
/// Every signal is in its first word.
type Mask = libc::sigset_t;

const SIGTRAP: c_int = libc::SIGTRAP as c_int;
const SIGSEGV: c_int = libc::SIGSEGV as c_int;
const SIGNALS: [c_int; 2] = [SIGTRAP, SIGSEGV];
const SIG_DFL: usize = 0;
const SIG_IGN: usize = 1;

const fn bit(signal: c_int) -> u64 {
    1 << (signal - 1)
}

/// A fault that is blocked kills the process, so these are taken out of every mask.
const OURS: u64 = bit(SIGSEGV) | bit(SIGTRAP);

fn has_flag(action: &Action, flag: u32) -> bool {
    action.sa_flags as u32 & flag != 0
}

const DEFAULT: Action = action(SIG_DFL, 0, 0);

/// The program's action. A handler may set it, so there is no lock: each one takes the next place
/// in a ring.
struct Stored {
    ring: [UnsafeCell<Action>; 64],
    taken: AtomicUsize,
    current: AtomicUsize,
}

// SAFETY: a place is written before it becomes current, and not again until 63 others have been.
// That many calls would have to fit inside one reader's copy of it.
unsafe impl Sync for Stored {}

impl Stored {
    fn get(&self) -> Action {
        // SAFETY: as for `Sync`.
        unsafe { *self.ring[self.current.load(SeqCst)].get() }
    }

    fn set(&self, action: Action) {
        let place = (self.taken.fetch_add(1, SeqCst) + 1) % self.ring.len();
        // SAFETY: as for `Sync`.
        unsafe { *self.ring[place].get() = action };
        self.current.store(place, SeqCst);
    }
}

static STORED: [Stored; 2] = [const {
    Stored {
        ring: [const { UnsafeCell::new(DEFAULT) }; 64],
        taken: AtomicUsize::new(0),
        current: AtomicUsize::new(0),
    }
}; 2];
/// The process whose handlers are installed. A child of `vfork` shares this memory, and resets its own.
static OWNER: AtomicU32 = AtomicU32::new(0);

static SIGACTION: Next = Next::new("sigaction\0");
static PTHREAD_SIGMASK: Next = Next::new("pthread_sigmask\0");
static TIMER_CREATE: Next = Next::new("timer_create\0");
static SIGPROCMASK: Next = Next::new("sigprocmask\0");

fn stored(signal: c_int) -> Option<&'static Stored> {
    let index = SIGNALS.iter().position(|&ours| ours == signal)?;
    (OWNER.load(SeqCst) == std::process::id()).then_some(&STORED[index])
}

/// # Safety
/// As for `sigaction`.
unsafe fn real_sigaction(signal: c_int, new: *const Action, old: *mut Action) -> c_int {
    // SAFETY: that is its type, and the rest is the caller's promise.
    unsafe {
        SIGACTION
            .get::<unsafe extern "C" fn(c_int, *const Action, *mut Action) -> c_int>()(
            signal, new, old,
        )
    }
}

/// Returns the action that was installed. Ours runs on whichever stack the program's would.
fn put_first(signal: c_int, theirs: &Action) -> Action {
    let flags =
        libc::SA_SIGINFO | libc::SA_RESTART | theirs.sa_flags as u32 & libc::SA_ONSTACK;
    let ours = action(handle as *const () as usize, flags, u64::MAX);
    let mut was = DEFAULT;
    // SAFETY: the handler has the type that SA_SIGINFO asks for.
    unsafe { real_sigaction(signal, &ours, &mut was) };
    was
}

pub fn install() {
    OWNER.store(std::process::id(), SeqCst);
    for (signal, stored) in SIGNALS.into_iter().zip(&STORED) {
        stored.set(put_first(signal, &DEFAULT));
        put_first(signal, &stored.get());
    }
}

/// For a forked child that keeps the agent's handlers.
pub fn adopt() {
    OWNER.store(std::process::id(), SeqCst);
}

/// For one that does not.
pub fn uninstall() {
    if OWNER.swap(0, SeqCst) != 0 {
        for (signal, stored) in SIGNALS.into_iter().zip(&STORED) {
            // SAFETY: the action is one that the program gave.
            unsafe { real_sigaction(signal, &stored.get(), null_mut()) };
        }
    }
}

/// # Safety
/// The kernel calls it.
unsafe extern "C" fn handle(
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut libc::ucontext_t,
) {
    // SAFETY: the caller's promise. Both are on this thread's stack.
    let (is_from_kernel, address, registers) = unsafe {
        (
            (*info).si_code > 0,
            (*info)._sifields._sigfault.si_addr as usize,
            &mut (*context).uc_mcontext.gregs,
        )
    };
    let is_ours = || {
        if signal == SIGTRAP {
            faults::stepped(registers)
        } else {
            faults::faulted(address, registers)
        }
    };
    if is_from_kernel && OWNER.load(SeqCst) != 0 && os::keeping_errno(is_ours) {
        return;
    }
    let stored = &STORED[usize::from(signal == SIGSEGV)];
    let action = stored.get();
    // SAFETY: this does what the kernel would have done with the program's action.
    unsafe {
        match handler_of(&action) {
            SIG_IGN if !is_from_kernel => {}
            SIG_DFL | SIG_IGN => {
                real_sigaction(signal, &DEFAULT, null_mut());
                // A fault comes again by itself, with its address for the core dump.
                if signal == SIGTRAP || !is_from_kernel {
                    libc::raise(signal);
                }
            }
            handler => {
                if has_flag(&action, libc::SA_RESETHAND) {
                    stored.set(DEFAULT);
                }
                // The handler may touch a protected page too.
                let mut mask = action.sa_mask;
                mask.__val[0] |= (*context).uc_sigmask.__val[0];
                set_mask(
                    &PTHREAD_SIGMASK,
                    libc::SIG_SETMASK as c_int,
                    &mask,
                    null_mut(),
                );
                std::mem::transmute::<
                    usize,
                    unsafe extern "C" fn(
                        c_int,
                        *mut libc::siginfo_t,
                        *mut libc::ucontext_t,
                    ),
                >(handler)(signal, info, context);
            }
        }
    }
}

/// # Safety
/// As for glibc's.
#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn sigaction(
    signal: c_int,
    new: *const Action,
    old: *mut Action,
) -> c_int {
    // SAFETY: the caller's promise. `new` is read first, since both may be one place.
    unsafe {
        let mut new = new.as_ref().copied();
        let Some(stored) = stored(signal) else {
            new.iter_mut().for_each(|new| new.sa_mask.__val[0] &= !OURS);
            return real_sigaction(signal, new.as_ref().map_or(null(), |new| new), old);
        };
        if let Some(old) = old.as_mut() {
            *old = stored.get();
        }
        if let Some(new) = new {
            stored.set(new);
            put_first(signal, &new);
        }
    }
    0
}

/// glibc's many names for `signal`, each with the flags that it implies.
macro_rules! handler_setters {
    ($($name:ident: $flags:expr,)*) => {
        $(mod $name {
            use super::*;

            pub static NEXT: Next = Next::new(concat!(stringify!($name), "\0"));

            #[cfg_attr(not(test), unsafe(no_mangle))]
            unsafe extern "C" fn $name(number: c_int, handler: usize) -> usize {
                let (new, mut old) = (action(handler, $flags, 0), DEFAULT);
                // SAFETY: that is its type, and the handler is the program's own.
                unsafe {
                    if stored(number).is_none() {
                        return NEXT.get::<unsafe extern "C" fn(c_int, usize) -> usize>()(number, handler);
                    }
                    sigaction(number, &new, &mut old);
                }
                handler_of(&old)
            }
        })*

        pub fn resolve() {
            [&SIGACTION, &PTHREAD_SIGMASK, &SIGPROCMASK, &TIMER_CREATE, $(&$name::NEXT),*].into_iter().for_each(|next| _ = next.resolve());
        }
    };
}

handler_setters! {
    signal: libc::SA_RESTART,
    bsd_signal: libc::SA_RESTART,
    sysv_signal: libc::SA_RESETHAND | libc::SA_NODEFER,
    __sysv_signal: libc::SA_RESETHAND | libc::SA_NODEFER,
}

type SetMask = unsafe extern "C" fn(c_int, *const Mask, *mut Mask) -> c_int;

/// # Safety
/// As for glibc's `sigprocmask`.
unsafe fn set_mask(next: &Next, how: c_int, new: *const Mask, old: *mut Mask) -> c_int {
    // SAFETY: the caller's promise.
    let mut new = unsafe { new.as_ref() }.copied();
    if let Some(new) = new.as_mut().filter(|_| how != libc::SIG_UNBLOCK as c_int) {
        new.__val[0] &= !OURS;
    }
    // SAFETY: that is its type, and the rest is the caller's promise.
    unsafe { next.get::<SetMask>()(how, new.as_ref().map_or(null(), |new| new), old) }
}

/// # Safety
/// As for glibc's.
#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn pthread_sigmask(
    how: c_int,
    new: *const Mask,
    old: *mut Mask,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { set_mask(&PTHREAD_SIGMASK, how, new, old) }
}

/// # Safety
/// As for glibc's.
#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn sigprocmask(
    how: c_int,
    new: *const Mask,
    old: *mut Mask,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { set_mask(&SIGPROCMASK, how, new, old) }
}

/// glibc runs a `SIGEV_THREAD` timer's function with every signal blocked.
///
/// # Safety
/// As for glibc's.
#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn timer_create(
    clock: c_int,
    event: *const libc::sigevent,
    timer: usize,
) -> c_int {
    type Notice = (Option<unsafe extern "C" fn(libc::sigval)>, libc::sigval);
    unsafe extern "C" fn notify(value: libc::sigval) {
        let mut ours = Mask { __val: [0; 16] };
        ours.__val[0] = OURS;
        // SAFETY: the value is the notice below, with the program's own function and its value.
        unsafe {
            set_mask(&PTHREAD_SIGMASK, libc::SIG_UNBLOCK as c_int, &ours, null_mut());
            let (function, value) = *value.sival_ptr.cast::<Notice>();
            function.inspect(|function| function(value));
        }
    }
    // SAFETY: the caller's promise. The notice is never freed, since a call may outlast its timer.
    unsafe {
        let mut event = event.as_ref().copied();
        if let Some(event) = event
            .as_mut()
            .filter(|event| event.sigev_notify == libc::SIGEV_THREAD as c_int)
        {
            let function = event._sigev_un._sigev_thread._function.replace(notify);
            event.sigev_value.sival_ptr =
                Box::into_raw(Box::<Notice>::new((function, event.sigev_value))).cast();
        }
        TIMER_CREATE.get::<unsafe extern "C" fn(c_int, Option<&libc::sigevent>, usize) -> c_int>()(clock, event.as_ref(), timer)
    }
}
