//! What to do about each cause, in the program's own terms. Each remedy names the waits that it
//! needs, or it would teach a race.

mod others;
mod pytorch;

use super::causes::Suspect;
use super::evidence::Evidence;
use super::trace::Framework;

pub struct Remedy {
    /// With `code` between backticks.
    pub words: &'static str,
    pub code: Option<String>,
}

pub fn of(suspect: Suspect, evidence: &Evidence, framework: Framework) -> Remedy {
    let words = match framework {
        Framework::PyTorch => return pytorch::of(suspect, evidence),
        Framework::Rust => others::in_rust(suspect),
        Framework::Jax => others::in_jax(suspect),
        Framework::CuPy => others::in_cupy(suspect),
        Framework::Cuda => None,
    };
    Remedy { words: words.unwrap_or(others::in_cuda(suspect)), code: None }
}
