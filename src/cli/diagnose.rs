//! `inflight diagnose`.

use super::book::BookOption;
use super::record::{self, RecordOptions};
use inflight_diagnose::{self as diagnose, Diagnosis, FROM_NSIGHT, TOO_LARGE, present};
use inflight_harness::cli::console::{
    print, reading_progress, stop_cleanly_on_interrupt, warn,
};
use inflight_harness::cli::execute::unwritable;
use inflight_harness::cli::options::default_folder;
use inflight_report::recording::file;
use inflight_report::render::printable;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

const ENDINGS: [&str; 3] = [".json", ".json.gz", ".json.zst"];
const STDIN: &str = "-";

#[derive(clap::Args)]
pub struct DiagnoseOptions {
    /// The .json, .json.gz or .json.zst that torch.profiler wrote, or - for standard input. Given
    /// several, or a folder of them, it takes each for a rank and diagnoses the slowest
    #[arg(required_unless_present = "command", conflicts_with_all = ["command", "skip", "seconds", "stop", "cupti"], value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// Print one JSON object in place of the text
    #[arg(long)]
    json: bool,
    /// Write the page and any trace here [default: target/inflight in a checkout, and inflight-results
    /// elsewhere]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    book: BookOption,
    #[command(flatten)]
    recording: RecordOptions,
}

/// Returns the exit status.
pub fn run(options: &DiagnoseOptions) -> Result<u8, String> {
    let folder = options.out.clone().unwrap_or_else(default_folder);
    if options.traces.is_empty() {
        return record::run(&options.recording, &folder, options.json, |traces| {
            diagnose_files(traces, &folder, options)
        });
    }
    stop_cleanly_on_interrupt();
    diagnose_files(&options.traces, &folder, options).map(|()| 0)
}

fn diagnose_files(
    traces: &[PathBuf],
    folder: &Path,
    DiagnoseOptions { json, book, .. }: &DiagnoseOptions,
) -> Result<(), String> {
    let book = book.address();
    let refusal = |trace: &Path, cause| {
        printable(&format!("cannot diagnose {}: {cause}", trace.display()))
    };
    let mut ranks = Vec::new();
    for given in traces {
        for trace in files(given).map_err(|cause| refusal(given, cause))? {
            let diagnosis = read(&trace).map_err(|cause| refusal(&trace, cause))?;
            let name = trace.file_name().unwrap_or_default().to_string_lossy();
            ranks.push((
                if name == STDIN { "stdin".into() } else { name.into_owned() },
                diagnosis,
            ));
        }
    }
    ranks.sort_by(|(_, a), (_, b)| b.own_step_us().total_cmp(&a.own_step_us()));
    let (name, diagnosis) = &ranks[0];
    let stem = ENDINGS
        .iter()
        .find_map(|end| name.strip_suffix(end))
        .unwrap_or(name.trim_end_matches(".gz"));
    let path = folder.join(format!("{stem}.diagnosis.html"));
    // Whichever of saving and printing fails, the other still gives the result.
    let saved =
        file::write_all(&[(path.clone(), present::page(diagnosis, name, book))]);
    let comparison = present::ranks(&ranks);
    if *json && !comparison.is_empty() {
        warn(comparison.trim_end());
    }
    print(&match json {
        true => {
            serde_json::to_string(diagnosis).map_err(|error| error.to_string())? + "\n"
        }
        false => comparison + &present::text(diagnosis, book),
    })?;
    saved.map_err(unwritable)?;
    warn(&printable(&format!("Wrote {}", path.display())));
    Ok(())
}

fn unreadable(error: std::io::Error) -> String {
    format!("it cannot be read: {error}")
}

/// At least one.
fn files(given: &Path) -> Result<Vec<PathBuf>, String> {
    if !given.is_dir() {
        return Ok(vec![given.into()]);
    }
    let entries =
        given.read_dir().and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.map_err(unreadable)?;
    files.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        !name.starts_with('.') && ENDINGS.iter().any(|end| name.ends_with(end))
    });
    // The names that `tensorboard_trace_handler` gives set its files apart from any others.
    let is_profilers =
        |path: &PathBuf| path.to_string_lossy().contains(".pt.trace.json");
    if files.iter().any(is_profilers) {
        files.retain(is_profilers);
    }
    files.sort();
    if files.is_empty() {
        Err("it is a folder with no .json, .json.gz or .json.zst in it".into())
    } else {
        Ok(files)
    }
}

fn read(trace: &Path) -> Result<Diagnosis, String> {
    if trace == Path::new(STDIN) {
        return diagnose::diagnose(std::io::stdin().lock());
    }
    let facts = trace.metadata().map_err(unreadable)?;
    let is_nsight = |end: &str| ["nsys-rep", "qdrep", "qdstrm"].contains(&end);
    if !facts.is_file() {
        return Err("it is not a file. To read from a pipe, give - as the name".into());
    } else if trace.extension().and_then(|end| end.to_str()).is_some_and(is_nsight) {
        return Err(FROM_NSIGHT.into());
    }
    let open = || File::open(trace).map_err(unreadable);
    if diagnose::is_too_large(&mut BufReader::new(open()?), facts.len()) {
        return Err(TOO_LARGE.into());
    }
    let bar = reading_progress("diagnose", facts.len());
    let file = bar.wrap_read(open()?);
    diagnose::diagnose(BufReader::with_capacity(1 << 16, file))
}
