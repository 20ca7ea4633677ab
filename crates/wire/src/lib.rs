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

pub use calls::{CallKind, Place, Scope};
pub use fields::Frame;
pub use framework::{Framework, Loaded};

pub const LIBRARY_FILE: &str = "libinflight_agent.so";
/// AddressSanitizer otherwise refuses to start behind a preloaded library.
pub const ASAN_OPTION: &str = "verify_asan_link_order=0:";
/// The variables that tell the agent where to write, and which CUPTI to use.
pub const FOLDER_VARIABLE: &str = "INFLIGHT_AGENT_FOLDER";
pub const CUPTI_VARIABLE: &str = "INFLIGHT_AGENT_CUPTI";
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
