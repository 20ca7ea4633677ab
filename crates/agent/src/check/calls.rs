//! The driver's calls that order work or touch memory, with their arguments. Handles are plain numbers.

use super::memory::Kind;
use inflight_races::Region;
use std::ffi::c_void;

pub enum Call {
    /// Each source with its target. One that makes the host wait has no stream.
    Copy {
        ends: Vec<[End; 2]>,
        stream: Option<usize>,
        order: CopyOrder,
    },
    Memset {
        region: Region,
        stream: Option<usize>,
    },
    Launch(Launch),
    HostFunction {
        stream: usize,
    },
    Order(Order),
    Memory(Memory),
    Graph(Graph),
    UnloadModule,
    /// It ends a context, or may.
    EndContext,
    /// It is followed no further.
    Ignored,
    /// It may order work or touch memory, in a way that is not followed.
    Unmodelled,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CopyOrder {
    /// Whether the host waits depends on its memory.
    Usual,
    Batch,
    /// It takes turns with all the work of these two contexts, and of the current one.
    BetweenContexts([usize; 2]),
}

pub struct End {
    pub region: Region,
    pub known: Known,
}

/// What the call itself says of the memory at one end of a copy.
#[derive(Clone, Copy, PartialEq)]
pub enum Known {
    OnDevice,
    /// If it is the host's, the call has read it by the time that it returns.
    ReadInCall,
    Nothing,
}

pub struct Launch {
    pub function: usize,
    pub stream: usize,
    /// Of its grid and of a block.
    pub shape: [u32; 6],
    pub shared_bytes: u32,
    pub values: Values,
    pub attributes: Attributes,
}

impl Launch {
    pub fn threads(&self) -> usize {
        self.shape.into_iter().fold(1, |all, size| all.saturating_mul(size as usize))
    }
}

#[derive(Clone, Copy, Default)]
pub struct Attributes {
    /// Whether it may begin before the last kernel of its stream has ended, or lets another.
    pub is_early: bool,
    /// The events that it records when it has begun, and when it says so itself.
    pub events: [Option<usize>; 2],
}

/// A launch's arguments: a pointer to each, or all in one buffer of so many bytes, as cuBLAS passes them.
pub enum Values {
    Each(*const *mut c_void),
    Packed(*const u8, usize),
    None,
}

#[derive(Clone, Copy)]
pub enum Order {
    CreateStream {
        stream: Out,
        is_blocking: bool,
    },
    DestroyStream {
        stream: usize,
    },
    /// An external one, in a capture, happens at each launch of the graph.
    Record {
        event: usize,
        stream: usize,
        is_external: bool,
    },
    Wait {
        stream: usize,
        event: usize,
        is_external: bool,
    },
    RecordContext {
        context: usize,
        event: usize,
    },
    WaitInContext {
        context: usize,
        event: usize,
    },
    WriteValue {
        stream: usize,
        address: usize,
    },
    WaitForValue {
        stream: usize,
        address: usize,
    },
    DestroyEvent {
        event: usize,
    },
    /// One that other processes can record and wait for.
    ShareEvent {
        event: Out,
    },
    AwaitStream {
        stream: usize,
        is_query: bool,
    },
    AwaitEvent {
        event: usize,
        is_query: bool,
    },
    TimeEvents([usize; 2]),
    /// 0 is the current one.
    AwaitContext {
        context: usize,
    },
}

#[derive(Clone, Copy)]
pub enum Memory {
    Allocate {
        kind: Kind,
        start: Out,
        bytes: usize,
    },
    AllocateRows {
        start: Out,
        pitch: Out,
        rows: usize,
    },
    AllocateOnStream {
        start: Out,
        bytes: usize,
        stream: usize,
    },
    Map {
        start: usize,
        bytes: usize,
        handle: u64,
    },
    /// The handle's 64 bytes are there once the call has succeeded.
    Export {
        start: usize,
        handle: *const [u8; 64],
    },
    Import {
        start: Out,
        name: u64,
    },
    Close {
        start: usize,
    },
    Register {
        start: usize,
        bytes: usize,
        is_writable: bool,
    },
    Free {
        start: usize,
    },
    FreeOnStream {
        start: usize,
        stream: usize,
    },
    Unmap {
        start: usize,
        bytes: usize,
    },
}

#[derive(Clone, Copy)]
pub enum Graph {
    Create {
        graph: Out,
    },
    /// With the graph that it adds to, if any.
    BeginCapture {
        stream: usize,
        onto: Option<usize>,
    },
    EndCapture {
        stream: usize,
        graph: Out,
    },
    Clone {
        clone: Out,
        graph: usize,
    },
    Instantiate {
        executable: Out,
        graph: usize,
    },
    Update {
        executable: usize,
        graph: usize,
    },
    Launch {
        executable: usize,
        stream: usize,
    },
    AddNode {
        graph: usize,
    },
    /// The call does not say which graph the node is in.
    EditNode,
    Destroy {
        graph: usize,
    },
    EditExecutable {
        executable: usize,
    },
    DestroyExecutable {
        executable: usize,
    },
}

/// Where a call leaves a handle, an address or a size.
#[derive(Clone, Copy)]
pub struct Out(*const usize);

impl Out {
    /// # Safety
    /// It must be null, or an argument of the call in progress that points to a word.
    pub unsafe fn new<T>(place: *mut T) -> Self {
        Self(place.cast())
    }

    /// For when the call has succeeded.
    pub fn get(self) -> usize {
        // SAFETY: the promise made to `new`. A `Call` is dropped when its call returns.
        if self.0.is_null() { 0 } else { unsafe { self.0.read_unaligned() } }
    }
}
