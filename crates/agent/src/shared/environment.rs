//! Keeps the agent's variables in the environment of this process and of every program that it
//! starts. Under `env -i`, a child would otherwise run unseen.
//!
//! These functions run in children of `vfork`, so they allocate nothing and take no lock.

use super::loader::Next;
use super::os;
use super::settings::{self, INJECTION, PRELOAD, Settings};
use crate::sys::libc;
use inflight_wire::{FOLDER_VARIABLE, LAUNCHERS};
use std::ffi::{c_char, c_int};
use std::os::unix::ffi::OsStrExt;

type Text = *const c_char;
type Strings = *const Text;

/// They are copied to the stack, which may be small.
const MOST_VARIABLES: usize = 2048;

/// # Safety
/// The entry must end in NUL.
unsafe fn value_of<'a>(entry: Text, name: &str) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    unsafe { os::bytes(entry) }.strip_prefix(name.as_bytes())?.strip_prefix(b"=")
}

/// Calls `start` with the environment that `program` should get in place of `given`.
///
/// # Safety
/// Both must be as `execve` takes them.
unsafe fn keeping_the_agent(
    program: Text,
    given: Strings,
    start: &mut dyn FnMut(Strings) -> c_int,
) -> c_int {
    let Some(settings) = settings::get() else { return start(given) };
    // SAFETY: the caller's promise.
    let (program, entries) = unsafe { (os::bytes(program), os::strings(given)) };
    // SAFETY: as above.
    let value =
        |name| entries.clone().find_map(|entry| unsafe { value_of(entry, name) });
    let program = program.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    if LAUNCHERS.iter().any(|name| name.as_bytes() == program) {
        settings.mark_escaped(program);
    }
    let library = settings.library.as_os_str().as_bytes();
    let preloads = |all: &[u8]| all.windows(library.len()).any(|part| part == library);
    let is_another_runs = value(FOLDER_VARIABLE)
        .is_some_and(|folder| folder != settings.folder.as_os_str().as_bytes());
    let lacks = |name| match value(name) {
        Some(all) if name == PRELOAD => !preloads(all),
        Some([]) => name == INJECTION,
        value => value.is_none(),
    };
    if is_another_runs || !settings.variables.iter().any(|(name, _)| lacks(name)) {
        return start(given);
    }
    // SAFETY: the caller's promise.
    unsafe { with_repaired(settings, given, value(PRELOAD), &lacks, start) }
        .unwrap_or_else(|| {
            settings.mark_escaped(program);
            start(given)
        })
}

/// `None` if there is no room.
///
/// # Safety
/// As above.
#[inline(never)]
unsafe fn with_repaired(
    settings: &Settings,
    given: Strings,
    preloaded: Option<&[u8]>,
    lacks: &dyn Fn(&'static str) -> bool,
    start: &mut dyn FnMut(Strings) -> c_int,
) -> Option<c_int> {
    let library = settings.library.as_os_str().as_bytes();
    let preload = settings::joined([
        PRELOAD.as_bytes(),
        b"=",
        preloaded.unwrap_or_default(),
        b":",
        library,
    ])?;
    let added = || settings.variables.iter().filter(|(name, _)| lacks(name));
    // SAFETY: the caller's promise.
    let kept = unsafe {
        os::strings(given)
            .filter(|&entry| added().all(|(name, _)| value_of(entry, name).is_none()))
    };
    let entry = |(name, entry): &(&str, std::ffi::CString)| {
        if *name == PRELOAD && preloaded.is_some() {
            preload.as_ptr().cast()
        } else {
            entry.as_ptr()
        }
    };
    let mut all = [std::ptr::null(); MOST_VARIABLES + 1];
    for (at, entry) in kept.chain(added().map(entry)).enumerate() {
        *all[..MOST_VARIABLES].get_mut(at)? = entry;
    }
    Some(start(all.as_ptr()))
}

fn own_environment() -> Strings {
    // SAFETY: it only reads the pointer.
    unsafe { libc::environ as Strings }
}

/// glibc's functions that are given an environment. Each names its program, and then that argument.
macro_rules! starters {
    ($($name:ident($($argument:ident: $type:ty),*) $program:expr, $environment:ident;)*) => {
        $(mod $name {
            use super::*;

            pub static NEXT: Next = Next::new(concat!(stringify!($name), "\0"));

            #[cfg_attr(not(test), unsafe(no_mangle))]
            pub unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
                // SAFETY: it is the function that the program meant to call, with its arguments.
                unsafe {
                    let next = NEXT.get::<unsafe extern "C" fn($($type),*) -> c_int>();
                    keeping_the_agent($program, $environment, &mut |$environment| next($($argument),*))
                }
            }
        })*

        pub fn on_load() {
            [&UNSETENV, &CLEARENV, $(&$name::NEXT),*].into_iter().for_each(|next| _ = next.resolve());
        }
    };
}

