//! The kernels that the program has launched, or loaded as PTX.

use super::arguments::Layout;
use super::hint::Hint;
use super::samples::Samples;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Past this many, a program that keeps compiling kernels has the old ones forgotten.
const MOST_KERNELS: usize = 50_000;

pub struct Kernel {
    pub name: Arc<str>,
    /// Asked for at its first launch outside an operator. The inner `None` is a driver that cannot say.
    pub layout: Option<Option<Layout>>,
}

#[derive(Default)]
pub struct Kernels {
    by_handle: BTreeMap<usize, Kernel>,
    from_ptx: BTreeMap<String, Vec<Hint>>,
    pub samples: Samples,
}

impl Kernels {
    /// Once a module is unloaded, its handles may be given to other kernels.
    pub fn forget_handles(&mut self) {
        self.by_handle.clear();
    }

    pub fn add_ptx(&mut self, kernels: Vec<(String, Vec<Hint>)>) {
        if self.from_ptx.len() > MOST_KERNELS {
            self.from_ptx.clear();
        }
        self.from_ptx.extend(kernels);
    }

    /// Adds what the kernel's PTX says to the hints from its type.
    pub fn refine(&self, name: &str, hints: &mut Vec<Hint>) {
        let from_ptx = self.from_ptx.get(name).map_or(&[][..], |all| all);
        hints.resize(hints.len().max(from_ptx.len()), Hint::default());
        for (hint, own) in hints.iter_mut().zip(from_ptx) {
            *hint = Hint {
                mode: own.mode.or(hint.mode),
                element: hint.element.or(own.element),
                ..*own
            };
        }
    }

    pub fn get(&mut self, handle: usize, name: &[u8]) -> &mut Kernel {
        if self.by_handle.len() > MOST_KERNELS {
            self.forget_handles();
        }
        let new =
            || Kernel { name: String::from_utf8_lossy(name).into(), layout: None };
        let kernel = self.by_handle.entry(handle).or_insert_with(new);
        if kernel.name.as_bytes() != name {
            *kernel = new();
        }
        kernel
    }
}
