//! The command line that every example shares.

pub mod console;
pub mod execute;
pub mod options;

use crate::gpu::{Gpu, Result};
use crate::lab::Program;
use crate::measure::Run;

pub use execute::example_main;
pub use options::Options;

// How an example begins the lines that say what became of a run. The served book reads them.
pub const SPOILED: &str = "This run is spoiled:";
pub const NOTHING_MEASURED: &str = "Nothing was measured:";
pub const WROTE: &str = "Wrote";

/// What the build script knows about an example.
pub struct Source {
    pub name: &'static str,
    pub about: &'static str,
    pub fingerprint: &'static str,
    /// The version of each thing that it measures.
    pub measured: &'static [(&'static str, &'static str)],
    /// The text of its `claims.toml`.
    pub claims: &'static str,
    pub reference: Option<&'static [u8]>,
    /// Whether the book itself says that the reference is of older code.
    pub is_pending: bool,
}

pub enum Measure {
    OnGpu(fn(&mut Run, &Gpu) -> Result),
    /// Takes `--program`.
    OnGpuWithProgram(fn(&mut Run, &Gpu, Option<&Program>) -> Result),
    OnHost(fn(&mut Run) -> Result),
}

pub struct Experiment {
    pub source: Source,
    pub measure: Measure,
}

impl Experiment {
    pub(crate) fn takes_program(&self) -> bool {
        matches!(self.measure, Measure::OnGpuWithProgram(_))
    }
}

/// Makes a `main.rs` in `examples/` both a program and a part of `inflight run`. It also
/// declares `traced`, the copy of its lesson whose numbered lines make a timeline.
#[macro_export]
macro_rules! experiment {
    ($name:ident, $place:ident($measure:path)) => {
        pub const EXPERIMENT: $crate::cli::Experiment = $crate::cli::Experiment {
            source: include!(concat!(
                env!("OUT_DIR"),
                "/",
                stringify!($name),
                "/source.rs"
            )),
            measure: $crate::cli::Measure::$place($measure),
        };

        #[allow(unused, clippy::all, reason = "the lesson itself is linted")]
        mod traced {
            include!(concat!(
                env!("OUT_DIR"),
                "/",
                stringify!($name),
                "/traced_lesson.rs"
            ));
        }

        #[allow(dead_code, reason = "the inflight program has a main of its own")]
        fn main() -> std::process::ExitCode {
            $crate::cli::example_main(&EXPERIMENT)
        }
    };
}
