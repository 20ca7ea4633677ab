//! The checker's callbacks, from the Sanitizer API or else from CUPTI, and noticing when a profiler has ended them.

use super::dispatch;
use super::invocation::Invocation;
use crate::check::decode::{self, Decoder};
use crate::check::sanitizer::{self, Sanitizer};
use crate::check::torch::operators;
use crate::check::{driver, forks, measure, state};
use crate::shared::cupti::Subscriber;
use crate::shared::{loader, os};
use crate::sys::cuda;
use inflight_wire::log::Tally;
use std::ffi::{c_char, c_void};
use std::sync::OnceLock;

struct Function {
    name: &'static str,
    is_per_thread: bool,
    decode: Decoder,
}

/// By the number that both interfaces give each. The Sanitizer API names a function only when it is called.
static FUNCTIONS: [OnceLock<Option<Function>>; 2048] = [const { OnceLock::new() }; _];
/// Says whether the callbacks are still on.
static IS_SUBSCRIBED: OnceLock<Box<dyn Fn() -> bool + Send + Sync>> = OnceLock::new();

fn function(full_name: &'static str) -> Option<Function> {
    let name = full_name.trim_end_matches("_ptsz").trim_end_matches("_ptds");
    Some(Function {
        name,
        is_per_thread: name != full_name,
        decode: decode::decoder(name)?,
    })
}

pub fn subscribe() -> Result<(), String> {
    sanitizer::subscribe(from_sanitizer).map_or_else(use_cupti, |found| {
        use_sanitizer(found);
        Ok(())
    })
}

fn use_sanitizer(sanitizer: &'static Sanitizer) {
    let (launch, begin) =
        (cuda::SANITIZER_CB_DOMAIN_LAUNCH, cuda::SANITIZER_CBID_LAUNCH_BEGIN);
    for id in [
        cuda::SANITIZER_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
        cuda::SANITIZER_CBID_RESOURCE_MODULE_LOADED,
        cuda::SANITIZER_CBID_RESOURCE_MODULE_UNLOAD_STARTING,
    ] {
        sanitizer.enable(cuda::SANITIZER_CB_DOMAIN_RESOURCE, id, true);
    }
    if sanitizer.enable(launch, begin, true) && sanitizer.is_enabled(launch, begin) {
        IS_SUBSCRIBED
            .get_or_init(|| Box::new(move || sanitizer.is_enabled(launch, begin)));
    }
}

fn use_cupti() -> Result<(), String> {
    let subscriber = Subscriber::new(from_cupti)?;
    let all = Vec::from_iter(
        subscriber
            .names()
            .zip(&FUNCTIONS)
            .map(|(name, own)| own.get_or_init(|| function(name?)).as_ref()),
    );
    subscriber.enable_calls(&all)?;
    let knows_new_wait =
        all.iter().flatten().any(|one| one.name == "cuCtxSynchronize_v2");
    if driver::has_new_wait()
        && !knows_new_wait
        && !loader::is_loaded(c"libcudart.so.12")
    {
        state::with(|agent| agent.tally(Tally::UnseenWaits));
    }
    for id in [
        cuda::CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
        cuda::CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING,
    ] {
        subscriber.enable(cuda::CUPTI_CB_DOMAIN_RESOURCE, id);
    }
    if let Some((id, _)) = (0..)
        .zip(all)
        .find(|(id, one)| one.is_some() && subscriber.is_enabled(*id) == Some(true))
    {
        IS_SUBSCRIBED
            .get_or_init(|| Box::new(move || subscriber.is_enabled(id) != Some(false)));
    }
    Ok(())
}

/// # Safety
/// The arguments must be those of a call of that function, and `result` is its result or else null.
unsafe fn follow(
    function: &Function,
    context: cuda::CUcontext,
    symbol: *const c_char,
    arguments: *const c_void,
    result: *const c_void,
) {
    let &Function { name, is_per_thread, decode } = function;
    let invocation =
        Invocation { name, is_per_thread, context: context as usize, symbol };
    // SAFETY: the caller's promise.
    unsafe {
        match result.cast::<u32>().as_ref() {
            None => dispatch::enter(&invocation, decode(arguments)),
            Some(&result) => dispatch::exit(&invocation, result == cuda::CUDA_SUCCESS),
        }
    }
}

