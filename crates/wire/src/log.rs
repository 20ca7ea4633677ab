//! What the agent leaves for `inflight check`: one file for each process.
//!
//! The agent maps the file into memory, so whatever it has written outlasts a crash or a kill. An
//! entry is a count, a length, and that many bytes of NUL-separated fields, padded to 8 bytes.
//! The length is written last. A record names an earlier one by its place among those of its kind.

use crate::fields::{Field, Frame, Reader, Writer, numbered, record, records};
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
        UnwatchedPageable,
        ManagedAllocations,
        UnreadKernels,
        UnreadOperators,
        IndirectKernels,
        EarlyLaunches,
        UnseenWaits,
        UnreadGraphs,
        CapturedHostFunctions,
        InferredPairs,
        MeetingPairs,
        ForkedReaders,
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
        Wait,
    }
}

numbered! {
    /// Why a race is only possible.
    Doubt {
        NoSanitizer,
        Unfinished,
        Unmeasured,
        TensorMap,
        TooFine,
        SharedPart,
        NoMessage,
    }
}

numbered! {
    /// What became of a race's bytes while its first side was held back.
    Effect {
        Held,
        Same,
        Stale,
        Changed,
    }
}

numbered! {
    /// What is counted of one place's copies.
    CopyCount {
        Made,
        /// Uploads of bytes that it had not uploaded before.
        NewBytes,
        /// Downloads that something then read.
        Read,
        /// Uploads that bring back a download.
        Returned,
    }
}

records! {
    /// Streams other than the default are numbered from 1, in the order of their first use.
    StreamName {
        Default,
        PerThread(number: u64),
        Created(number: u64),
    }
}

record! {
    Side {
        action: Action,
        writes: bool,
        /// The kernel's or the call's.
        name: String,
        /// PyTorch's, or empty.
        operator: String,
        /// As "float32[8, 1024]", or empty.
        tensor: String,
        /// `None` is the CPU.
        stream: Option<StreamName>,
        /// The stack that made its stream, and how many the same lines had made before.
        stream_made: Option<(usize, usize)>,
        buffer_made: Option<usize>,
        stack: usize,
        /// Whether its thread has no Python frames, so that those of the main thread's last call stand in.
        is_other_thread: bool,
        /// Where it was captured, if it is part of a graph.
        captured: Option<usize>,
        /// The same in another run of the program.
        site: u64,
    }
}

record! {
    /// How to make a race happen in another run.
    Aim {
        /// That of its first side.
        site: u64,
        /// From the queueing of one side to the other's.
        gap_ns: u64,
        /// The first side's buffer, and where in it the sides collide.
        buffer_bytes: usize,
        offset: usize,
        bytes: usize,
        /// Whether a kernel was first launched between them. Loading one waits for the GPU.
        has_load_between: bool,
    }
}

record! {
    Race {
        first: Side,
        second: Side,
        address: usize,
        bytes: usize,
        aim: Aim,
        doubt: Option<Doubt>,
        waited_too_early: bool,
        /// Whether the first's stream was given nothing more before the second.
        is_last_of_stream: bool,
        /// Whether PyTorch's allocator gave the first's memory to another tensor, and `record_stream` would stop that.
        is_reuse: bool,
        /// A race that stands for this one, unless it is suppressed.
        superseded_by: Option<usize>,
        /// A race whose second side, by waiting for this one's first stream, would remove this one too.
        follows: Option<usize>,
        /// The test or the cell that was running, or empty.
        test: String,
        /// For `inflight waits`: the `Wait`s that order it. It is a race only if there are none.
        ordered_by: Vec<usize>,
    }
}

records! {
    Record {
        /// The process is not checked, or no longer is, and why.
        Failure(why: String),
        Tally(tally: Tally),
        /// A driver call that orders or moves data in a way that is not modelled.
        Unmodelled(call: String),
        Loaded(loaded: Loaded),
        /// The file that the process runs.
        Program(path: String),
        Frame(frame: Frame),
        /// Innermost first.
        Stack(frames: Vec<usize>),
        /// A possible one has the count 0 once it has been decided.
        Race(race: Box<Race>),
        /// Of the accesses in the file of `crate::shared`.
        Shared(side: Box<Side>),
        /// At the site of an `Aim`.
        Provoked(site: u64, effect: Effect),
        Wait(side: Box<Side>),
        /// With the size of the first.
        Copies(side: Box<Side>, bytes: usize, count: CopyCount),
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
