//! Works out which bytes a kernel touches, from the addresses among its arguments.

pub mod arguments;
pub mod hint;
pub mod ptx;
pub mod registry;
pub mod samples;
pub mod signature;
