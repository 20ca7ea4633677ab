//! The buffers at each end of a stager's copy.

use super::Stager;
use super::segments::Segments;
use crate::Error;
use crate::capture::require_not_capturing;
use crate::context::require_context;
use crate::order::{Direction, follow_users, unrecorded};
use bytemuck::Pod;
use cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut, DeviceSlice, SyncOnDrop};

/// One side of a copy: its buffers, and their lengths in elements.
pub struct Side {
    pub segments: Segments,
    lens: Vec<usize>,
}

/// Whether buffers correspond one to one, or only their totals must agree.
#[derive(Clone, Copy, PartialEq)]
pub enum Pairing {
    Each,
    Packed,
}

impl Side {
    fn of<T>(buffers: impl Iterator<Item = (u64, usize)>) -> Self {
        let mut lens = Vec::with_capacity(buffers.size_hint().0);
        let in_bytes = buffers.inspect(|(_, len)| lens.push(*len));
        let segments =
            in_bytes.map(|(address, len)| (address, len * size_of::<T>())).collect();
        Self { segments, lens }
    }

    pub fn reading<T: Pod>(sources: &[impl AsRef<[T]>]) -> Self {
        let slices = sources.iter().map(AsRef::as_ref);
        Self::of::<T>(
            slices
                .map(|slice| (slice.as_ptr().expose_provenance() as u64, slice.len())),
        )
    }

    pub fn writing<T: Pod>(destinations: &mut [impl AsMut<[T]>]) -> Self {
        let slices = destinations.iter_mut().map(AsMut::as_mut);
        Self::of::<T>(
            slices.map(|slice| {
                (slice.as_mut_ptr().expose_provenance() as u64, slice.len())
            }),
        )
    }

    /// Called on the host's side.
    pub fn require_match(&self, device: &Side, pairing: Pairing) -> Result<(), Error> {
        let (host, device) = (&self.lens, &device.lens);
        let equal = |host, device| {
            if host == device {
                Ok(())
            } else {
                Err(Error::LengthMismatch { host, device })
            }
        };
        let total = |lens: &[usize]| {
            lens.iter().fold(0usize, |total, len| total.saturating_add(*len))
        };
        match pairing {
            Pairing::Packed => equal(total(host), total(device)),
            Pairing::Each if host.len() != device.len() => {
                Err(Error::CountMismatch { host: host.len(), device: device.len() })
            }
            Pairing::Each => host
                .iter()
                .zip(device)
                .try_for_each(|(host, device)| equal(*host, *device)),
        }
    }
}

/// The device's side, once the stream has been put after its buffers' earlier work.
pub struct Ends<'a> {
    pub side: Side,
    /// Dropping these tells cudarc's tracking that the stream is using the buffers.
    tracking: Vec<SyncOnDrop<'a>>,
}

impl<'a> Ends<'a> {
    pub fn writing<T>(
        stager: &Stager,
        stream: &'a CudaStream,
        devices: &'a mut [impl DevicePtrMut<T>],
    ) -> Result<Self, Error> {
        order_after_users(stager, stream, devices, Direction::Up)?;
        let mut tracking = Vec::with_capacity(devices.len());
        let side = Side::of::<T>(devices.iter_mut().map(|device| {
            let (len, (address, write)) = (device.len(), device.device_ptr_mut(stream));
            tracking.push(write);
            (address, len)
        }));
        Self { side, tracking }.checked(stream)
    }

    pub fn reading<T>(
        stager: &Stager,
        stream: &'a CudaStream,
        devices: &'a [impl DevicePtr<T>],
    ) -> Result<Self, Error> {
        order_after_users(stager, stream, devices, Direction::Down)?;
        let mut tracking = Vec::new();
        let side = Side::of::<T>(devices.iter().map(|device| {
            let (address, read) = device.device_ptr(stream);
            tracking.extend(unrecorded(read));
            (address, device.len())
        }));
        Self { side, tracking }.checked(stream)
    }

    /// Reports a failure of the waits that cudarc's tracking has just queued.
    fn checked(self, stream: &CudaStream) -> Result<Self, Error> {
        stream.context().bind_to_thread()?;
        Ok(self)
    }

    /// The copy has ended, so there is nothing to record, which would be a call for each buffer.
    pub fn finish(self) {
        self.tracking.into_iter().filter_map(unrecorded).for_each(drop);
    }
}

fn order_after_users<T>(
    stager: &Stager,
    stream: &CudaStream,
    devices: &[impl DeviceSlice<T>],
    direction: Direction,
) -> Result<(), Error> {
    require_context(&stager.context, stream.context())?;
    require_not_capturing(stream)?;
    let mut follows_everything = false;
    for neighbours in devices.chunk_by(|a, b| a.stream() == b.stream()) {
        let home = neighbours[0].stream();
        require_context(stream.context(), home.context())?;
        follows_everything =
            follows_everything || follow_users(stream, home, direction)?;
    }
    Ok(())
}
