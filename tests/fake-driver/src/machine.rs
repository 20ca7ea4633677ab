//! The pretend GPU: its memory, its streams, and the order in which it does their work.

use crate::kernels::Map;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Instant;

pub type Status = u32;
pub const INVALID_VALUE: Status = 1;
pub const OUT_OF_MEMORY: Status = 2;
pub const INVALID_CONTEXT: Status = 201;
pub const INVALID_HANDLE: Status = 400;
pub const NOT_READY: Status = 600;

/// The point in a stream after so many operations.
pub type Mark = (usize, u64);

#[derive(Clone)]
pub enum Work {
    Copy {
        to: usize,
        from: usize,
        bytes: usize,
    },
    /// A pageable upload, whose source was read during the call.
    Write {
        to: usize,
        data: Vec<u8>,
    },
    Set {
        to: usize,
        value: u8,
        bytes: usize,
    },
    Map {
        map: Map,
        to: usize,
        from: usize,
        count: usize,
    },
    /// The lab's kernel.
    Touch {
        table: usize,
        reads: usize,
        writes: usize,
        seed: usize,
    },
    Nothing,
    EmptyKernel,
    /// It changes no byte, but a patch sees it.
    Marks(crate::sanitizer::Touch),
    Stamp {
        event: usize,
    },
    Wait(Mark),
    Free(usize),
    HostFunction(extern "C" fn(usize), usize),
}

#[derive(Default)]
pub struct Stream {
    pub context: usize,
    pub legacy: bool,
    /// Whether it is ordered with the legacy stream.
    pub blocking: bool,
    queue: VecDeque<(u64, Work)>,
    done: u64,
}

#[derive(Default)]
pub struct Event {
    pub context: usize,
    pub timed: bool,
    pub flags: u32,
    pub submitted: Option<Instant>,
    pub mark: Option<Mark>,
    pub polls: u32,
    pub fired: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Memory {
    Device,
    Pinned,
    Registered,
}

struct Block {
    kind: Memory,
    bytes: usize,
    _storage: Storage,
}

/// Pinned memory is shared with a forked child, as the real driver's is.
enum Storage {
    Heap(#[expect(dead_code, reason = "it is only kept")] Vec<u8>),
    Shared(usize, usize),
}

unsafe extern "C" {
    fn mmap(
        at: usize,
        bytes: usize,
        protection: i32,
        flags: i32,
        file: i32,
        offset: usize,
    ) -> usize;
    fn munmap(start: usize, bytes: usize) -> i32;
}

impl Drop for Storage {
    fn drop(&mut self) {
        if let Self::Shared(start, bytes) = *self {
            // SAFETY: it was mapped with this size.
            unsafe { munmap(start, bytes) };
        }
    }
}

#[derive(Default)]
pub struct Machine {
    pub streams: HashMap<usize, Stream>,
    pub events: HashMap<usize, Event>,
    blocks: BTreeMap<usize, Block>,
    issued: u64,
    /// Double frees, and work on memory that was freed or never allocated.
    pub violations: u64,
    pub peak_pinned: usize,
}

impl Machine {
    pub fn used(&self, on_device: bool) -> usize {
        let blocks =
            self.blocks.values().filter(|b| (b.kind == Memory::Device) == on_device);
        blocks.map(|block| block.bytes).sum()
    }

    /// New memory is full of a pattern, so reading it unwritten shows. Pinned memory shares no page
    /// with the heap.
    pub fn allocate(&mut self, kind: Memory, bytes: usize) -> usize {
        const SHARED_AND_ANONYMOUS: i32 = 0x21;
        let (start, storage) = if kind == Memory::Pinned {
            // SAFETY: a new mapping disturbs nothing, and is as large as that.
            let start = unsafe {
                let start = mmap(0, bytes + 4096, 3, SHARED_AND_ANONYMOUS, -1, 0);
                assert!(start != usize::MAX);
                (start as *mut u8).write_bytes(0xCD, bytes);
                start
            };
            (start, Storage::Shared(start, bytes + 4096))
        } else {
            let mut storage = vec![0xCD; bytes + 512];
            (
                (storage.as_mut_ptr() as usize).next_multiple_of(256),
                Storage::Heap(storage),
            )
        };
        self.insert(start, Block { kind, bytes, _storage: storage });
        start
    }

    pub fn register(&mut self, start: usize, bytes: usize) -> Result<(), Status> {
        const ALREADY_REGISTERED: Status = 712;
        let before = self.blocks.range(..start + bytes).next_back();
        if before.is_some_and(|(other, block)| other + block.bytes > start) {
            return Err(ALREADY_REGISTERED);
        }
        self.insert(
            start,
            Block {
                kind: Memory::Registered,
                bytes,
                _storage: Storage::Heap(Vec::new()),
            },
        );
        Ok(())
    }

    fn insert(&mut self, start: usize, block: Block) {
        let pinned = block.kind != Memory::Device;
        self.blocks.insert(start, block);
        if pinned {
            self.peak_pinned = self.peak_pinned.max(self.used(false));
        }
    }

    /// Real frees often wait for the GPU, but nothing promises it, so this one does not.
    pub fn free(&mut self, kind: Memory, start: usize) -> Result<(), Status> {
        let Some(block) = self.blocks.get(&start).filter(|block| block.kind == kind)
        else {
            self.violations += 1;
            return Err(INVALID_VALUE);
        };
        let range = start..start + block.bytes;
        let queued = self.streams.values_mut().flat_map(|stream| &mut stream.queue);
        for (_, work) in queued {
            let touched = match *work {
                Work::Copy { to, from, .. } | Work::Map { to, from, .. } => [to, from],
                Work::Write { to, .. } | Work::Set { to, .. } => [to, to],
                _ => continue,
            };
            if touched.iter().any(|address| range.contains(address)) {
                self.violations += 1;
                *work = Work::Nothing;
            }
        }
        self.blocks.remove(&start);
        Ok(())
    }

