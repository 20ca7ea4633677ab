//! An event that is recorded again for every batch, and that workers wait for.

use super::spinner::Spinner;
use crate::Error;
use crate::capture::{Relaxed, require_not_capturing};
use crate::order::has_fired;
use cudarc::driver::sys::CUevent_flags::CU_EVENT_BLOCKING_SYNC;
use cudarc::driver::{CudaEvent, CudaStream, result};

#[derive(Default)]
pub struct SlotEvent {
    event: Option<CudaEvent>,
    /// Recorded, and not yet seen to have fired. Asking again would contend for the driver's lock.
    is_pending: bool,
}

impl SlotEvent {
    pub fn record(&mut self, stream: &CudaStream) -> Result<(), Error> {
        require_not_capturing(stream)?;
        self.is_pending = true;
        match &self.event {
            Some(event) => event.record(stream)?,
            // Workers may wait for many steps, so they sleep on it.
            None => {
                self.event = Some(stream.record_event(Some(CU_EVENT_BLOCKING_SYNC))?)
            }
        }
        Ok(())
    }

    /// Puts `stream` after it.
    pub fn make_follow(&self, stream: &CudaStream) -> Result<(), Error> {
        Ok(self.event.iter().try_for_each(|event| stream.wait(event))?)
    }

    pub fn wait(&mut self, spinner: &Spinner) -> Result<(), Error> {
        let Some(event) = self.event.as_ref().filter(|_| self.is_pending) else {
            return Ok(());
        };
        // Unlike a query, a wait has the driver give back the device memory that it had kept for reuse.
        let query = || has_fired(event).map(|fired| fired.then_some(())).transpose();
        spinner.spin(query).unwrap_or_else(|| {
            let _relaxed = Relaxed::enter()?;
            // SAFETY: the event is alive, and the query bound its context.
            unsafe { result::event::synchronize(event.cu_event()) }
        })?;
        self.is_pending = false;
        Ok(())
    }
}
