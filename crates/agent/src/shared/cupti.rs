//! Subscribes to CUPTI's callbacks for the driver's functions, which the runtime calls too.

use super::loader::Library;
use super::{os, search};
use crate::sys::cuda;
use std::ffi::{CStr, CString, c_char};
use std::os::unix::ffi::OsStrExt;

/// Well past the last function of CUDA 13.
const MOST_FUNCTIONS: u32 = 2048;

/// After its user's data, the domain and the number of what has happened.
type Callback = unsafe extern "C" fn(usize, u32, u32, *const cuda::CUpti_CallbackData);

#[derive(Clone, Copy)]
pub struct Subscriber {
    pub library: Library,
    handle: usize,
    subscribe: unsafe extern "C" fn(&mut usize, Callback, usize) -> u32,
    unsubscribe: unsafe extern "C" fn(usize) -> u32,
    enable: unsafe extern "C" fn(u32, usize, u32, u32) -> u32,
    state: unsafe extern "C" fn(&mut u32, usize, u32, u32) -> u32,
    name: unsafe extern "C" fn(u32, u32, &mut *const c_char) -> u32,
}

impl Subscriber {
    pub fn new(callback: Callback) -> Result<Self, String> {
        let mut refusals = Vec::new();
        for path in search::cupti() {
            let name = CString::new(path.as_os_str().as_bytes()).ok();
            let Some(mut cupti) = name.and_then(|name| Self::open(&name)) else {
                refusals
                    .push(format!("{} could not be loaded as CUPTI", path.display()));
                continue;
            };
            // SAFETY: it fills the place, and the callback has the type that it asks for.
            match unsafe { (cupti.subscribe)(&mut cupti.handle, callback, 0) } {
                0 => return Ok(cupti),
                cuda::CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED => return Err("a profiler or a debugger already has CUPTI, which serves one tool at a time. Turn that one off".into()),
                status => refusals.push(format!("{} gave CUPTI error {status}", path.display())),
            }
        }
        let found = if refusals.is_empty() {
            "CUPTI was not found".into()
        } else {
            refusals.join("; ")
        };
        Err(format!(
            "{found}. Install the one for your driver, with `pip install nvidia-cuda-cupti` for CUDA 13 or \
             `pip install nvidia-cuda-cupti-cu12`, or name its libcupti.so with --cupti"
        ))
    }

    fn open(path: &CStr) -> Option<Self> {
        let library = Library::open(path)?;
        // SAFETY: the types are those of cupti_callbacks.h.
        unsafe {
            Some(Self {
                library,
                handle: 0,
                subscribe: library.function(c"cuptiSubscribe")?,
                unsubscribe: library.function(c"cuptiUnsubscribe")?,
                enable: library.function(c"cuptiEnableCallback")?,
                state: library.function(c"cuptiGetCallbackState")?,
                name: library.function(c"cuptiGetCallbackName")?,
            })
        }
    }

    /// The driver's functions, by CUPTI's number for each. Those differ between versions.
    pub fn names(self) -> impl Iterator<Item = Option<&'static str>> {
        (0..MOST_FUNCTIONS).map(move |id| {
            let mut name = std::ptr::null();
            // SAFETY: it fills the place with a string of the library's, which is never unloaded.
            let name = unsafe {
                ((self.name)(cuda::CUPTI_CB_DOMAIN_DRIVER_API, id, &mut name) == 0)
                    .then(|| os::bytes(name))?
            };
            str::from_utf8(name).ok()
        })
    }

    pub fn enable(self, domain: u32, id: u32) -> bool {
        // SAFETY: it checks the subscriber and the number.
        unsafe { (self.enable)(1, self.handle, domain, id) == 0 }
    }

    pub fn unsubscribe(self) {
        // SAFETY: it checks the subscriber.
        unsafe { (self.unsubscribe)(self.handle) };
    }

    /// Those whose place in `calls` is filled.
    pub fn enable_calls<T>(self, calls: &[Option<T>]) -> Result<(), String> {
        let enabled = (0..).zip(calls).filter(|(id, call)| {
            call.is_some() && self.enable(cuda::CUPTI_CB_DOMAIN_DRIVER_API, *id)
        });
        (enabled.count() > 0)
            .then_some(())
            .ok_or("its CUPTI would not report the driver's calls".into())
    }

    /// `None` if it cannot say.
    pub fn is_enabled(self, id: u32) -> Option<bool> {
        let mut is_on = 0;
        // SAFETY: it checks the subscriber, and fills the place.
        match unsafe {
            (self.state)(&mut is_on, self.handle, cuda::CUPTI_CB_DOMAIN_DRIVER_API, id)
        } {
            0 => Some(is_on != 0),
            status => (status == cuda::CUPTI_ERROR_INVALID_PARAMETER).then_some(false),
        }
    }
}

/// Calls CUPTI's own function of this name, which takes up to three words.
///
/// # Safety
/// The words must suit it.
pub unsafe fn pass_on(name: &CStr, [a, b, c]: [usize; 3]) -> u32 {
    let library =
        Library::loaded(c"libcupti.so.13").or(Library::loaded(c"libcupti.so.12"));
    // SAFETY: the caller's promise. Words that a function does not take stay in their registers.
    unsafe {
        let real = library.and_then(|one| {
            one.function::<extern "C" fn(usize, usize, usize) -> u32>(name)
        });
        real.map_or(cuda::CUPTI_ERROR_NOT_INITIALIZED, |real| real(a, b, c))
    }
}
