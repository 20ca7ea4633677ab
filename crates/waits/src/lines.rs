//! A line of the program, which is the same in both runs.

use inflight_attach::Place;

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
            place.file.ends_with(".py") && !inflight_wire::passes_calls_on(&place.file)
        });
        Some(Self { inside: inside.cloned(), own })
    }
}
