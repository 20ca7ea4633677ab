//! Where an access comes from.

use crate::shared::stack::Stack;
use inflight_wire::log::Action;
use std::sync::Arc;

/// One call of the program's.
#[derive(Clone)]
pub struct Origin {
    pub action: Action,
    /// The kernel's, or the call's.
    pub name: Arc<str>,
    pub stack: Stack,
    pub operator: Option<Operator>,
}

/// One call of a PyTorch operator.
#[derive(Clone)]
pub struct Operator {
    pub name: Arc<str>,
    pub call: u64,
}

/// A call's part in one access.
#[derive(Clone)]
pub struct Source {
    pub origin: Arc<Origin>,
    /// Where its graph was launched, if it is in one.
    pub replay: Option<Stack>,
    /// Whether it touches only some unknown part of its buffer, as a gather does.
    pub is_partial: bool,
    pub is_new_tensor: bool,
}

impl Origin {
    pub fn new(action: Action, name: &str, stack: Stack) -> Self {
        Self { action, name: name.into(), stack, operator: None }
    }
}

impl From<Origin> for Source {
    fn from(origin: Origin) -> Self {
        Self {
            origin: origin.into(),
            replay: None,
            is_partial: false,
            is_new_tensor: false,
        }
    }
}

impl inflight_races::Origin for Source {
    fn site(&self) -> u64 {
        self.origin.stack.id()
            ^ self.replay.as_ref().map_or(0, |stack| stack.id().rotate_left(1))
    }

    fn is_partial(&self) -> bool {
        self.is_partial
    }

    /// cuDNN splits one operator over several streams, each of which is given all its tensors.
    fn is_one_call_with(&self, later: &Self) -> bool {
        let call = |source: &Self| source.origin.operator.as_ref().map(|one| one.call);
        call(self).is_some() && call(self) == call(later) && later.replay.is_none()
    }
}

/// Kernels and operators with these in their names reach their first argument through indices.
pub fn is_indexed(name: &str) -> bool {
    ["index", "gather", "scatter", "embedding", "take", "put_", "masked_fill"]
        .iter()
        .any(|word| {
            name.match_indices(word).any(|(at, _)| name[..at].ends_with([':', '_']))
        })
}
