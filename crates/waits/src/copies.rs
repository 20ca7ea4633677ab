//! Copies that need not be made.

use crate::orders::Copies;
use inflight_attach::Place;
use inflight_wire::log::{Action, CopyCount};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    SameBytes,
    NeverRead,
    RoundTrip,
}

#[derive(Serialize, Deserialize)]
pub struct NeedlessCopy {
    pub kind: Kind,
    pub place: Place,
    pub inside: Option<Place>,
    pub source: Option<String>,
    pub bytes: usize,
    pub saves_us: f64,
}

impl Kind {
    /// `each_step` is how many the line makes in a step, and `is_value` whether it uses a download at once.
    pub fn of(
        copies: &Copies,
        action: Action,
        each_step: f64,
        is_value: bool,
    ) -> Option<Self> {
        let [made, new, read, returned] = [
            CopyCount::Made,
            CopyCount::NewBytes,
            CopyCount::Read,
            CopyCount::Returned,
        ]
        .map(|count| copies.counts[count as usize]);
        match action {
            Action::Download => (read == 0 && !is_value).then_some(Self::NeverRead),
            _ if 2 * returned > made => Some(Self::RoundTrip),
            _ => (new as f64 <= each_step.ceil() && made >= 3 * new)
                .then_some(Self::SameBytes),
        }
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::SameBytes => {
                "It uploads the same bytes in every step. Upload them once, before the loop."
            }
            Self::NeverRead => {
                "Nothing was seen to read this download. Leave it on the GPU, unless `torch.save` or a raw pointer reads it."
            }
            Self::RoundTrip => {
                "It uploads what was downloaded. Unless that is to save the GPU's memory, do the work between on the GPU."
            }
        }
    }
}
