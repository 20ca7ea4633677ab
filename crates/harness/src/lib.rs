//! What every experiment runs on.
//!
//! | Module | Holds |
//! |---|---|
//! | [`cli`] | An [`Experiment`](cli::Experiment), and the [`Options`](cli::Options) that every example takes |
//! | [`gpu`] | The [`Gpu`](gpu::Gpu), and what can be found out about its machine |
//! | [`measure`] | A [`Run`](measure::Run), which fills a recording, as by timing a [`Comparison`](measure::Comparison) of arms |
//! | [`lab`] | A [`Program`](lab::Program) from the lab, and the [`Rig`](lab::Rig) that runs it on a GPU |

pub mod cli;
mod conditions;
pub mod gpu;
pub mod lab;
pub mod measure;
