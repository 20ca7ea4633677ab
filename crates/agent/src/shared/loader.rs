//! The dynamic loader: libraries, their functions, and those that the agent stands in front of.

use super::os;
use super::walks::walking;
use crate::sys::libc;
use inflight_wire::events::Module;
use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Clone, Copy)]
pub struct Library(usize);

impl Library {
    /// The program, and all that it has loaded for everyone's use.
    pub const GLOBAL: Self = Self(0);
    /// What comes after the agent in that.
    pub const NEXT: Self = Self(usize::MAX);

    fn with(name: &CStr, flags: u32) -> Option<Self> {
        // SAFETY: the name ends in NUL. Only NVIDIA's libraries, glibc's and libstdc++ are opened.
        Some(Self(unsafe { libc::dlopen(name.as_ptr(), flags as c_int) } as usize))
            .filter(|one| one.0 != 0)
    }

    pub fn open(name: &CStr) -> Option<Self> {
        Self::with(name, libc::RTLD_LAZY)
    }

    pub fn loaded(name: &CStr) -> Option<Self> {
        Self::with(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD)
    }

    pub fn address(self, name: &CStr) -> Option<usize> {
        // SAFETY: the handle is never closed, and the name ends in NUL.
        Some(unsafe { libc::dlsym(self.0 as *mut c_void, name.as_ptr()) } as usize)
            .filter(|&address| address != 0)
    }

    fn versioned(self, name: &CStr, version: &CStr) -> Option<usize> {
        // SAFETY: as above.
        let address = unsafe {
            libc::dlvsym(self.0 as *mut c_void, name.as_ptr(), version.as_ptr())
        };
        Some(address as usize).filter(|&address| address != 0)
    }

    /// # Safety
    /// `F` must be a pointer to a function of the symbol's type.
    pub unsafe fn function<F: Copy>(self, name: &CStr) -> Option<F> {
        // SAFETY: the caller's promise.
        self.address(name).map(|address| unsafe { std::mem::transmute_copy(&address) })
    }
}

/// For names that begin so, `dlsym` gives an older function than programs call, or none at all.
const VERSIONS: [(&str, &CStr); 11] = [
    ("__fxstatat", c"GLIBC_2.4"),
    ("__fxstat", c"GLIBC_2.2.5"),
    ("__xstat", c"GLIBC_2.2.5"),
    ("__lxstat", c"GLIBC_2.2.5"),
    ("pthread_cond_", c"GLIBC_2.3.2"),
    ("timer_", c"GLIBC_2.3.3"),
    ("sched_", c"GLIBC_2.3.4"),
    ("pthread_getaffinity", c"GLIBC_2.3.4"),
    ("pthread_setaffinity", c"GLIBC_2.3.4"),
    ("lio_listio", c"GLIBC_2.4"),
    ("posix_spawn", c"GLIBC_2.15"),
];

/// The function that one of the agent's stands in front of.
pub struct Next(&'static str, AtomicUsize);

impl Next {
    /// The name ends in NUL.
    pub const fn new(name: &'static str) -> Self {
        Self(name, AtomicUsize::new(0))
    }

    pub fn name(&self) -> &'static str {
        self.0.trim_end_matches('\0')
    }

    /// Where this glibc lacks the function, one that fails with `ENOSYS`.
    ///
    /// # Safety
    /// `F` must be a pointer to a function of the symbol's type.
    pub unsafe fn get<F: Copy>(&self) -> F {
        extern "C" fn missing() -> isize {
            os::set_errno(libc::ENOSYS as i32);
            -1
        }
        // Before glibc 2.34, some are in libraries that a program may load only for itself.
        let elsewhere = || {
            [c"librt.so.1", c"libutil.so.1"]
                .into_iter()
                .find_map(|name| self.find_in(Library::loaded(name)?))
        };
        let address =
            self.resolve().or_else(elsewhere).unwrap_or(missing as *const () as usize);
        // SAFETY: the caller's promise.
        unsafe { std::mem::transmute_copy(&address) }
    }

    /// `dlsym` is not safe in a signal handler, so this is done when the library loads.
    pub fn resolve(&self) -> Option<usize> {
        Some(self.1.load(Relaxed))
            .filter(|&known| known != 0)
            .or_else(|| self.find_in(Library::NEXT))
    }

    #[cold]
    fn find_in(&self, library: Library) -> Option<usize> {
        let name = CStr::from_bytes_with_nul(self.0.as_bytes()).ok()?;
        let version = VERSIONS.iter().find(|(start, _)| self.0.starts_with(start));
        let found = os::keeping_errno(|| {
            version
                .and_then(|(_, version)| library.versioned(name, version))
                .or_else(|| library.address(name))
        });
        found.inspect(|&address| self.1.store(address, Relaxed))
    }
}

/// A search that fails leaves a message, which the program could take for its own.
pub fn clear_error() {
    // SAFETY: it takes nothing.
    unsafe { libc::dlerror() };
}

type Visit<'a> = &'a mut dyn FnMut(&[u8], &libc::dl_phdr_info) -> bool;

/// `visit` is given each module with its path. Unlike `dladdr` and `dlopen`, this does not wait for
/// another thread's library constructors.
pub fn any_module(mut visit: Visit) -> bool {
    unsafe extern "C" fn each(
        module: *mut libc::dl_phdr_info,
        _size: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: it is the closure below, which outlasts the walk. The loader's names end in NUL.
        unsafe { (*visit.cast::<Visit>())(os::bytes((*module).dlpi_name), &*module) }
            .into()
    }
    // SAFETY: it passes the pointer to `each`, and keeps neither.
    walking(|| unsafe {
        libc::dl_iterate_phdr(Some(each), (&raw mut visit).cast()) != 0
    })
}

pub fn is_loaded(name: &CStr) -> bool {
    any_module(&mut |path, _| path.ends_with(name.to_bytes()))
}

/// Where each of its parts is loaded.
fn segments(module: &libc::dl_phdr_info) -> impl Iterator<Item = Range<u64>> + Clone {
    // SAFETY: the loader gives that many segments.
    let all = unsafe {
        std::slice::from_raw_parts(module.dlpi_phdr, module.dlpi_phnum.into())
    };
    all.iter().filter(|one| one.p_type == libc::PT_LOAD).map(|one| {
        let start = module.dlpi_addr.wrapping_add(one.p_vaddr);
        start..start + one.p_memsz
    })
}

fn file_of(path: &[u8]) -> String {
    match path {
        [] => std::env::current_exe().unwrap_or_default().to_string_lossy().into(),
        _ => String::from_utf8_lossy(path).into(),
    }
}

pub fn modules() -> Vec<Module> {
    let mut all = Vec::new();
    any_module(&mut |path, module| {
        let range = segments(module).reduce(|first, last| first.start..last.end);
        all.extend(range.map(|range| Module {
            file: file_of(path),
            bias: module.dlpi_addr,
            range,
        }));
        false
    });
    all
}

/// The file that holds this code, and its address in there.
pub fn module_of(address: usize) -> Option<(String, usize)> {
    let mut found = None;
    any_module(&mut |path, module| {
        found = segments(module)
            .any(|one| one.contains(&(address as u64)))
            .then(|| (file_of(path), address.wrapping_sub(module.dlpi_addr as usize)));
        found.is_some()
    });
    found
}
