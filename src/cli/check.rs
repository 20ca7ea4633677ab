//! `inflight check`.

use super::book::BookOption;
use super::children::end_with_this_process;
use inflight_check::{self as check, Session, Suppressions};
use inflight_harness::cli::console::warn;
use inflight_harness::cli::execute::unwritable;
use inflight_report::recording::file;
use inflight_report::render::printable;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;

const FILES: [&str; 2] = ["races.json", "races.html"];

#[derive(clap::Args)]
pub struct CheckOptions {
    /// Also write races.json and races.html here
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Leave out the races that match a line of this file
    #[arg(long, value_name = "FILE")]
    suppressions: Option<PathBuf>,
    /// Use this libcupti.so [default: the program's own, or one that is installed]
    #[arg(long, value_name = "FILE")]
    cupti: Option<PathBuf>,
    #[command(flatten)]
    book: BookOption,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn cupti(path: &Path) -> Result<PathBuf, String> {
    let found = path.canonicalize().map_err(|error| error.to_string());
    let found = found.and_then(|path| {
        path.is_file().then_some(path).ok_or("it is not a file".into())
    });
    found.map_err(|cause| format!("cannot use {} as CUPTI: {cause}", path.display()))
}

/// Returns the exit status. The report goes to standard error, since standard output is the command's.
pub fn run(options: &CheckOptions) -> Result<u8, String> {
    let suppressions = options.suppressions.as_deref().map(|path| {
        Suppressions::read(path)
            .map_err(|cause| format!("cannot read {}: {cause}", path.display()))
    });
    let session = Session::new(suppressions.transpose()?.unwrap_or_default())?;
    let cupti = options.cupti.as_deref().map(cupti).transpose()?;
    let files = options.out.as_ref().map(|folder| FILES.map(|name| folder.join(name)));
    // Before the command, which may run for hours.
    for path in files.iter().flatten() {
        file::check_writable(path, 1 << 16).map_err(unwritable)?;
    }

    let mut command = Command::new(&options.command[0]);
    end_with_this_process(command.args(&options.command[1..]));
    let announce = |line: &str| warn(&printable(&format!("inflight check: {line}")));
    let report = match session.run(&mut command, cupti.as_deref(), announce) {
        Ok(report) => report,
        Err(error) => {
            warn(&printable(&format!(
                "error: cannot run {}: {error}.",
                options.command[0].display()
            )));
            // As a shell has them.
            return Ok(if error.kind() == ErrorKind::NotFound { 127 } else { 126 });
        }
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
