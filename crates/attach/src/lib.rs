//! Runs a command with the agent in it, and turns the agent's stacks into lines.

mod launch;
mod places;
#[cfg(unix)]
mod signals;

pub use launch::{Agent, Running, exit_code};
pub use places::{Place, Places, demangled};
