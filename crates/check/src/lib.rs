//! Runs a program with the agent in it, and turns the agent's logs into a report.
//!
//! A [`Session`] runs the command with some [`Options`], and gives a [`Report`]: each cause of races
//! once, with its two [`Side`]s and the [`Edit`]s that remove it, less those that match the
//! [`Suppressions`]. A report is `races.json` when it is serialized, and [`text()`] and [`page()`]
//! show it. [`provoke()`] runs the command again, to make its races happen.

mod advice;
mod causes;
mod edits;
mod gaps;
mod libraries;
mod logs;
mod page;
mod provoke;
mod race;
mod report;
mod server;
mod session;
mod shared;
mod side;
mod suppressions;
mod text;

pub use edits::{Edit, ask_python};
pub use gaps::Gap;
pub use logs::Process;
pub use page::page;
pub use provoke::provoke;
pub use race::{Race, explained};
pub use report::Report;
pub use session::{Options, Session};
pub use side::Side;
pub use suppressions::Suppressions;
pub use text::{annotations, brief, ending, fix_lines, text};
