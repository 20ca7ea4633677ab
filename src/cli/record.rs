//! `inflight diagnose -- COMMAND`: records the command, and saves a trace of each of its processes.

use super::command::{self, CuptiOption};
use inflight_attach::{Agent, Ending, Words};
use inflight_harness::cli::console::warn;
use inflight_harness::cli::execute::unwritable;
use inflight_report::recording::file;
use inflight_report::render::printable;
use inflight_trace::{Session, Window};
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct RecordOptions {
    /// Begin recording this long after the command starts CUDA
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    skip: Option<f64>,
    /// Record for this long, then give the answer while the command runs on
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    seconds: Option<f64>,
    /// Stop the command once it is recorded
    #[arg(long)]
    stop: bool,
    #[command(flatten)]
    cupti: CuptiOption,
    /// A program to record, and its arguments
    #[arg(last = true)]
    command: Vec<OsString>,
}

/// A file's name, what tells it from others of that name, and its diagnosis.
pub struct Diagnosed {
    pub name: String,
    pub path: PathBuf,
    pub diagnosis: inflight_diagnose::Diagnosis,
}

fn seconds(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|seconds| (0.0..1e9).contains(seconds))
        .ok_or("it is not a number of seconds, such as 2.5")
}

/// It replaces no earlier trace. In a container, every run's process may have the same number.
fn path(folder: &Path, process: u32) -> PathBuf {
    let named = |run| folder.join(format!("trace-{process}-{run}.json.gz"));
    (1..).map(named).find(|path| !path.exists()).unwrap_or_default()
}

/// If the folder has filled up meanwhile, the run is still not lost.
fn save(path: PathBuf, trace: &[u8]) -> Result<(), String> {
    let wrote = |path: &Path| warn(&printable(&format!("Wrote {}", path.display())));
    let Err(error) = file::write_all(&[(path.clone(), trace)]) else {
        wrote(&path);
        return Ok(());
    };
    let elsewhere = tempfile::Builder::new()
        .prefix("inflight-trace-")
        .suffix(".json.gz")
        .tempfile();
    let kept = elsewhere
        .and_then(|mut file| file.write_all(trace).and_then(|()| Ok(file.keep()?.1)));
    kept.iter().for_each(|path| wrote(path));
    Err(unwritable(error))
}

/// `show` is given the diagnoses as soon as there are any.
pub fn run(
    options: &RecordOptions,
    folder: &Path,
    is_json: bool,
    show: impl FnOnce(Vec<Diagnosed>) -> Result<(), String>,
) -> Result<Ending, String> {
    let (agent, cupti) = (Agent::new()?, options.cupti.path()?);
    // Before the command, which may run for hours.
    file::check_writable(&path(folder, 0), 1 << 16).map_err(unwritable)?;
    let mut command = command::of(&options.command);
    if is_json {
        command.stdout(std::io::stderr());
    }
    let window = Window { skip: options.skip.unwrap_or(0.0), length: options.seconds };
    let mut session =
        match Session::start(agent, &mut command, cupti.as_deref(), window) {
            Ok(session) => session,
            Err(error) => return Ok(command::cannot_run(&command, &error)),
        };
    session.wait().map_err(|error| error.to_string())?;
    if options.stop {
        session.stop();
    }
    let (mut all, mut saved, words) =
        (Vec::new(), Ok(()), Words::of(&command).for_a_shell());
    let recorded = session.read(|process| {
        let (path, mut trace) = (path(folder, process.id), Vec::new());
        process.write(&mut trace, &words).map_err(|error| error.to_string())?;
        saved = save(path.clone(), &trace).and(saved.clone());
        let name = path.file_name().unwrap_or_default().to_string_lossy().into();
        let diagnosis = inflight_diagnose::diagnose(&trace[..])
            .map_err(|cause| format!("cannot diagnose {name}: {cause}"))?;
        all.push(Diagnosed { name, path, diagnosis });
        Ok(())
    });
    let outcome = recorded.and_then(|warnings| {
        warnings
            .iter()
            .for_each(|warning| warn(&printable(&format!("warning: {warning}"))));
        saved.and(show(all))
    });
    if let Err(why) = &outcome {
        warn(&printable(&format!("error: {}.", why.trim_end_matches('.'))));
    }
    let ending = session
        .finish(|| warn("inflight: the command runs on, and is no longer recorded."));
    Ok(ending.map_err(|error| error.to_string())?.or_failure(outcome.is_err()))
}
