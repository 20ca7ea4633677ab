//! Starts the command with the agent in it, and waits for it.

use crate::logs::{self, Process};
use crate::places::Places;
use crate::report::Report;
use crate::suppressions::Suppressions;
use inflight_races::log::{CUPTI_VARIABLE, FOLDER_VARIABLE, LOADED};
use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

const INJECTION: &str = "CUDA_INJECTION64_PATH";
const PRELOAD: &str = "LD_PRELOAD";
const ASAN: &str = "ASAN_OPTIONS";
const BETWEEN_READINGS: Duration = Duration::from_secs(1);
/// For the command's children to end after it has.
const GRACE: Duration = Duration::from_secs(5);

pub struct Session {
    folder: tempfile::TempDir,
    library: PathBuf,
    suppressions: Suppressions,
    places: Places,
}

impl Session {
    pub fn new(suppressions: Suppressions) -> Result<Self, String> {
        if inflight_agent::LIBRARY.is_empty() {
            return Err("`inflight check` runs only on Linux on x86-64, with glibc. That includes WSL2".into());
        } else if env::var_os(INJECTION).is_some_and(|path| !path.is_empty()) {
            return Err(format!(
                "{INJECTION} is set, so another tool is attached, and the driver loads only one"
            ));
        }
        let temporary = env::temp_dir();
        let unusable = |cause| {
            format!(
                "cannot use {} for temporary files: {cause}. Set TMPDIR to another folder",
                temporary.display()
            )
        };
        let folder = tempfile::Builder::new().prefix("inflight-check-").tempdir();
        let folder = folder.map_err(|error| unusable(error.to_string()))?;
        let library = folder.path().join("libinflight_agent.so");
        if library.to_string_lossy().contains([' ', ':']) {
            return Err(unusable(format!(
                "{PRELOAD} cannot hold a path with a space or a colon"
            )));
        }
        fs::write(&library, inflight_agent::LIBRARY)
            .map_err(|error| unusable(error.to_string()))?;
        Ok(Self { folder, library, suppressions, places: Places::default() })
    }

    /// Fails only if the command cannot be started. `announce` is given a line for each race while the command still runs.
    pub fn run(
        mut self,
        command: &mut Command,
        cupti: Option<&Path>,
        announce: impl Fn(&str),
    ) -> io::Result<Report> {
        let mut preloaded = env::var_os(PRELOAD).unwrap_or_default();
        preloaded.extend(
            [OsString::from(":"), self.library.clone().into()]
                .into_iter()
                .skip(preloaded.is_empty().into()),
        );
        command
            .env(PRELOAD, preloaded)
            .env(INJECTION, &self.library)
            .env(FOLDER_VARIABLE, self.folder.path());
        // AddressSanitizer otherwise refuses to start behind a preloaded library.
        let mut options = OsString::from("verify_asan_link_order=0:");
        options.extend(env::var_os(ASAN));
        command.env(ASAN, options);
        command.envs(cupti.map(|path| (CUPTI_VARIABLE, path)));
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let words =
            Vec::from_iter(words.map(|word| word.to_string_lossy().into_owned()));

        #[cfg(unix)]
        let (mut signals, mut child) = crate::signals::Forwarder::start(command)?;
        #[cfg(not(unix))]
        let mut child = command.spawn()?;
        let (mut last_reading, mut logged, mut announced) =
            (Instant::now(), 0, HashSet::new());
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            }
            #[cfg(unix)]
            signals.forward_to(&child);
            thread::sleep(Duration::from_millis(10));
            if last_reading.elapsed() < BETWEEN_READINGS {
                continue;
            }
            // Whatever is wrong, it is no reason to stop the command, and `finish` will meet it again.
            let processes = self.read().unwrap_or_default();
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
            last_reading = Instant::now();
        };
        #[cfg(unix)]
        signals.take_terminal_back();
        Ok(self.finish(words, status))
    }

    fn read(&self) -> io::Result<Vec<Process>> {
        logs::read(self.folder.path())
    }

    fn finish(mut self, command: Vec<String>, status: ExitStatus) -> Report {
        let (started, ended) = (self.read().unwrap_or_default(), Instant::now());
        while started.iter().any(Process::is_running) && ended.elapsed() < GRACE {
            thread::sleep(Duration::from_millis(20));
        }
        let running =
            Vec::from_iter(started.iter().filter(|process| process.is_running()));
        let processes = self.read();
        let mut report = Report::new(
            processes.as_deref().unwrap_or_default(),
            &self.suppressions,
            &mut self.places,
        );
        report.failures.extend(processes.err().map(|error| {
            format!(
                "The command ran, but its logs cannot be read from {}: {error}.",
                self.folder.path().display()
            )
        }));
        report.failures.extend(running.iter().map(|process| {
            format!(
                "Process {} is still running, and was checked only until now.",
                process.id
            )
        }));
        if report.failures.is_empty()
            && report.copies + report.kernels + report.graph_launches == 0
        {
            report.failures.push(match (self.folder.path().join(LOADED).exists(), report.processes) {
                (false, _) => format!(
                    "The checker could not be loaded into the command. It cannot enter a static or setuid program, \
                     or be loaded from a folder that is mounted noexec: set TMPDIR if {} is.",
                    env::temp_dir().display()
                ),
                (true, 0) => "No CUDA work was seen: the command never started CUDA. Work is not seen in a container, \
                              on another machine, or under a program that clears the environment, such as sudo.".into(),
                (true, _) => "No CUDA work was seen: the command started CUDA, but queued no copy and no kernel.".into(),
            });
        }
        report.command = command;
        report.status = status.code();
        #[cfg(unix)]
        {
            report.signal = std::os::unix::process::ExitStatusExt::signal(&status);
        }
        report
    }
}
