//! Runs a program with the agent in it, finds its steps, and writes its trace in the format of
//! `torch.profiler`, which the diagnosis and Perfetto both read.

mod chrome;
mod cycle;
mod process;
mod session;
mod steps;

pub use process::Process;
pub use session::{Session, Window};
