//! The callbacks that PyTorch's profiler uses, which anyone may add.

use crate::fields::Fields;
use crate::libc::{self, Library};
use std::ffi::c_char;

/// Places in `at::RecordScope`.
pub const OPERATORS: usize = 0;
pub const ANNOTATIONS: usize = 7;

/// It returns a `unique_ptr` through a hidden first argument.
type Start = extern "C" fn(&mut usize, Fields) -> &mut usize;
type End = extern "C" fn(Fields, usize);

/// `at::RecordFunctionCallback`.
#[repr(C)]
pub struct Callback {
    start: Start,
    end: End,
    sampling: f64,
    scopes: [bool; 10],
    /// Inputs, outputs and identifiers.
    needs: [bool; 3],
}

impl Callback {
    pub fn new(scope: usize, start: Start, end: End, needs_values: bool) -> Self {
        let scopes = std::array::from_fn(|one| one == scope);
        Self {
            start,
            end,
            sampling: 1.0,
            scopes,
            needs: [needs_values, needs_values, false],
        }
    }
}

#[derive(Clone, Copy)]
pub struct Callbacks {
    /// It returns the callback's handle.
    pub add: extern "C" fn(Callback) -> u64,
    /// Of a `RecordFunction`.
    pub name: unsafe extern "C" fn(Fields) -> *const c_char,
}

pub fn library() -> Option<Library> {
    libc::is_loaded(c"libtorch_cpu.so").then(|| Library::loaded(c"libtorch_cpu.so"))?
}

impl Callbacks {
    pub fn find() -> Option<Self> {
        let library = library()?;
        // SAFETY: the types are those of record_function.h, with `this` as a first argument.
        unsafe {
            Some(Self {
                add: library.function(
                    c"_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE",
                )?,
                name: library.function(c"_ZNK2at14RecordFunction4nameEv")?,
            })
        }
    }
}
