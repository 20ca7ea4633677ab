//! Reads the log of each process that started CUDA.

use inflight_attach::Agent;
use inflight_races::log::{EXTENSION, Record, read_entry};
use std::path::PathBuf;
use std::{fs, io};

pub struct Process {
    pub id: u32,
    /// Each with its count.
    pub records: Vec<(Record, u64)>,
    path: PathBuf,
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
        Self { id, records, path }
    }

    /// The number alone could be some later process's.
    pub fn is_running(&self) -> bool {
        let maps = fs::read(format!("/proc/{}/maps", self.id)).unwrap_or_default();
        String::from_utf8_lossy(&maps)
            .contains(&*self.path.file_name().unwrap_or_default().to_string_lossy())
    }
}

pub fn read(agent: &Agent) -> Result<Vec<Process>, String> {
    Ok(agent.files(EXTENSION)?.into_iter().map(Process::read).collect())
}
