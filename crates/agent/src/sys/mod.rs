//! Declarations from other projects' headers. `generate-bindings` writes the other files here.
#![allow(
    dead_code,
    unused_imports,
    nonstandard_style,
    unsafe_op_in_unsafe_fn,
    clippy::all,
    clippy::undocumented_unsafe_blocks
)]

pub mod cuda;
pub mod libc;
pub mod python3_10;
pub mod python3_11;
pub mod python3_12;
pub mod python3_13;
pub mod python3_14;
pub mod python3_9;
