//! Runs the command under the checker, and reads its logs as they grow.

use crate::logs::{self, Process};
use crate::report::Report;
use crate::suppressions::Suppressions;
use inflight_attach::{Agent, Places};
use std::collections::HashSet;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{io, thread};

const BETWEEN_READINGS: Duration = Duration::from_secs(1);
/// For the command's children to end after it has.
const GRACE: Duration = Duration::from_secs(5);

pub struct Session {
    agent: Agent,
    suppressions: Suppressions,
    places: Places,
}

impl Session {
    pub fn new(suppressions: Suppressions) -> Result<Self, String> {
        Ok(Self { agent: Agent::new()?, suppressions, places: Places::default() })
    }

    /// Fails only if the command cannot be started. `announce` is given a line for each race while the command still runs.
    pub fn run(
        mut self,
        command: &mut Command,
        cupti: Option<&Path>,
        announce: impl Fn(&str),
    ) -> io::Result<Report> {
        let mut running = self.agent.start(command, cupti)?;
        let (mut logged, mut announced) = (0, HashSet::new());
        loop {
            if let Some(status) = running.wait_for(BETWEEN_READINGS)? {
                return Ok(self.finish(command, status));
            }
            // Whatever is wrong, it is no reason to stop the command, and `finish` will meet it again.
            let processes = logs::read(&self.agent).unwrap_or_default();
            let count = processes.iter().map(|process| process.records.len()).sum();
            if std::mem::replace(&mut logged, count) != count {
                let report =
                    Report::new(&processes, &self.suppressions, &mut self.places);
                let lines = report
                    .races
                    .iter()
                    .map(crate::text::headline)
                    .chain(report.failures);
                lines
                    .filter(|line| announced.insert(line.clone()))
                    .for_each(|line| announce(&line));
            }
        }
    }

    fn finish(mut self, command: &Command, status: ExitStatus) -> Report {
        let (started, ended) =
            (logs::read(&self.agent).unwrap_or_default(), Instant::now());
        while started.iter().any(Process::is_running) && ended.elapsed() < GRACE {
            thread::sleep(Duration::from_millis(20));
        }
        let running =
            Vec::from_iter(started.iter().filter(|process| process.is_running()));
        let processes = logs::read(&self.agent);
        let mut report = Report::new(
            processes.as_deref().unwrap_or_default(),
            &self.suppressions,
            &mut self.places,
        );
        report.failures.extend(processes.err().or(self.agent.check_writes().err()));
        report.failures.extend(running.iter().map(|process| {
            format!(
                "Process {} is still running, and was checked only until now.",
                process.id
            )
        }));
        if report.failures.is_empty()
            && report.copies + report.kernels + report.graph_launches == 0
        {
            report.failures.push(self.agent.why_no_work(report.processes));
        }
        let words = [command.get_program()].into_iter().chain(command.get_args());
        report.command =
            words.map(|word| word.to_string_lossy().into_owned()).collect();
        report.status = status.code();
        #[cfg(unix)]
        {
            report.signal = std::os::unix::process::ExitStatusExt::signal(&status);
        }
        report
    }
}
