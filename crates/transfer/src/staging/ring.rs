//! The pipeline: the thread pool copies pieces between ordinary memory and a pinned ring, while
//! the calling thread sends whole runs of pieces across the link, on one stream.

use super::copy_kernel::{self, CopyKernel, Launches};
use super::plan::{PINNED_BYTES, Plan, Writers};
use super::segments::Segments;
use super::thread_pool::{Scheduler, ThreadPool};
use crate::Error;
use crate::block::Block;
use crate::capture::require_not_capturing;
use crate::order::Direction;
use crate::stores::{Stores, can_demote};
use cudarc::driver::{CudaContext, CudaEvent, CudaStream};
use std::collections::VecDeque;
use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// One thread's share of the work. Until its call returns, nothing else uses its room.
pub struct Piece {
    /// Its place in the whole transfer.
    pub bytes: Range<usize>,
    /// Its room in the ring.
    pub staged: *mut u8,
    pub stores: Stores,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Copy,
    Produce,
}

/// What one transfer is to do.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub stream: &'a CudaStream,
    pub direction: Direction,
    pub bytes: usize,
    /// Pieces hold whole elements of this size.
    pub element: usize,
    pub purpose: Purpose,
    /// Fills or empties a piece. The transfer stops early if it returns false.
    pub work: &'a (dyn Fn(Piece) -> bool + Sync),
}

pub struct Ring {
    memory: Block,
    pool: ThreadPool,
    copy_kernel: Option<CopyKernel>,
    spare_events: Vec<CudaEvent>,
    writers: Writers,
    cursor: usize,
}

impl Ring {
    pub fn new(context: &Arc<CudaContext>, workers: usize) -> Result<Self, Error> {
        let memory = Block::zeroed(context, PINNED_BYTES)?;
        Ok(Self {
            memory,
            pool: ThreadPool::new(workers)?,
            copy_kernel: CopyKernel::load(context),
            spare_events: Vec::new(),
            writers: Writers { threads: workers + 1, can_demote: can_demote() },
            cursor: 0,
        })
    }

    /// Stops the threads, but keeps the memory pinned for a GPU that may still use it.
    pub fn leak_memory(self) {
        std::mem::forget((self.memory, self.copy_kernel));
    }

    /// When this returns, no thread is in the job's `work`. Copies may still be queued.
    ///
    /// # Safety
    /// What `locate` gives must have the job's length, be valid for the copy, and be clear of conflicting
    /// accesses. Before the ring is used again or dropped, the caller must wait for the stream, even after an error.
    pub unsafe fn transfer<'a>(
        &mut self,
        Job { stream, direction, bytes, element, purpose, work }: Job,
        locate: impl FnOnce() -> Result<&'a Segments, Error>,
    ) -> Result<(), Error> {
        let can_demote = self.writers.can_demote && purpose == Purpose::Copy;
        let writers = Writers { can_demote, ..self.writers };
        let plan = Plan::new(direction, bytes, element, writers, &mut self.cursor);
        let (ring, failed) =
            (self.memory.start.as_ptr().expose_provenance(), &AtomicBool::new(false));
        // Each piece goes to one thread, and is allowed only while no queued copy uses its slot.
        let do_piece = |piece: usize| {
            let (bytes, stores) = (plan.bytes_of(piece..piece + 1), plan.stores(piece));
            let staged = with_exposed_provenance_mut(ring + plan.place(bytes.start));
            if !failed.load(Relaxed) && !work(Piece { bytes, staged, stores }) {
                failed.store(true, Relaxed);
            }
        };
        self.pool.run(&do_piece, |scheduler| {
            if direction == Direction::Up {
                // Finding a thousand buffers' addresses takes long enough to fill the first pieces.
                scheduler.allow(plan.pieces().min(plan.slots));
            }
            let device = locate()?;
            let launches = self
                .copy_kernel
                .as_ref()
                .filter(|_| device.count >= copy_kernel::ENOUGH)
                .map(|kernel| Launches {
                    kernel,
                    stream,
                    direction,
                    ring,
                    listed: 0..0,
                });
            let is_launched =
                launches.is_some() && bytes / device.count < copy_kernel::SHORT;
            let mut link = Link {
                stream,
                direction,
                device,
                plan: if is_launched {
                    plan.for_the_copy_kernel(direction)
                } else {
                    plan
                },
                ring,
                launches,
                failed,
                queued: 0,
                crossed: 0,
                marks: VecDeque::new(),
                spare_events: &mut self.spare_events,
            };
            match direction {
                Direction::Up => link.lead_upload(scheduler),
                Direction::Down => link.lead_download(scheduler),
            }
        })
    }
}

