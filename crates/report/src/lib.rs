//! What an experiment measured, and how it is shown. Nothing here needs CUDA.

pub mod recording;
pub mod render;
