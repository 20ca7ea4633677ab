//! Runs a command with the agent in it, and turns the agent's stacks into lines.

mod ending;
mod launch;
#[cfg(target_os = "linux")]
mod orphans;
mod paths;
mod places;
#[cfg(unix)]
mod signals;
mod words;

pub use ending::Ending;
pub use launch::{Agent, Running};
pub use paths::without_home;
pub use places::{Place, Places, demangled};
pub use words::Words;
