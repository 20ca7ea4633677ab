//! The buffers of one batch.

use super::device_buffer::DeviceBuffer;
use super::uploads::Uploads;
use crate::capture::{Relaxed, require_not_capturing};
use crate::context::settle;
use crate::order::{Direction, mark, sleep_on};
use crate::{Error, PinnedBuffer};
use cudarc::driver::{CudaEvent, CudaStream};
use std::mem;
use std::ptr::NonNull;
use std::sync::Arc;

#[derive(Default)]
pub struct Slot {
    /// A pair for each tensor, in the order in which they are asked for.
    buffers: Vec<(PinnedBuffer<u8>, DeviceBuffer)>,
    /// The bytes of each that the present batch has.
    lens: Vec<usize>,
    /// These fire once the GPU has finished with the pinned buffers, and with the others.
    sent: Option<CudaEvent>,
    used: Option<CudaEvent>,
    /// Work may have been queued that no event covers.
    unmarked: bool,
}

impl Slot {
    /// Waits until the pinned buffers may be written, and forgets the last batch.
    pub fn begin(&mut self) -> Result<(), Error> {
        self.lens.clear();
        self.wait(false)
    }

    fn wait(&mut self, for_kernels: bool) -> Result<(), Error> {
        let mut events =
            self.sent.iter().chain(self.used.iter().filter(|_| for_kernels));
        let waited = events.try_for_each(sleep_on);
        if waited.is_err() || self.unmarked {
            if self.buffers.first().is_some_and(|(host, _)| !settle(host.context())) {
                // The GPU may still be using them.
                mem::forget(mem::take(&mut self.buffers));
            }
            (self.sent, self.used, self.unmarked) = (None, None, false);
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
            Some(room) if zeroed => room.fill(0),
            Some(_) => {}
            None => {
                require_not_capturing(&uploads.home)?;
                let grows = index < self.buffers.len();
                let room =
                    if grows { bytes.saturating_add(bytes / 2) } else { bytes.max(1) };
                if grows {
                    self.used.iter().try_for_each(sleep_on)?;
                    // First, to keep within the bound. Later tensors' buffers move up.
                    self.buffers.remove(index);
                }
                let host = PinnedBuffer::zeroed(uploads.home.context(), room)?;
                self.buffers.insert(index, (host, DeviceBuffer::new(uploads, room)?));
            }
        }
        self.lens.push(bytes);
        Ok((index, self.buffers[index].0.start()))
    }

    /// Nothing may touch the pinned buffers again until `begin` has returned.
    pub fn upload(&mut self, stream: &CudaStream) -> Result<(), Error> {
        self.wait(true)?;
        let _relaxed = Relaxed::enter()?;
        require_not_capturing(stream)?;
        (self.used, self.unmarked) = (None, true);
        for ((host, device), &bytes) in self.buffers.iter_mut().zip(&self.lens) {
            device.make_follow(stream)?;
            // SAFETY: both have room for `bytes`. `wait` comes before either is written or
            // freed, and leaks them unless the copy has ended.
            unsafe {
                Direction::Up.queue(
                    stream,
                    host.start().as_ptr(),
                    device.address,
                    bytes,
                )
            }?;
            device.note_use(stream)?;
        }
        (self.sent, self.unmarked) = (Some(mark(stream)?), false);
        Ok(())
    }

    /// Orders `stream` after everything that has used this batch. Call `end_use` afterwards.
    pub fn begin_use(&mut self, stream: &CudaStream) -> Result<(), Error> {
        if self.unmarked && !settle(stream.context()) {
            return Err(Error::Unordered);
        }
        self.used.iter().chain(&self.sent).try_for_each(|event| stream.wait(event))?;
        self.unmarked = true;
        Ok(())
    }

    pub fn end_use(&mut self, stream: &CudaStream) -> Result<(), Error> {
        (self.used, self.unmarked) = (Some(mark(stream)?), false);
        Ok(())
    }

    /// Orders `stream` after the upload, and after each use that has been marked.
    pub fn make_follow(&self, stream: &CudaStream) -> Result<(), Error> {
        Ok(self
            .used
            .iter()
            .chain(&self.sent)
            .try_for_each(|event| stream.wait(event))?)
    }

    pub fn device(&self, index: usize) -> &DeviceBuffer {
        &self.buffers[index].1
    }

    pub fn device_mut(&mut self, index: usize) -> &mut DeviceBuffer {
        &mut self.buffers[index].1
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if !self.buffers.is_empty() {
            let _relaxed = Relaxed::enter();
            let _ = self.wait(true);
            self.buffers.clear();
        }
    }
}
