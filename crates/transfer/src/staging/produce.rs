//! Uploads whose bytes the caller's own code makes, a piece at a time, on the stager's threads.

use super::plan::LARGEST_ELEMENT;
use super::ring::Purpose;
use super::ring::{Job, Piece};
use super::ring_lock::IS_PRODUCING;
use super::{Ordered, Stager};
use crate::Error;
use crate::block::bytes_of;
use crate::capture::Relaxed;
use crate::order::Direction;
use crate::stores::{Aligned, Stores, copy_runs};
use bytemuck::Pod;
use cudarc::driver::{CudaStream, DevicePtrMut};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::slice;
use std::sync::{Mutex, PoisonError};

thread_local! {
    /// Room for one piece, which stays in its core's cache.
    static SCRATCH: Cell<Vec<Aligned>> = const { Cell::new(Vec::new()) };
}

impl Stager {
    /// Fills `device` with what `produce` writes, without the whole ever existing on the host.
    ///
    /// `produce(start, piece)` must write the elements from `start` on. It is called on
    /// several threads at once, in no fixed order, and once for each element. A piece has up
    /// to 256 KiB, and holds zeros until you write to it. Use it to convert, to gather, or to
    /// read a file. It may use this stager too, but such a copy goes no faster than a plain one.
    ///
    /// The first error ends the upload, and so does a panic, as [`Error::Panicked`]. Either
    /// comes back when nothing is in flight, with `device` partly written.
    ///
    /// ```no_run
    /// # let stream = cudarc::driver::CudaContext::new(0)?.default_stream();
    /// # let stager = inflight_transfer::Stager::new(stream.context())?;
    /// let precise = vec![0.5f64; 1 << 24];
    /// let mut device = stream.alloc_zeros::<f32>(precise.len())?;
    /// stager.upload_with(&stream, &mut device, |start, piece| {
    ///     piece.iter_mut().zip(&precise[start..]).for_each(|(to, from)| *to = *from as f32);
    ///     Ok::<_, inflight_transfer::Error>(())
    /// })?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn upload_with<T: Pod, E: From<Error> + Send>(
        &self,
        stream: &CudaStream,
        device: &mut impl DevicePtrMut<T>,
        produce: impl Fn(usize, &mut [T]) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        self.upload_each_with(stream, slice::from_mut(device), |_, start, piece| {
            produce(start, piece)
        })
    }

    /// As [`upload_with`](Self::upload_with), for several buffers. `produce(index, start,
    /// piece)` writes elements of `devices[index]`, and no piece spans two of them.
    ///
    /// ```no_run
    /// # let stream = cudarc::driver::CudaContext::new(0)?.default_stream();
    /// # let stager = inflight_transfer::Stager::new(stream.context())?;
    /// let mut layers = [stream.alloc_zeros::<u32>(1 << 24)?, stream.alloc_zeros(4096)?];
    /// stager.upload_each_with(&stream, &mut layers, |layer, _, piece| {
    ///     piece.fill(layer as u32);
    ///     Ok::<_, inflight_transfer::Error>(())
    /// })?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn upload_each_with<T: Pod, E: From<Error> + Send>(
        &self,
        stream: &CudaStream,
        devices: &mut [impl DevicePtrMut<T>],
        produce: impl Fn(usize, usize, &mut [T]) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let element = bytes_of::<T>(1)?;
        if element > LARGEST_ELEMENT {
            return Err(Error::TooLarge.into());
        }
        let _relaxed = Relaxed::enter().map_err(Error::from)?;
        let ends = Ordered::after_users(self, stream, devices, Direction::Up)?
            .writing(devices)?;
        let (device, failure) = (&ends.side.segments, Mutex::new(None));
        let fill = |piece: &Piece, room: *mut u8| {
            // SAFETY: `room` is this thread's alone, and as long as the piece. A piece holds
            // whole elements, and starts where one is aligned. Zeros are a valid `T`.
            let mut room = unsafe {
                room.write_bytes(0, piece.bytes.len());
                slice::from_raw_parts_mut(room.cast::<T>(), piece.bytes.len() / element)
            };
            device.parts(piece.bytes.clone()).try_for_each(|(index, within)| {
                let part =
                    room.split_off_mut(..within.len() / element).unwrap_or_default();
                produce(index, within.start / element, part)
            })
        };
        let make = |piece: Piece| {
            let was_producing = IS_PRODUCING.replace(true);
            let outcome = catch_unwind(AssertUnwindSafe(|| match piece.stores {
                Stores::Cached | Stores::Demoted => fill(&piece, piece.staged),
                Stores::Streaming => through_scratch(&piece, |room| fill(&piece, room)),
            }));
            IS_PRODUCING.set(was_producing);
            let outcome =
                outcome.unwrap_or_else(|panic| Err(Error::panicked(&*panic).into()));
            let keep = |error| {
                _ = failure
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .get_or_insert(error)
            };
            outcome.map_err(keep).is_ok()
        };
        let job = Job {
            stream,
            direction: Direction::Up,
            bytes: device.bytes(),
            element: element.max(1),
            purpose: Purpose::Produce,
            work: &make,
        };
        // SAFETY: the device buffers are borrowed mutably until this returns.
        unsafe { self.through_ring(job, || Ok(device)) }?;
        failure.into_inner().unwrap_or_else(PoisonError::into_inner).map_or(Ok(()), Err)
    }
}

/// The caller's code cannot be made to use streaming stores, so it writes within the cache,
/// and its result is streamed into the ring from there.
fn through_scratch<E>(
    piece: &Piece,
    fill: impl FnOnce(*mut u8) -> Result<(), E>,
) -> Result<(), E> {
    let (mut scratch, bytes) = (SCRATCH.take(), piece.bytes.len());
    if size_of_val(&scratch[..]) < bytes {
        scratch = Aligned::zeros(bytes);
    }
    let room = scratch.as_mut_ptr().cast::<u8>();
    let outcome = fill(room);
    // SAFETY: both are as long as the piece, and this thread's alone.
    unsafe {
        copy_runs(
            [(room.cast_const(), piece.staged, bytes)].into_iter(),
            Stores::Streaming,
        )
    };
    SCRATCH.set(scratch);
    outcome
}
