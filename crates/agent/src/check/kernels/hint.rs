//! What is known of a kernel's parameter before it has run.

use inflight_races::Mode;

/// What a kernel's code or its type says of one parameter.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Hint {
    pub mode: Option<Mode>,
    /// The size of what it points to.
    pub element: Option<usize>,
    pub is_atomic: bool,
}
