//! Times the driver's calls that queue work, wait for it, allocate or load code.

use super::queue::{now, record};
use super::{operators, samples, uploads};
use crate::shared::cupti::Subscriber;
use crate::shared::{os, python};
use crate::sys::cuda;
use inflight_wire::events::{Host, HostKind};
use inflight_wire::{CallKind, Place};
use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// By CUPTI's number for each function.
static CALLS: OnceLock<Vec<Option<(&str, CallKind)>>> = OnceLock::new();
/// Since the recording began. The second is a word of the file, so that it outlasts a kill.
pub static HAS_LAUNCHED: AtomicBool = AtomicBool::new(false);
pub static HAS_QUEUED: OnceLock<&AtomicU64> = OnceLock::new();

pub fn enable(subscriber: Subscriber) -> Result<(), String> {
    let sorted = |name: Option<&'static str>| name.zip(name.and_then(CallKind::of));
    subscriber
        .enable_calls(CALLS.get_or_init(|| subscriber.names().map(sorted).collect()))
}

/// # Safety
/// CUPTI calls it, with the data that its headers give for that domain.
pub unsafe extern "C" fn callback(
    _: usize,
    domain: u32,
    id: u32,
    data: *const cuda::CUpti_CallbackData,
) {
    thread_local!(static BUSY: Cell<u64> = const { Cell::new(0) });
    let call = CALLS.get().and_then(|all| *all.get(id as usize)?);
    let Some((name, kind)) =
        call.filter(|_| domain == cuda::CUPTI_CB_DOMAIN_DRIVER_API)
    else {
        return;
    };
    // SAFETY: the caller's promise. That word lasts from a call's entry to its exit.
    let (data, start) = unsafe { (&*data, &mut *(*data).correlationData) };
    if data.callbackSite == cuda::CUPTI_API_ENTER {
        *start = now().unwrap_or(0);
        return;
    }
    os::keeping_errno(|| {
        if kind == CallKind::Allocate(Place::Device) {
            // Python may import PyTorch after another library has started CUDA.
            operators::attach();
        }
        if *start == 0 {
            return;
        }
        let mut event = Host {
            correlation: data.correlationId,
            ..Host::new(HostKind::Call, *start)
        };
        if kind.queues_work() {
            samples::follow_this_thread();
        }
        if kind == CallKind::Launch {
            HAS_LAUNCHED.store(true, Relaxed);
            event.module = python::running_module() as u64;
        } else {
            operators::keep_running_one();
        }
        // Writing to a file's page costs a fault each time that the system has saved it.
        if let Some(word) = HAS_QUEUED
            .get()
            .filter(|word| kind.queues_work() && word.load(Relaxed) == 0)
        {
            word.store(1, Relaxed);
        }
        if name.starts_with("cuMemcpyHtoD") {
            let time = os::thread_cpu_time();
            event.busy = time - BUSY.replace(time);
            // SAFETY: the caller's promise. The arguments of each such function begin alike.
            let given = name.contains("_v2").then(|| unsafe {
                data.functionParams.cast::<cuda::cuMemcpyHtoD_v2_params>().as_ref()
            });
            event.source = given
                .flatten()
                .and_then(|one| uploads::note(one.srcHost as usize, one.ByteCount))
                .unwrap_or(0);
        }
        record(name.as_bytes(), event);
    });
}
