//! Turns each driver call into the checker's terms. Work counts as queued when its call returns.
//! A wait covers what was queued when its call began.

pub mod allocations;
mod copies;
mod dispatch;
pub mod graphs;
mod host_functions;
pub mod invocation;
mod launches;
mod order;
pub mod subscription;
