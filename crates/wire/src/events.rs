//! What the agent leaves for `inflight diagnose`: a file of events for each process. Each is its
//! length and its fields. Times are nanoseconds on CUPTI's clock.

use crate::fields::{Field, Frame, Reader, Writer, numbered};
use crate::framework::Loaded;
use std::io::{self, Read};

/// It holds the seconds to skip and the seconds to record, and makes the agent trace and not check.
pub const WINDOW_VARIABLE: &str = "INFLIGHT_AGENT_WINDOW";
pub const EXTENSION: &str = "events";
/// The agent makes a file with this ending if a recording ends while its process runs on.
pub const CLOSED: &str = "closed";
/// Or with this one, if it has failed.
pub const FAILED: &str = "failed";
pub const MOST_EVENTS: u64 = 2_000_000;
/// In nanoseconds. A launch that comes sooner after the last stack needs none.
pub const BETWEEN_LINES: u64 = 200_000;
/// The annotation around a run of Python's garbage collector, as `torch.profiler` names it.
pub const COLLECTOR: &str = "Python GC";
/// The file begins with two words: how many bytes of events follow, and whether work has been queued.
pub const HEADER_BYTES: usize = 16;

numbered! {
    WorkKind {
        Kernel,
        Memset,
        PageableUpload,
        PinnedUpload,
        PageableDownload,
        PinnedDownload,
        OtherCopy,
    }
}

numbered! {
    HostKind {
        Call,
        Operator,
        /// PyTorch's `record_function`.
        Annotation,
        Nvtx,
    }
}

/// A stretch of a thread's time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Host {
    pub kind: HostKind,
    pub name: u32,
    pub start: u64,
    pub end: u64,
    pub thread: u32,
    /// That of the work that it queued.
    pub correlation: u32,
    /// 0 if none was taken.
    pub stack: u64,
    /// For a copy's call, the CPU time of its thread since that thread's last copy.
    pub busy: u64,
    /// For a launch, the address of the PyTorch module that makes it, or 0.
    pub module: u64,
    /// For an upload's call, a number that is the same for one source, or 0.
    pub source: u64,
}

impl Host {
    pub fn new(kind: HostKind, start: u64) -> Self {
        Self {
            kind,
            name: 0,
            start,
            end: start,
            thread: 0,
            correlation: 0,
            stack: 0,
            busy: 0,
            module: 0,
            source: 0,
        }
    }
}

/// Where a thread was, in native code. The time is on Linux's monotonic clock.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub time: u64,
    pub thread: u32,
    /// `rip`, `rsp` and `rbp`.
    pub registers: [u64; 3],
    /// The words at the top of its stack that point to code or up the stack, each after its place from `rsp`.
    pub words: Vec<(usize, u64)>,
}

