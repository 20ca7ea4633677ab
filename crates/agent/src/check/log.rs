//! Writes this process's log, in the format of `inflight_wire::log`.

use crate::shared::mapped::MappedFile;
use inflight_wire::log::{EXTENSION, FILE_BYTES, HEADER_BYTES, Record, Tally};
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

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
    file: MappedFile,
    used: usize,
    tallies: Vec<Counter>,
}

impl Log {
    pub fn create(folder: &Path) -> io::Result<Self> {
        // All of it now, since a fault's handler could not grow it safely.
        let file = MappedFile::create(folder, EXTENSION, FILE_BYTES, FILE_BYTES)?;
        let mut log = Self { file, used: 0, tallies: Vec::new() };
        log.tallies = Tally::ALL
            .iter()
            .filter_map(|&tally| log.append(&Record::Tally(tally)))
            .collect();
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
        self.file.write(self.used + HEADER_BYTES, fields.as_bytes()).ok()?;
        let entry = std::mem::replace(&mut self.used, end);
        self.file.word(entry + 8).store(fields.len() as u64, Ordering::Release);
        Some(Counter(self.file.word(entry)))
    }

    pub fn tally(&self, tally: Tally, count: u64) {
        self.tallies[tally as usize].add(count);
    }

    pub fn take_back(&self, tally: Tally, count: u64) {
        self.tally(tally, count.wrapping_neg());
    }
}
