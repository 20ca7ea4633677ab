//! Reads the log of each process that started CUDA, or touched its parent's pinned memory.

use inflight_attach::Agent;
use inflight_wire::log::{EXTENSION, Record, Tally, read_entry};
use inflight_wire::{Frame, Loaded, shared};
use std::path::PathBuf;
use std::{fs, io};

#[derive(Default)]
pub struct Process {
    pub id: u32,
    pub log: PathBuf,
    pub loaded: Loaded,
    pub program: String,
    frames: Vec<Frame>,
    stacks: Vec<Vec<usize>>,
    /// The rest, each with its count.
    pub records: Vec<(Record, u64)>,
    /// The file of its accesses to memory that other processes have too.
    pub shared: Vec<u8>,
}

impl Process {
    fn read((id, log): (u32, PathBuf)) -> Self {
        let mut process = Self { id, log, ..Self::default() };
        if let Err(error) = process.read_entries() {
            let why = format!(
                "its log cannot be read ({error}). {} may be full",
                std::env::temp_dir().display()
            );
            process.records.push((Record::Failure(why), 0));
        }
        process
    }

    fn read_entries(&mut self) -> io::Result<()> {
        let mut file = io::BufReader::new(fs::File::open(&self.log)?);
        while let Some((record, count)) = read_entry(&mut file)? {
            match record {
                Record::Loaded(loaded) => self.loaded = loaded,
                Record::Program(path) => self.program = path,
                Record::Frame(frame) => self.frames.push(frame),
                Record::Stack(frames) => self.stacks.push(frames),
                other => self.records.push((other, count)),
            }
        }
        if self.records.iter().any(|(record, _)| matches!(record, Record::Shared(_))) {
            self.shared = fs::read(self.log.with_extension(shared::EXTENSION))?;
        }
        Ok(())
    }

    pub fn stack(&self, place: usize) -> Vec<Frame> {
        self.stacks
            .get(place)
            .into_iter()
            .flatten()
            .filter_map(|&frame| self.frames.get(frame).cloned())
            .collect()
    }

    pub fn tally(&self, wanted: Tally) -> u64 {
        let own =
            self.records.iter().find(|(record, _)| *record == Record::Tally(wanted));
        own.map_or(0, |(_, count)| *count)
    }
}

pub fn read(agent: &Agent) -> Result<Vec<Process>, String> {
    Ok(agent.files(EXTENSION)?.into_iter().map(Process::read).collect())
}
