//! The checker's callbacks, and noticing when a profiler has ended them.

use super::dispatch;
use super::invocation::Invocation;
use crate::check::decode::{self, Decoder};
use crate::check::state;
use crate::shared::cupti::Subscriber;
use crate::shared::{driver, loader, os};
use crate::sys::cuda;
use inflight_wire::log::Tally;
use std::sync::OnceLock;

struct Function {
    name: &'static str,
    is_per_thread: bool,
    decode: Decoder,
}

/// By CUPTI's number for each.
static FUNCTIONS: OnceLock<Vec<Option<Function>>> = OnceLock::new();
/// With a function whose callback CUPTI has said is on.
static TO_CHECK: OnceLock<(Subscriber, u32)> = OnceLock::new();

fn function(full_name: &'static str) -> Option<Function> {
    let name = full_name.trim_end_matches("_ptsz").trim_end_matches("_ptds");
    Some(Function {
        name,
        is_per_thread: name != full_name,
        decode: decode::decoder(name)?,
    })
}

pub fn subscribe() -> Result<(), String> {
    let subscriber = Subscriber::new(callback)?;
    let all = FUNCTIONS
        .get_or_init(|| subscriber.names().map(|name| function(name?)).collect());
    subscriber.enable_calls(all)?;
    let knows_new_wait =
        all.iter().flatten().any(|one| one.name == "cuCtxSynchronize_v2");
    if driver::has_new_wait()
        && !knows_new_wait
        && !loader::is_loaded(c"libcudart.so.12")
    {
        state::with(|agent| agent.tally(Tally::UnseenWaits));
    }
    subscriber.enable(
        cuda::CUPTI_CB_DOMAIN_RESOURCE,
        cuda::CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
    );
    subscriber.enable(
        cuda::CUPTI_CB_DOMAIN_RESOURCE,
        cuda::CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING,
    );
    let is_on = |(id, one): &(u32, &Option<Function>)| {
        one.is_some() && subscriber.is_enabled(*id) == Some(true)
    };
    if let Some((id, _)) = (0..).zip(all).find(is_on) {
        TO_CHECK.get_or_init(|| (subscriber, id));
    }
    Ok(())
}

/// # Safety
/// CUPTI calls it, with the data that its headers give for that domain.
unsafe extern "C" fn callback(
    _: usize,
    domain: u32,
    id: u32,
    data: *const cuda::CUpti_CallbackData,
) {
    let Some(_inside) = state::enter() else { return };
    // SAFETY: the caller's promise. The arguments are those of that function, and its result is there on exit.
    os::keeping_errno(|| unsafe {
        match (domain, id) {
            (cuda::CUPTI_CB_DOMAIN_DRIVER_API, _) => {
                let Some(&Some(Function { name, is_per_thread, decode })) =
                    FUNCTIONS.get().and_then(|all| all.get(id as usize))
                else {
                    return;
                };
                let data = &*data;
                let invocation = Invocation {
                    name,
                    is_per_thread,
                    context: data.context as usize,
                    symbol: data.symbolName,
                };
                match data.callbackSite {
                    cuda::CUPTI_API_ENTER => {
                        dispatch::enter(&invocation, decode(data.functionParams))
                    }
                    _ => dispatch::exit(
                        &invocation,
                        *data.functionReturnValue.cast::<u32>() == cuda::CUDA_SUCCESS,
                    ),
                }
            }
            (
                cuda::CUPTI_CB_DOMAIN_RESOURCE,
                cuda::CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
            ) => dispatch::destroy_context(
                (*data.cast::<cuda::CUpti_ResourceData>()).context as usize,
            ),
            (cuda::CUPTI_CB_DOMAIN_RESOURCE, _) => {
                state::with(|agent| agent.kernels.forget_handles())
            }
            _ => {}
        }
    });
}

pub fn lose_cupti() {
    state::fail(
        "a profiler took CUPTI away while it ran, and nothing after that was checked. Turn the profiler off",
    );
}

/// A profiler that finds `cuptiFinalize` by `dlsym` goes past the agent's own. So the main thread
/// asks once more as it ends, which is before any library's `atexit` handler.
pub fn check_at_exit() {
    struct Check;
    impl Drop for Check {
        fn drop(&mut self) {
            if let Some(_inside) = state::enter()
                && let Some(&(subscriber, id)) = TO_CHECK.get()
                && subscriber.is_enabled(id) == Some(false)
            {
                lose_cupti();
            }
        }
    }
    thread_local!(static CHECK: Check = const { Check });
    CHECK.with(|_| {});
}
