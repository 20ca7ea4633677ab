//! A transfer that cannot have the ring: one piece at a time, through ordinary memory.

use super::plan::LARGEST_ELEMENT;
use super::ring::{Job, Piece};
use super::segments::Segments;
use crate::Error;
use crate::capture::require_not_capturing;
use crate::context::settle_stream;
use crate::order::Direction;
use crate::stores::{Aligned, Stores};

/// # Safety
/// `device` must stay valid, and ours alone if it is written, until this returns.
pub unsafe fn transfer(
    Job { stream, direction, element, work, .. }: Job,
    device: &Segments,
) -> Result<(), Error> {
    let piece = LARGEST_ELEMENT / element * element;
    let mut room = Aligned::zeros(piece.min(device.bytes()));
    let staged = room.as_mut_ptr().cast::<u8>();
    for start in (0..device.bytes()).step_by(piece) {
        let bytes = start..device.bytes().min(start + piece);
        let work =
            || work(Piece { bytes: bytes.clone(), staged, stores: Stores::Cached });
        if direction == Direction::Up && !work() {
            break;
        }
        require_not_capturing(stream)?;
        // SAFETY: each run is within the room, which is waited for or leaked before its next use.
        let queued = device.runs(bytes.clone()).try_for_each(|(address, run)| unsafe {
            direction.queue(stream, staged.add(run.start - start), address, run.len())
        });
        if let Err(error) = queued.and_then(|()| Ok(stream.synchronize()?)) {
            if !settle_stream(stream) {
                std::mem::forget(room);
            }
            return Err(error);
        }
        if direction == Direction::Down && !work() {
            break;
        }
    }
    Ok(())
}
