//! A trace's call stacks, as a tree. A stack is known by its innermost node.

use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fmt;

const MOST_CALLERS: usize = 3;
const MOST_FRAMES: usize = 256;
/// With their frames, so many stay well within what the reader takes as one value.
const MOST_NODES: usize = 400_000;
const MOST_DISTINCT_FRAMES: usize = 30_000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Frame {
    pub file: String,
    pub line: Option<u32>,
    pub function: String,
    pub source: Option<String>,
    pub is_library: bool,
    /// `torch.profiler` gives the line at which a function starts, and not the one that runs.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_first_line: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stacks {
    frames: Vec<Frame>,
    /// Each one's frame, and the node that called it.
    nodes: Vec<(u32, Option<u32>)>,
    #[serde(skip)]
    frame_numbers: HashMap<Frame, u32>,
    #[serde(skip)]
    node_numbers: HashMap<(u32, Option<u32>), u32>,
}

impl fmt::Display for Frame {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { file, function, .. } = self;
        match self.line {
            Some(line) if self.is_first_line => {
                write!(out, "{function}(), which starts at line {line} of {file}")
            }
            Some(line) => write!(out, "{file}:{line} in {function}"),
            None if file.is_empty() => write!(out, "{function}"),
            None => write!(out, "{file} in {function}"),
        }
    }
}

impl Stacks {
    /// `None` once it is full.
    pub fn add(&mut self, caller: Option<u32>, frame: Frame) -> Option<u32> {
        let Self { frames, nodes, frame_numbers, node_numbers } = self;
        let is_full = nodes.len() >= MOST_NODES || frames.len() >= MOST_DISTINCT_FRAMES;
        if is_full {
            return node_numbers.get(&(*frame_numbers.get(&frame)?, caller)).copied();
        }
        let frame = *frame_numbers.entry(frame).or_insert_with_key(|frame| {
            frames.push(frame.clone());
            frames.len() as u32 - 1
        });
        Some(*node_numbers.entry((frame, caller)).or_insert_with(|| {
            nodes.push((frame, caller));
            nodes.len() as u32 - 1
        }))
    }

    pub fn all_frames(&self) -> &[Frame] {
        &self.frames
    }

    /// Innermost first.
    pub fn frames(&self, stack: u32) -> impl Iterator<Item = &Frame> + Clone {
        let node = |at: u32| self.nodes.get(at as usize);
        let nodes =
            std::iter::successors(node(stack), move |(_, caller)| node((*caller)?));
        nodes
            .take(MOST_FRAMES)
            .filter_map(|(frame, _)| self.frames.get(*frame as usize))
    }

    /// The user's innermost frame, or else the innermost.
    pub fn own(&self, stack: u32) -> Option<&Frame> {
        self.frames(stack).find(|frame| !frame.is_library).or(self.frames(stack).next())
    }

    /// As `own`, but a comprehension or a closure counts as part of the function around it.
    pub fn own_function(&self, stack: u32) -> Option<&Frame> {
        let is_named = |frame: &&Frame| {
            frame.function == "<module>" || !frame.function.ends_with(['>', '}'])
        };
        let mut users = self.frames(stack).filter(|frame| !frame.is_library);
        users.find(is_named).or(self.own(stack))
    }

    /// The library's frames within the user's, innermost first, but for those that only pass a call on.
    pub fn inside(&self, stack: u32) -> impl Iterator<Item = &Frame> {
        let has_own = self.own(stack).is_some_and(|own| !own.is_library);
        let inner =
            self.frames(stack).take_while(move |frame| has_own && frame.is_library);
        inner.filter(|frame| {
            frame.file.ends_with(".py") && !inflight_wire::passes_calls_on(&frame.file)
        })
    }

    /// The user's other frames, outwards.
    pub fn callers(&self, stack: u32) -> impl Iterator<Item = &Frame> {
        let own = self.own(stack).map(|own| (&own.file, own.line));
        let all = self
            .frames(stack)
            .filter(|frame| !frame.is_library && frame.line.is_some());
        all.skip_while(move |frame| Some((&frame.file, frame.line)) == own)
            .take(MOST_CALLERS)
    }

    /// As "train.py:12 in step (`loss.item()`), called from train.py:30 in main".
    pub fn line(&self, stack: u32) -> Option<String> {
        let own = self.own(stack)?;
        let mut line = own.to_string();
        line.extend(own.source.iter().map(|source| format!(" (`{source}`)")));
        line.extend(self.callers(stack).enumerate().map(|(at, caller)| {
            format!(", {}from {caller}", if at == 0 { "called " } else { "" })
        }));
        Some(line)
    }

    /// The reverse of `line`, for an event that has no stack.
    pub fn add_line(&mut self, line: &str) -> Option<u32> {
        let frame = |text: &str| {
            let (text, source) =
                text.split_once(" (`").map_or((text, None), |(text, source)| {
                    (text, source.strip_suffix("`)"))
                });
            let (place, function) = text.split_once(" in ").unwrap_or(("", text));
            let numbered = place
                .rsplit_once(':')
                .and_then(|(file, line)| Some((file, Some(line.parse().ok()?))));
            let (file, line) = numbered.unwrap_or((place, None));
            Frame {
                file: file.into(),
                line,
                function: function.into(),
                source: source.map(String::from),
                ..Frame::default()
            }
        };
        let (own, callers) = line
            .rsplit_once(", called from ")
            .map_or((line, None), |(own, callers)| (own, Some(callers)));
        let callers = callers.into_iter().flat_map(|callers| callers.rsplit(", from "));
        callers.chain([own]).fold(None, |caller, text| self.add(caller, frame(text)))
    }
}

#[test]
fn a_line_is_read_back_as_it_was_written() {
    for line in [
        "a b.py:12 in step (`f(x, y)  # in z`), called from m.py:3 in main, from m.py:9 in <module>",
        "prog in 0x12",
    ] {
        let mut stacks = Stacks::default();
        let stack = stacks.add_line(line).unwrap();
        assert_eq!(stacks.line(stack).unwrap(), line);
    }
}
