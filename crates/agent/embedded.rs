//! The agent, compiled by `build.rs` from `src/`.

/// A shared library. It is empty unless the target is Linux on x86-64, with glibc.
pub static LIBRARY: &[u8] =
    include_bytes!(concat!(env!("OUT_DIR"), "/libinflight_agent.so"));
