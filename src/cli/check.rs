//! `inflight check`.

use super::book::BookOption;
use super::command::{self, CuptiOption};
use inflight_attach::Ending;
use inflight_check::{self as check, Options, Report, Session, Suppressions};
use inflight_harness::cli::console::warn;
use inflight_harness::cli::execute::unwritable;
use inflight_report::recording::{file, folder};
use inflight_report::render::printable;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Seek};
use std::path::{Path, PathBuf};

const FILES: [&str; 2] = ["races.json", "races.html"];

#[derive(clap::Args)]
pub struct CheckOptions {
    /// Also write races.json and races.html here
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Leave out the races that match a line of this file
    #[arg(long, value_name = "FILE")]
    suppressions: Option<PathBuf>,
    /// If there are races, run the command again and make them happen
    #[arg(long)]
    provoke: bool,
    /// For `pytest --inflight`: tests may do no CUDA work, and have each shown their own races
    #[arg(long, hide = true)]
    for_pytest: bool,
    #[command(flatten)]
    libraries: Libraries,
    #[command(flatten)]
    book: BookOption,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct Libraries {
    #[command(flatten)]
    pub cupti: CuptiOption,
    /// Use this libsanitizer-public.so [default: one that is installed, unless --cupti is given]
    #[arg(long, value_name = "FILE")]
    sanitizer: Option<PathBuf>,
}

impl Libraries {
    pub fn options(&self, suppressions: Option<&Path>) -> Result<Options, String> {
        let read = |path: &Path| {
            Suppressions::read(path)
                .map_err(|cause| format!("cannot read {}: {cause}", path.display()))
        };
        Ok(Options {
            suppressions: suppressions.map(read).transpose()?.unwrap_or_default(),
            cupti: self.cupti.path()?,
            sanitizer: command::library(
                self.sanitizer.as_deref(),
                "the Sanitizer API",
            )?,
            allows_no_work: false,
        })
    }
}

/// `Err` is the ending of a command that could not be started.
fn check_and_provoke(
    words: &[OsString],
    session: &Session,
    options: &Options,
) -> Result<Result<Report, Ending>, String> {
    warn(
        "inflight check: the command runs once to find its races, and then again to provoke them.",
    );
    let failed =
        |error: io::Error| format!("cannot keep the command's output: {error}");
    // Whatever reads the output expects one run's.
    let mut output = (!io::stdout().is_terminal())
        .then(tempfile::tempfile)
        .transpose()
        .map_err(failed)?;
    let (mut first, rewind_input) = (command::of(words), command::rewind_input());
    if let Some(output) = &output {
        first.stdout(output.try_clone().map_err(failed)?);
    }
    let mut report = match session.run(&mut first, announce) {
        Ok(report) => report,
        Err(error) => return Ok(Err(command::cannot_run(&first, &error))),
    };
    if report.races.is_empty() || matches!(report.own_ending, Some(Ending::Signal(_))) {
        // A reader that has gone would have stopped the command just the same.
        let _ = output.as_mut().map(|output| {
            output.rewind().and_then(|()| io::copy(output, &mut io::stdout()))
        });
        return Ok(Ok(report));
    }
    warn(
        "inflight check: running it again, with the first side of each race held back.",
    );
    rewind_input();
    let provoked = check::provoke(&mut report, options, &mut command::of(words));
    report.failures.extend(provoked.err());
    Ok(Ok(report))
}

fn announce(line: &str) {
    warn(&printable(&format!("inflight check: {line}")));
}

/// The report goes to standard error, since standard output is the command's.
pub fn run(options: &CheckOptions) -> Result<Ending, String> {
    let files = options.out.as_ref().map(|folder| FILES.map(|name| folder.join(name)));
    let move_last_report =
        || files.as_ref().map_or(Ok(()), |files| folder::move_to_earlier(files));
    // First, so that however this run fails, the last one's report cannot pass for its own.
    move_last_report().map_err(unwritable)?;
    let settings = Options {
        allows_no_work: options.for_pytest,
        ..options.libraries.options(options.suppressions.as_deref())?
    };
    let session = Session::new(&settings)?;
    // Before the command, which may run for hours.
    for path in files.iter().flatten() {
        file::check_writable(path, 1 << 16).map_err(unwritable)?;
    }

    let ran = if options.provoke {
        check_and_provoke(&options.command, &session, &settings)?
    } else {
        let mut command = command::of(&options.command);
        session
            .run(&mut command, announce)
            .map_err(|error| command::cannot_run(&command, &error))
    };
    let report = match ran {
        Ok(report) => report,
        Err(ending) => return Ok(ending),
    };

    let book = options.book.address();
    if std::env::var_os("GITHUB_ACTIONS").is_some() {
        check::annotations(&report).lines().for_each(warn);
    }
    let is_shown = options.for_pytest && report.all().all(|race| race.test.is_some());
    let text =
        if is_shown { check::ending(&report) } else { check::text(&report, book) };
    warn(&format!("\n{}", text.trim_end()));
    // pytest's own 3 means that it has crashed.
    let ending = match report.own_ending {
        Some(own) if options.for_pytest => own.or_failure(report.ending() != own),
        _ => report.ending(),
    };
    if let Some([json, page]) = files.clone() {
        let fields =
            serde_json::to_string_pretty(&report).map_err(|error| error.to_string())?;
        let wrote = format!("Wrote {} and {}", json.display(), page.display());
        let contents = [(json, fields + "\n"), (page, check::page(&report, book))];
        // Another run may have ended meanwhile.
        if let Err(error) = move_last_report().and_then(|()| file::write_all(&contents))
        {
            warn(&format!("error: {}.", unwritable(error)));
            return Ok(ending.or_failure(true));
        }
        warn(&printable(&wrote));
    }
    Ok(ending)
}
