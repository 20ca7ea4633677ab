//! `inflight diagnose -- COMMAND`: records the command, and saves a trace of each of its processes.

use super::command::{self, CuptiOption};
use inflight_attach::Agent;
use inflight_harness::cli::console::warn;
use inflight_harness::cli::execute::unwritable;
use inflight_report::recording::file;
use inflight_report::render::printable;
use inflight_trace::{Session, Window};
use std::ffi::OsString;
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

/// Returns the exit status. `diagnose` is given the traces as soon as there are any.
pub fn run(
    options: &RecordOptions,
    folder: &Path,
    is_json: bool,
    diagnose: impl FnOnce(&[PathBuf]) -> Result<(), String>,
) -> Result<u8, String> {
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
    let mut traces = Vec::new();
    session.wait().map_err(|error| error.to_string())?;
    if options.stop {
        session.stop();
    }
    let recorded = session.read(|process| {
        let (path, mut bytes) = (path(folder, process.id), Vec::new());
        process.write(&mut bytes).map_err(|error| error.to_string())?;
        file::write_all(&[(path.clone(), bytes)]).map_err(unwritable)?;
        warn(&printable(&format!("Wrote {}", path.display())));
        traces.push(path);
        Ok(())
    });
    let outcome = recorded.and_then(|warnings| {
        warnings
            .iter()
            .for_each(|warning| warn(&printable(&format!("warning: {warning}"))));
        diagnose(&traces)
    });
    if let Err(why) = &outcome {
        warn(&printable(&format!("error: {}.", why.trim_end_matches('.'))));
    }
    let status = session
        .finish(|| warn("inflight: the command runs on, and is no longer recorded."));
    let status = status.map_err(|error| error.to_string())?;
    Ok(if status == 0 { outcome.is_err().into() } else { status })
}
