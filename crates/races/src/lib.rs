//! Finds races from the order of a program's calls. Nothing here calls CUDA, or knows how
//! long anything takes.
//!
//! The [`Checker`] is told of each [`Stream`]'s [`Work`], and of every wait. It keeps a [`Clock`] for
//! each stream and event. Each [`Access`] names a [`Region`] of memory, and one that no wait orders
//! after an earlier access is a [`Conflict`]. A [`Graph`] is captured work, checked at each launch.

mod checker;
mod clock;
mod history;
mod order;
mod region;

pub use checker::{Checker, Graph, Work};
pub use clock::Clock;
pub use history::{Access, Conflict, Mode, Origin};
pub use order::{Stream, StreamName};
pub use region::Region;

/// This crate's root file, for the agent's build script.
pub const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/lib.rs");
