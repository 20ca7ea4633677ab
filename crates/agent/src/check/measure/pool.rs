//! One context's memory for records. It has a pinned twin, which holds each record's plan before
//! its launch, and its copy afterwards. Nothing here is queued on a stream of the program's.

use super::record::{Layout, Reading};
use crate::check::driver;
use std::ops::Range;

/// As in `kernels/patches.cu`.
const CHUNK_BYTES: usize = 2 << 20;
const CHUNKS: usize = 16;
/// A cache line, so that no two records share one. A chunk's first is the way to its twin.
const ALIGNMENT: usize = 128;

#[derive(Clone, Copy)]
struct Chunk {
    used: usize,
    records: usize,
}

const EMPTY: Chunk = Chunk { used: ALIGNMENT, records: 0 };

pub struct Pool {
    device: usize,
    twin: usize,
    stream: usize,
    chunks: [Chunk; CHUNKS],
}

/// Its memory is its own until it is given back.
pub struct Record {
    offset: usize,
    layout: Layout,
}

impl Pool {
    /// For when the GPU is idle, since it waits for its own work.
    pub fn new() -> Option<Self> {
        let bytes = CHUNKS * CHUNK_BYTES;
        let device =
            driver::allocate(bytes + CHUNK_BYTES)?.next_multiple_of(CHUNK_BYTES);
        let (twin, stream) = (driver::allocate_pinned(bytes)?, driver::new_stream()?);
        // SAFETY: both are new, and as large as that. The word is not changed while it is uploaded.
        let is_ready = unsafe {
            *(twin as *mut usize) = twin.wrapping_sub(device);
            driver::clear(device, bytes, stream)
                && (0..CHUNKS).all(|at| {
                    driver::upload(device + at * CHUNK_BYTES, twin, 8, stream)
                })
        };
        (is_ready && driver::synchronize(stream)).then_some(Self {
            device,
            twin,
            stream,
            chunks: [EMPTY; _],
        })
    }

    fn free_bytes(&self) -> usize {
        self.chunks.iter().map(|chunk| CHUNK_BYTES - chunk.used).sum()
    }

    /// Whether a record would be coarse, or might not fit.
    pub fn is_crowded(&self) -> bool {
        self.free_bytes() < CHUNKS * CHUNK_BYTES / 4
    }

    /// The fuller the pool is, the coarser its granules are.
    pub fn reserve(
        &mut self,
        spans: Vec<Range<usize>>,
        has_spare: bool,
    ) -> Option<Record> {
        let layout = Layout::new(spans, has_spare, self.free_bytes() / (CHUNKS + 2));
        let bytes = (8 * layout.words()).next_multiple_of(ALIGNMENT);
        let at =
            self.chunks.iter().position(|chunk| chunk.used + bytes <= CHUNK_BYTES)?;
        let Chunk { used, records } = self.chunks[at];
        self.chunks[at] = Chunk { used: used + bytes, records: records + 1 };
        let offset = at * CHUNK_BYTES + used;
        // SAFETY: those words are inside the twin, and are no other record's.
        layout.write(unsafe {
            std::slice::from_raw_parts_mut(
                (self.twin + offset) as *mut u64,
                layout.words(),
            )
        });
        Some(Record { offset, layout })
    }

    pub fn address(&self, record: &Record) -> usize {
        self.device + record.offset
    }

    /// Begins to bring the record back, and to clear it for the next.
    ///
    /// # Safety
    /// Its launch must have ended.
    pub unsafe fn fetch(&self, record: &Record) -> bool {
        let (start, bytes) = (self.address(record), 8 * record.layout.words());
        // SAFETY: the caller's promise. Nothing else uses it until it is given back.
        unsafe {
            driver::download(self.twin + record.offset, start, bytes, self.stream)
                && driver::clear(start, bytes, self.stream)
        }
    }

    /// Whether all fetches have ended. `None` if the context has failed.
    pub fn has_fetched(&self, may_wait: bool) -> Option<bool> {
        if may_wait {
            driver::synchronize(self.stream).then_some(true)
        } else {
            driver::query_stream(self.stream)
        }
    }

    /// # Safety
    /// Its fetch must have ended.
    pub unsafe fn read(&self, Record { offset, layout }: &Record) -> Reading {
        // SAFETY: the caller's promise. Those words are inside the twin.
        layout.read(unsafe {
            std::slice::from_raw_parts(
                (self.twin + offset) as *const u64,
                layout.words(),
            )
        })
    }

    /// It must be clear: fetched, or never given to a launch.
    pub fn give_back(&mut self, record: Record) {
        let chunk = &mut self.chunks[record.offset / CHUNK_BYTES];
        *chunk = if chunk.records == 1 {
            EMPTY
        } else {
            Chunk { records: chunk.records - 1, ..*chunk }
        };
    }
}