    /// Whether the range lies within one block of device or pinned memory.
    pub fn knows(&self, start: usize, bytes: usize) -> bool {
        let block = self.blocks.range(..=start).next_back();
        block.is_some_and(|(first, block)| start + bytes <= first + block.bytes)
    }

    pub fn require(&mut self, start: usize, bytes: usize) -> Result<(), Status> {
        if bytes > 0 && !self.knows(start, bytes) {
            // A null address is refused, but was never anybody's memory.
            self.violations += u64::from(start != 0);
            return Err(INVALID_VALUE);
        }
        Ok(())
    }

    pub fn end_of(&self, stream: usize) -> Mark {
        let state = &self.streams[&stream];
        (stream, state.done + state.queue.len() as u64)
    }

    pub fn reached(&self, (stream, position): Mark) -> bool {
        self.streams[&stream].done >= position
    }

    pub fn enqueue(&mut self, stream: usize, work: Work) {
        let this = &self.streams[&stream];
        let ordered_with = |other: &Stream| {
            let related =
                (this.legacy && other.blocking) || (this.blocking && other.legacy);
            related && other.context == this.context && !other.queue.is_empty()
        };
        let others = self.streams.iter().filter(|(_, other)| ordered_with(other));
        let waits: Vec<Work> =
            others.map(|(&id, _)| Work::Wait(self.end_of(id))).collect();
        for work in waits.into_iter().chain([work]) {
            self.issued += 1;
            let queue = &mut self.streams.entry(stream).or_default().queue;
            queue.push_back((self.issued, work));
        }
    }

    /// A point that comes after everything now queued in the context, on a stream that has no handle.
    pub fn join_all(&mut self, context: usize) -> Mark {
        let joined = context + 1;
        self.streams.entry(joined).or_default().context = context;
        for stream in self.busy(context).into_iter().filter(|&stream| stream != joined)
        {
            self.enqueue(joined, Work::Wait(self.end_of(stream)));
        }
        self.end_of(joined)
    }

    /// Does the least work that reaches `mark`.
    pub fn run_to(&mut self, mark: Mark) {
        while !self.reached(mark) {
            let stream = self.streams.entry(mark.0).or_default();
            let Some((_, work)) = stream.queue.pop_front() else { return };
            self.perform(work);
            self.streams.entry(mark.0).or_default().done += 1;
        }
    }

    /// The stream used last comes first: the order least like the one in the source.
    fn busy(&self, context: usize) -> Vec<usize> {
        let mut busy: Vec<(u64, usize)> = (self.streams.iter())
            .filter(|(_, stream)| stream.context == context)
            .filter_map(|(&id, stream)| Some((stream.queue.back()?.0, id)))
            .collect();
        busy.sort();
        busy.into_iter().rev().map(|(_, stream)| stream).collect()
    }

    pub fn has_kernels(&self, context: usize) -> bool {
        let streams = self.streams.values().filter(|stream| stream.context == context);
        streams.flat_map(|stream| &stream.queue).any(|(_, work)| {
            use Work::*;
            matches!(work, Map { .. } | Touch { .. } | Marks(_) | EmptyKernel)
        })
    }

    pub fn run_all(&mut self, context: usize) {
        for stream in self.busy(context) {
            self.run_to(self.end_of(stream));
        }
    }

    fn touch(
        &mut self,
        table: usize,
        reads: usize,
        writes: usize,
        mut mix: u8,
    ) -> Result<(), Status> {
        self.require(table, (reads + writes) * 16)?;
        for entry in 0..reads + writes {
            // SAFETY: the table is inside a block.
            let [start, len] =
                unsafe { (table as *const [usize; 2]).add(entry).read() };
            self.require(start, len)?;
            for place in [0, len / 2, len - 1] {
                // SAFETY: so is the buffer.
                let byte = unsafe { &mut *((start + place) as *mut u8) };
                if entry < reads {
                    mix = mix.wrapping_mul(31).wrapping_add(*byte);
                } else {
                    *byte = mix;
                }
            }
        }
        Ok(())
    }

    fn perform(&mut self, work: Work) {
        match work {
            // SAFETY: each range was inside a block when its work was queued, and `free`
            // cancels the work that touches a block.
            Work::Copy { to, from, bytes } => unsafe {
                std::ptr::copy(from as *const u8, to as *mut u8, bytes);
            },
            // SAFETY: as above.
            Work::Write { to, data } => unsafe {
                std::ptr::copy(data.as_ptr(), to as *mut u8, data.len());
            },
            // SAFETY: as above.
            Work::Set { to, value, bytes } => unsafe {
                (to as *mut u8).write_bytes(value, bytes)
            },
            // SAFETY: as above.
            Work::Map { map, to, from, count } => unsafe { map.apply(to, from, count) },
            Work::Touch { table, reads, writes, seed } => {
                if self.touch(table, reads, writes, seed as u8).is_err() {
                    self.violations += 1;
                }
            }
            Work::Stamp { event } => {
                if let Some(event) = self.events.get_mut(&event) {
                    event.fired = Some(Instant::now());
                }
            }
            Work::Wait(mark) => self.run_to(mark),
            // `free` has counted the violation.
            Work::Free(start) => drop(self.free(Memory::Device, start)),
            // The driver has a thread for them.
            Work::HostFunction(function, data) => {
                std::thread::spawn(move || function(data)).join().unwrap()
            }
            Work::Nothing | Work::EmptyKernel | Work::Marks(_) => {}
        }
    }
}
