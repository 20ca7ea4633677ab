//! Reads the log of each process that started CUDA.

use inflight_attach::Agent;
use inflight_wire::Loaded;
use inflight_wire::log::{EXTENSION, Record, read_entry};
use std::path::PathBuf;
use std::{fs, io};

pub struct Process {
    pub id: u32,
    /// Each with its count.
    pub records: Vec<(Record, u64)>,
}

impl Process {
    fn read((id, path): (u32, PathBuf)) -> Self {
        let mut records = Vec::new();
        let read =
            fs::File::open(&path).map(io::BufReader::new).and_then(|mut file| {
                while let Some(entry) = read_entry(&mut file)? {
                    records.push(entry);
                }
                Ok(())
            });
        let why = |error| {
            format!(
                "its log cannot be read ({error}). {} may be full",
                std::env::temp_dir().display()
            )
        };
        records.extend(read.err().map(|error| (Record::Failure(why(error)), 0)));
        Self { id, records }
    }

    pub fn loaded(&self) -> Loaded {
        let mut all = self.records.iter().rev();
        all.find_map(|(record, _)| {
            if let Record::Loaded(loaded) = record { Some(*loaded) } else { None }
        })
        .unwrap_or_default()
    }
}

pub fn read(agent: &Agent) -> Result<Vec<Process>, String> {
    Ok(agent.files(EXTENSION)?.into_iter().map(Process::read).collect())
}
