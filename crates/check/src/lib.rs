//! Runs a program with the agent in it, and turns the agent's logs into a report.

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
