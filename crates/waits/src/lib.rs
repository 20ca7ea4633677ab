//! Joins what the checker knows of a program's waits, which is what they order, to what the diagnosis
//! knows, which is what they cost.
//!
//! [`check`] runs the command under the checker, and gives its [`Orders`]. With a recording of a second
//! run, those make a [`Report`], which has a [`Wait`] with a [`Verdict`] for each line that waits.
//! [`text()`] and [`page()`] show it.

mod copies;
mod edits;
mod jax;
mod lines;
mod orders;
mod page;
mod report;
mod text;
mod verdicts;

pub use orders::{Orders, check};
pub use page::page;
pub use report::{Report, Wait};
pub use text::text;
pub use verdicts::Verdict;