/// # Safety
/// CUPTI calls it, with the data that its headers give for that domain.
unsafe extern "C" fn from_cupti(
    _: usize,
    domain: u32,
    id: u32,
    data: *const cuda::CUpti_CallbackData,
) {
    let Some(_inside) = state::enter().filter(|_| !forks::is_child()) else { return };
    // SAFETY: the caller's promise.
    os::keeping_errno(|| unsafe {
        match (domain, id) {
            (cuda::CUPTI_CB_DOMAIN_DRIVER_API, _) => {
                let (Some(Some(Some(function))), data) =
                    (FUNCTIONS.get(id as usize).map(OnceLock::get), &*data)
                else {
                    return;
                };
                let result = if data.callbackSite == cuda::CUPTI_API_ENTER {
                    std::ptr::null()
                } else {
                    data.functionReturnValue.cast_const()
                };
                follow(
                    function,
                    data.context,
                    data.symbolName,
                    data.functionParams,
                    result,
                )
            }
            (
                cuda::CUPTI_CB_DOMAIN_RESOURCE,
                cuda::CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
            ) => dispatch::destroy_context(
                (*data.cast::<cuda::CUpti_ResourceData>()).context as usize,
            ),
            (cuda::CUPTI_CB_DOMAIN_RESOURCE, _) => {
                state::with(|agent| agent.kernels.unload(None))
            }
            _ => {}
        }
    });
}

/// # Safety
/// As for `from_cupti`.
unsafe extern "C" fn from_sanitizer(
    _: usize,
    domain: u32,
    id: u32,
    data: *const c_void,
) {
    // A patched kernel needs its record cleared even after the check has stopped.
    let is_launch = matches!(
        domain,
        cuda::SANITIZER_CB_DOMAIN_LAUNCH | cuda::SANITIZER_CB_DOMAIN_GRAPHS
    );
    let inside = state::enter();
    if forks::is_child() || inside.is_none() && !is_launch {
        return;
    }
    // SAFETY: the caller's promise. A function's name is a constant of the library's, which is never unloaded.
    os::keeping_errno(|| unsafe {
        match (domain, id) {
            (cuda::SANITIZER_CB_DOMAIN_DRIVER_API, _) => {
                let data = &*data.cast::<cuda::Sanitizer_CallbackData>();
                let named =
                    || function(str::from_utf8(os::bytes(data.functionName)).ok()?);
                let Some(Some(function)) =
                    FUNCTIONS.get(id as usize).map(|own| own.get_or_init(named))
                else {
                    sanitizer::get().map(|own| own.enable(domain, id, false));
                    return;
                };
                let result = if data.callbackSite == cuda::SANITIZER_API_ENTER {
                    std::ptr::null()
                } else {
                    data.functionReturnValue
                };
                // Its `symbolName` is not a name for `cuLaunchKernelEx`.
                follow(
                    function,
                    data.context,
                    std::ptr::null(),
                    data.functionParams,
                    result,
                )
            }
            (cuda::SANITIZER_CB_DOMAIN_LAUNCH, _) => {
                measure::hand_over(&*data.cast(), false)
            }
            (cuda::SANITIZER_CB_DOMAIN_GRAPHS, _) => {
                let node = &*data.cast::<cuda::Sanitizer_GraphNodeLaunchData>();
                if node.nodeType == cuda::CU_GRAPH_NODE_TYPE_KERNEL {
                    measure::hand_over(
                        &node.__bindgen_anon_1.launchData,
                        node.isGraphUpload != 0,
                    );
                }
            }
            (_, cuda::SANITIZER_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) => {
                dispatch::destroy_context(
                    (*data.cast::<cuda::Sanitizer_ResourceContextData>()).context
                        as usize,
                )
            }
            _ => {
                let &cuda::Sanitizer_ResourceModuleData { module, context, .. } =
                    &*data.cast();
                match id {
                    cuda::SANITIZER_CBID_RESOURCE_MODULE_LOADED => {
                        let is_fresh = operators::running().is_none();
                        state::with(|agent| {
                            agent.kernels.load(
                                module as usize,
                                context as usize,
                                is_fresh,
                            )
                        })
                    }
                    _ => {
                        state::with(|agent| agent.kernels.unload(Some(module as usize)))
                    }
                }
            }
        }
    });
}

pub fn lose_cupti() {
    state::fail(
        "a profiler took CUPTI away while it ran, and nothing after that was checked. Turn the profiler off",
    );
}

/// The main thread ends before any library's `atexit` handler, so CUDA still works then. A profiler
/// that finds `cuptiFinalize` by `dlsym` goes past the agent's own, and is noticed only now.
pub fn check_at_exit() {
    struct Check;
    impl Drop for Check {
        fn drop(&mut self) {
            if let Some(_inside) = state::enter().filter(|_| !forks::is_child()) {
                crate::check::conclude();
                if IS_SUBSCRIBED.get().is_some_and(|is_subscribed| !is_subscribed()) {
                    lose_cupti();
                }
            }
        }
    }
    thread_local!(static CHECK: Check = const { Check });
    CHECK.with(|_| {});
}
