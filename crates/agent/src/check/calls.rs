//! The driver's calls that order work or touch memory, with their arguments. Handles are plain numbers.

use super::memory::Kind;
use inflight_races::Region;
use std::ffi::{c_char, c_void};

pub enum Call {
    /// Each source with its target. One that makes the host wait has no stream.
    Copy {
        ends: Vec<[End; 2]>,
        stream: Option<usize>,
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
    LoadModule {
        image: *const c_char,
    },
    UnloadModule,
    /// It may order work or touch memory, in a way that is not followed.
    Unmodelled,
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
    pub threads: usize,
    pub values: Values,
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
    AwaitStream {
        stream: usize,
    },
    AwaitEvents([usize; 2]),
    /// 0 is the current one.
    AwaitContext {
        context: usize,
    },
}

#[derive(Clone, Copy)]
pub enum Memory {
    Allocate { kind: Kind, start: Out, bytes: usize },
    AllocateRows { start: Out, pitch: Out, rows: usize },
    AllocateOnStream { start: Out, bytes: usize, stream: usize },
    Map { start: usize, bytes: usize },
    Register { start: usize, bytes: usize, is_writable: bool },
    Free { start: usize },
    FreeOnStream { start: usize, stream: usize },
    Unmap { start: usize, bytes: usize },
}

#[derive(Clone, Copy)]
pub enum Graph {
    BeginCapture {
        stream: usize,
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
