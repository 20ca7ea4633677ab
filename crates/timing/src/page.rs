//! The model's interface to `assets/web/lab/model.js`. All goes in and out as `f64`s.

use crate::{Curve, Memory, Op, Program, Timings};
use alloc::vec::Vec;

#[link(wasm_import_module = "page")]
unsafe extern "C" {
    safe fn next() -> f64;
    safe fn slot(start: f64, end: f64, held_by: i32, queued_for_engine: bool);
}

fn whole() -> usize {
    next() as usize
}

fn list<T>(item: impl Fn() -> T) -> Vec<T> {
    (0..whole()).map(|_| item()).collect()
}

#[inline(never)]
fn curve() -> Curve {
    Curve(list(|| (next(), next())))
}

fn op() -> Op {
    let memory = || match whole() {
        0 => Memory::Pageable,
        1 => Memory::Pinned,
        _ => Memory::Device,
    };
    let (kind, stream, event, ns, bytes, to, from) =
        (whole(), whole(), whole(), next(), next(), memory(), memory());
    match kind {
        0 => Op::Write { bytes },
        1 => Op::Read { bytes },
        2 => Op::Copy { bytes, to, from, stream },
        3 => Op::Kernel { ns, stream },
        4 => Op::Record { event, stream },
        5 => Op::Wait { event, stream },
        6 => Op::SyncEvent { event },
        7 => Op::SyncStream { stream },
        8 => Op::SyncAll,
        _ => Op::Cpu { ns },
    }
}

// SAFETY: nothing else in the module has this name.
#[unsafe(no_mangle)]
extern "C" fn predict() {
    let timings = Timings {
        pinned: [curve(), curve()],
        pageable: [curve(), curve()],
        on_device: curve(),
        write: curve(),
        read: curve(),
        call: next(),
        mark: next(),
        launch: next(),
        duplex: next(),
        staging: next(),
    };
    let program = Program {
        blocking: list(|| next() != 0.0),
        events: whole(),
        footprint: next(),
        ops: list(op),
    };
    for one in timings.predict(&program) {
        slot(
            one.start,
            one.end,
            one.held_by.map_or(-1, |task| task as i32),
            one.queued_for_engine,
        );
    }
}

/// The standard library's would double the page's script.
#[cfg(target_family = "wasm")]
mod runtime {
    use core::alloc::{GlobalAlloc, Layout};
    use core::arch::wasm32::{memory_grow, memory_size, unreachable};
    use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    const PAGE: usize = 1 << 16;

    /// Counts the blocks in use, and starts again from the bottom when there are none.
    struct Arena {
        bottom: AtomicUsize,
        top: AtomicUsize,
        blocks: AtomicUsize,
    }

    #[global_allocator]
    static ARENA: Arena = Arena {
        bottom: AtomicUsize::new(0),
        top: AtomicUsize::new(0),
        blocks: AtomicUsize::new(0),
    };

    // SAFETY: the module has one thread. Each block lies above all that the module began with and
    // all blocks in use, and within memory that has been grown to hold it.
    unsafe impl GlobalAlloc for Arena {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            let _ = self.bottom.compare_exchange(
                0,
                memory_size(0) * PAGE,
                Relaxed,
                Relaxed,
            );
            let free = if self.blocks.fetch_add(1, Relaxed) == 0 {
                &self.bottom
            } else {
                &self.top
            };
            let start = free.load(Relaxed).next_multiple_of(layout.align());
            let end = start.checked_add(layout.size()).unwrap_or_else(|| unreachable());
            if memory_grow_to(end) {
                self.top.store(end, Relaxed)
            } else {
                unreachable()
            }
            start as *mut u8
        }

        unsafe fn dealloc(&self, _: *mut u8, _: Layout) {
            self.blocks.fetch_sub(1, Relaxed);
        }
    }

    fn memory_grow_to(end: usize) -> bool {
        let lacking = end.div_ceil(PAGE).saturating_sub(memory_size(0));
        lacking == 0 || memory_grow(0, lacking.max(16)) != usize::MAX
    }

    #[panic_handler]
    fn panic(_: &core::panic::PanicInfo) -> ! {
        unreachable()
    }
}
