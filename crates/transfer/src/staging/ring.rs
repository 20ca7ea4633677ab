//! The pipeline: the thread pool copies pieces between ordinary memory and a pinned ring, while
//! the calling thread sends whole runs of pieces across the link, on one stream.

use super::copy::Stores;
use super::copy_kernel::{self, CopyKernel};
use super::plan::{Plan, RING_BYTES};
use super::segments::Segments;
use super::thread_pool::{Scheduler, ThreadPool};
use crate::Error;
use crate::block::Block;
use crate::capture::require_not_capturing;
use crate::order::Direction;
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

pub struct Ring {
    memory: Block,
    pool: ThreadPool,
    copy_kernel: Option<CopyKernel>,
    spare_events: Vec<CudaEvent>,
    threads: usize,
    cursor: usize,
}

impl Ring {
    pub fn new(context: &Arc<CudaContext>, workers: usize) -> Result<Self, Error> {
        let memory = Block::zeroed(context, RING_BYTES)?;
        Ok(Self {
            memory,
            pool: ThreadPool::new(workers)?,
            copy_kernel: CopyKernel::load(context),
            spare_events: Vec::new(),
            threads: workers + 1,
            cursor: 0,
        })
    }

    /// Stops the threads, but keeps the memory pinned for a GPU that may still use it.
    pub fn leak_memory(self) {
        std::mem::forget((self.memory, self.copy_kernel));
    }

    /// When this returns, no thread is in `work`. Copies may still be queued.
    ///
    /// # Safety
    /// `device` must be valid for the copy, and clear of conflicting accesses. Before the ring
    /// is used again or dropped, the caller must wait for `stream`, even after an error.
    pub unsafe fn transfer(
        &mut self,
        stream: &CudaStream,
        direction: Direction,
        device: &Segments,
        element: usize,
        work: &(dyn Fn(Piece) -> bool + Sync),
    ) -> Result<(), Error> {
        let plan = Plan::new(
            direction,
            device.bytes(),
            element,
            self.threads,
            &mut self.cursor,
        );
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
        let mut link = Link {
            stream,
            direction,
            device,
            plan,
            ring,
            copy_kernel: self.copy_kernel.as_ref(),
            failed,
            queued: 0,
            crossed: 0,
            marks: VecDeque::new(),
            spare_events: &mut self.spare_events,
        };
        self.pool.run(&do_piece, |scheduler| match direction {
            Direction::Up => link.lead_upload(scheduler),
            Direction::Down => link.lead_download(scheduler),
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
    copy_kernel: Option<&'a CopyKernel>,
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
            if filled >= limit.min(2 * self.queued).max(1) {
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
        let runs = || {
            self.device.runs(self.plan.bytes_of(self.queued..end)).map(
                |(address, run)| {
                    let place = self.plan.place(run.start);
                    (address, place..place + run.len())
                },
            )
        };
        let is_short =
            |(_, staged): &(u64, Range<usize>)| staged.len() < copy_kernel::SHORT;
        let copy_kernel = self
            .copy_kernel
            .filter(|_| runs().filter(is_short).nth(copy_kernel::ENOUGH - 1).is_some());
        // SAFETY: each run is within the ring, and no thread is allowed its slots until the
        // mark behind it has fired. `Ring::transfer`'s caller vouches for the rest.
        unsafe {
            for (address, staged) in
                runs().filter(|run| copy_kernel.is_none() || !is_short(run))
            {
                let host = with_exposed_provenance_mut(self.ring + staged.start);
                self.direction.queue(self.stream, host, address, staged.len())?;
            }
            if let Some(copy_kernel) = copy_kernel {
                copy_kernel.queue(
                    self.stream,
                    self.direction,
                    self.ring as u64,
                    runs().filter(is_short),
                )?;
            }
        }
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
