//! One large copy between two slices of the host's, shared among a thread pool.

use super::WORTH_SHARING;
use super::sync::WINDOW;
use super::thread_pool::ThreadPool;
use crate::Error;
use crate::stores::{Stores, copy_runs};
use std::ptr::with_exposed_provenance_mut;

const PIECE: usize = 256 << 10;
/// Fewer than a stager's, since the user's loop runs meanwhile.
const MOST_THREADS: usize = 12;

/// Its threads start at the first copy that is large enough to need them.
#[derive(Default)]
pub struct Copier(Option<ThreadPool>);

impl Copier {
    /// Writes past the caches, since a copy engine is the next to read `to`.
    pub fn copy(&mut self, from: &[u8], to: &mut [u8]) -> Result<(), Error> {
        assert_eq!(from.len(), to.len());
        if from.len() < WORTH_SHARING {
            to.copy_from_slice(from);
            return Ok(());
        }
        let workers = match &mut self.0 {
            Some(workers) => workers,
            none => none.insert(ThreadPool::new(crate::cores().min(MOST_THREADS) - 1)?),
        };
        let (to, pieces) =
            (to.as_mut_ptr().expose_provenance(), from.len().div_ceil(PIECE));
        let copy_piece = |piece: usize| {
            let (start, end) = (piece * PIECE, from.len().min((piece + 1) * PIECE));
            let run = (
                from[start..end].as_ptr(),
                with_exposed_provenance_mut(to + start),
                end - start,
            );
            // SAFETY: the run is within both slices, each piece goes to one thread, and all
            // have ended when `run` returns.
            unsafe { copy_runs([run].into_iter(), Stores::Streaming) };
        };
        workers.run(&copy_piece, |scheduler| {
            loop {
                match scheduler.finished()? {
                    finished if finished == pieces => return Ok(()),
                    finished => scheduler.allow(pieces.min(finished + WINDOW)),
                }
                scheduler.help();
            }
        })
    }
}
