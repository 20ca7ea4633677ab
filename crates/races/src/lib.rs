//! Finds races from the order of a program's calls. Nothing here calls CUDA, or knows how
//! long anything takes.
//!
//! The [`Checker`] is told of each [`Stream`]'s [`Work`], and of every wait. It keeps a [`Clock`] for
//! each stream and event. Each [`Access`] names a [`Region`] of memory, and one that no wait orders
//! after an earlier access is a [`Conflict`]. A graph is a list of [`Stage`]s, checked at each launch.
//!
//! Where a kernel may touch only a part of its region, its [`Touch`]es say whether a conflict is a
//! [`Collision`]. [`between_processes`] judges the [`SharedAccess`]es to memory that processes share.

mod checker;
mod clock;
mod footprint;
mod graph;
mod history;
mod order;
mod processes;
mod region;
mod waits;

pub use checker::{Checker, Work};
pub use clock::{Clock, Moment};
pub use footprint::{
    Collision, Extent, Marks, Touch, Use, collision, meet_at_an_atomic,
};
pub use graph::{External, Stage};
pub use history::{Access, Conflict, Mode, Origin};
pub use order::{Stream, StreamName};
pub use processes::{NEVER, SharedAccess, between_processes};
pub use region::Region;
pub use waits::Waits;

/// This crate's root file, for the agent's build script.
pub const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/lib.rs");
