//! The stream lab's timing model. The page runs it as WebAssembly, and the `lab` example judges it on a GPU.
//!
//! [`Timings`] are what a machine's calls and copies take, some as a [`Curve`] by size. Given a
//! [`Program`] of [`Op`]s, they predict three [`Slot`]s for each: the host's call, the work that
//! it queued, and the call's return.
#![no_std]

extern crate alloc;

mod model;
#[cfg(any(target_family = "wasm", clippy))]
mod page;
mod schedule;

pub use model::{Curve, Memory, Op, Program, Timings};
pub use schedule::Slot;
