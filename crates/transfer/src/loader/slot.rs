//! The buffers of one batch.

use super::device_buffer::DeviceBuffer;
use super::slot_event::SlotEvent;
use super::small_batch::{self, SmallBatch};
use super::spinner::Spinner;
use super::uploads::Uploads;
use crate::capture::{Relaxed, require_not_capturing};
use crate::context::{settle, settle_stream};
use crate::order::Direction;
use crate::stores::zero;
use crate::{Error, PinnedBuffer};
use cudarc::driver::CudaStream;
use std::mem;
use std::ptr::NonNull;
use std::sync::Arc;

#[derive(Default)]
pub struct Slot {
    /// A pair for each tensor, in the order in which they are asked for. A device buffer that the
    /// user has taken is replaced by the next worker to need it.
    buffers: Vec<(PinnedBuffer<u8>, Option<DeviceBuffer>)>,
    /// The bytes of each that the present batch has.
    lens: Vec<usize>,
    /// A copy of the batch, if its upload is left to its first use.
    deferred: SmallBatch,
    /// These fire once the GPU has finished with the pinned buffers, and with the others.
    sent: SlotEvent,
    used: SlotEvent,
    /// Work may have been queued that no event covers.
    unmarked: bool,
}

impl Slot {
    /// Waits until the pinned buffers may be written, and forgets the last batch.
    pub fn begin(&mut self, spinner: &Spinner) -> Result<(), Error> {
        self.lens.clear();
        self.deferred.clear();
        self.wait(false, spinner)
    }

    fn wait(&mut self, for_kernels: bool, spinner: &Spinner) -> Result<(), Error> {
        let mut waited = self.sent.wait(spinner);
        if for_kernels && waited.is_ok() {
            waited = self.used.wait(spinner);
        }
        if waited.is_err() || self.unmarked {
            if self.buffers.first().is_some_and(|(host, _)| !settle(host.context())) {
                // The GPU may still be using them.
                mem::forget(mem::take(&mut self.buffers));
            }
            (self.sent, self.used, self.unmarked) = Default::default();
        }
        waited
    }

    pub fn pinned_bytes(&self) -> usize {
        self.buffers.iter().map(|(host, _)| host.len()).sum()
    }

    /// Room for one more tensor, and its place. No two calls since `begin` give the same room.
    pub fn add(
        &mut self,
        uploads: &Arc<Uploads>,
        bytes: usize,
        zeroed: bool,
    ) -> Result<(usize, NonNull<u8>), Error> {
        let (index, _relaxed) = (self.lens.len(), Relaxed::enter()?);
        match self.buffers.get_mut(index).and_then(|(host, _)| host.get_mut(..bytes)) {
            // SAFETY: the room is that long.
            Some(room) if zeroed => unsafe { zero(room.as_mut_ptr(), bytes) },
            Some(_) => {}
            None => {
                require_not_capturing(&uploads.stream)?;
                let grows = index < self.buffers.len();
                let room =
                    if grows { bytes.saturating_add(bytes / 2) } else { bytes.max(1) };
                if grows {
                    require_not_capturing(&uploads.home)?;
                    self.used.wait(&Spinner::default())?;
                    // First, to keep within the bound. Later tensors' buffers move up.
                    self.buffers.remove(index);
                }
                let host = PinnedBuffer::zeroed(uploads.home.context(), room)?;
                self.buffers.insert(index, (host, None));
            }
        }
        let (host, device) = &mut self.buffers[index];
        if device.is_none() {
            let new = DeviceBuffer::new(uploads, host.len())?;
            if let Err(error) = self.sent.record(&uploads.stream) {
                // No event covers its allocation, so freeing it could come first.
                if !settle_stream(&uploads.stream) {
                    mem::forget(new);
                }
                return Err(error);
            }
            *device = Some(new);
        }
        self.lens.push(bytes);
        Ok((index, host.start()))
    }

