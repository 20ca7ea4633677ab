//! Runs a command with the agent in it, and turns the agent's stacks into lines.
//!
//! An [`Agent`] is the library on disk, with the folder that it writes to. Starting a command gives
//! a [`Running`], which follows all of its processes, and at last an [`Ending`]. [`Places`] turns
//! each frame into a [`Place`], and [`Words`] is as much of the command as a report may repeat.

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
pub use paths::{shown, without_home};
pub use places::{Place, Places, as_shown, demangled};
pub use words::Words;
