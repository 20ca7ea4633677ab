//! Host memory of either kind, as the plain slices that lessons take.

use crate::gpu::{Gpu, Result};
use cudarc::driver::{CudaEvent, PinnedHostSlice, sys};
use inflight_report::recording::Role;
use std::ops::{Deref, DerefMut, Index, IndexMut};

#[derive(Clone, Copy, PartialEq)]
pub enum Memory {
    Pageable,
    Pinned,
}

impl Memory {
    pub const BOTH: [Self; 2] = [Self::Pageable, Self::Pinned];

    pub fn name(self) -> &'static str {
        ["pageable", "pinned"][self as usize]
    }

    pub fn label(self) -> &'static str {
        ["Pageable", "Pinned"][self as usize]
    }

    /// The colour of a copy to or from it.
    pub fn role(self) -> Role {
        [Role::Pageable, Role::Pinned][self as usize]
    }
}

/// Pageable or pinned memory. Either derefs to a plain slice, so cudarc makes the same
/// driver call for both and adds no wait of its own.
pub struct HostBuffer {
    start: *mut f32,
    len: usize,
    owner: Owner,
}

enum Owner {
    Pageable { _memory: Vec<f32> },
    Pinned(PinnedHostSlice<f32>),
}

// SAFETY: `start` points into memory that `owner` alone owns, as in a `Vec`.
unsafe impl Send for HostBuffer {}
// SAFETY: as above, and `&HostBuffer` only reads.
unsafe impl Sync for HostBuffer {}

impl Deref for HostBuffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        // SAFETY: `owner` keeps `len` initialised elements alive at `start`.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

impl DerefMut for HostBuffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        // SAFETY: as in `deref`, and `&mut self` excludes other references.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }
}

impl Drop for HostBuffer {
    fn drop(&mut self) {
        // An early return on an error can leave a copy in flight.
        if let Owner::Pinned(memory) = &self.owner {
            memory.context().record_err(memory.context().synchronize());
        }
    }
}

/// The same data in each kind of memory.
pub struct BothKinds([HostBuffer; 2]);

impl Index<Memory> for BothKinds {
    type Output = [f32];

    fn index(&self, memory: Memory) -> &[f32] {
        &self.0[memory as usize]
    }
}

impl IndexMut<Memory> for BothKinds {
    fn index_mut(&mut self, memory: Memory) -> &mut [f32] {
        &mut self.0[memory as usize]
    }
}

impl Gpu {
    /// A copy of `data` in that kind of memory.
    pub fn host_buffer(&self, memory: Memory, data: &[f32]) -> Result<HostBuffer> {
        if memory == Memory::Pinned {
            return self.pinned(data);
        }
        let mut copy = data.to_vec();
        let (start, len) = (copy.as_mut_ptr(), copy.len());
        Ok(HostBuffer { start, len, owner: Owner::Pageable { _memory: copy } })
    }

    pub fn both_kinds(&self, data: &[f32]) -> Result<BothKinds> {
        Ok(BothKinds([self.host_buffer(Memory::Pageable, data)?, self.pinned(data)?]))
    }

    pub fn pinned(&self, data: &[f32]) -> Result<HostBuffer> {
        self.pinned_pieces(&[data])
    }

    pub fn pinned_zeros(&self, len: usize) -> Result<HostBuffer> {
        self.pinned(&vec![0.0; len])
    }

    /// One pinned allocation that holds `pieces` end to end.
    pub fn pinned_pieces(&self, pieces: &[impl AsRef<[f32]>]) -> Result<HostBuffer> {
        let pieces: Vec<&[f32]> = pieces.iter().map(AsRef::as_ref).collect();
        let len: usize = pieces.iter().map(|piece| piece.len()).sum();
        // SAFETY: every element is written below, before anything can read it.
        let mut pinned =
            unsafe { self.context.alloc_pinned_with_flags(len.max(1), 0) }?;
        let start: *mut f32 = pinned.as_mut_ptr()?;
        let mut next = start;
        for piece in pieces {
            // SAFETY: the new allocation overlaps nothing, and the pieces add up to `len`.
            unsafe {
                next.copy_from_nonoverlapping(piece.as_ptr(), piece.len());
                next = next.add(piece.len());
            }
        }
        Ok(HostBuffer { start, len, owner: Owner::Pinned(pinned) })
    }

    /// Some systems cannot pin memory where it lies.
    pub fn can_register(&self) -> Result<bool> {
        let mut page = vec![1u8; 4096];
        let start = page.as_mut_ptr().cast();
        // SAFETY: the memory is unregistered before it is freed, and nothing uses it.
        unsafe {
            match sys::cuMemHostRegister_v2(start, page.len(), 0) {
                sys::CUresult::CUDA_ERROR_NOT_SUPPORTED => return Ok(false),
                other => other.result()?,
            }
            sys::cuMemHostUnregister(start).result()?;
        }
        Ok(true)
    }

    /// `pinned` cut into buffers of `len`, each with an event to record behind its copies.
    pub fn slots<'a>(
        &self,
        pinned: &'a mut [f32],
        len: usize,
    ) -> Result<Vec<(&'a mut [f32], CudaEvent)>> {
        let slot = |room| Ok((room, self.context.new_event(None)?));
        pinned.chunks_mut(len).map(slot).collect()
    }
}
