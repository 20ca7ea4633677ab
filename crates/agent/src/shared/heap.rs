//! The agent's own allocator. A fault can interrupt `malloc`, and `malloc`'s blocks can share a
//! page with a buffer that is protected.

use super::os::{self, PAGE};
use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::{Mutex, MutexGuard, PoisonError};

const LARGEST: usize = 1 << 16;
const SLAB: usize = 4 * LARGEST;

/// For each power of two, its first free block. A free block holds the address of the next.
type Lists = [usize; LARGEST.ilog2() as usize + 1];

static LISTS: Mutex<Lists> = Mutex::new([0; _]);

thread_local!(static HOLDS_LOCK: Cell<bool> = const { Cell::new(false) });

pub struct Locked(ManuallyDrop<MutexGuard<'static, Lists>>);

pub fn lock() -> Locked {
    HOLDS_LOCK.set(true);
    Locked(ManuallyDrop::new(LISTS.lock().unwrap_or_else(PoisonError::into_inner)))
}

impl Drop for Locked {
    fn drop(&mut self) {
        // SAFETY: it is not used again. The flag must outlast it.
        unsafe { ManuallyDrop::drop(&mut self.0) };
        HOLDS_LOCK.set(false);
    }
}

pub fn holds_lock() -> bool {
    HOLDS_LOCK.get()
}

struct Heap;

#[cfg_attr(not(test), global_allocator)]
static HEAP: Heap = Heap;

fn block_size(layout: Layout) -> usize {
    layout.size().max(layout.align()).max(16).next_power_of_two()
}

// SAFETY: a block is a power of two at a multiple of its size in a page-aligned slab, or a mapping
// of its own, so it suits any alignment up to a page. It is on a free list only while not lent.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let size = block_size(layout);
        if layout.align() > PAGE {
            return std::ptr::null_mut();
        } else if size > LARGEST {
            return os::map_pages(layout.size(), None).unwrap_or(0) as *mut u8;
        }
        let mut lists = lock();
        let first = &mut lists.0[size.ilog2() as usize];
        if *first == 0 {
            let Some(slab) = os::map_pages(SLAB, None) else {
                return std::ptr::null_mut();
            };
            for block in (slab..slab + SLAB - size).step_by(size) {
                // SAFETY: the block is in the new slab.
                unsafe { *(block as *mut usize) = block + size };
            }
            *first = slab;
        }
        // SAFETY: a free block holds the next one's address.
        std::mem::replace(first, unsafe { *(*first as *const usize) }) as *mut u8
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let size = block_size(layout);
        if size > LARGEST {
            // SAFETY: `alloc` mapped exactly this.
            unsafe { os::unmap_pages(block as usize, layout.size()) };
            return;
        }
        let mut lists = lock();
        let next =
            std::mem::replace(&mut lists.0[size.ilog2() as usize], block as usize);
        // SAFETY: the caller has given the block back.
        unsafe { *block.cast() = next };
    }
}
