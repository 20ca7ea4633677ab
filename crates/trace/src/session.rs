//! Runs the command under the recorder, until it ends or the recording does.

use crate::process::Process;
use crate::sampler::Sampler;
use inflight_attach::{Agent, Ending, Running};
use inflight_wire::events::{CLOSED, EXTENSION, FAILED, WINDOW_VARIABLE};
use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

const BETWEEN_LOOKS: Duration = Duration::from_millis(50);

/// In seconds. `skip` counts from when a process starts CUDA, and `length` from its next work.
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
    started: SystemTime,
    left_running: Vec<String>,
    /// By the file of each process.
    samplers: HashMap<PathBuf, Sampler>,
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
            started: SystemTime::now(),
            left_running: Vec::new(),
            samplers: HashMap::new(),
        })
    }

    fn has_any(&self, extension: &str) -> bool {
        self.agent.files(extension).is_ok_and(|files| !files.is_empty())
    }

    fn is_open(&self, (id, file): &(u32, PathBuf)) -> bool {
        [CLOSED, FAILED].iter().all(|mark| !file.with_extension(mark).exists())
            && self.agent.is_in(*id)
    }

    fn is_recording(&self) -> bool {
        self.agent
            .files(EXTENSION)
            .is_ok_and(|files| files.iter().any(|one| self.is_open(one)))
    }

    /// Each process is sampled for as long as it is recorded.
    fn sample(&mut self) {
        for (id, file) in self.agent.files(EXTENSION).unwrap_or_default() {
            match self.samplers.get(&file) {
                Some(sampler)
                    if [CLOSED, FAILED]
                        .iter()
                        .any(|mark| file.with_extension(mark).exists())
                        || !Path::new(&format!("/proc/{id}")).exists() =>
                {
                    sampler.stop()
                }
                None if self.is_open(&(id, file.clone())) => {
                    _ = self.samplers.insert(
                        file,
                        Sampler::start(id, Duration::from_secs_f64(self.window.skip)),
                    )
                }
                _ => {}
            }
        }
    }

    /// Until the command ends, or its recordings do. A process that stays idle never ends its own.
    pub fn wait(&mut self) -> io::Result<()> {
        let (patience, mut first_closed) =
            (self.window.length.unwrap_or(0.0) + 2.0, None);
        loop {
            self.status = self.running.wait_for(BETWEEN_LOOKS)?;
            self.sample();
            first_closed =
                first_closed.or_else(|| self.has_any(CLOSED).then(Instant::now));
            let are_all_over = (first_closed.is_some() || self.has_any(FAILED))
                && !self.is_recording();
            if !self.is_running() {
                self.left_running = self.running.outlive().0;
                return Ok(());
            } else if are_all_over
                || first_closed
                    .is_some_and(|time| time.elapsed().as_secs_f64() > patience)
            {
                return Ok(());
            }
        }
    }

    /// Asks a command that outlasts the recording to end.
    pub fn stop(&mut self) {
        if self.is_running() {
            let processes = self
                .agent
                .files(EXTENSION)
                .unwrap_or_default()
                .into_iter()
                .map(|(id, _)| id);
            self.running.terminate(&Vec::from_iter(
                processes.filter(|&id| self.agent.is_in(id)),
            ));
            self.was_stopped = true;
        }
    }

    /// Gives `keep` each process that did GPU work, one at a time, since each can be large. Returns warnings.
    pub fn read(
        &mut self,
        mut keep: impl FnMut(Process) -> Result<(), String>,
    ) -> Result<Vec<String>, String> {
        self.samplers.values().for_each(Sampler::stop);
        self.agent.check_writes()?;
        let (files, mut has_work, mut failures) =
            (self.agent.files(EXTENSION)?, false, Vec::new());
        for (id, file) in &files {
            match Process::read(*id, file) {
                Ok(process) if process.work.is_empty() => {}
                Ok(mut process) => {
                    process.sampled = self
                        .samplers
                        .remove(file)
                        .map(Sampler::finish)
                        .unwrap_or_default();
                    process.run = self
                        .started
                        .duration_since(UNIX_EPOCH)
                        .unwrap_or_default()
                        .as_millis() as u64;
                    has_work = true;
                    keep(process)?
                }
                Err(why) => {
                    failures.push(format!("Could not record process {id}: {why}."))
                }
            }
        }
        let Window { skip, .. } = self.window;
        failures.extend(self.left_running.iter().map(|process| {
            format!("Process {process} has outlived the command, and was recorded only until now.")
        }));
        if has_work {
            return Ok(failures);
        }
        Err(match failures.into_iter().next() {
            Some(failure) => failure,
            None if skip > 0.0 && !files.is_empty() => format!(
                "No copy or kernel ran after the {skip} s that were skipped. Lower --skip."
            ),
            None => self.agent.why_no_work(files.len()),
        })
    }

    fn is_running(&self) -> bool {
        self.status.is_none()
    }

    /// As the command ended, or 0 if it was stopped here. `is_slow` is called if it does not end soon.
    pub fn finish(mut self, is_slow: impl FnOnce()) -> io::Result<Ending> {
        let mut status = self.status;
        if status.is_none() {
            status = self.running.wait_for(if self.was_stopped {
                Duration::from_secs(10)
            } else {
                BETWEEN_LOOKS
            })?;
        }
        if status.is_none() {
            is_slow();
            status = self.running.wait_for(Duration::MAX)?;
        }
        Ok(status.filter(|_| !self.was_stopped).map_or(Ending::Status(0), Ending::of))
    }
}
