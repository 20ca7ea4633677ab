//! Copying and zeroing bytes on the CPU, through its caches or past them.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stores {
    Cached,
    /// Straight to RAM, where the processor can. Elsewhere the same as `Cached`.
    Streaming,
    /// Through the core's cache and on into the shared one, if `can_demote`. Otherwise `Cached`.
    Demoted,
}

/// Whether the processor has `CLDEMOTE`, as Xeons have had since Sapphire Rapids.
pub fn can_demote() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx2")
        && std::arch::x86_64::__cpuid_count(7, 0).ecx >> 25 & 1 == 1;
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Aligned for any element that `bytes_of` allows.
#[derive(Clone, Copy)]
#[repr(C, align(256))]
pub struct Aligned([u8; 256]);

impl Aligned {
    pub fn zeros(bytes: usize) -> Vec<Self> {
        vec![Self([0; 256]); bytes.div_ceil(size_of::<Self>())]
    }
}

/// Copies each `(from, to, bytes)`. On return, the writes are ordered like any others.
///
/// # Safety
/// As for `ptr::copy_nonoverlapping`, for each run. No two destinations may overlap.
pub unsafe fn copy_runs(
    runs: impl Iterator<Item = (*const u8, *mut u8, usize)>,
    stores: Stores,
) {
    #[cfg(target_arch = "x86_64")]
    if stores != Stores::Cached && is_x86_feature_detected!("avx2") {
        // SAFETY: the caller's promise, and AVX2 is there.
        return unsafe {
            match stores {
                Stores::Demoted => avx2::demote_runs(runs),
                _ => avx2::stream_runs(runs),
            }
        };
    }
    let _ = stores;
    for (from, to, bytes) in runs {
        // SAFETY: the caller's promise.
        unsafe { to.copy_from_nonoverlapping(from, bytes) };
    }
}

/// Beyond a core's own cache, an ordinary store first reads from RAM the line that it overwrites.
#[cfg(target_arch = "x86_64")]
const WORTH_STREAMING: usize = 2 << 20;

/// # Safety
/// As for `ptr::write_bytes`.
pub unsafe fn zero(start: *mut u8, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    if bytes >= WORTH_STREAMING && is_x86_feature_detected!("avx2") {
        // SAFETY: the caller's promise, and AVX2 is there.
        return unsafe { avx2::stream_zeros(start, bytes) };
    }
    // SAFETY: the caller's promise.
    unsafe { start.write_bytes(0, bytes) };
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::asm;
    use std::arch::x86_64::*;
    use std::ops::Range;

    const LINE: usize = 64;

    /// The processor's own prefetcher stops at the end of each page.
    const READ_AHEAD: usize = 4096;

    /// Only whole cache lines stream well.
    fn whole_lines(start: *mut u8, bytes: usize) -> Range<usize> {
        let head = (start.addr().wrapping_neg() % LINE).min(bytes);
        head..bytes - (bytes - head) % LINE
    }

    /// # Safety
    /// As for `zero`.
    #[target_feature(enable = "avx2")]
    pub unsafe fn stream_zeros(start: *mut u8, bytes: usize) {
        let lines = whole_lines(start, bytes);
        // SAFETY: every offset is within the bytes, and each streamed address is aligned.
        unsafe {
            start.write_bytes(0, lines.start);
            start.add(lines.end).write_bytes(0, bytes - lines.end);
            for at in lines.step_by(LINE / 2) {
                _mm256_stream_si256(start.add(at).cast(), _mm256_setzero_si256());
            }
        }
        _mm_sfence();
    }

    /// # Safety
    /// As for `copy_runs`.
    #[target_feature(enable = "avx2")]
    pub unsafe fn stream_runs(runs: impl Iterator<Item = (*const u8, *mut u8, usize)>) {
        for (from, to, bytes) in runs {
            let Range { start: head, end: tail } = whole_lines(to, bytes);
            // SAFETY: every offset is within the run, and each streamed address is aligned.
            // A prefetch may name any address.
            unsafe {
                to.copy_from_nonoverlapping(from, head);
                for line in (head..tail).step_by(LINE) {
                    _mm_prefetch::<_MM_HINT_T1>(
                        from.wrapping_add(line + READ_AHEAD).cast(),
                    );
                    for at in [line, line + LINE / 2] {
                        let half = _mm256_loadu_si256(from.add(at).cast());
                        _mm256_stream_si256(to.add(at).cast(), half);
                    }
                }
                to.add(tail).copy_from_nonoverlapping(from.add(tail), bytes - tail);
            }
        }
        _mm_sfence();
    }

    /// A line is fetched this far before it is written, and demoted this far after, when the write has landed.
    const LAG: usize = 1024;

    /// # Safety
    /// As for `copy_runs`.
    #[target_feature(enable = "avx2")]
    pub unsafe fn demote_runs(runs: impl Iterator<Item = (*const u8, *mut u8, usize)>) {
        // SAFETY: it is a hint, which changes no memory. Processors without it take it as a no-op.
        let demote = |line: *mut u8| unsafe {
            asm!("cldemote [{}]", in(reg) line, options(nostack, preserves_flags));
        };
        for (from, to, bytes) in runs {
            let tail = bytes - bytes % LINE;
            // SAFETY: every offset is within the run. A prefetch may name any address.
            unsafe {
                for line in (0..tail).step_by(LINE) {
                    _mm_prefetch::<_MM_HINT_T1>(
                        from.wrapping_add(line + READ_AHEAD).cast(),
                    );
                    // Past the run is another thread's.
                    if line + LAG < tail {
                        asm!("prefetchw [{}]", in(reg) to.add(line + LAG), options(nostack, preserves_flags));
                    }
                    for at in [line, line + LINE / 2] {
                        let half = _mm256_loadu_si256(from.add(at).cast());
                        _mm256_storeu_si256(to.add(at).cast(), half);
                    }
                    if line >= LAG {
                        demote(to.add(line - LAG));
                    }
                }
                to.add(tail).copy_from_nonoverlapping(from.add(tail), bytes - tail);
                (tail.saturating_sub(LAG)..bytes)
                    .step_by(LINE)
                    .for_each(|line| demote(to.add(line)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zeroing_clears_exactly_its_bytes_at_any_alignment() {
        let mut random = fastrand::Rng::with_seed(11);
        for least in [0, 2 << 20].repeat(20) {
            let (start, bytes) = (random.usize(..130), least + random.usize(..130));
            let (mut found, mut expected) =
                (vec![1; least + 300], vec![1; least + 300]);
            expected[start..][..bytes].fill(0);
            // SAFETY: the range is within the vector.
            unsafe { zero(found[start..].as_mut_ptr(), bytes) };
            assert!(found == expected, "{bytes} from {start}");
        }
    }

    #[test]
    fn every_kind_copies_exactly_its_bytes_at_any_alignment() {
        let mut random = fastrand::Rng::with_seed(9);
        let source: Vec<u8> = (0..2600).map(|_| random.u8(1..)).collect();
        for stores in [Stores::Cached, Stores::Streaming, Stores::Demoted].repeat(2000)
        {
            let (from, to, bytes) =
                (random.usize(..130), random.usize(..130), random.usize(..2400));
            let (mut found, mut expected) = ([0; 2600], [0; 2600]);
            expected[to..][..bytes].copy_from_slice(&source[from..][..bytes]);
            let run = (source[from..].as_ptr(), found[to..].as_mut_ptr(), bytes);
            // SAFETY: both ranges are within their own arrays.
            unsafe { copy_runs([run].into_iter(), stores) };
            assert_eq!(found, expected);
        }
    }
}
