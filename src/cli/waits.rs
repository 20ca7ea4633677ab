//! `inflight waits`.

use super::check::Libraries;
use super::command;
use inflight_attach::{Agent, Ending};
use inflight_check::Options;
use inflight_harness::cli::console::{print, warn};
use inflight_harness::cli::execute::unwritable;
use inflight_report::recording::{file, folder};
use inflight_report::render::printable;
use inflight_trace::{Session, Window};
use inflight_waits::{self as waits, Orders, Report};
use std::cmp::Reverse;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

const FILES: [&str; 2] = ["waits.json", "waits.html"];
const DENIED_STATUS: u8 = 3;

#[derive(clap::Args)]
pub struct WaitsOptions {
    /// Print JSON, and send the command's own output to standard error
    #[arg(long)]
    json: bool,
    /// Also write waits.json and waits.html here
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Fail on any wait in the steady steps that --suppressions does not allow
    #[arg(long)]
    deny: bool,
    /// Allow the waits and races that match a line of this file
    #[arg(long, value_name = "FILE")]
    suppressions: Option<PathBuf>,
    #[command(flatten)]
    libraries: Libraries,
    /// The program and its arguments. It is run twice
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// The second run. Its step is that of the process which did most GPU work.
fn record(
    command: &mut Command,
    settings: &Options,
    orders: &mut Orders,
) -> Result<(Report, Ending), String> {
    let failed = |error| format!("cannot run the command again: {error}");
    let mut session = Session::start(
        Agent::new()?,
        command,
        settings.cupti.as_deref(),
        Window { skip: 0.0, length: None },
    )
    .map_err(failed)?;
    session.wait().map_err(failed)?;
    let mut reports = Vec::new();
    let read = session.read(|process| {
        reports.push((
            Reverse(process.work_count()),
            Report::new(orders, &process, &settings.suppressions)?,
        ));
        Ok(())
    });
    let ending = session
        .finish(|| {
            warn("inflight waits: the recording is full, and the command runs on.")
        })
        .map_err(failed)?;
    read?.iter().for_each(|warning| warn(&printable(&format!("warning: {warning}"))));
    reports.sort_by_key(|(work, _)| *work);
    let report = reports.into_iter().map(|(_, report)| report).reduce(Report::include);
    Ok((report.ok_or("the second run did no GPU work")?, ending))
}

pub fn run(options: &WaitsOptions) -> Result<Ending, String> {
    let files = options.out.as_ref().map(|folder| FILES.map(|name| folder.join(name)));
    let move_last_report =
        || files.as_ref().map_or(Ok(()), |files| folder::move_to_earlier(files));
    move_last_report().map_err(unwritable)?;
    let settings = options.libraries.options(options.suppressions.as_deref())?;
    for path in files.iter().flatten() {
        file::check_writable(path, 1 << 16).map_err(unwritable)?;
    }
    let new_command = || {
        let mut command = command::of(&options.command);
        if options.json {
            command.stdout(std::io::stderr());
        }
        command
    };

    warn(
        "inflight waits: the command runs twice, once to find what its waits order and once to time them.",
    );
    let (mut first, rewind_input) = (new_command(), command::rewind_input());
    let mut orders = match waits::check(&settings, &mut first)? {
        Ok(orders) => orders,
        Err(error) => return Ok(command::cannot_run(&first, &error)),
    };
    if orders.report.ending() != Ending::Status(0) {
        warn(&format!("\n{}", inflight_check::text(&orders.report, None).trim_end()));
        warn(
            "inflight waits: no wait can be judged until the command passes `inflight check`.",
        );
        return Ok(orders.report.ending());
    }
    rewind_input();
    let (report, ending) = record(&mut new_command(), &settings, &mut orders)?;

    let json = serde_json::to_string_pretty(&report)
        .map_err(|error| error.to_string())?
        + "\n";
    print(&if options.json {
        json.clone()
    } else {
        format!("\n{}", waits::text(&report))
    })?;
    if let Some([fields, page]) = files.clone() {
        let wrote = format!("Wrote {} and {}", fields.display(), page.display());
        let contents = [(fields, json), (page, waits::page(&report))];
        move_last_report()
            .and_then(|()| file::write_all(&contents))
            .map_err(unwritable)?;
        warn(&printable(&wrote));
    }
    if options.deny && report.denied() > 0 && ending == Ending::Status(0) {
        warn(&format!(
            "inflight waits: --deny does not allow {} of these.",
            report.denied()
        ));
        return Ok(Ending::Status(DENIED_STATUS));
    }
    Ok(ending)
}
