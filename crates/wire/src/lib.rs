//! What the agent and the `inflight` program say to each other. Both ends are one build, so none of
//! it is a promise.
//!
//! | Type | Is |
//! |---|---|
//! | [`log::Record`] | An entry in a checked process's log, such as a [`log::Race`] |
//! | [`events::Event`] | Something that a recorded process did |
//! | [`Frame`] | One frame of a stack in either |
//! | [`CallKind`] | What a function of CUDA's does, by its name |
//! | [`Framework`] | What a program is written with, from what it has [`Loaded`] |

mod calls;
pub mod events;
mod fields;
mod framework;
pub mod log;
pub mod shared;

pub use calls::{CallKind, Place, Scope};
pub use fields::{Field, Frame};
pub use framework::{Framework, Loaded, passes_calls_on};

pub const LIBRARY_FILE: &str = "libinflight_agent.so";
/// AddressSanitizer otherwise refuses to start behind a preloaded library.
pub const ASAN_OPTION: &str = "verify_asan_link_order=0:";
/// The variables that tell the agent where to write, and which of NVIDIA's libraries to use.
pub const FOLDER_VARIABLE: &str = "INFLIGHT_AGENT_FOLDER";
pub const CUPTI_VARIABLE: &str = "INFLIGHT_AGENT_CUPTI";
pub const SANITIZER_VARIABLE: &str = "INFLIGHT_AGENT_SANITIZER";
/// The Python environment that `inflight` is installed in, whose libraries the program may lack.
pub const PREFIX_VARIABLE: &str = "INFLIGHT_AGENT_PREFIX";
/// Set if the agent is to find what each of the host's waits orders.
pub const WAITS_VARIABLE: &str = "INFLIGHT_AGENT_WAITS";
/// The name of the test or cell that is running.
pub const TEST_VARIABLE: &str = "INFLIGHT_AGENT_TEST";
/// In the folder: where the Python package asks `inflight` for a test's races.
pub const SOCKET_FILE: &str = "socket";
/// If the folder has this file, the agent holds back the sites of the [`log::Aim`]s in it.
pub const AIMS_FILE: &str = "aims";
/// Set if a race may be suppressed, so that the agent looks for the races behind it.
pub const SUPPRESSING_VARIABLE: &str = "INFLIGHT_AGENT_SUPPRESSING";
/// The ending of a mark that is named after a program which ran without the agent.
pub const ESCAPED: &str = "escaped";
/// These start their commands afresh, as another user or somewhere else.
pub const LAUNCHERS: [&str; 9] = [
    "sudo",
    "su",
    "doas",
    "ssh",
    "docker",
    "podman",
    "apptainer",
    "singularity",
    "srun",
];
/// The agent makes this file when it is loaded into any process.
pub const LOADED: &str = "loaded";
/// And this one if it cannot write its own.
pub const UNWRITABLE: &str = "unwritable";

/// This crate's root file, for the agent's build script.
pub const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/lib.rs");
