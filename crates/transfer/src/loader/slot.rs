//! The buffers of one batch.

use super::device_buffer::DeviceBuffer;
use super::uploads::Uploads;
use crate::capture::{Relaxed, require_not_capturing};
use crate::context::{settle, settle_stream};
use crate::order::{Direction, sleep_on};
use crate::stores::zero;
use crate::{Error, PinnedBuffer};
use cudarc::driver::sys::CUevent_flags::CU_EVENT_BLOCKING_SYNC;
use cudarc::driver::{CudaEvent, CudaStream};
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
    /// These fire once the GPU has finished with the pinned buffers, and with the others. Each is
    /// recorded again for every batch.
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
                    self.used.iter().try_for_each(sleep_on)?;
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
            if let Err(error) = record(&mut self.sent, &uploads.stream) {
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
    pub fn upload(&mut self, stream: &CudaStream) -> Result<(), Error> {
        self.wait(true)?;
        let _relaxed = Relaxed::enter()?;
        require_not_capturing(stream)?;
        self.unmarked = true;
        for ((host, device), &bytes) in self.buffers.iter_mut().zip(&self.lens) {
            let device = device.as_ref().ok_or(Error::ForeignTensor)?;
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
        record(&mut self.sent, stream)?;
        self.unmarked = false;
        Ok(())
    }

    /// Orders `stream` after everything that has used this batch. Call `end_use` afterwards.
    pub fn begin_use(&mut self, stream: &CudaStream) -> Result<(), Error> {
        if self.unmarked && !settle(stream.context()) {
            return Err(Error::Unordered);
        }
        self.make_follow(stream)?;
        self.unmarked = true;
        Ok(())
    }

    pub fn end_use(&mut self, stream: &CudaStream) -> Result<(), Error> {
        record(&mut self.used, stream)?;
        self.unmarked = false;
        Ok(())
    }

    /// Orders `stream` after the upload, and after each use that has been marked.
    fn make_follow(&self, stream: &CudaStream) -> Result<(), Error> {
        Ok(self
            .used
            .iter()
            .chain(&self.sent)
            .try_for_each(|event| stream.wait(event))?)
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

fn record(event: &mut Option<CudaEvent>, stream: &CudaStream) -> Result<(), Error> {
    require_not_capturing(stream)?;
    match event {
        Some(event) => event.record(stream)?,
        // Workers may wait for many steps, so they sleep on it.
        None => *event = Some(stream.record_event(Some(CU_EVENT_BLOCKING_SYNC))?),
    }
    Ok(())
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
