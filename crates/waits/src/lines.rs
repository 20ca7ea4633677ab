//! A line of the program, which is the same in both runs.

use inflight_attach::Place;

/// These only pass a call on.
const PLUMBING: [&str; 5] = [
    "torch/cuda/",
    "torch/_tensor",
    "torch/nn/modules/module.py",
    "torch/utils/_",
    "/jax/_src/",
];

/// The user's own, and the library's within that.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Line {
    pub own: Place,
    pub inside: Option<Place>,
}

impl Line {
    pub fn of(stack: &[Place]) -> Option<Self> {
        let own = Place::own(stack)?;
        let mut inner = stack.iter().take_while(|place| **place != own);
        let inside = inner.find(|place| {
            place.file.ends_with(".py")
                && !PLUMBING.iter().any(|part| place.file.contains(part))
        });
        Some(Self { inside: inside.cloned(), own })
    }
}
