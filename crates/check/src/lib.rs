//! Runs a program with the agent in it, and turns the agent's logs into a report.
//!
//! A [`Session`] runs the command, and gives a [`Report`]: each race once, with its two sides and
//! its advice, less those that match the [`Suppressions`]. A report is `races.json` when it is
//! serialized, and [`text()`] and [`page()`] show it.

mod advice;
mod gaps;
mod logs;
mod page;
mod report;
mod session;
mod side;
mod suppressions;
mod text;

pub use page::page;
pub use report::Report;
pub use session::Session;
pub use suppressions::Suppressions;
pub use text::text;
