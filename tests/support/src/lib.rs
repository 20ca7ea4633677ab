//! What the tests of several packages share.

pub mod fake_driver;
pub mod toy_trace;
