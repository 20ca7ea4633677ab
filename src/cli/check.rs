//! `inflight check`.

use super::book::BookOption;
use super::command::{self, CuptiOption};
use inflight_attach::Ending;
use inflight_check::{self as check, Session, Suppressions};
use inflight_harness::cli::console::warn;
use inflight_harness::cli::execute::unwritable;
use inflight_report::recording::{file, folder};
use inflight_report::render::printable;
use std::ffi::OsString;
use std::path::PathBuf;

const FILES: [&str; 2] = ["races.json", "races.html"];

#[derive(clap::Args)]
pub struct CheckOptions {
    /// Also write races.json and races.html here
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Leave out the races that match a line of this file
    #[arg(long, value_name = "FILE")]
    suppressions: Option<PathBuf>,
    #[command(flatten)]
    cupti: CuptiOption,
    #[command(flatten)]
    book: BookOption,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// The report goes to standard error, since standard output is the command's.
pub fn run(options: &CheckOptions) -> Result<Ending, String> {
    let files = options.out.as_ref().map(|folder| FILES.map(|name| folder.join(name)));
    let move_last_report =
        || files.as_ref().map_or(Ok(()), |files| folder::move_to_earlier(files));
    // First, so that however this run fails, the last one's report cannot pass for its own.
    move_last_report().map_err(unwritable)?;
    let suppressions = options.suppressions.as_deref().map(|path| {
        Suppressions::read(path)
            .map_err(|cause| format!("cannot read {}: {cause}", path.display()))
    });
    let session = Session::new(suppressions.transpose()?.unwrap_or_default())?;
    let cupti = options.cupti.path()?;
    // Before the command, which may run for hours.
    for path in files.iter().flatten() {
        file::check_writable(path, 1 << 16).map_err(unwritable)?;
    }

    let mut command = command::of(&options.command);
    let announce = |line: &str| warn(&printable(&format!("inflight check: {line}")));
    let report = match session.run(&mut command, cupti.as_deref(), announce) {
        Ok(report) => report,
        Err(error) => return Ok(command::cannot_run(&command, &error)),
    };

    let book = options.book.address();
    warn(&format!("\n{}", check::text(&report, book).trim_end()));
    if let Some([json, page]) = files.clone() {
        let fields =
            serde_json::to_string_pretty(&report).map_err(|error| error.to_string())?;
        let wrote = format!("Wrote {} and {}", json.display(), page.display());
        let contents = [(json, fields + "\n"), (page, check::page(&report, book))];
        // Another run may have ended meanwhile.
        if let Err(error) = move_last_report().and_then(|()| file::write_all(&contents))
        {
            warn(&format!("error: {}.", unwritable(error)));
            return Ok(report.ending().or_failure(true));
        }
        warn(&printable(&wrote));
    }
    Ok(report.ending())
}
