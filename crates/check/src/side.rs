//! One of a race's two accesses, as `races.json` gives it.

use inflight_attach::{Place, Places, demangled};
use inflight_wire::log::{self, Action, StreamName};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Side {
    #[serde(with = "ActionId")]
    pub action: Action,
    pub writes: bool,
    pub stream: Option<String>,
    pub name: Option<String>,
    pub operator: Option<String>,
    /// The innermost frame that is the user's own, or else the innermost.
    pub place: Option<Place>,
    pub source: Option<String>,
    pub is_other_thread: bool,
    pub captured_at: Option<Place>,
    pub stack: Vec<Place>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Action", rename_all = "snake_case")]
enum ActionId {
    Upload,
    Download,
    Copy,
    Memset,
    Kernel,
    Allocation,
    Free,
    Cpu,
    SystemCall,
}

impl Side {
    pub fn new(side: &log::Side, places: &mut Places) -> Self {
        let stack = places.of(&side.stack);
        let named = |name: &str| Some(name.to_owned()).filter(|name| !name.is_empty());
        Self {
            action: side.action,
            writes: side.writes,
            stream: side.stream.map(|stream| match stream {
                StreamName::Default => "the default stream".into(),
                StreamName::PerThread(number) => format!("per-thread stream {number}"),
                StreamName::Created(number) => format!("stream {number}"),
            }),
            name: named(&demangled(&side.name)),
            operator: named(&side.operator),
            source: Place::own(&stack).and_then(|place| places.source(&place)),
            place: Place::own(&stack),
            is_other_thread: side.is_other_thread,
            captured_at: side
                .captured
                .as_ref()
                .and_then(|frames| Place::own(&places.of(frames))),
            stack,
        }
    }

    /// One line of the user's can reach several races in a library, so the library's line counts too.
    pub fn identity(&self) -> impl Eq + std::hash::Hash + Clone + use<> {
        let innermost =
            self.stack.iter().find(|place| place.file.ends_with(".py")).cloned();
        (self.place.clone(), innermost, self.stream.is_some())
    }
}
