//! Writes this process's log, in the format of `inflight_races::log`.

use crate::libc;
use inflight_races::log::{
    EXTENSION, FILE_BYTES, HEADER_BYTES, Record, Tally, UNWRITABLE,
};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, io};

/// Races leave this much, so that a failure can always be written.
const RESERVE: usize = 1 << 16;

/// An entry's count, in the file.
#[derive(Clone, Copy)]
pub struct Counter(&'static AtomicU64);

impl Counter {
    pub fn add(self, count: u64) {
        self.0.fetch_add(count, Ordering::Relaxed);
    }
}

pub struct Log {
    start: usize,
    used: usize,
    tallies: Vec<Counter>,
}

/// A process's number, and the time: a number can be used again, by `exec` too.
pub fn file_name() -> String {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    format!("{}-{}", libc::getpid(), now.as_nanos())
}

impl Log {
    pub fn create(folder: &Path) -> io::Result<Self> {
        let path = folder.join(file_name());
        let file =
            fs::File::options().read(true).write(true).create_new(true).open(&path)?;
        // A full disk would otherwise kill the program at some later write.
        match libc::posix_fallocate(file.as_raw_fd(), 0, FILE_BYTES as i64) {
            0 => {}
            code => return Err(io::Error::from_raw_os_error(code)),
        }
        // SAFETY: a new mapping of a new file disturbs nothing.
        let start = unsafe {
            libc::mmap(
                0,
                FILE_BYTES,
                libc::PROT_READ_WRITE,
                libc::MAP_SHARED,
                file.as_raw_fd(),
                0,
            )
        };
        let start = usize::try_from(start).map_err(|_| io::Error::last_os_error())?;
        let mut log = Self { start, used: 0, tallies: Vec::new() };
        log.tallies = Tally::ALL
            .iter()
            .filter_map(|&tally| log.append(&Record::Tally(tally)))
            .collect();
        fs::rename(&path, path.with_extension(EXTENSION))?;
        Ok(log)
    }

    /// `None` if the file is full.
    pub fn append(&mut self, record: &Record) -> Option<Counter> {
        let fields = record.encode();
        let end = self.used + HEADER_BYTES + fields.len().next_multiple_of(8);
        let spare =
            if matches!(record, Record::Failure(_)) { HEADER_BYTES } else { RESERVE };
        if end + spare > FILE_BYTES {
            return None;
        }
        let entry = self.start + std::mem::replace(&mut self.used, end);
        // SAFETY: the entry is aligned and inside the mapping, which is never unmapped.
        let [count, length] = unsafe {
            ((entry + HEADER_BYTES) as *mut u8)
                .copy_from(fields.as_ptr(), fields.len());
            &*(entry as *const [AtomicU64; 2])
        };
        length.store(fields.len() as u64, Ordering::Release);
        Some(Counter(count))
    }

    pub fn tally(&self, tally: Tally, count: u64) {
        self.tallies[tally as usize].add(count);
    }

    pub fn take_back(&self, tally: Tally, count: u64) {
        self.tally(tally, count.wrapping_neg());
    }
}

/// With no log, this process could pass for one that did no CUDA work. An empty file needs no
/// space on the disk, and `inflight` takes it for a failure.
pub fn mark_unwritable(folder: &Path, error: &io::Error) {
    use io::Write;
    let _ = writeln!(
        io::stderr(),
        "inflight: cannot write to {}: {error}",
        folder.display()
    );
    let _ = fs::File::create(folder.join(UNWRITABLE));
}
