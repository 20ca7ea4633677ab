//! Starts a command with the agent in it, and waits for it.

use inflight_races::log::{CUPTI_VARIABLE, FOLDER_VARIABLE, LOADED, UNWRITABLE};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

const INJECTION: &str = "CUDA_INJECTION64_PATH";
const PRELOAD: &str = "LD_PRELOAD";
const ASAN: &str = "ASAN_OPTIONS";

/// The agent's library, in the temporary folder where it leaves its files.
pub struct Agent {
    folder: tempfile::TempDir,
    pub library: PathBuf,
}

pub struct Running {
    child: Child,
    #[cfg(unix)]
    signals: crate::signals::Forwarder,
}

impl Agent {
    pub fn new() -> Result<Self, String> {
        if inflight_agent::LIBRARY.is_empty() {
            return Err("a running program can be followed only on Linux on x86-64, with glibc. That includes WSL2".into());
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
        let folder = tempfile::Builder::new().prefix("inflight-agent-").tempdir();
        let folder = folder.map_err(|error| unusable(error.to_string()))?;
        let library = folder.path().join("libinflight_agent.so");
        if library.to_string_lossy().contains([' ', ':']) {
            return Err(unusable(format!(
                "{PRELOAD} cannot hold a path with a space or a colon"
            )));
        }
        fs::write(&library, inflight_agent::LIBRARY)
            .map_err(|error| unusable(error.to_string()))?;
        Ok(Self { folder, library })
    }

    pub fn start(
        &self,
        command: &mut Command,
        cupti: Option<&Path>,
    ) -> io::Result<Running> {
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

        #[cfg(unix)]
        return crate::signals::Forwarder::start(command)
            .map(|(signals, child)| Running { child, signals });
        #[cfg(not(unix))]
        command.spawn().map(|child| Running { child })
    }

    /// Whether that process has this library. Its number alone could be another's by now.
    pub fn is_in(&self, process: u32) -> bool {
        let maps = fs::read(format!("/proc/{process}/maps")).unwrap_or_default();
        String::from_utf8_lossy(&maps).contains(
            &*self.folder.path().file_name().unwrap_or_default().to_string_lossy(),
        )
    }

    pub fn check_writes(&self) -> Result<(), String> {
        let why = || {
            format!(
                "The command could not write to {}, which may be full. Set TMPDIR to another folder.",
                env::temp_dir().display()
            )
        };
        if self.folder.path().join(UNWRITABLE).exists() { Err(why()) } else { Ok(()) }
    }

    /// Each process's file with this ending, and that process's number.
    pub fn files(&self, extension: &str) -> Result<Vec<(u32, PathBuf)>, String> {
        let folder = self.folder.path();
        let paths = fs::read_dir(folder)
            .and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = paths.map_err(|error| {
            format!(
                "The command ran, but its logs cannot be read from {}: {error}.",
                folder.display()
            )
        })?;
        paths.retain(|path| path.extension().is_some_and(|end| end == extension));
        paths.sort();
        let id =
            |path: &Path| path.file_name()?.to_str()?.split('-').next()?.parse().ok();
        Ok(paths.into_iter().map(|path| (id(&path).unwrap_or(0), path)).collect())
    }

    /// For when so many processes left a file, and none has a copy or a kernel.
    pub fn why_no_work(&self, processes: usize) -> String {
        match (self.folder.path().join(LOADED).exists(), processes) {
            (false, _) => format!(
                "The library that follows CUDA could not be loaded into the command. It cannot enter a static or setuid program, \
                 or be loaded from a folder that is mounted noexec: set TMPDIR if {} is.",
                env::temp_dir().display()
            ),
            (true, 0) => "No CUDA work was seen: the command never started CUDA. Work is not seen in a container, \
                          on another machine, or under a program that clears the environment, such as sudo.".into(),
            (true, _) => "No CUDA work was seen: the command started CUDA, but queued no copy and no kernel.".into(),
        }
    }
}

impl Running {
    /// Passes signals on meanwhile. `None` if the command still runs.
    pub fn wait_for(&mut self, time: Duration) -> io::Result<Option<ExitStatus>> {
        let start = Instant::now();
        while start.elapsed() < time {
            if let Some(status) = self.child.try_wait()? {
                #[cfg(unix)]
                self.signals.take_terminal_back();
                return Ok(Some(status));
            }
            #[cfg(unix)]
            self.signals.forward_to(&self.child);
            thread::sleep(Duration::from_millis(10));
        }
        Ok(None)
    }

    /// Asks the command to end, and these of its processes, which a shell would not tell.
    pub fn terminate(&mut self, processes: &[u32]) {
        #[cfg(unix)]
        processes
            .iter()
            .filter(|&&id| id != self.child.id())
            .chain([&self.child.id()])
            .for_each(|&id| crate::signals::terminate(id));
        #[cfg(not(unix))]
        let _ = (processes, self.child.kill());
    }
}

/// As a shell gives it.
pub fn exit_code(status: ExitStatus) -> u8 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal as u8;
    }
    status.code().map_or(1, |code| code as u8)
}