starters! {
    execve(path: Text, words: Strings, environment: Strings) path, environment;
    execvpe(path: Text, words: Strings, environment: Strings) path, environment;
    execveat(folder: c_int, path: Text, words: Strings, environment: Strings, flags: c_int) path, environment;
    fexecve(file: c_int, words: Strings, environment: Strings) c"fexecve".as_ptr(), environment;
    posix_spawn(id: usize, path: Text, actions: usize, attributes: usize, words: Strings, environment: Strings) path, environment;
    posix_spawnp(id: usize, path: Text, actions: usize, attributes: usize, words: Strings, environment: Strings) path, environment;
}

/// # Safety
/// As for glibc's, as are all the functions below.
#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn execv(path: Text, words: Strings) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { execve::execve(path, words, own_environment()) }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn execvp(path: Text, words: Strings) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { execvpe::execvpe(path, words, own_environment()) }
}

/// The environment follows the null that ends the words.
unsafe extern "C" fn execv_then_environment(path: Text, words: Strings) -> c_int {
    // SAFETY: the promise of `execle`'s caller.
    unsafe {
        execve::execve(
            path,
            words,
            words.add(os::strings(words).count() + 1).cast::<Strings>().read(),
        )
    }
}

/// Rust cannot take a C list of arguments. Those in registers are pushed next to those on the
/// stack, which makes them one array.
macro_rules! with_a_list {
    ($($name:ident => $with_array:ident,)*) => {$(
        #[unsafe(naked)]
        #[cfg_attr(not(test), unsafe(no_mangle))]
        unsafe extern "C" fn $name() -> c_int {
            std::arch::naked_asm!(
                "pop r11", "push r9", "push r8", "push rcx", "push rdx", "push rsi", "mov rsi, rsp", "push r11",
                "call {}", "pop r11", "add rsp, 40", "push r11", "ret", sym $with_array,
            )
        }
    )*};
}

with_a_list! {
    execl => execv,
    execlp => execvp,
    execle => execv_then_environment,
}

static UNSETENV: Next = Next::new("unsetenv\0");
static CLEARENV: Next = Next::new("clearenv\0");

/// The driver reads its variable only when CUDA starts, and `system` passes the environment on unseen.
#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn unsetenv(name: Text) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        let status = UNSETENV.get::<unsafe extern "C" fn(Text) -> c_int>()(name);
        restore(|own| own.as_bytes() == os::bytes(name));
        status
    }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn clearenv() -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        let status = CLEARENV.get::<unsafe extern "C" fn() -> c_int>()();
        restore(|_| true);
        status
    }
}

/// # Safety
/// As for changing the environment.
unsafe fn restore(was_removed: impl Fn(&str) -> bool) {
    let all = settings::get().into_iter().flat_map(|settings| &settings.variables);
    for (_, entry) in all.filter(|(name, _)| was_removed(name)) {
        // SAFETY: the caller's promise. The entry lasts as long as the process, and is not written.
        unsafe { libc::putenv(entry.as_ptr().cast_mut()) };
    }
}
