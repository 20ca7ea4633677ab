//! The parts of glibc on x86-64 that the agent uses.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub const PAGE: usize = 4096;
pub const PROT_NONE: c_int = 0;
pub const PROT_READ: c_int = 1;
pub const PROT_READ_WRITE: c_int = 3;
pub const MAP_SHARED: c_int = 1;
const MAP_PRIVATE_ANONYMOUS: c_int = 0x22;
pub const RTLD_LAZY: c_int = 1;
pub const RTLD_NOLOAD: c_int = 4;
const RTLD_NEXT: usize = usize::MAX;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct IoVec {
    pub start: usize,
    pub bytes: usize,
}

/// The start of `dl_phdr_info`.
#[repr(C)]
struct Module {
    bias: usize,
    name: *const c_char,
    segments: *const Segment,
    count: u16,
}

#[repr(C)]
struct Segment {
    kind: u32,
    _flags: u32,
    _offset: usize,
    address: usize,
    _physical: [usize; 2],
    bytes: usize,
    _alignment: usize,
}

type Visit<'a> = &'a mut dyn FnMut(&Module) -> bool;

unsafe extern "C" {
    pub fn mmap(
        at: usize,
        bytes: usize,
        protection: c_int,
        flags: c_int,
        file: c_int,
        offset: i64,
    ) -> isize;
    pub fn munmap(at: usize, bytes: usize) -> c_int;
    pub fn mprotect(at: usize, bytes: usize, protection: c_int) -> c_int;
    pub fn free(block: *mut c_void);
    pub safe fn posix_fallocate(file: c_int, offset: i64, bytes: i64) -> c_int;
    pub fn strdup(text: *const c_char) -> *const c_char;
    pub safe fn atexit(function: extern "C" fn()) -> c_int;
    pub safe fn getpid() -> c_int;
    safe fn clock_gettime(clock: c_int, time: &mut [u64; 2]) -> c_int;
    pub safe fn raise(signal: c_int) -> c_int;

    pub safe fn pthread_atfork(
        before: Option<extern "C" fn()>,
        parent: Option<extern "C" fn()>,
        child: Option<extern "C" fn()>,
    ) -> c_int;
    fn syscall(number: i64, ...) -> i64;
    safe fn __errno_location() -> *mut c_int;
    fn process_vm_readv(
        process: c_int,
        local: &IoVec,
        locals: usize,
        remote: &IoVec,
        remotes: usize,
        flags: usize,
    ) -> isize;
    fn dlopen(name: *const c_char, flags: c_int) -> usize;
    fn dlsym(library: usize, name: *const c_char) -> usize;
    fn dl_iterate_phdr(
        visit: extern "C" fn(&Module, usize, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
}

pub fn is_main_thread() -> bool {
    const GETTID: i64 = 186;
    // SAFETY: that system call takes no argument.
    unsafe { syscall(GETTID) == i64::from(getpid()) }
}

/// In nanoseconds.
pub fn thread_cpu_time() -> u64 {
    const CLOCK_THREAD_CPUTIME_ID: c_int = 3;
    let mut time = [0; 2];
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &mut time);
    time[0] * 1_000_000_000 + time[1]
}

/// Zeroed pages of the agent's own.
pub fn map_pages(bytes: usize) -> Option<usize> {
    // SAFETY: a new anonymous mapping disturbs nothing.
    let start =
        unsafe { mmap(0, bytes, PROT_READ_WRITE, MAP_PRIVATE_ANONYMOUS, -1, 0) };
    usize::try_from(start).ok()
}

/// `None`, and no signal, if the memory cannot be read.
pub fn read_if_mapped(start: usize, bytes: usize) -> Option<Vec<u8>> {
    let mut copy = vec![0; bytes];
    let local = IoVec { start: copy.as_mut_ptr() as usize, bytes };
    // SAFETY: it writes only `copy`, and the kernel checks the other side.
    let read =
        unsafe { process_vm_readv(getpid(), &local, 1, &IoVec { start, bytes }, 1, 0) };
    (read == bytes as isize).then_some(copy)
}

/// Runs `work`, and leaves `errno` as the program had it.
pub fn keeping_errno<R>(work: impl FnOnce() -> R) -> R {
    let errno = __errno_location();
    // SAFETY: it is this thread's, for as long as the thread lasts.
    let saved = unsafe { *errno };
    let result = work();
    // SAFETY: as above.
    unsafe { *errno = saved };
    result
}

#[derive(Clone, Copy)]
pub struct Library(usize);

impl Library {
    /// The program, and all that it has loaded for everyone's use.
    pub const GLOBAL: Self = Self(0);

    pub fn open(name: &CStr) -> Option<Self> {
        // SAFETY: the name ends in NUL. Only NVIDIA's libraries and libstdc++ are opened.
        Some(Self(unsafe { dlopen(name.as_ptr(), RTLD_LAZY) })).filter(|one| one.0 != 0)
    }

    pub fn loaded(name: &CStr) -> Option<Self> {
        // SAFETY: the name ends in NUL, and nothing is loaded.
        Some(Self(unsafe { dlopen(name.as_ptr(), RTLD_LAZY | RTLD_NOLOAD) }))
            .filter(|one| one.0 != 0)
    }

    pub fn address(self, name: &CStr) -> Option<usize> {
        // SAFETY: the handle is never closed, and the name ends in NUL.
        Some(unsafe { dlsym(self.0, name.as_ptr()) }).filter(|&address| address != 0)
    }

    /// # Safety
    /// `F` must be a pointer to a function of the symbol's type.
    pub unsafe fn function<F: Copy>(self, name: &CStr) -> Option<F> {
        // SAFETY: the caller's promise.
        self.address(name).map(|address| unsafe { std::mem::transmute_copy(&address) })
    }
}

/// The function that one of the agent's stands in front of.
pub struct Next(&'static str, AtomicUsize);

impl Next {
    /// The name ends in NUL.
    pub const fn new(name: &'static str) -> Self {
        Self(name, AtomicUsize::new(0))
    }

    /// # Safety
    /// `F` must be a pointer to a function of the symbol's type, and glibc must have the symbol.
    pub unsafe fn get<F: Copy>(&self) -> F {
        self.resolve();
        // SAFETY: the caller's promise.
        unsafe { std::mem::transmute_copy(&self.1.load(Relaxed)) }
    }

    /// `dlsym` is not safe in a signal handler, so this is done when the library loads.
    pub fn resolve(&self) {
        if self.1.load(Relaxed) == 0 {
            // SAFETY: the name ends in NUL.
            self.1.store(unsafe { dlsym(RTLD_NEXT, self.0.as_ptr().cast()) }, Relaxed);
        }
    }
}

/// Unlike `dladdr` and `dlopen`, this does not wait for another thread's library constructors.
fn any_module(mut visit: Visit) -> bool {
    extern "C" fn each(module: &Module, _size: usize, visit: *mut c_void) -> c_int {
        // SAFETY: it is the closure below, which outlasts the walk.
        unsafe { (*visit.cast::<Visit>())(module) }.into()
    }
    // SAFETY: it passes the pointer to `each`, and keeps neither.
    unsafe { dl_iterate_phdr(each, (&raw mut visit).cast()) != 0 }
}

pub fn is_loaded(name: &CStr) -> bool {
    // SAFETY: the loader's names end in NUL.
    any_module(&mut |module| unsafe { bytes(module.name) }.ends_with(name.to_bytes()))
}

/// The file that holds this code, which is empty for the program itself, and its address in there.
pub fn module_of(address: usize) -> Option<(String, usize)> {
    const LOAD: u32 = 1;
    let mut found = None;
    any_module(&mut |module| {
        // SAFETY: the loader gives that many segments, and a name that ends in NUL.
        let (segments, name) = unsafe {
            (
                std::slice::from_raw_parts(module.segments, module.count.into()),
                bytes(module.name),
            )
        };
        let within = address.wrapping_sub(module.bias);
        let holds = |one: &Segment| {
            one.kind == LOAD && within.wrapping_sub(one.address) < one.bytes
        };
        found = segments
            .iter()
            .any(holds)
            .then(|| (String::from_utf8_lossy(name).into(), within));
        found.is_some()
    });
    found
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