    /// Nothing may touch the pinned buffers again until `begin` has returned.
    pub fn upload(
        &mut self,
        stream: &CudaStream,
        spinner: &Spinner,
    ) -> Result<(), Error> {
        let bytes = self.lens.iter().sum();
        if let Some(mut room) = self.deferred.reserve(stream.context(), bytes)? {
            for ((host, _), &bytes) in self.buffers.iter().zip(&self.lens) {
                room[..bytes].copy_from_slice(&host[..bytes]);
                room = &mut room[bytes..];
            }
            // A user who takes large buffers could otherwise run ahead until the GPU was full of them.
            let is_large = self.pinned_bytes() > 2 * small_batch::MOST_BYTES;
            return if is_large { self.wait(true, spinner) } else { Ok(()) };
        }
        self.wait(true, spinner)?;
        let _relaxed = Relaxed::enter()?;
        require_not_capturing(stream)?;
        self.unmarked = true;
        self.queue_copies(stream)?;
        self.sent.record(stream)?;
        self.unmarked = false;
        Ok(())
    }

    /// From the deferred bytes if there are any, and otherwise from the pinned buffers.
    fn queue_copies(&mut self, stream: &CudaStream) -> Result<(), Error> {
        let mut offset = 0;
        for ((host, device), &bytes) in self.buffers.iter_mut().zip(&self.lens) {
            let device = device.as_ref().ok_or(Error::ForeignTensor)?;
            let source = match self.deferred.bytes() {
                Some(all) => all[offset..][..bytes].as_mut_ptr(),
                None => host.start().as_ptr(),
            };
            offset += bytes;
            device.make_follow(stream)?;
            // SAFETY: both have room for `bytes`, and the caller has waited for the device buffer's
            // last use, or put `stream` after it. Deferred bytes are read during the call. `wait` comes
            // before the rest is written or freed, and leaks it unless the copy has ended.
            unsafe { Direction::Up.queue(stream, source, device.address, bytes) }?;
            device.note_use(stream)?;
        }
        self.deferred.clear();
        Ok(())
    }

    /// Orders `stream` after everything that has used this batch. Call `end_use` afterwards.
    pub fn begin_use(&mut self, stream: &CudaStream) -> Result<(), Error> {
        if self.unmarked && !settle(stream.context()) {
            return Err(Error::Unordered);
        }
        self.make_follow(stream)?;
        self.unmarked = true;
        if self.deferred.bytes().is_some() {
            let _relaxed = Relaxed::enter()?;
            self.queue_copies(stream)?;
            if !(0..self.lens.len())
                .all(|index| self.device(index).is_ok_and(DeviceBuffer::is_tracked))
            {
                // Nothing else would tell `take_device` of the copies.
                self.used.record(stream)?;
            }
        }
        Ok(())
    }

    pub fn end_use(&mut self, stream: &CudaStream) -> Result<(), Error> {
        self.used.record(stream)?;
        self.unmarked = false;
        Ok(())
    }

    /// Orders `stream` after the upload, and after each use that has been marked.
    fn make_follow(&self, stream: &CudaStream) -> Result<(), Error> {
        self.used.make_follow(stream)?;
        self.sent.make_follow(stream)
    }

    pub fn device(&self, index: usize) -> Result<&DeviceBuffer, Error> {
        self.buffers[index].1.as_ref().ok_or(Error::ForeignTensor)
    }

    pub fn device_mut(&mut self, index: usize) -> Result<&mut DeviceBuffer, Error> {
        self.buffers[index].1.as_mut().ok_or(Error::ForeignTensor)
    }

    /// Gives up a device buffer, with `stream` ordered after its upload and every use.
    pub fn take_device(
        &mut self,
        index: usize,
        stream: &CudaStream,
    ) -> Result<DeviceBuffer, Error> {
        self.make_follow(stream)?;
        self.device(index)?.make_follow(stream)?;
        self.buffers[index].1.take().ok_or(Error::ForeignTensor)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if !self.buffers.is_empty() {
            let _relaxed = Relaxed::enter();
            let _ = self.wait(true, &Spinner::default());
            self.buffers.clear();
        }
    }
}
