//! Records what the host and the GPU do, for `inflight diagnose`. Events gather in a queue, and a
//! thread of the agent's own writes them out, so a kill loses only the last of them.

mod activity;
mod calls;
mod collector;
mod nvtx;
mod operators;
mod queue;
mod samples;
mod uploads;
mod writer;

pub use writer::{fail, start};
