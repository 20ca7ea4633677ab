//! Writes this process's log, in the format of `inflight_wire::log`.

use crate::shared::mapped::MappedFile;
use crate::shared::settings::Settings;
use crate::shared::stack::Stack;
use inflight_wire::log::{EXTENSION, FILE_BYTES, HEADER_BYTES, Record, Tally};
use inflight_wire::{Field, Frame};
use std::collections::BTreeMap;
use std::sync::Arc;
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

    pub fn take_back(self, count: u64) {
        self.0.fetch_sub(count, Ordering::Relaxed);
    }
}

pub struct Log {
    pub settings: &'static Settings,
    /// Made when it is first needed, since most forked children have nothing to say.
    file: Option<Option<MappedFile>>,
    used: usize,
    tallies: Vec<Counter>,
    /// The places of those that are written. A frame is kept so that no other gets its address.
    frames: BTreeMap<usize, (usize, Arc<Frame>)>,
    stacks: BTreeMap<u64, usize>,
}

impl Log {
    pub fn new(settings: &'static Settings) -> Self {
        let (tallies, frames, stacks) = Default::default();
        Self { settings, file: None, used: 0, tallies, frames, stacks }
    }

    /// Returns whether it has a file.
    pub fn open(&mut self) -> bool {
        if self.file.is_none() {
            let made = MappedFile::create(
                &self.settings.folder,
                EXTENSION,
                FILE_BYTES,
                FILE_BYTES,
            );
            self.file = Some(
                made.inspect_err(|error| self.settings.mark_unwritable(error)).ok(),
            );
            self.tallies = Tally::ALL
                .iter()
                .filter_map(|&tally| self.append(&Record::Tally(tally)))
                .collect();
        }
        matches!(self.file, Some(Some(_)))
    }

    pub fn file(&mut self) -> Option<&mut MappedFile> {
        self.open();
        self.file.as_mut()?.as_mut()
    }

    /// `None` if the file is full.
    pub fn append(&mut self, record: &Record) -> Option<Counter> {
        self.open();
        let (fields, entry) = (record.encode(), self.used);
        let end = entry + HEADER_BYTES + fields.len().next_multiple_of(8);
        let spare =
            if matches!(record, Record::Failure(_)) { HEADER_BYTES } else { RESERVE };
        let file = self.file().filter(|_| end + spare <= FILE_BYTES)?;
        file.write(entry + HEADER_BYTES, fields.as_bytes()).ok()?;
        file.word(entry + 8).store(fields.len() as u64, Ordering::Release);
        let counter = Counter(file.word(entry));
        self.used = end;
        Some(counter)
    }

    /// Its place among the log's stacks.
    pub fn stack(&mut self, stack: &Stack) -> Option<usize> {
        if let Some(&place) = self.stacks.get(&stack.id()) {
            return Some(place);
        }
        let mut places = Vec::new();
        for frame in stack.shared_frames() {
            let address = Arc::as_ptr(frame) as usize;
            if !self.frames.contains_key(&address) {
                self.append(&Record::Frame(Frame::clone(frame)))?;
                self.frames.insert(address, (self.frames.len(), frame.clone()));
            }
            places.push(self.frames[&address].0);
        }
        self.append(&Record::Stack(places))?;
        let place = self.stacks.len();
        Some(*self.stacks.entry(stack.id()).or_insert(place))
    }

    pub fn tally(&mut self, tally: Tally, count: u64) {
        if count > 0 && self.open() {
            self.tallies[tally as usize].add(count);
        }
    }
}
