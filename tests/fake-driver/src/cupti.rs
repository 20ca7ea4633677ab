//! As much of CUPTI's callbacks as the agent uses, and the loading of an injected library.
#![allow(non_snake_case)]

use crate::api::NAMES;
use crate::habits::setting;
use crate::machine::Status;
use std::ffi::{CString, c_char};
use std::sync::{Once, RwLock};

const DRIVER_API: u32 = 1;
const INVALID_PARAMETER: Status = 1;
const HAS_SUBSCRIBER: Status = 39;

#[repr(C)]
struct CallbackData {
    is_exit: u32,
    function_name: *const c_char,
    parameters: *const (),
    result: *const Status,
    symbol_name: *const c_char,
    context: usize,
    context_number: u32,
    scratch: *mut u64,
    correlation: u32,
}

pub type Callback = unsafe extern "C" fn(usize, u32, u32, *const ());

/// The subscriber, and the numbers of the functions that it has asked for.
static SUBSCRIBER: RwLock<Option<(Callback, Vec<u32>)>> = RwLock::new(None);

/// The Sanitizer API's subscriber is told of every function, with data that begins alike.
const EVERY: u32 = u32::MAX;

pub fn subscribe_sanitizer(callback: Callback) {
    *SUBSCRIBER.write().unwrap() = Some((callback, vec![EVERY]));
}

pub fn sanitizer() -> Option<Callback> {
    SUBSCRIBER
        .read()
        .unwrap()
        .as_ref()
        .filter(|(_, enabled)| enabled == &[EVERY])
        .map(|one| one.0)
}

pub fn inject() {
    unsafe extern "C" {
        fn dlopen(name: *const c_char, flags: i32) -> usize;
        fn dlsym(library: usize, name: *const c_char)
        -> Option<extern "C" fn() -> i32>;
    }
    static ONCE: Once = Once::new();
    let Ok(path) = std::env::var("CUDA_INJECTION64_PATH") else { return };
    let path = CString::new(path).unwrap();
    // SAFETY: that is the function's type. The driver passes over a library that it cannot load.
    ONCE.call_once(|| unsafe {
        let library = Some(dlopen(path.as_ptr(), 1)).filter(|&library| library != 0);
        library
            .and_then(|one| dlsym(one, c"InitializeInjection".as_ptr()))
            .map(|start| start());
    });
}

/// Tells the subscriber of a call's entry, or with its `result` of its exit.
pub fn announce(
    name: &str,
    parameters: *const (),
    (scratch, correlation): (&mut u64, u32),
    result: Option<Status>,
    state: impl FnOnce() -> (usize, *const c_char),
) {
    let wanted = |(callback, enabled): &(Callback, Vec<u32>)| {
        let id =
            NAMES.iter().position(|known| known.strip_suffix('\0') == Some(name))?
                as u32;
        (enabled.contains(&id) || enabled == &[EVERY]).then_some((*callback, id))
    };
    let Some((callback, id)) = SUBSCRIBER.read().unwrap().as_ref().and_then(wanted)
    else {
        return;
    };
    let (context, symbol_name) = state();
    let (is_exit, function_name, result) = (
        result.is_some().into(),
        NAMES[id as usize].as_ptr().cast(),
        &result.unwrap_or(0),
    );
    // SAFETY: the data is as CUPTI gives it.
    unsafe {
        callback(
            0,
            DRIVER_API,
            id,
            std::ptr::from_ref(&CallbackData {
                is_exit,
                function_name,
                parameters,
                result,
                symbol_name,
                context,
                context_number: 0,
                scratch,
                correlation,
            })
            .cast(),
        )
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuptiSubscribe(
    handle: &mut usize,
    callback: Callback,
    _data: usize,
) -> Status {
    let mut subscriber = SUBSCRIBER.write().unwrap();
    let status = setting("cupti")
        .map_or(if subscriber.is_some() { HAS_SUBSCRIBER } else { 0 }, |code| {
            code as Status
        });
    if status == 0 {
        (*subscriber, *handle) = (Some((callback, Vec::new())), 1);
    }
    status
}

#[unsafe(no_mangle)]
extern "C" fn cuptiGetCallbackName(
    _domain: u32,
    id: u32,
    name: &mut *const c_char,
) -> Status {
    NAMES
        .get(id as usize)
        .map(|known| *name = known.as_ptr().cast())
        .map_or(INVALID_PARAMETER, |()| 0)
}

#[unsafe(no_mangle)]
extern "C" fn cuptiEnableCallback(
    _on: u32,
    _handle: usize,
    domain: u32,
    id: u32,
) -> Status {
    let mut subscriber = SUBSCRIBER.write().unwrap();
    subscriber
        .as_mut()
        .filter(|_| domain == DRIVER_API)
        .map(|(_, enabled)| enabled.push(id))
        .map_or(INVALID_PARAMETER, |()| 0)
}

#[unsafe(no_mangle)]
extern "C" fn cuptiGetCallbackState(
    is_on: &mut u32,
    _handle: usize,
    _domain: u32,
    id: u32,
) -> Status {
    let subscriber = SUBSCRIBER.read().unwrap();
    subscriber
        .as_ref()
        .map(|(_, enabled)| *is_on = enabled.contains(&id).into())
        .map_or(INVALID_PARAMETER, |()| 0)
}

#[unsafe(no_mangle)]
extern "C" fn cuptiUnsubscribe(_handle: usize) -> Status {
    *SUBSCRIBER.write().unwrap() = None;
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuptiFinalize() -> Status {
    *SUBSCRIBER.write().unwrap() = None;
    0
}
