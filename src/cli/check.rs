//! `inflight check`.

use super::book::BookOption;
use super::command::{self, CuptiOption};
use inflight_check::{self as check, Session, Suppressions};
use inflight_harness::cli::console::warn;
use inflight_harness::cli::execute::unwritable;
use inflight_report::recording::file;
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

/// Returns the exit status. The report goes to standard error, since standard output is the command's.
pub fn run(options: &CheckOptions) -> Result<u8, String> {
    let suppressions = options.suppressions.as_deref().map(|path| {
        Suppressions::read(path)
            .map_err(|cause| format!("cannot read {}: {cause}", path.display()))
    });
    let session = Session::new(suppressions.transpose()?.unwrap_or_default())?;
    let cupti = options.cupti.path()?;
    let files = options.out.as_ref().map(|folder| FILES.map(|name| folder.join(name)));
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
    if let Some([json, page]) = files {
        let fields =
            serde_json::to_string_pretty(&report).map_err(|error| error.to_string())?;
        let wrote = format!("Wrote {} and {}", json.display(), page.display());
        if let Err(error) = file::write_all(&[
            (json, fields + "\n"),
            (page, check::page(&report, book)),
        ]) {
            warn(&format!("error: {}.", unwritable(error)));
            return Ok(report.exit_status().max(1));
        }
        warn(&printable(&wrote));
    }
    Ok(report.exit_status())
}
