//! The agent's own system calls, and C's text.

use super::loader::Next;
use super::walks;
use crate::sys::libc;
use std::ffi::{CStr, c_char};
use std::ptr::null_mut;

pub const PAGE: usize = 4096;

/// Goes past the functions that the agent stands in front of. An error is its number, negated.
///
/// # Safety
/// The arguments must suit that system call.
pub unsafe fn system_call<const N: usize>(number: u32, arguments: [usize; N]) -> isize {
    let ([a, b, c, d, e, f], result) =
        (std::array::from_fn(|at| *arguments.get(at).unwrap_or(&0)), &mut 0);
    // SAFETY: the caller's promise. These are the registers that Linux reads and changes.
    unsafe {
        std::arch::asm!("syscall", inlateout("rax") number as isize => *result, in("rdi") a, in("rsi") b, in("rdx") c,
            in("r10") d, in("r8") e, in("r9") f, lateout("rcx") _, lateout("r11") _, options(nostack));
    }
    *result
}

pub fn is_main_thread() -> bool {
    // SAFETY: it takes no argument.
    unsafe { system_call(libc::SYS_gettid, []) == std::process::id() as isize }
}

fn nanoseconds(time: libc::timespec) -> u64 {
    (time.tv_sec * 1_000_000_000 + time.tv_nsec) as u64
}

/// In nanoseconds.
pub fn thread_cpu_time() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it fills that place.
    unsafe {
        system_call(
            libc::SYS_clock_gettime,
            [libc::CLOCK_THREAD_CPUTIME_ID as usize, &raw mut time as usize],
        )
    };
    nanoseconds(time)
}

/// In nanoseconds, on a clock that all processes share.
pub fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it fills that place.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC as i32, &mut time) };
    nanoseconds(time)
}

/// Readable and writable pages: zeroed ones of the agent's own, or else those of an open file.
pub fn map_pages(bytes: usize, file: Option<i32>) -> Option<usize> {
    let flags = if file.is_some() {
        libc::MAP_SHARED
    } else {
        libc::MAP_PRIVATE | libc::MAP_ANONYMOUS
    };
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: a new mapping disturbs nothing.
    let start = unsafe {
        libc::mmap(
            null_mut(),
            bytes,
            protection as i32,
            flags as i32,
            file.unwrap_or(-1),
            0,
        )
    };
    usize::try_from(start as isize).ok()
}

/// # Safety
/// They must be from `map_pages`, and no longer in use.
pub unsafe fn unmap_pages(start: usize, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { libc::munmap(start as *mut _, bytes) };
}

/// `None`, and no signal, if the memory cannot be read.
pub fn read_if_mapped(start: usize, bytes: usize) -> Option<Vec<u8>> {
    let mut copy = vec![0u8; bytes];
    let [local, remote] = [copy.as_mut_ptr() as usize, start]
        .map(|at| libc::iovec { iov_base: at as *mut _, iov_len: bytes });
    let arguments = [
        std::process::id() as usize,
        &raw const local as usize,
        1,
        &raw const remote as usize,
        1,
    ];
    // SAFETY: it writes only `copy`, and the kernel checks the other side.
    (unsafe { system_call(libc::SYS_process_vm_readv, arguments) } == bytes as isize)
        .then_some(copy)
}

/// Returns what it was.
pub fn set_errno(code: i32) -> i32 {
    // SAFETY: it is this thread's, for as long as the thread lasts.
    unsafe { libc::__errno_location().replace(code) }
}

/// Runs `work`, and leaves `errno` as the program had it.
pub fn keeping_errno<R>(work: impl FnOnce() -> R) -> R {
    let (saved, result) = (set_errno(0), work());
    set_errno(saved);
    result
}

/// The first two run before a fork and after it, and the last in the child.
pub fn at_fork([before, after, in_child]: [extern "C" fn(); 3]) {
    // SAFETY: the functions are the agent's, which is never unloaded.
    unsafe {
        libc::pthread_atfork(Some(before), Some(after), Some(in_child));
        // The last to be given runs first, before any lock that a walk needs is taken.
        libc::pthread_atfork(
            Some(walks::before_fork),
            Some(walks::after_fork),
            Some(walks::in_child),
        );
    }
}

/// # Safety
/// It must be null, or end in NUL.
pub unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

/// # Safety
/// As for `bytes`.
pub unsafe fn text(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    String::from_utf8_lossy(unsafe { bytes(text) }).into()
}

/// The pointers in a list that ends in a null one, such as `argv`.
///
/// # Safety
/// It must be null, or such a list for as long as the iterator lasts.
pub unsafe fn strings(
    list: *const *const c_char,
) -> impl Iterator<Item = *const c_char> + Clone {
    (0..).map_while(move |at| {
        // SAFETY: the caller's promise. Nothing past the null is read.
        (!list.is_null()).then(|| unsafe { *list.add(at) }).filter(|one| !one.is_null())
    })
}

pub const fn action(handler: usize, flags: u32, blocked: u64) -> libc::sigaction {
    libc::sigaction {
        // SAFETY: any word is a handler or none. Only the kernel and the agent's handler call it, as its flags say.
        __sigaction_handler: unsafe {
            std::mem::transmute::<usize, libc::sigaction__bindgen_ty_1>(handler)
        },
        sa_mask: libc::sigset_t { __val: [blocked; 16] },
        sa_flags: flags as i32,
        sa_restorer: None,
    }
}

/// Adds these of the first 64 signals to those that this thread blocks, and returns the ones that it did.
pub fn block_signals(mask: u64) -> u64 {
    static SET_MASK: Next = Next::new("pthread_sigmask\0");
    let [mut new, mut old] = [libc::sigset_t { __val: [0; 16] }; 2];
    new.__val[0] = mask;
    // SAFETY: that is its type, and both masks are whole.
    unsafe {
        SET_MASK.get::<extern "C" fn(u32, &libc::sigset_t, &mut libc::sigset_t)>()(
            libc::SIG_BLOCK,
            &new,
            &mut old,
        )
    };
    old.__val[0]
}

pub fn handler_of(action: &libc::sigaction) -> usize {
    // SAFETY: both of the union's fields are one word.
    unsafe { std::mem::transmute(action.__sigaction_handler) }
}
