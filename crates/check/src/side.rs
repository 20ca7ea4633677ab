//! One of a race's two accesses, as `races.json` gives it.

use crate::logs::Process;
use inflight_attach::{Place, Places, demangled};
use inflight_wire::log::{self, Action, StreamName};
use serde::{Deserialize, Serialize};

/// So many lines are shown on each side of an access.
const REACH: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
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
    /// The lines around `place`, each after its number.
    #[serde(default)]
    pub excerpt: Vec<(u32, String)>,
    pub tensor: Option<String>,
    pub buffer_made: Option<Made>,
    pub stream_made: Option<Made>,
    /// What the program calls its stream.
    pub stream_variable: Option<String>,
}

/// The line that made a buffer or a stream.
#[derive(Clone, Serialize, Deserialize)]
pub struct Made {
    pub place: Place,
    pub source: Option<String>,
    /// How many the same line had made before.
    #[serde(skip)]
    pub earlier: usize,
}

impl Made {
    fn new(place: Place, earlier: usize, places: &mut Places) -> Option<Self> {
        place.line.is_some().then(|| Self {
            source: places.source(&place),
            place,
            earlier,
        })
    }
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
    Wait,
}

impl Side {
    pub fn new(side: &log::Side, process: &Process, places: &mut Places) -> Self {
        let stack = places.of(&process.stack(side.stack));
        // Whoever calls `torch.cuda.Stream()` owns the stream, even if that is a library.
        let stream_made = side.stream_made.and_then(|(stack, earlier)| {
            let stack = places.of(&process.stack(stack));
            let caller = stack.iter().find(|place| {
                place.file.ends_with(".py")
                    && !place.file.ends_with("torch/cuda/streams.py")
            });
            Made::new(caller.cloned().or_else(|| Place::own(&stack))?, earlier, places)
        });
        let buffer_made = side
            .buffer_made
            .and_then(|stack| Place::own(&places.of(&process.stack(stack))))
            .filter(|place| !place.file.contains("multiprocessing/"));
        let named = |name: &str| Some(name.to_owned()).filter(|name| !name.is_empty());
        Self {
            action: side.action,
            writes: side.writes,
            stream: side.stream.as_ref().map(|stream| match stream {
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
                .and_then(|stack| Place::own(&places.of(&process.stack(stack)))),
            excerpt: Place::own(&stack)
                .map_or(Vec::new(), |place| places.excerpt(&place, REACH)),
            tensor: named(&side.tensor),
            buffer_made: buffer_made.and_then(|place| Made::new(place, 0, places)),
            stream_made,
            stream_variable: None,
            stack,
        }
    }

    pub fn is_collective(&self) -> bool {
        self.operator.as_ref().is_some_and(|name| name.contains("c10d"))
            || self.name.as_ref().is_some_and(|name| name.starts_with("nccl"))
    }

    /// As "`side`" or "stream 1".
    pub fn stream_name(&self) -> Option<String> {
        self.stream_variable
            .as_ref()
            .map(|name| format!("`{name}`"))
            .or(self.stream.clone())
    }

    /// One line of the user's can reach several races in a library, so the library's line counts too.
    pub fn identity(&self) -> impl Eq + std::hash::Hash + Clone + use<> {
        let innermost =
            self.stack.iter().find(|place| place.file.ends_with(".py")).cloned();
        (self.place.clone(), innermost, self.stream.is_some())
    }
}
