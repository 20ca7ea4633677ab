//! The callbacks that PyTorch's profiler uses, which anyone may add.

use super::loader::{self, Library};
use super::os;
use std::ffi::{c_char, c_void};

/// An `at::RecordFunction`, which lasts from an operator's start to its end.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct Record(pub *const c_void);

/// Places in `at::RecordScope`.
pub const OPERATORS: usize = 0;
pub const ANNOTATIONS: usize = 7;

/// It returns a `unique_ptr` through a hidden first argument.
type Start = extern "C" fn(&mut usize, Record) -> &mut usize;
type End = extern "C" fn(Record, usize);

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
    name: unsafe extern "C" fn(Record) -> *const c_char,
}

pub fn library() -> Option<Library> {
    loader::is_loaded(c"libtorch_cpu.so")
        .then(|| Library::loaded(c"libtorch_cpu.so"))?
}

impl Callbacks {
    /// # Safety
    /// PyTorch must have given the record, and the name must be used before that ends.
    pub unsafe fn name(&self, record: Record) -> &'static [u8] {
        // SAFETY: the caller's promise.
        unsafe { os::bytes((self.name)(record)) }
    }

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
