//! Where an access comes from.

use super::kernels::launch::Launch;
use super::memory::Buffer;
use super::torch::tensors::Shape;
use crate::shared::stack::Stack;
use crate::shared::{inside, os};
use inflight_races::StreamName;
use inflight_wire::Frame;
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
    /// That of the one which the program called.
    pub name: Arc<str>,
    /// A number for the innermost.
    pub call: u64,
}

/// A call's part in one access.
#[derive(Clone)]
pub struct Source {
    pub origin: Arc<Origin>,
    /// Where its graph was launched, if it is in one.
    pub replay: Option<Stack>,
    pub time: u64,
    pub buffer: Option<Arc<Buffer>>,
    pub shape: Option<Shape>,
    /// For an access of unknown mode.
    pub launch: Option<Launch>,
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
            time: os::now(),
            buffer: None,
            shape: None,
            launch: None,
        }
    }
}

impl Source {
    /// Of the call that queued it.
    pub fn stack(&self) -> &Stack {
        self.replay.as_ref().unwrap_or(&self.origin.stack)
    }

    pub fn lasting_site(&self, stream: Option<StreamName>) -> u64 {
        lasting_site(
            self.stack(),
            self.replay.is_some() || self.origin.action == Action::Kernel,
            stream,
        )
    }
}

/// The same in another run. A library's inner frames are left out, as they differ once its cache is warm.
pub fn lasting_site(stack: &Stack, is_launch: bool, stream: Option<StreamName>) -> u64 {
    let frames =
        stack.shared_frames().iter().enumerate().filter_map(|(depth, frame)| {
            match &**frame {
                Frame::Python { file, line, function } => {
                    let is_library = ["-packages/", "/lib/python", "/torchinductor_"]
                        .iter()
                        .any(|part| file.contains(part));
                    (depth == 0 || !is_library)
                        .then_some((u64::from(*line), &**function))
                }
                Frame::Native { file, address } => {
                    (!file.contains(".so")).then_some((*address, ""))
                }
            }
        });
    inside::hash((Vec::from_iter(frames), is_launch, stream))
}

impl inflight_races::Origin for Source {
    fn site(&self) -> u64 {
        self.origin.stack.id()
            ^ self.replay.as_ref().map_or(0, |stack| stack.id().rotate_left(1))
    }

    /// cuDNN splits one operator over several streams, each of which is given all its tensors.
    fn is_one_call_with(&self, later: &Self) -> bool {
        let call = |source: &Self| source.origin.operator.as_ref().map(|one| one.call);
        call(self).is_some() && call(self) == call(later) && later.replay.is_none()
    }
}
