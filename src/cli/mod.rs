//! The `inflight` program: every experiment in one binary.

mod book;
mod check;
mod children;
mod command;
mod compare;
mod diagnose;
mod record;
mod report;
mod waits;

use check::CheckOptions;
use children::run_each;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use diagnose::DiagnoseOptions;
use inflight_attach::Ending;
use inflight_harness::cli::console::{print, warn};
use inflight_harness::cli::execute::{execute, require_taker_of_program};
use inflight_harness::cli::{Experiment, Measure, Options};
use inflight_report::render::printable;
use report::ReportOptions;
use std::collections::BTreeMap;
use std::io;
use std::process::{Command, ExitCode, ExitStatus};

/// The experiments of the book In Flight, on moving data between CPU and GPU
#[derive(Parser)]
#[command(name = "inflight", version)]
enum Program {
    /// List the experiments
    List,
    /// Run the named experiments, or all of them
    Run {
        #[arg(value_name = "NAME")]
        names: Vec<String>,
        #[command(flatten)]
        options: Options,
    },
    /// Measure, or read saved results, and write report.html into the --out folder
    #[command(
        mut_arg("json", unused),
        mut_arg("recorded", unused),
        mut_arg("program", unused)
    )]
    Report {
        /// The experiments to measure [default: all]
        #[arg(value_name = "NAME")]
        names: Vec<String>,
        #[command(flatten)]
        sources: ReportOptions,
        #[command(flatten)]
        options: Options,
    },
    /// Say what slows a step of a CUDA program, or of a trace of torch.profiler, and what each fix would save
    Diagnose(DiagnoseOptions),
    /// Say what changed between two traces, and whether that is more than the noise
    Compare(compare::CompareOptions),
    /// Run a CUDA program unchanged, and report its races
    Check(CheckOptions),
    /// Say which of a CUDA program's waits can go, and what each would save
    Waits(waits::WaitsOptions),
    /// Print the version of each thing that the book measures, as JSON
    #[command(hide = true)]
    Versions,
}

fn unused(flag: clap::Arg) -> clap::Arg {
    flag.hide(true)
}

pub fn main(experiments: &[Experiment]) -> ExitCode {
    match Program::parse() {
        Program::List => exit_code(print(&list(experiments))),
        Program::Versions => {
            let all =
                BTreeMap::from(include!(concat!(env!("OUT_DIR"), "/versions.rs")));
            exit_code(print(&format!("{}\n", serde_json::json!(all))))
        }
        Program::Diagnose(options) => own_exit_code(diagnose::run(&options)),
        Program::Compare(options) => own_exit_code(compare::run(&options)),
        Program::Check(options) => own_exit_code(check::run(&options)),
        Program::Waits(options) => own_exit_code(waits::run(&options)),
        Program::Run { names, options } => {
            let chosen = select(experiments, &names);
            require_taker_of_program(&chosen, &options, Program::command());
            match chosen[..] {
                [only] => execute(only, &options),
                _ => exit_code(run_each(&chosen, &options, aloud(&options))),
            }
        }
        Program::Report { options, .. }
            if options.json || options.recorded || options.program.is_some() =>
        {
            let message = "a report takes none of --json, --recorded and --program";
            Program::command().error(ErrorKind::ArgumentConflict, message).exit()
        }
        Program::Report { names, sources, options } => exit_code(report::write(
            experiments,
            &select(experiments, &names),
            &sources,
            &options,
        )),
    }
}

fn exit_code(outcome: Result<(), String>) -> ExitCode {
    let Err(message) = outcome else { return ExitCode::SUCCESS };
    warn(&format!("error: {message}."));
    ExitCode::FAILURE
}

fn own_exit_code(outcome: Result<Ending, String>) -> ExitCode {
    outcome.map_or_else(|cause| exit_code(Err(printable(&cause))), Ending::exit)
}

fn list(experiments: &[Experiment]) -> String {
    let line = |Experiment { source, measure }: &Experiment| {
        let needs =
            if matches!(measure, Measure::OnHost(_)) { " (needs no GPU)" } else { "" };
        format!("{:20}{}{needs}\n", source.name, source.about)
    };
    experiments.iter().map(line).collect()
}

/// Exits with a usage error, before anything runs, if a name is unknown.
fn select<'a>(experiments: &'a [Experiment], names: &[String]) -> Vec<&'a Experiment> {
    let mut selected: Vec<&Experiment> = Vec::new();
    for name in names {
        let Some(experiment) = experiments.iter().find(|e| e.source.name == name)
        else {
            let message =
                format!("no experiment is named {name:?}; see `inflight list`");
            Program::command().error(ErrorKind::InvalidValue, message).exit()
        };
        if selected.iter().all(|earlier| earlier.source.name != name) {
            selected.push(experiment);
        }
    }
    if names.is_empty() { experiments.iter().collect() } else { selected }
}

/// Lets a child print, with a gap after the one before.
fn aloud(
    options: &Options,
) -> impl FnMut(usize, &mut Command) -> io::Result<ExitStatus> {
    |index, child| {
        print(if index > 0 && !options.json { "\n" } else { "" })
            .map_err(io::Error::other)?;
        child.status()
    }
}
