//! Reads C structs that the agent has no declarations for.

/// A struct, such as CUPTI's copy of a call's arguments. Nearly every field begins at a multiple of
/// 8 bytes, so they are read by that index.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct Fields(*const usize);

impl Fields {
    /// # Safety
    /// The fields that are then read must be there, and so must whatever is followed from them. The
    /// agent names only fields that the struct's header gives it, and follows only pointers that the
    /// struct's owner follows too.
    pub unsafe fn at(address: usize) -> Self {
        Self(address as *const usize)
    }

    pub fn address(self) -> usize {
        self.0 as usize
    }

    pub fn skip_bytes(self, bytes: usize) -> Self {
        Self(self.0.wrapping_byte_add(bytes))
    }

    pub fn word(self, index: usize) -> usize {
        // SAFETY: the promise made to `at`.
        unsafe { self.0.add(index).read_unaligned() }
    }

    /// The 4-byte field that begins at `4 * index`.
    pub fn int(self, index: usize) -> u32 {
        // SAFETY: the promise made to `at`.
        unsafe { self.0.cast::<u32>().add(index).read_unaligned() }
    }

    /// What a field points to.
    pub fn follow(self, index: usize) -> Self {
        Self(self.word(index) as *const usize)
    }
}
