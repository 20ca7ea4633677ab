//! The kernels that the program has launched.

use super::observations::Observations;
use crate::check::{driver, state};
use crate::shared::os;
use crate::sys::cuda;
use inflight_races::{Moment, Stream};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Past this many, a program that keeps compiling kernels has the old ones forgotten.
const MOST_KERNELS: usize = 50_000;
const MOST_FRESH_MODULES: usize = 32;
/// Hopper, as `CU_FUNC_ATTRIBUTE_BINARY_VERSION` gives it.
const FIRST_WITH_TENSOR_MAPS: usize = 90;

pub struct Kernel {
    pub name: Arc<str>,
    pub function: usize,
    pub module: usize,
    /// `None` if the driver cannot say.
    pub parameters: Option<driver::Parameters>,
    pub has_shared_memory: bool,
    pub can_use_tensor_maps: bool,
    /// It is taken only under the agent's lock.
    observations: Mutex<Observations>,
}

impl Kernel {
    pub fn seen(&self) -> MutexGuard<'_, Observations> {
        self.observations.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
pub struct Kernels {
    /// By handle and context.
    by_handle: BTreeMap<[usize; 2], Arc<Kernel>>,
    modules: BTreeSet<usize>,
    /// Of all kernels.
    pub launches: u64,
    pub last_load: u64,
    /// Whether the checker may take work for ended that is not, or miss a stream that is waiting.
    pub is_progress_guessed: bool,
    /// Modules that were loaded outside any operator, each with its context, and those since unloaded.
    pub fresh: Vec<[usize; 2]>,
    pub unloaded: Vec<usize>,
    /// Likewise of contexts.
    pub destroyed: Vec<usize>,
    /// Each stream's last launch that may be waiting for a kernel of another.
    pub may_wait: BTreeMap<Stream, Moment>,
}

impl Kernels {
    /// All that are loaded, in any context.
    pub fn modules(&self) -> Vec<usize> {
        self.modules.iter().copied().collect()
    }

    /// A module is fresh unless an operator has loaded it.
    pub fn load(&mut self, module: usize, context: usize, is_fresh: bool) {
        self.modules.insert(module);
        if !is_fresh {
            return;
        }
        self.fresh.truncate(MOST_FRESH_MODULES);
        self.fresh.insert(0, [module, context]);
    }

    /// Its handles may now be given to other kernels. `None` is any module.
    pub fn unload(&mut self, module: Option<usize>) {
        self.by_handle
            .retain(|_, kernel| module.is_some_and(|module| kernel.module != module));
        self.fresh.retain(|one| Some(one[0]) != module);
        self.modules.retain(|&one| Some(one) != module);
        self.unloaded.extend(module);
    }
}

/// For a launch in progress.
///
/// # Safety
/// `symbol` must be null or the kernel's name.
pub unsafe fn get(
    handle: usize,
    context: usize,
    symbol: *const std::ffi::c_char,
) -> Arc<Kernel> {
    if let Some(known) =
        state::with(|agent| agent.kernels.by_handle.get(&[handle, context]).cloned())
    {
        return known;
    }
    let [function, module] = driver::function_and_module(handle).unwrap_or([handle, 0]);
    let attribute = |which| driver::attribute(function, which);
    let kernel = Arc::new(Kernel {
        // SAFETY: the caller's promise.
        name: driver::name(function)
            .unwrap_or_else(|| unsafe { os::text(symbol) })
            .into(),
        function,
        module,
        parameters: driver::parameters(function),
        has_shared_memory: attribute(cuda::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES) > 0,
        can_use_tensor_maps: attribute(cuda::CU_FUNC_ATTRIBUTE_BINARY_VERSION)
            >= FIRST_WITH_TENSOR_MAPS,
        observations: Mutex::default(),
    });
    state::with(|agent| {
        let kernels = &mut agent.kernels;
        if kernels.by_handle.len() > MOST_KERNELS {
            kernels.unload(None);
        }
        kernels.modules.insert(module);
        kernels.last_load = os::now();
        kernels.by_handle.entry([handle, context]).or_insert(kernel).clone()
    })
}
