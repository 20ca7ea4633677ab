//! Runs the command under the checker, and reads its logs as they grow.

use crate::gaps::Gap;
use crate::logs;
use crate::report::Report;
use crate::suppressions::Suppressions;
use inflight_attach::{Agent, Ending, Places, Running, Words, without_home};
use inflight_wire::{LAUNCHERS, SUPPRESSING_VARIABLE};
use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::Duration;

const BETWEEN_READINGS: Duration = Duration::from_secs(1);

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
        command.envs(
            (!self.suppressions.0.is_empty()).then_some((SUPPRESSING_VARIABLE, "1")),
        );
        let mut running = self.agent.start(command, cupti)?;
        let (mut logged, mut announced) = (0, HashSet::new());
        loop {
            if let Some(status) = running.wait_for(BETWEEN_READINGS)? {
                return Ok(self.finish(command, running, status));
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

    fn finish(
        mut self,
        command: &Command,
        mut running: Running,
        status: ExitStatus,
    ) -> Report {
        let (left_running, interrupted) = running.outlive();
        let processes = logs::read(&self.agent);
        let mut report = Report::new(
            processes.as_deref().unwrap_or_default(),
            &self.suppressions,
            &mut self.places,
        );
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
