//! Which of a context's modules are patched. Patching and unpatching wait for the GPU, so they are
//! done only when it is known to be idle.
//!
//! An executable graph keeps the registers and the stack that its kernels needed when it was made. A
//! patch needs more, and would crash it. So a module that was unpatched then is never patched.

use super::policy::{self, Budget, Need};
use crate::check::kernels::registry::Kernel;
use crate::check::sanitizer::Sanitizer;
use crate::check::state;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// A module is forgotten after so many launches of other kernels.
const RECENT: u64 = 4096;

#[derive(Default)]
struct Module {
    is_patched: bool,
    /// When it was patched in advance, by the count of all launches, if none of its kernels has run since.
    fresh_at: Option<u64>,
    /// Those that have needed it.
    kernels: Vec<Arc<Kernel>>,
    /// Launches that it has slowed for nothing, since one last needed it.
    wasted: u32,
}

#[derive(Default)]
pub struct Modules {
    all: BTreeMap<usize, Module>,
    refused: BTreeSet<usize>,
}

impl Modules {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn is_patched(&self, module: usize) -> bool {
        self.all.get(&module).is_some_and(|one| one.is_patched)
    }

    /// A graph is being made with kernels of these.
    pub fn enter_graph(&mut self, modules: impl IntoIterator<Item = usize>) {
        for module in modules {
            if !self.is_patched(module) {
                self.all.remove(&module);
                self.refused.insert(module);
            }
        }
    }

    pub fn can_patch(&self, module: usize) -> bool {
        module != 0 && !self.refused.contains(&module)
    }

    pub fn forget(&mut self, module: usize) {
        self.all.remove(&module);
        self.refused.remove(&module);
    }

    /// Returns how many launches in a row the module has slowed for nothing.
    pub fn note_launch(
        &mut self,
        kernel: &Arc<Kernel>,
        need: Need,
        is_wanted: bool,
    ) -> u32 {
        if need != Need::No && self.can_patch(kernel.module) {
            let kernels = &mut self.all.entry(kernel.module).or_default().kernels;
            kernels.extend(
                (!kernels.iter().any(|one| Arc::ptr_eq(one, kernel)))
                    .then(|| kernel.clone()),
            );
        }
        let Some(module) = self.all.get_mut(&kernel.module) else { return 0 };
        module.fresh_at = None;
        module.wasted =
            if module.is_patched && !is_wanted { module.wasted + 1 } else { 0 };
        module.wasted
    }

    /// The modules whose next launch is likely to be measured.
    pub fn wanted(&mut self, budget: &mut Budget) -> BTreeSet<usize> {
        state::with(|agent| {
            let is_recent = |at: u64| agent.kernels.launches < at + RECENT;
            let mut wanted = BTreeSet::new();
            for (&handle, module) in &mut self.all {
                module.fresh_at.take_if(|at| !is_recent(*at));
                module.kernels.retain(|kernel| {
                    let seen = kernel.seen();
                    is_recent(seen.last_launch) && policy::of_kernel(&seen) != Need::No
                });
                let need = module
                    .kernels
                    .iter()
                    .map(|kernel| policy::of_kernel(&kernel.seen()))
                    .max();
                wanted.extend(
                    (module.fresh_at.is_some()
                        || budget.allows(need.unwrap_or(Need::No)))
                    .then_some(handle),
                );
            }
            wanted
        })
    }

    /// A kernel may wait for one of theirs, and they could not be patched while it did.
    pub fn add_fresh(&mut self, context: usize) {
        state::with(|agent| {
            for [module, _] in
                agent.kernels.fresh.extract_if(.., |one| one[1] == context)
            {
                if self.can_patch(module) {
                    self.all.entry(module).or_default().fresh_at =
                        Some(agent.kernels.launches);
                }
            }
        });
    }

    pub fn differs_from(&mut self, wanted: &BTreeSet<usize>) -> bool {
        self.all.retain(|handle, one| {
            one.is_patched || !one.kernels.is_empty() || wanted.contains(handle)
        });
        self.all.iter().any(|(handle, one)| one.is_patched != wanted.contains(handle))
    }

    /// # Safety
    /// As for `Sanitizer::patch`, for all that have not been forgotten. The context must have the patches.
    pub unsafe fn apply(&mut self, sanitizer: &Sanitizer, wanted: &BTreeSet<usize>) {
        self.all.retain(|&handle, module| {
            // SAFETY: the caller's promise.
            unsafe {
                match (
                    std::mem::replace(&mut module.is_patched, wanted.contains(&handle)),
                    module.is_patched,
                ) {
                    (true, false) => sanitizer.unpatch(handle),
                    (false, true) if !sanitizer.patch(handle) => {
                        return !self.refused.insert(handle);
                    }
                    _ => {}
                }
            }
            true
        });
    }
}