/// A file that is loaded, with what was added to its addresses, and where it now starts and ends.
#[derive(Clone, Debug, PartialEq)]
pub struct Module {
    pub file: String,
    pub bias: u64,
    pub range: std::ops::Range<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Work {
    pub kind: WorkKind,
    /// A kernel's.
    pub name: u32,
    pub start: u64,
    pub end: u64,
    pub device: u32,
    pub stream: u32,
    pub correlation: u32,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Host(Host),
    Work(Work),
    /// They are numbered in the order in which they come.
    Name(String),
    Stack(u64, Vec<Frame>),
    Gpu(u32, String),
    Sample(Sample),
    Module(Module),
    Sampling {
        has_python: bool,
        is_native_on: bool,
    },
    /// A thread's number, and its `pthread_t`.
    Thread(u32, u64),
    /// One moment on CUPTI's clock, and on Linux's monotonic one.
    Clocks([u64; 2]),
    /// Whether all of this source was as it had been before.
    Compared(u64, bool),
    Loaded(Loaded),
    /// CUPTI had no room for so many records.
    Dropped(u64),
    /// The recording has ended at `MOST_EVENTS`.
    Full,
    Failure(String),
}

impl Event {
    pub fn append_to(&self, bytes: &mut Vec<u8>) {
        let mut writer = Writer::default();
        let out = &mut writer;
        match self {
            Self::Host(host) => {
                out.put('h')
                    .put(host.kind as usize)
                    .put(host.name)
                    .put(host.start)
                    .put(host.end);
                out.put(host.thread)
                    .put(host.correlation)
                    .put(host.stack)
                    .put(host.busy)
                    .put(host.module)
                    .put(host.source)
            }
            Self::Work(work) => {
                out.put('w')
                    .put(work.kind as usize)
                    .put(work.name)
                    .put(work.start)
                    .put(work.end);
                out.put(work.device)
                    .put(work.stream)
                    .put(work.correlation)
                    .put(work.bytes)
            }
            Self::Name(name) => out.put('n').put(name),
            Self::Stack(id, frames) => out.put('s').put(id).add(frames),
            Self::Gpu(device, name) => out.put('g').put(device).put(name),
            Self::Sample(one) => {
                let [rip, rsp, rbp] = one.registers;
                out.put('p')
                    .put(one.time)
                    .put(one.thread)
                    .put(rip)
                    .put(rsp)
                    .put(rbp)
                    .add(&one.words)
            }
            Self::Module(Module { file, bias, range }) => {
                out.put('l').put(file).put(bias).put(range.start).put(range.end)
            }
            Self::Sampling { has_python, is_native_on } => {
                out.put('o').put(has_python).put(is_native_on)
            }
            Self::Thread(number, id) => out.put('t').put(number).put(id),
            Self::Clocks([cupti, monotonic]) => out.put('c').put(cupti).put(monotonic),
            Self::Compared(source, is_same) => out.put('m').put(source).put(is_same),
            Self::Loaded(loaded) => out.put('k').add(loaded),
            Self::Dropped(count) => out.put('d').put(count),
            Self::Full => out.put('u'),
            Self::Failure(why) => out.put('f').put(why),
        };
        bytes.extend((writer.0.len() as u32).to_ne_bytes());
        bytes.extend(writer.0.bytes());
    }

    /// `None` at the end, which a kill may have put within an event.
    pub fn read(file: &mut impl Read) -> io::Result<Option<Self>> {
        let (mut length, mut fields) = ([0; 4], Vec::new());
        let read = file.read_exact(&mut length).and_then(|()| {
            fields.resize(u32::from_ne_bytes(length) as usize, 0);
            file.read_exact(&mut fields)
        });
        if read
            .as_ref()
            .is_err_and(|error| error.kind() == io::ErrorKind::UnexpectedEof)
        {
            return Ok(None);
        }
        read?;
        let event =
            Self::decode(&mut Reader(String::from_utf8_lossy(&fields).split('\0')));
        Ok(Some(event.ok_or(io::ErrorKind::InvalidData)?))
    }

    fn decode(reader: &mut Reader) -> Option<Self> {
        Some(match reader.take()? {
            'h' => Self::Host(Host {
                kind: reader.one_of(HostKind::ALL)?,
                name: reader.take()?,
                start: reader.take()?,
                end: reader.take()?,
                thread: reader.take()?,
                correlation: reader.take()?,
                stack: reader.take()?,
                busy: reader.take()?,
                module: reader.take()?,
                source: reader.take()?,
            }),
            'w' => Self::Work(Work {
                kind: reader.one_of(WorkKind::ALL)?,
                name: reader.take()?,
                start: reader.take()?,
                end: reader.take()?,
                device: reader.take()?,
                stream: reader.take()?,
                correlation: reader.take()?,
                bytes: reader.take()?,
            }),
            'n' => Self::Name(reader.take()?),
            's' => Self::Stack(reader.take()?, Field::read(reader)?),
            'g' => Self::Gpu(reader.take()?, reader.take()?),
            'p' => Self::Sample(Sample {
                time: reader.take()?,
                thread: reader.take()?,
                registers: [reader.take()?, reader.take()?, reader.take()?],
                words: Field::read(reader)?,
            }),
            'l' => Self::Module(Module {
                file: reader.take()?,
                bias: reader.take()?,
                range: reader.take()?..reader.take()?,
            }),
            'o' => Self::Sampling {
                has_python: reader.take()?,
                is_native_on: reader.take()?,
            },
            't' => Self::Thread(reader.take()?, reader.take()?),
            'c' => Self::Clocks([reader.take()?, reader.take()?]),
            'm' => Self::Compared(reader.take()?, reader.take()?),
            'k' => Self::Loaded(Field::read(reader)?),
            'd' => Self::Dropped(reader.take()?),
            'u' => Self::Full,
            _ => Self::Failure(reader.take()?),
        })
    }
}
