//! What would take too long, or too much memory.

pub const MOST_BYTES: u64 = 4 << 30;
pub const MOST_EVENTS: usize = 20_000_000;
pub const MOST_DEVICES: usize = 16;
/// Of one event, one other value, or the space between two.
pub const LONGEST_VALUE: usize = 16 << 20;
pub const TOO_LARGE: &str = "it is over 4 GiB unpacked. Record fewer steps";
