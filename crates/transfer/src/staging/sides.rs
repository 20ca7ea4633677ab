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

    /// Called on the host's side. Gives the device's, if the two match.
    pub fn paired_with<'a>(
        &self,
        device: &'a Ends,
        pairing: Pairing,
    ) -> Result<&'a Segments, Error> {
        self.require_match(&device.side, pairing).map(|()| &device.side.segments)
    }

    fn require_match(&self, device: &Side, pairing: Pairing) -> Result<(), Error> {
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

/// The device's side of a copy.
pub struct Ends<'a> {
    pub side: Side,
    /// What buffers that are not cudarc's own want kept until the copy has ended.
    _guards: Vec<SyncOnDrop<'a>>,
}

/// A stream that has been put after its buffers' earlier work, as far as tracking does not do that.
pub struct Ordered<'a> {
    stager: &'a Stager,
    stream: &'a CudaStream,
    follows_everything: bool,
}

impl<'a> Ordered<'a> {
    pub fn after_users<T>(
        stager: &'a Stager,
        stream: &'a CudaStream,
        devices: &[impl DeviceSlice<T>],
        direction: Direction,
    ) -> Result<Self, Error> {
        require_context(&stager.context, stream.context())?;
        require_not_capturing(stream)?;
        let mut follows_everything = false;
        for neighbours in devices.chunk_by(|a, b| a.stream() == b.stream()) {
            let home = neighbours[0].stream();
            require_context(stream.context(), home.context())?;
            follows_everything =
                follows_everything || follow_users(stream, home, direction)?;
        }
        Ok(Self { stager, stream, follows_everything })
    }

    pub fn writing<T, D: DevicePtrMut<T>>(
        self,
        devices: &'a mut [D],
    ) -> Result<Ends<'a>, Error> {
        let untracked = self.stager.untracked.stream_for::<T, D>();
        let stream =
            untracked.filter(|_| self.follows_everything).unwrap_or(self.stream);
        self.ends::<T>(
            devices
                .iter_mut()
                .map(|device| (device.len(), device.device_ptr_mut(stream))),
        )
    }

    pub fn reading<T>(
        self,
        devices: &'a [impl DevicePtr<T>],
    ) -> Result<Ends<'a>, Error> {
        self.ends::<T>(
            devices.iter().map(|device| (device.len(), device.device_ptr(self.stream))),
        )
    }

    fn ends<T>(
        &self,
        buffers: impl Iterator<Item = (usize, (u64, SyncOnDrop<'a>))>,
    ) -> Result<Ends<'a>, Error> {
        let mut guards = Vec::new();
        let side = Side::of::<T>(buffers.map(|(len, (address, guard))| {
            guards.extend(unrecorded(guard));
            (address, len)
        }));
        // This reports a failure of the waits that cudarc's tracking has just queued.
        self.stream.context().bind_to_thread()?;
        Ok(Ends { side, _guards: guards })
    }
}
