//! The checker's callbacks.

use super::Invocation;
use crate::calls::Call;
use crate::cupti::{self, CallbackData, DRIVER_API, Subscriber};
use crate::fields::Fields;
use crate::state::{self, Inside};
use crate::{driver, libc};
use inflight_races::log::Tally;
use std::sync::OnceLock;

const RESOURCE: u32 = 3;
const CONTEXT_DESTROY_STARTING: u32 = 2;
const MODULE_UNLOAD_STARTING: u32 = 7;

/// By CUPTI's number for each function.
static CALLS: OnceLock<Vec<Option<Call>>> = OnceLock::new();

pub fn subscribe() -> Result<(), String> {
    let subscriber = Subscriber::new(callback)?;
    let calls = CALLS
        .get_or_init(|| subscriber.names().map(|name| Call::named(name?)).collect());
    subscriber.enable_calls(calls)?;
    let knows_new_wait =
        calls.iter().flatten().any(|call| call.name == "cuCtxSynchronize_v2");
    if driver::has_new_wait() && !knows_new_wait && !libc::is_loaded(c"libcudart.so.12")
    {
        state::with(|agent| agent.tally(Tally::UnseenWaits));
    }
    subscriber.enable(RESOURCE, CONTEXT_DESTROY_STARTING);
    subscriber.enable(RESOURCE, MODULE_UNLOAD_STARTING);
    cupti::check_at_exit_that(subscriber, calls);
    Ok(())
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
            let Some(&Some(call)) = CALLS.get().and_then(|all| all.get(id as usize))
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
                None => super::enter(&invocation),
                Some(succeeded) => super::exit(&invocation, succeeded),
            }
        }
        (RESOURCE, CONTEXT_DESTROY_STARTING) => {
            // SAFETY: a resource's data begins with its context.
            super::destroy_context(unsafe { *data.cast() })
        }
        (RESOURCE, _) => state::with(|agent| agent.kernels.forget_handles()),
        _ => {}
    });
}
