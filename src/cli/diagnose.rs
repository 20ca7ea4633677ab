//! `inflight diagnose`.

use super::book::BookOption;
use super::record::{self, Diagnosed, RecordOptions};
use inflight_attach::Ending;
use inflight_diagnose::{
    self as diagnose, Diagnosis, FROM_NSIGHT, NO_GPU_WORK, NOT_A_TRACE, TOO_LARGE,
    Windows, present,
};
use inflight_harness::cli::console::{
    print, reading_progress, stop_cleanly_on_interrupt, warn,
};
use inflight_harness::cli::execute::unwritable;
use inflight_harness::cli::options::default_folder;
use inflight_report::recording::file::{self, WriteError};
use inflight_report::recording::folder;
use inflight_report::render::printable;
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::BufReader;
use std::path::{Path, PathBuf};

const ENDINGS: [&str; 3] = [".json", ".json.gz", ".json.zst"];
const STDIN: &str = "-";

#[derive(clap::Args)]
pub struct DiagnoseOptions {
    /// The .json, .json.gz or .json.zst that torch.profiler wrote, or - for standard input. Given
    /// several, or a folder of them, it joins the windows of each process and diagnoses the slowest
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

pub fn run(options: &DiagnoseOptions) -> Result<Ending, String> {
    let folder = options.out.clone().unwrap_or_else(default_folder);
    if options.traces.is_empty() {
        return record::run(&options.recording, &folder, options.json, |all| {
            show(all, &folder, options)
        });
    }
    stop_cleanly_on_interrupt();
    show(diagnose_files(&options.traces)?, &folder, options).map(|()| Ending::Status(0))
}

fn refusal(trace: &Path, cause: String) -> String {
    printable(&format!("cannot diagnose {}: {cause}", trace.display()))
}

/// One for each process, and at least one.
pub fn diagnose_files(given: &[PathBuf]) -> Result<Vec<Diagnosed>, String> {
    let (mut all, mut skipped) = (Vec::new(), Vec::new());
    for given in given {
        for trace in files(given).map_err(|cause| refusal(given, cause))? {
            match diagnose_windows(std::slice::from_ref(&trace)) {
                Ok(diagnosis) => all.push((vec![trace], diagnosis)),
                Err(cause)
                    if given.is_dir()
                        && [NOT_A_TRACE, NO_GPU_WORK].contains(&&*cause) =>
                {
                    skipped.push(refusal(&trace, cause))
                }
                Err(cause) => return Err(refusal(&trace, cause)),
            }
        }
    }
    if all.is_empty() {
        return Err(skipped.swap_remove(0));
    }
    skipped.iter().for_each(|why| warn(&format!("warning: {why}. It is left out.")));

    all.sort_by(|(_, a), (_, b)| a.source.start().total_cmp(&b.source.start()));
    let mut processes: Vec<(Vec<PathBuf>, Diagnosis)> = Vec::new();
    for (files, diagnosis) in all {
        match processes
            .iter_mut()
            .find(|(_, last)| diagnosis.source.continues(&last.source))
        {
            Some(process) => *process = ([&process.0[..], &files].concat(), diagnosis),
            None => processes.push((files, diagnosis)),
        }
    }
    let whole = |(files, last): (Vec<PathBuf>, Diagnosis)| {
        let path = files[0].clone();
        let name = path
            .file_name()
            .filter(|name| *name != STDIN)
            .unwrap_or("stdin".as_ref())
            .to_string_lossy()
            .into();
        let diagnosis =
            if files.len() > 1 { diagnose_windows(&files) } else { Ok(last) };
        Ok(Diagnosed {
            name,
            diagnosis: diagnosis.map_err(|cause| refusal(&path, cause))?,
            path,
        })
    };
    processes.into_iter().map(whole).collect()
}

fn show(
    mut all: Vec<Diagnosed>,
    folder: &Path,
    DiagnoseOptions { json, book, .. }: &DiagnoseOptions,
) -> Result<(), String> {
    let book = book.address();
    all.sort_by(|a, b| b.diagnosis.own_step_us().total_cmp(&a.diagnosis.own_step_us()));
    let Diagnosed { name, path, diagnosis } = &all[0];
    // Whichever of saving and printing fails, the other still gives the result.
    let saved =
        save_page(folder, name, path, diagnose::page::whole(diagnosis, name, book));
    // Files of one name are told apart as they were given.
    let label = |one: &Diagnosed| match all
        .iter()
        .filter(|other| other.name == one.name)
        .count()
    {
        1 => one.name.clone(),
        _ => one.path.display().to_string(),
    };
    let comparison = present::comparison(&Vec::from_iter(
        all.iter().map(|one| (label(one), &one.diagnosis)),
    ));
    if *json && !comparison.is_empty() {
        warn(comparison.trim_end());
    }
    print(&match json {
        true => {
            serde_json::to_string(diagnosis).map_err(|error| error.to_string())? + "\n"
        }
        false => comparison + &present::text(diagnosis, book),
    })?;
    warn(&printable(&format!("Wrote {}", saved.map_err(unwritable)?.display())));
    Ok(())
}

/// The page of another file of this name stays where it is, and this one gets a number.
fn save_page(
    folder: &Path,
    name: &str,
    trace: &Path,
    page: String,
) -> Result<PathBuf, WriteError> {
    const MARK: &str = "<!-- trace ";
    let stem = ENDINGS.iter().find_map(|end| name.strip_suffix(end));
    let stem = stem.unwrap_or(name.trim_end_matches(".gz"));
    let whose = BuildHasherDefault::<DefaultHasher>::new()
        .hash_one(trace.canonicalize().unwrap_or_default());
    let mark = format!("{MARK}{:08x} -->\n", whose as u32);
    let named = |number| match number {
        1 => folder.join(format!("{stem}.diagnosis.html")),
        _ => folder.join(format!("{stem}-{number}.diagnosis.html")),
    };
    let is_its_own = |path: &PathBuf| {
        let old = std::fs::read_to_string(path).unwrap_or_default();
        old.ends_with(&mark) || !old.contains(MARK)
    };
    let (path, page) =
        ((1..).map(named).find(is_its_own).unwrap_or_default(), page + &mark);
    if std::fs::read(&path).is_ok_and(|old| old != page.as_bytes()) {
        folder::move_to_earlier(std::slice::from_ref(&path))?;
    }
    file::write_all(&[(path.clone(), page)]).map(|()| path)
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

fn diagnose_windows(traces: &[PathBuf]) -> Result<Diagnosis, String> {
    let mut windows = Windows::default();
    traces.iter().try_for_each(|trace| read(trace, &mut windows))?;
    windows.diagnose()
}

fn read(trace: &Path, windows: &mut Windows) -> Result<(), String> {
    if trace == Path::new(STDIN) {
        return windows.read(&mut std::io::stdin().lock());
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
    windows.read(&mut BufReader::with_capacity(1 << 16, file))
}
