//! Subscribes to CUPTI's callbacks for the driver's functions, which the runtime calls too.

use crate::calls::Call;
use crate::fields::Fields;
use crate::follow::{self, Invocation};
use crate::libc::{self, Library};
use crate::state::{self, Inside};
use crate::{driver, search};
use inflight_races::log::Tally;
use std::ffi::{CStr, CString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

const DRIVER_API: u32 = 1;
const RESOURCE: u32 = 3;
const CONTEXT_DESTROY_STARTING: u32 = 2;
const MODULE_UNLOAD_STARTING: u32 = 7;
/// Well past the last function of CUDA 13.
const MOST_FUNCTIONS: u32 = 2048;
const INVALID_PARAMETER: u32 = 1;
const HAS_SUBSCRIBER: u32 = 39;
const LOST: &str = "a profiler took CUPTI away while it ran, and nothing after that was checked. Turn the profiler off";

#[repr(C)]
struct CallbackData {
    is_exit: u32,
    function_name: *const c_char,
    parameters: usize,
    result: *const u32,
    symbol_name: *const c_char,
    context: usize,
}

type Callback = unsafe extern "C" fn(usize, u32, u32, *const CallbackData);

#[derive(Clone, Copy)]
struct Cupti {
    subscribe: unsafe extern "C" fn(&mut usize, Callback, usize) -> u32,
    enable: unsafe extern "C" fn(u32, usize, u32, u32) -> u32,
    state: unsafe extern "C" fn(&mut u32, usize, u32, u32) -> u32,
    name: unsafe extern "C" fn(u32, u32, &mut *const c_char) -> u32,
}

struct Subscription {
    cupti: Cupti,
    subscriber: usize,
    /// By CUPTI's number for each function. Those differ between versions, and the names do not.
    calls: Vec<Option<Call>>,
    /// A function whose callback CUPTI has said is on.
    enabled: Option<u32>,
}

static SUBSCRIPTION: OnceLock<Subscription> = OnceLock::new();

impl Cupti {
    fn open(path: &CStr) -> Option<Self> {
        let library = Library::open(path)?;
        // SAFETY: the types are those of cupti_callbacks.h.
        unsafe {
            Some(Self {
                subscribe: library.function(c"cuptiSubscribe")?,
                enable: library.function(c"cuptiEnableCallback")?,
                state: library.function(c"cuptiGetCallbackState")?,
                name: library.function(c"cuptiGetCallbackName")?,
            })
        }
    }

    fn call(self, id: u32) -> Option<Call> {
        let mut name = std::ptr::null();
        // SAFETY: it fills the place with a string of the library's, which is never unloaded.
        let name = unsafe {
            ((self.name)(DRIVER_API, id, &mut name) == 0).then(|| libc::bytes(name))?
        };
        Call::named(str::from_utf8(name).ok()?)
    }

    /// `None` if it cannot say.
    fn is_enabled(self, subscriber: usize, id: u32) -> Option<bool> {
        let mut is_on = 0;
        // SAFETY: it checks the subscriber, and fills the place.
        match unsafe { (self.state)(&mut is_on, subscriber, DRIVER_API, id) } {
            0 => Some(is_on != 0),
            status => (status == INVALID_PARAMETER).then_some(false),
        }
    }

    fn start(self, subscriber: usize) -> Result<(), String> {
        let calls = Vec::from_iter((0..MOST_FUNCTIONS).map(|id| self.call(id)));
        // SAFETY: it checks the subscriber and the number.
        let enable =
            |domain, id| unsafe { (self.enable)(1, subscriber, domain, id) } == 0;
        let wanted = (0..).zip(&calls).filter(|(_, call)| call.is_some());
        let enabled = Vec::from_iter(
            wanted.map(|(id, _)| id).filter(|&id| enable(DRIVER_API, id)),
        );
        let &first =
            enabled.first().ok_or("its CUPTI would not report the driver's calls")?;
        let knows_new_wait =
            calls.iter().flatten().any(|call| call.name == "cuCtxSynchronize_v2");
        if driver::has_new_wait()
            && !knows_new_wait
            && !libc::is_loaded(c"libcudart.so.12")
        {
            state::with(|agent| agent.tally(Tally::UnseenWaits));
        }
        enable(RESOURCE, CONTEXT_DESTROY_STARTING);
        enable(RESOURCE, MODULE_UNLOAD_STARTING);
        let enabled =
            (self.is_enabled(subscriber, first) == Some(true)).then_some(first);
        SUBSCRIPTION.get_or_init(|| Subscription {
            cupti: self,
            subscriber,
            calls,
            enabled,
        });
        Ok(())
    }
}

pub fn subscribe() -> Result<(), String> {
    let mut refusals = Vec::new();
    for path in search::cupti() {
        let name = CString::new(path.as_os_str().as_bytes()).ok();
        let Some(cupti) = name.and_then(|name| Cupti::open(&name)) else {
            refusals.push(format!("{} could not be loaded as CUPTI", path.display()));
            continue;
        };
        let mut subscriber = 0;
        // SAFETY: it fills the place, and the callback has the type that it asks for.
        match unsafe { (cupti.subscribe)(&mut subscriber, callback, 0) } {
            0 => return cupti.start(subscriber),
            HAS_SUBSCRIBER => return Err("a profiler or a debugger already has CUPTI, which serves one tool at a time. Turn that one off".into()),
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

/// # Safety
/// CUPTI calls it, with the data that its headers give for that domain.
unsafe extern "C" fn callback(
    _: usize,
    domain: u32,
    id: u32,
    data: *const CallbackData,
) {
    let Some(_inside) = Inside::if_checking() else { return };
    libc::keeping_errno(|| match (domain, id) {
        (DRIVER_API, _) => {
            let Some(&Some(call)) =
                SUBSCRIPTION.get().and_then(|all| all.calls.get(id as usize))
            else {
                return;
            };
            // SAFETY: the caller's promise. The result is there on exit.
            let (data, fields, succeeded) = unsafe {
                let data = &*data;
                (
                    data,
                    Fields::at(data.parameters),
                    (data.is_exit != 0).then(|| *data.result == 0),
                )
            };
            let invocation = Invocation {
                call,
                fields,
                context: data.context,
                symbol: data.symbol_name,
            };
            match succeeded {
                None => follow::enter(&invocation),
                Some(succeeded) => follow::exit(&invocation, succeeded),
            }
        }
        (RESOURCE, CONTEXT_DESTROY_STARTING) => {
            // SAFETY: a resource's data begins with its context.
            follow::destroy_context(unsafe { *data.cast() })
        }
        (RESOURCE, _) => state::with(|agent| agent.kernels.forget_handles()),
        _ => {}
    });
}

/// A profiler calls this when it ends, and that ends every subscription.
#[cfg_attr(not(test), unsafe(export_name = "cuptiFinalize"))]
extern "C" fn finalize() -> u32 {
    state::fail(LOST);
    let library =
        Library::loaded(c"libcupti.so.13").or(Library::loaded(c"libcupti.so.12"));
    // SAFETY: it takes nothing and returns a status.
    let real = library.and_then(|library| unsafe {
        library.function::<extern "C" fn() -> u32>(c"cuptiFinalize")
    });
    real.map_or(0, |real| real())
}

/// A profiler that finds `cuptiFinalize` by `dlsym` goes past the function above. So the main thread
/// asks once more as it ends, which is before any library's `atexit` handler.
pub fn check_at_exit() {
    struct Check;
    impl Drop for Check {
        fn drop(&mut self) {
            if let Some(_inside) = Inside::if_checking()
                && let Some(&Subscription {
                    cupti, subscriber, enabled: Some(id), ..
                }) = SUBSCRIPTION.get()
                && cupti.is_enabled(subscriber, id) == Some(false)
            {
                state::fail(LOST);
            }
        }
    }
    thread_local!(static CHECK: Check = const { Check });
    CHECK.with(|_| {});
}
