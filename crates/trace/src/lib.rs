//! Runs a program with the agent in it, and writes its trace in the format of `torch.profiler`,
//! which the diagnosis and Perfetto both read.
//!
//! A [`Session`] runs the command and records a [`Window`] of it. It gives a [`Process`] for each
//! process that did GPU work, and that writes the trace.

mod chrome;
mod process;
mod sampler;
mod samples;
mod session;
mod unwind;

pub use process::Process;
pub use session::{Session, Window};
