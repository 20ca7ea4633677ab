//! Keeps the agent's handler first for SIGSEGV and SIGTRAP. The program still sets and reads its own
//! as if they were installed, and gets every signal that is not the agent's.

use crate::faults::{self, Context};
use crate::libc::{self, Next};
use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::SeqCst};

const SIGTRAP: c_int = 5;
const SIGSEGV: c_int = 11;
const SIGNALS: [c_int; 2] = [SIGTRAP, SIGSEGV];
const SIG_DFL: usize = 0;
const SIG_IGN: usize = 1;
const SIG_UNBLOCK: c_int = 1;
const SIG_SETMASK: c_int = 2;
const SA_SIGINFO: u32 = 4;
const SA_ONSTACK: u32 = 0x0800_0000;
const SA_RESTART: u32 = 0x1000_0000;
const SA_NODEFER: u32 = 0x4000_0000;
const SA_RESETHAND: u32 = 0x8000_0000;

/// Every signal is in the first word.
type Mask = [u64; 16];

const fn bit(signal: c_int) -> u64 {
    1 << (signal - 1)
}

/// A fault that is blocked kills the process, so these are taken out of every mask.
const OURS: u64 = bit(SIGSEGV) | bit(SIGTRAP);

#[repr(C)]
#[derive(Clone, Copy)]
struct Action {
    handler: usize,
    mask: Mask,
    flags: u32,
    restorer: usize,
}

const DEFAULT: Action =
    Action { handler: SIG_DFL, mask: [0; 16], flags: 0, restorer: 0 };

#[repr(C)]
struct Info {
    signal: c_int,
    errno: c_int,
    /// Above 0 if the kernel sent it.
    code: c_int,
    address: usize,
}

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
static OWNER: AtomicI32 = AtomicI32::new(0);

static SIGACTION: Next = Next::new("sigaction\0");
static PTHREAD_SIGMASK: Next = Next::new("pthread_sigmask\0");
static SIGPROCMASK: Next = Next::new("sigprocmask\0");

/// For a thread of the agent's own, which must not be given the program's signals.
pub fn block_all() {
    // SAFETY: it is given a whole mask, and no place for the old one.
    unsafe { set_mask(&PTHREAD_SIGMASK, 0, &[u64::MAX; 16], std::ptr::null_mut()) };
}

fn stored(signal: c_int) -> Option<&'static Stored> {
    let index = SIGNALS.iter().position(|&ours| ours == signal)?;
    (OWNER.load(SeqCst) == libc::getpid()).then_some(&STORED[index])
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
    let flags = SA_SIGINFO | SA_RESTART | theirs.flags & SA_ONSTACK;
    let ours = Action {
        handler: handle as *const () as usize,
        mask: [u64::MAX; 16],
        flags,
        restorer: 0,
    };
    let mut was = DEFAULT;
    // SAFETY: the handler has the type that SA_SIGINFO asks for.
    unsafe { real_sigaction(signal, &ours, &mut was) };
    was
}

pub fn install() {
    OWNER.store(libc::getpid(), SeqCst);
    for (signal, stored) in SIGNALS.into_iter().zip(&STORED) {
        stored.set(put_first(signal, &DEFAULT));
        put_first(signal, &stored.get());
    }
}

/// For a forked child.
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
unsafe extern "C" fn handle(signal: c_int, info: *mut Info, context: *mut Context) {
    // SAFETY: the caller's promise. Both are on this thread's stack.
    let (Info { code, address, .. }, interrupted) = unsafe { (&*info, &mut *context) };
    let is_ours = || {
        if signal == SIGTRAP {
            faults::stepped(interrupted)
        } else {
            faults::faulted(*address, interrupted)
        }
    };
    if *code > 0 && OWNER.load(SeqCst) != 0 && libc::keeping_errno(is_ours) {
        return;
    }
    let stored = &STORED[usize::from(signal == SIGSEGV)];
    let action = stored.get();
    // SAFETY: this does what the kernel would have done with the program's action.
    unsafe {
        match action.handler {
            SIG_IGN if *code <= 0 => {}
            SIG_DFL | SIG_IGN => {
                real_sigaction(signal, &DEFAULT, null_mut());
                // A fault comes again by itself, with its address for the core dump.
                if signal == SIGTRAP || *code <= 0 {
                    libc::raise(signal);
                }
            }
            handler => {
                if action.flags & SA_RESETHAND != 0 {
                    stored.set(DEFAULT);
                }
                let mut mask = action.mask;
                mask[0] |= interrupted.blocked
                    | if action.flags & SA_NODEFER == 0 { bit(signal) } else { 0 };
                PTHREAD_SIGMASK.get::<SetMask>()(SIG_SETMASK, &mask, null_mut());
                std::mem::transmute::<
                    usize,
                    unsafe extern "C" fn(c_int, *mut Info, *mut Context),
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
            new.iter_mut().for_each(|new| new.mask[0] &= !OURS);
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
                let (new, mut old) = (Action { handler, flags: $flags, ..DEFAULT }, DEFAULT);
                // SAFETY: that is its type, and the handler is the program's own.
                unsafe {
                    if stored(number).is_none() {
                        return NEXT.get::<unsafe extern "C" fn(c_int, usize) -> usize>()(number, handler);
                    }
                    sigaction(number, &new, &mut old);
                }
                old.handler
            }
        })*

        pub fn resolve() {
            [&SIGACTION, &PTHREAD_SIGMASK, &SIGPROCMASK, $(&$name::NEXT),*].into_iter().for_each(Next::resolve);
        }
    };
}

handler_setters! {
    signal: SA_RESTART,
    bsd_signal: SA_RESTART,
    sysv_signal: SA_RESETHAND | SA_NODEFER,
    __sysv_signal: SA_RESETHAND | SA_NODEFER,
}

type SetMask = unsafe extern "C" fn(c_int, *const Mask, *mut Mask) -> c_int;

/// # Safety
/// As for glibc's `sigprocmask`.
unsafe fn set_mask(next: &Next, how: c_int, new: *const Mask, old: *mut Mask) -> c_int {
    // SAFETY: the caller's promise.
    let mut new = unsafe { new.as_ref() }.copied();
    if let Some(new) = new.as_mut().filter(|_| how != SIG_UNBLOCK) {
        new[0] &= !OURS;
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
