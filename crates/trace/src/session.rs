//! Runs the command under the recorder, until it ends or the recording does.

use crate::process::Process;
use inflight_attach::{Agent, Running, exit_code};
use inflight_races::log::trace::{CLOSED, EXTENSION, WINDOW_VARIABLE};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

/// In seconds, from when a process starts CUDA.
#[derive(Clone, Copy)]
pub struct Window {
    pub skip: f64,
    pub length: Option<f64>,
}

pub struct Session {
    agent: Agent,
    running: Running,
    window: Window,
    status: Option<ExitStatus>,
    was_stopped: bool,
}

/// Whether that process has this file open. Its number alone could be some later process's.
fn is_writing((id, file): &(u32, PathBuf)) -> bool {
    let open =
        Path::new(&format!("/proc/{id}/fd")).read_dir().into_iter().flatten().flatten();
    open.filter_map(|entry| entry.path().read_link().ok())
        .any(|path| path.file_name() == file.file_name())
}

impl Session {
    pub fn start(
        agent: Agent,
        command: &mut Command,
        cupti: Option<&Path>,
        window: Window,
    ) -> io::Result<Self> {
        let seconds =
            format!("{} {}", window.skip, window.length.unwrap_or(f64::INFINITY));
        command
            .env(WINDOW_VARIABLE, seconds)
            .env("NVTX_INJECTION64_PATH", &agent.library);
        Ok(Self {
            running: agent.start(command, cupti)?,
            agent,
            window,
            status: None,
            was_stopped: false,
        })
    }

    /// The processes whose recording has ended before they have.
    fn closed(&self) -> Vec<u32> {
        self.agent
            .files(CLOSED)
            .unwrap_or_default()
            .into_iter()
            .map(|(id, _)| id)
            .collect()
    }

    /// Each process that did GPU work is read as it is asked for, since each can be large.
    /// If it `stops`, a command that outlasts the recording is told to end.
    pub fn record(
        &mut self,
        stops: bool,
        mut keep: impl FnMut(Process) -> Result<(), String>,
    ) -> Result<(), String> {
        let mut is_over = false;
        while self.status.is_none() && !is_over {
            self.status = self
                .running
                .wait_for(BETWEEN_LOOKS)
                .map_err(|error| error.to_string())?;
            is_over = !self.closed().is_empty()
                && !self.agent.files(EXTENSION)?.iter().any(is_writing);
        }
        self.was_stopped = stops && self.is_running();
        if self.was_stopped {
            let processes = self.closed();
            self.running.terminate(&processes);
        }
        self.agent.check_writes()?;
        let (files, mut has_work) = (self.agent.files(EXTENSION)?, false);
        for (id, file) in &files {
            let process = Process::read(*id, file)
                .map_err(|why| format!("Could not record process {id}: {why}."))?;
            if !process.work.is_empty() {
                has_work = true;
                keep(process)?;
            }
        }
        match (has_work, self.window) {
            (true, _) => Ok(()),
            (false, Window { skip, length })
                if !files.is_empty() && (skip > 0.0 || length.is_some()) =>
            {
                Err(format!(
                    "No copy or kernel ran in the time that was recorded, which began {skip} s after the command started CUDA. Change --skip or --seconds."
                ))
            }
            (false, _) => Err(self.agent.why_no_work(files.len())),
        }
    }

    pub fn is_running(&self) -> bool {
        self.status.is_none()
    }

    /// The command's exit code, or 0 if it was stopped here.
    pub fn finish(mut self) -> io::Result<u8> {
        let status = match self.status {
            Some(status) => Some(status),
            None => self.running.wait_for(Duration::MAX)?,
        };
        Ok(status.filter(|_| !self.was_stopped).map_or(0, exit_code))
    }
}
