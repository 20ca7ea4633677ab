//! `inflight diagnose`.

use super::book::BookOption;
use inflight_diagnose::{
    self as diagnose, Diagnosis, FROM_NSIGHT, MOST_BYTES, TOO_LARGE, present,
};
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

#[derive(clap::Args)]
pub struct DiagnoseOptions {
    /// The .json or .json.gz that torch.profiler wrote
    trace: PathBuf,
    /// Print one JSON object in place of the text
    #[arg(long)]
    json: bool,
    /// Write the page here [default: target/inflight in a checkout, and inflight-results
    /// elsewhere]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    book: BookOption,
}

pub fn run(
    DiagnoseOptions { trace, json, out, book }: &DiagnoseOptions,
) -> Result<(), String> {
    stop_cleanly_on_interrupt();
    let book = book.address();
    let diagnosis = read(trace).map_err(|cause| {
        printable(&format!("cannot diagnose {}: {cause}", trace.display()))
    })?;
    let name = trace.file_name().unwrap_or_default().to_string_lossy();
    let stem = name.trim_end_matches(".gz").trim_end_matches(".json");
    let path = out
        .clone()
        .unwrap_or_else(default_folder)
        .join(format!("{stem}.diagnosis.html"));
    // Whichever of saving and printing fails, the other still gives the result.
    let saved =
        file::write_all(&[(path.clone(), present::page(&diagnosis, &name, book))]);
    print(&match json {
        true => {
            serde_json::to_string(&diagnosis).map_err(|error| error.to_string())? + "\n"
        }
        false => present::text(&diagnosis, book),
    })?;
    saved.map_err(unwritable)?;
    warn(&printable(&format!("Wrote {}", path.display())));
    Ok(())
}

fn read(trace: &Path) -> Result<Diagnosis, String> {
    let unreadable = |error| format!("it cannot be read: {error}");
    let facts = trace.metadata().map_err(unreadable)?;
    let is_nsight = |end: &str| ["nsys-rep", "qdrep", "qdstrm"].contains(&end);
    if facts.is_dir() {
        return Err(
            "it is a folder. Each rank has a trace of its own in it, so name one: the \
                    slowest, or any if they are alike"
                .into(),
        );
    } else if !facts.is_file() {
        return Err("it is not a file".into());
    } else if trace.extension().and_then(|end| end.to_str()).is_some_and(is_nsight) {
        return Err(FROM_NSIGHT.into());
    } else if facts.len() > MOST_BYTES {
        return Err(TOO_LARGE.into());
    }
    let bar = reading_progress("diagnose", facts.len());
    let file = bar.wrap_read(File::open(trace).map_err(unreadable)?);
    diagnose::diagnose(BufReader::with_capacity(1 << 16, file))
}
