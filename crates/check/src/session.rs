//! Runs the command under the checker, and reads its logs as they grow.

use crate::gaps::Gap;
use crate::logs::{self, Process};
use crate::report::Report;
use crate::server;
use crate::suppressions::Suppressions;
use inflight_attach::{Agent, Ending, Places, Running, Words, without_home};
use inflight_wire::{LAUNCHERS, SANITIZER_VARIABLE, SUPPRESSING_VARIABLE};
use std::collections::HashSet;
use std::io;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

const BETWEEN_READINGS: Duration = Duration::from_secs(1);
/// So many races are named while the command runs.
const MOST_ANNOUNCED: usize = 20;

#[derive(Default)]
pub struct Options {
    pub suppressions: Suppressions,
    pub cupti: Option<PathBuf>,
    pub sanitizer: Option<PathBuf>,
    /// Whether a command that does no CUDA work passes.
    pub allows_no_work: bool,
}

pub struct Session<'a> {
    pub(crate) agent: Agent,
    pub(crate) options: &'a Options,
    places: Mutex<Places>,
}

impl<'a> Session<'a> {
    pub fn new(options: &'a Options) -> Result<Self, String> {
        Ok(Self { agent: Agent::new()?, options, places: Mutex::default() })
    }

    pub fn places(&self) -> MutexGuard<'_, Places> {
        self.places.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Their logs so far. Whatever is wrong with those is no reason to stop the command, and is met again when it ends.
    pub fn processes(&self) -> Vec<Process> {
        logs::read(&self.agent).unwrap_or_default()
    }

    /// Fails only if the command cannot be started. `announce` is given a line for each race while the command still runs.
    pub fn run(
        &self,
        command: &mut Command,
        announce: impl Fn(&str),
    ) -> io::Result<Report> {
        let Options { suppressions, cupti, sanitizer, .. } = self.options;
        command
            .envs((!suppressions.0.is_empty()).then_some((SUPPRESSING_VARIABLE, "1")));
        command.envs(sanitizer.as_ref().map(|path| (SANITIZER_VARIABLE, path)));
        server::while_serving(self, || {
            let mut running = self.agent.start(command, cupti.as_deref())?;
            let (mut logged, mut announced) = (0, HashSet::new());
            loop {
                if let Some(status) = running.wait_for(BETWEEN_READINGS)? {
                    return Ok(self.finish(command, running, status));
                }
                let processes = if announced.len() < MOST_ANNOUNCED {
                    self.processes()
                } else {
                    Vec::new()
                };
                let count = processes.iter().map(|process| process.records.len()).sum();
                if std::mem::replace(&mut logged, count) != count {
                    let report =
                        Report::new(&processes, None, suppressions, &mut self.places());
                    // A test's races are shown with the test.
                    let lines = report
                        .races
                        .iter()
                        .filter(|race| race.test.is_none())
                        .map(crate::text::headline)
                        .chain(report.failures);
                    lines
                        .filter(|line| {
                            announced.len() < MOST_ANNOUNCED
                                && announced.insert(line.clone())
                        })
                        .for_each(|line| announce(&line));
                }
            }
        })
    }

    fn finish(
        &self,
        command: &Command,
        mut running: Running,
        status: ExitStatus,
    ) -> Report {
        let (left_running, interrupted) = running.outlive();
        let processes = logs::read(&self.agent);
        let mut report = Report::new(
            processes.as_deref().unwrap_or_default(),
            None,
            &self.options.suppressions,
            &mut self.places(),
        );
        report.add_edits(&mut self.places());
        report.failures.extend(processes.err().or(self.agent.check_writes().err()));
        report.failures.extend(left_running.iter().map(|process| {
            format!("Process {process} has outlived the command, and was checked only until now. Make the command wait for it, or start it beforehand.")
        }));
        for program in self.agent.escapes() {
            match LAUNCHERS.contains(&&*program) {
                true => report.not_followed.push(Gap::of_launcher(&program)),
                false => report.failures.push(format!("`{program}` ran without the variables that bring the check into a program, and was not checked. Another tool may have set CUDA_INJECTION64_PATH.")),
            }
        }
        if report.failures.is_empty()
            && report.copies + report.kernels + report.graph_launches == 0
            && !(self.options.allows_no_work && self.agent.was_loaded())
        {
            report.failures.push(self.agent.why_no_work(report.processes));
        }
        report.failures.iter_mut().for_each(|text| *text = without_home(text));
        report.command = Words::of(command).kept();
        report.own_ending = Some(interrupted.unwrap_or(Ending::of(status)));
        report.status = status.code();
        #[cfg(unix)]
        {
            report.signal = std::os::unix::process::ExitStatusExt::signal(&status);
        }
        report
    }
}
