//! Learns each PyTorch operator's tensors, through the callbacks that its profiler uses. A kernel's
//! arguments give addresses but no sizes, and an operator's tensors give both.

mod allocator;
mod effects;
pub mod operators;
pub mod switch;
pub mod tensors;
mod uses;
