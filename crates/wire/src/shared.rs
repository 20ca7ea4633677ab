//! A process's accesses to memory that another can reach. Each is so many words in a mapped file, and
//! the later words are filled in as they become known.

use crate::fields::numbered;

pub const EXTENSION: &str = "shared";
pub const MOST_BYTES: usize = 256 << 20;
pub const ENTRY_BYTES: usize = 8 * Word::ALL.len();

numbered! {
    /// As the fields of `inflight_races::SharedAccess`. `Queued` is written last.
    Word {
        Side,
        Buffer,
        Start,
        End,
        Writes,
        IsExact,
        Received,
        Awaited,
        Ended,
        Released,
        Signalled,
        Queued,
    }
}
