//! Which framework's words the advice is in.

use crate::fields::{Field, Reader, Writer};

/// What a process has loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Loaded {
    pub python: bool,
    pub torch: bool,
    pub cupy: bool,
    pub jax: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Framework {
    PyTorch,
    CuPy,
    Jax,
    Rust,
    Cuda,
}

impl Framework {
    /// PyTorch's own work is known by its operators. Without them, it may have been imported only in passing.
    pub fn of(loaded: Loaded, has_operators: bool, has_rust_frames: bool) -> Self {
        match loaded {
            Loaded { python: true, .. } if has_operators => Self::PyTorch,
            Loaded { cupy: true, .. } => Self::CuPy,
            Loaded { jax: true, .. } => Self::Jax,
            Loaded { python: true, torch: true, .. } => Self::PyTorch,
            _ if has_rust_frames => Self::Rust,
            _ => Self::Cuda,
        }
    }

    /// As a trace gives it.
    pub fn id(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn from_id(id: &str) -> Self {
        let all = [Self::PyTorch, Self::CuPy, Self::Jax, Self::Rust];
        all.into_iter().find(|one| one.id() == id).unwrap_or(Self::Cuda)
    }
}

impl Field for Loaded {
    fn write(&self, out: &mut Writer) {
        out.put(self.python).put(self.torch).put(self.cupy).put(self.jax);
    }

    fn read(fields: &mut Reader) -> Option<Self> {
        Some(Self {
            python: fields.take()?,
            torch: fields.take()?,
            cupy: fields.take()?,
            jax: fields.take()?,
        })
    }
}

#[test]
fn a_native_program_with_pytorchs_libraries_keeps_its_own_words() {
    let native = Loaded { torch: true, ..Loaded::default() };
    assert_eq!(Framework::of(native, true, true), Framework::Rust);
    assert_eq!(Framework::of(native, false, false), Framework::Cuda);
    let both = Loaded { python: true, jax: true, ..native };
    assert_eq!(
        [true, false].map(|operators| Framework::of(both, operators, false)),
        [Framework::PyTorch, Framework::Jax]
    );
}

/// Whether a library's file only passes a call on, so that its frame tells a reader nothing.
pub fn passes_calls_on(file: &str) -> bool {
    const PARTS: [&str; 9] = [
        "torch/cuda/",
        "torch/_tensor",
        "torch/nn/modules/module.py",
        "torch/utils/_",
        "torch/autograd/",
        "torch/functional.py",
        "torch/_ops.py",
        "jax/_src/",
        "contextlib.py",
    ];
    PARTS.iter().any(|part| file.contains(part))
}
