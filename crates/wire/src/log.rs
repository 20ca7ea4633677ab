//! What the agent leaves for `inflight check`: one file for each process.
//!
//! The agent maps the file into memory, so whatever it has written outlasts a crash or a kill. An
//! entry is a count, a length, and that many bytes of NUL-separated fields, padded to 8 bytes.
//! The length is written last.

use crate::fields::{Frame, Reader, Writer, numbered};
use crate::framework::Loaded;

pub const EXTENSION: &str = "log";
pub const FILE_BYTES: usize = 8 << 20;
pub const HEADER_BYTES: usize = 16;

numbered! {
    /// What the agent counts. All but the first four are things that it could not follow.
    Tally {
        Copies,
        Kernels,
        GraphLaunches,
        CapturedKernels,
        UnwatchedCopies,
        KernelsOnHostMemory,
        ManagedAllocations,
        UnreadKernels,
        UnreadOperators,
        LateOperators,
        UnseenWaits,
        UnreadGraphs,
        CapturedHostFunctions,
        UndecidedPairs,
        UnsampledPairs,
        ForgottenAccesses,
        UnlistedRaces,
    }
}

numbered! {
    Action {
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
}

/// Streams other than the default are numbered from 1, in the order of their first use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StreamName {
    Default,
    PerThread(u64),
    Created(u64),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Side {
    pub action: Action,
    pub writes: bool,
    /// The kernel's or the call's.
    pub name: String,
    /// PyTorch's, or empty.
    pub operator: String,
    /// Whether it writes a tensor that its operator has only just allocated.
    pub is_new_tensor: bool,
    /// `None` is the CPU.
    pub stream: Option<StreamName>,
    /// Innermost first.
    pub stack: Vec<Frame>,
    /// Whether its thread has no Python frames, so that those of the main thread's last call stand in.
    pub is_other_thread: bool,
    /// Where it was captured, if it is part of a graph.
    pub captured: Option<Vec<Frame>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Race {
    pub sides: [Side; 2],
    pub address: u64,
    /// 0 if neither side's size is known.
    pub bytes: u64,
    pub waited_too_early: bool,
    /// The place in this log of a race that stands for this one, unless it is suppressed.
    pub superseded_by: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    /// The process is not checked, or no longer is, and why.
    Failure(String),
    Tally(Tally),
    /// A driver call that orders or moves data in a way that is not modelled.
    Unmodelled(String),
    Race(Box<Race>),
    Loaded(Loaded),
}

impl Writer {
    fn side(&mut self, side: &Side) {
        self.put(side.action as usize)
            .put(side.writes)
            .put(&side.name)
            .put(&side.operator);
        self.put(side.is_new_tensor);
        match side.stream {
            None => self.put('c'),
            Some(StreamName::Default) => self.put('d'),
            Some(StreamName::PerThread(number)) => self.put('t').put(number),
            Some(StreamName::Created(number)) => self.put('s').put(number),
        };
        self.stack(&side.stack);
        self.put(side.is_other_thread).put(side.captured.is_some());
        side.captured.iter().for_each(|frames| _ = self.stack(frames));
    }
}

impl Reader<'_> {
    fn side(&mut self) -> Option<Side> {
        Some(Side {
            action: self.one_of(Action::ALL)?,
            writes: self.take()?,
            name: self.take()?,
            operator: self.take()?,
            is_new_tensor: self.take()?,
            stream: match self.take()? {
                'c' => None,
                'd' => Some(StreamName::Default),
                't' => Some(StreamName::PerThread(self.take()?)),
                _ => Some(StreamName::Created(self.take()?)),
            },
            stack: self.stack()?,
            is_other_thread: self.take()?,
            captured: if self.take()? { Some(self.stack()?) } else { None },
        })
    }
}

impl Record {
    pub fn encode(&self) -> String {
        let mut writer = Writer::default();
        match self {
            Self::Failure(why) => writer.put('f').put(why),
            Self::Tally(tally) => writer.put('t').put(*tally as usize),
            Self::Loaded(loaded) => writer.put('l').loaded(*loaded),
            Self::Unmodelled(call) => writer.put('u').put(call),
            Self::Race(race) => {
                writer.put('r');
                race.sides.iter().for_each(|side| writer.side(side));
                writer.put(race.address).put(race.bytes).put(race.waited_too_early);
                writer
                    .put(race.superseded_by.map_or(String::new(), |at| at.to_string()))
            }
        };
        writer.0
    }

    fn decode(fields: &str) -> Option<Self> {
        let mut reader = Reader(fields.split('\0'));
        Some(match reader.take()? {
            'f' => Self::Failure(reader.take()?),
            't' => Self::Tally(reader.one_of(Tally::ALL)?),
            'l' => Self::Loaded(reader.loaded()?),
            'u' => Self::Unmodelled(reader.take()?),
            _ => Self::Race(Box::new(Race {
                sides: [reader.side()?, reader.side()?],
                address: reader.take()?,
                bytes: reader.take()?,
                waited_too_early: reader.take()?,
                superseded_by: reader.take(),
            })),
        })
    }
}

/// The next entry and its count, or `None` at the end.
pub fn read_entry(
    file: &mut impl std::io::Read,
) -> std::io::Result<Option<(Record, u64)>> {
    let mut header = [[0; 8]; 2];
    file.read_exact(header.as_flattened_mut())?;
    let [count, length] = header.map(u64::from_ne_bytes);
    if length == 0 {
        return Ok(None);
    }
    let mut fields = vec![0; (length as usize).min(FILE_BYTES).next_multiple_of(8)];
    file.read_exact(&mut fields)?;
    let record = Record::decode(&String::from_utf8_lossy(&fields));
    Ok(Some((record.ok_or(std::io::ErrorKind::InvalidData)?, count)))
}
