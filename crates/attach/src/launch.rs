//! Starts a command with the agent in it, and waits for it.

use crate::Ending;
use inflight_wire::{
    ASAN_OPTION, CUPTI_VARIABLE, ESCAPED, FOLDER_VARIABLE, LIBRARY_FILE, LOADED,
    PREFIX_VARIABLE, UNWRITABLE,
};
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
        let mut builder = tempfile::Builder::new();
        // The logs hold stacks and paths, and the library runs as this user.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix("inflight-agent-").tempdir();
        let folder = folder.map_err(|error| unusable(error.to_string()))?;
        let library = folder.path().join(LIBRARY_FILE);
        if library.to_string_lossy().contains([' ', ':']) {
            return Err(unusable(format!(
                "{PRELOAD} cannot hold a path with a space or a colon"
            )));
        }
        let mut options = fs::File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o500);
        (options.write(true).create_new(true).open(&library))
            .and_then(|mut file| {
                io::Write::write_all(&mut file, inflight_agent::LIBRARY)
            })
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
        let mut options = OsString::from(ASAN_OPTION);
        options.extend(env::var_os(ASAN));
        command.env(ASAN, options);
        command.envs(cupti.map(|path| (CUPTI_VARIABLE, path)));

        let program = env::current_exe().unwrap_or_default();
        command
            .envs(program.ancestors().nth(2).map(|prefix| (PREFIX_VARIABLE, prefix)));
        #[cfg(target_os = "linux")]
        crate::orphans::adopt();
        #[cfg(unix)]
        return crate::signals::Forwarder::start(command)
            .map(|(signals, child)| Running { child, signals });
        #[cfg(not(unix))]
        command.spawn().map(|child| Running { child })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Whether that process has this library. Its number alone could be another's by now.
    pub fn is_in(&self, process: u32) -> bool {
        let maps = fs::read(format!("/proc/{process}/maps")).unwrap_or_default();
        String::from_utf8_lossy(&maps).contains(
            &*self.folder.path().file_name().unwrap_or_default().to_string_lossy(),
        )
    }

    /// The programs under which a process has run, or may have, without the agent.
    pub fn escapes(&self) -> Vec<String> {
        let marks = self.files(ESCAPED).unwrap_or_default().into_iter();
        marks
            .filter_map(|(_, path)| Some(path.file_stem()?.to_string_lossy().into()))
            .collect()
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

    pub fn was_loaded(&self) -> bool {
        self.folder.path().join(LOADED).exists()
    }

    /// For when so many processes left a file, and none has a copy or a kernel.
    pub fn why_no_work(&self, processes: usize) -> String {
        match (self.was_loaded(), processes) {
            (false, _) => format!(
                "The library that follows CUDA could not be loaded into the command. It cannot enter a static or setuid program, \
                 or be loaded from a folder that is mounted noexec: set TMPDIR if {} is.",
                env::temp_dir().display()
            ),
            (true, 0) => "No CUDA work was seen: the command never started CUDA. Work is not seen in a container, \
                          on another machine, or under sudo.".into(),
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
                self.signals.end();
                return Ok(Some(status));
            }
            #[cfg(unix)]
            self.signals.forward_to(&self.child);
            #[cfg(target_os = "linux")]
            crate::orphans::reap(&[
                self.child.id(),
                self.signals.witness_id().unwrap_or(0),
            ]);
            thread::sleep(Duration::from_millis(10));
        }
        Ok(None)
    }

    /// For when the command has ended. Gives what it has left running a moment to end too, and names
    /// whatever does not, with any signal that cut that moment short.
    pub fn outlive(&mut self) -> (Vec<String>, Option<Ending>) {
        #[cfg(target_os = "linux")]
        {
            const GRACE: Duration = Duration::from_secs(5);
            let start = Instant::now();
            while crate::orphans::reap(&[]) {
                let signal = crate::signals::pending();
                if signal.is_some() || start.elapsed() > GRACE {
                    return (crate::orphans::named(), signal.map(Ending::Signal));
                }
                thread::sleep(Duration::from_millis(10));
            }
        }
        (Vec::new(), None)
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
