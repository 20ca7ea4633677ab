//! One experiment, from its flags to its files.

use super::console::{self, print, warn};
use super::{Experiment, Measure, NOTHING_MEASURED, Options, SPOILED, Source, WROTE};
use crate::conditions;
use crate::gpu::{self, Gpu};
use crate::lab::Program;
use crate::measure::perform;
use clap::error::ErrorKind;
use clap::{Args, Command, FromArgMatches};
use inflight_report::recording::{Condition, FORMAT, Recording, State, file, folder};
use inflight_report::render::words::Words;
use inflight_report::render::{self, terminal};
use std::fmt::Display;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::SystemTime;

/// More than any one result and its figures take.
const ROOM: usize = 2 << 20;

pub fn example_main(experiment: &Experiment) -> ExitCode {
    let mut command = Options::augment_args(Command::new(experiment.source.name))
        .about(experiment.source.about)
        .mut_arg("program", |flag| flag.hide(!experiment.takes_program()));
    let options = Options::from_arg_matches(&command.get_matches_mut())
        .unwrap_or_else(|error| error.exit());
    require_taker_of_program(&[experiment], &options, command);
    execute(experiment, &options)
}

/// Exits with a usage error if `--program` would be ignored.
pub fn require_taker_of_program(
    chosen: &[&Experiment],
    options: &Options,
    mut command: Command,
) {
    if options.program.is_some() && !matches!(chosen, [only] if only.takes_program()) {
        command
            .error(ErrorKind::ArgumentConflict, "--program is for running `lab` alone")
            .exit()
    }
}

pub fn execute(experiment: &Experiment, options: &Options) -> ExitCode {
    console::stop_cleanly_on_interrupt();
    match measure_or_show(experiment, options) {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            warn(&format!("error: {}: {message}.", experiment.source.name));
            ExitCode::FAILURE
        }
    }
}

pub fn unwritable(error: impl Display) -> String {
    format!("{error}. Pass --out with a folder you can write to")
}

fn measure_or_show(experiment: &Experiment, options: &Options) -> Result<(), String> {
    let source = &experiment.source;
    if options.recorded {
        return show_reference(source, options, "Nothing was measured, as you asked");
    }
    let read = |path: &PathBuf| {
        Program::read(path)
            .map_err(|cause| format!("cannot run {}: {cause}", path.display()))
    };
    let program = options.program.as_ref().map(read).transpose()?;
    let words = Words::parse(source.claims)?;
    let progress = console::progress(source.name);
    let gpu = match Gpu::open(options.device.unwrap_or(0)) {
        Ok(gpu) => Some(gpu),
        Err(error) if options.insists_on_gpu() && error.is_absent_gpu() => {
            let otherwise = match program {
                Some(_) => ". The lab's page needs no GPU to find a program's races",
                None => ", or pass --recorded alone to see the book's recording",
            };
            return Err(format!("{error}. Check that `nvidia-smi` works{otherwise}"));
        }
        Err(error) if options.insists_on_gpu() => return Err(error.to_string()),
        Err(_) if matches!(experiment.measure, Measure::OnHost(_)) => None,
        Err(error) if error.is_absent_gpu() => {
            drop(progress);
            show_reference(source, options, &format!("No GPU here: {error}"))?;
            // Again, because the first line has scrolled away.
            let closing =
                format!("\n{NOTHING_MEASURED} {error}. Those are the book's results.");
            return if options.json { Ok(()) } else { note(&closing, options) };
        }
        Err(error) => return Err(error.to_string()),
    };

    let json = format!("{}.json", source.name);
    file::check_writable(&options.folder().join(&json), ROOM).map_err(unwritable)?;
    let conditions = conditions::check(gpu.as_ref()).map_err(|e| e.to_string())?;
    for condition in conditions.iter().filter(|one| one.state == State::Spoils) {
        progress.suspend(|| warn(terminal::condition(SPOILED, condition).trim_end()));
    }
    let status = |text: &str| progress.set_message(text.to_owned());
    let mut recording = measure(
        experiment,
        options,
        gpu.as_ref(),
        program.as_ref(),
        conditions,
        &status,
    )
    .map_err(|e| e.to_string())?;
    drop(progress);
    words.apply(&mut recording, true);
    recording
        .validate()
        .map_err(|cause| format!("its results are unusable: {cause}"))?;

    let out = options.folder();
    let figures = render::figure_files(&recording).into_iter();
    let figures = Vec::from_iter(figures.map(|(name, text)| (out.join(name), text)));
    // Whichever of saving and printing fails, the other still keeps the result.
    let saved = folder::save(&out, &recording, &figures).map_err(unwritable);
    show(&recording, options)?;
    let moved = saved?.map(|to| format!("\nMoved the last result to {}", to.display()));
    let paths = figures.into_iter().map(|(path, _)| path).chain([out.join(json)]);
    let wrote = paths.map(|path| format!("\n{WROTE} {}", path.display()));
    note(&String::from_iter(moved.into_iter().chain(wrote)), options)
}

fn measure(
    experiment: &Experiment,
    options: &Options,
    gpu: Option<&Gpu>,
    program: Option<&Program>,
    conditions: Vec<Condition>,
    status: &dyn Fn(&str),
) -> gpu::Result<Recording> {
    let source = &experiment.source;
    let reference = source.reference.and_then(|bytes| Recording::parse(bytes).ok());
    let header = Recording {
        format: FORMAT,
        example: source.name.into(),
        fingerprint: source.fingerprint.into(),
        edited: !source.is_pending
            && reference.is_some_and(|ours| ours.fingerprint != source.fingerprint),
        date: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        quick: options.quick,
        conditions,
        measured: source
            .measured
            .iter()
            .map(|&(what, version)| (what.into(), version.into()))
            .collect(),
        ..Recording::default()
    };
    let max_pinned = options.max_pinned.map(|mebibytes| u64::from(mebibytes) << 20);
    let needed = || gpu.ok_or(gpu::Error::NoDevice);
    perform(header, gpu, max_pinned, status, |run| match experiment.measure {
        Measure::OnHost(measure) => measure(run),
        Measure::OnGpu(measure) => measure(run, needed()?),
        Measure::OnGpuWithProgram(measure) => measure(run, needed()?, program),
    })
}

fn show_reference(
    source: &Source,
    options: &Options,
    reason: &str,
) -> Result<(), String> {
    let path = format!("assets/recordings/{}.json", source.name);
    let bytes = source.reference.ok_or_else(|| {
        format!(
            "{reason}, and there is no {path} to show. Run it on a machine with a GPU"
        )
    })?;
    let mut recording = Recording::parse(bytes).map_err(|error| {
        format!(
            "{reason}, and {path} cannot be shown: {error}. Restore it and build again"
        )
    })?;
    Words::parse(source.claims)?.apply(&mut recording, true);
    let mut notice =
        format!("{reason}. This is the book's recording, not your machine.\n");
    if recording.fingerprint != source.fingerprint {
        notice += "The code has changed since it was recorded.\n";
    }
    note(&notice, options)?;
    show(&Recording { recorded: true, ..recording }, options)
}

fn show(recording: &Recording, options: &Options) -> Result<(), String> {
    if options.json {
        print(&(serde_json::to_string(recording).map_err(|e| e.to_string())? + "\n"))
    } else {
        print(&terminal::report(recording))
    }
}

/// With `--json`, standard output holds nothing but JSON.
fn note(text: &str, options: &Options) -> Result<(), String> {
    if options.json {
        warn(text.trim());
        return Ok(());
    }
    print(&format!("{text}\n"))
}