/// The calling thread's view of the link. Its counts are in pieces.
struct Link<'a> {
    stream: &'a CudaStream,
    direction: Direction,
    device: &'a Segments,
    plan: Plan,
    ring: usize,
    launches: Option<Launches<'a>>,
    /// Set before a piece that could not be made counts as finished.
    failed: &'a AtomicBool,
    queued: usize,
    crossed: usize,
    /// Each event, with the count that has crossed once it fires.
    marks: VecDeque<(CudaEvent, usize)>,
    spare_events: &'a mut Vec<CudaEvent>,
}

impl Link<'_> {
    fn lead_upload(&mut self, scheduler: &mut Scheduler) -> Result<(), Error> {
        let (pieces, slots) = (self.plan.pieces(), self.plan.slots);
        // ANCHOR: upload
        while self.queued < pieces {
            // A slot may be refilled once its last contents have crossed.
            scheduler.allow(pieces.min(self.crossed()? + slots));
            let (filled, limit) =
                (scheduler.finished()?, self.plan.batch_end(self.queued));
            if self.failed.load(Relaxed) {
                break;
            }
            // Start with whatever is ready, and then at least double each copy.
            if filled >= limit.min(self.plan.growth * self.queued).max(1) {
                self.queue(filled.min(limit), pieces > slots)?;
            } else {
                scheduler.help();
            }
        }
        // ANCHOR_END: upload
        Ok(())
    }

    fn lead_download(&mut self, scheduler: &mut Scheduler) -> Result<(), Error> {
        let (pieces, slots) = (self.plan.pieces(), self.plan.slots);
        loop {
            let (emptied, end) =
                (scheduler.finished()?, self.plan.batch_end(self.queued));
            if emptied == pieces {
                return Ok(());
            }
            scheduler.allow(self.crossed()?);
            if self.queued < pieces && end <= emptied + slots {
                self.queue(end, true)?;
            } else {
                scheduler.help();
            }
        }
    }

    fn queue(&mut self, end: usize, marked: bool) -> Result<(), Error> {
        // The user's code may have run on this thread since the last copy. This binds the
        // context again, too.
        require_not_capturing(self.stream)?;
        let bytes = self.plan.bytes_of(self.queued..end);
        let (place, runs) =
            (self.plan.place(bytes.start), || self.device.runs(bytes.clone()));
        let is_short = |run: &Range<usize>| run.len() < copy_kernel::SHORT;
        let mut launches = self.launches.as_mut().filter(|_| {
            runs()
                .filter(|(_, run)| is_short(run))
                .nth(copy_kernel::ENOUGH - 1)
                .is_some()
        });
        for (address, run) in runs() {
            let staged = place + (run.start - bytes.start);
            // SAFETY: each run is within the ring, and no thread is allowed its slots until the
            // mark behind it has fired. `Ring::transfer`'s caller vouches for the rest.
            unsafe {
                match launches.as_mut().filter(|_| is_short(&run)) {
                    Some(launches) => {
                        launches.push(address, staged..staged + run.len())
                    }
                    None => {
                        let host = with_exposed_provenance_mut(self.ring + staged);
                        self.direction.queue(self.stream, host, address, run.len())
                    }
                }
            }?;
        }
        launches.map_or(Ok(()), Launches::launch)?;
        self.queued = end;
        if marked {
            let event = self
                .spare_events
                .pop()
                .map_or_else(|| self.stream.context().new_event(None), Ok)?;
            event.record(self.stream)?;
            self.marks.push_back((event, end));
        }
        Ok(())
    }

    fn crossed(&mut self) -> Result<usize, Error> {
        while let Some((event, count)) = self.marks.front() {
            if !event.try_is_complete()? {
                break;
            }
            self.crossed = *count;
            self.spare_events.extend(self.marks.pop_front().map(|(event, _)| event));
        }
        Ok(self.crossed)
    }
}
