//! What every experiment runs on: the GPU, the timing, the checks and the command line.

pub mod cli;
mod conditions;
pub mod gpu;
pub mod lab;
pub mod measure;
