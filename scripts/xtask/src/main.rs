//! Builds the book. `cargo xtask --help` lists what it does.

mod book;
mod bundle;
mod derive;
mod directives;
mod downloads;
mod figures;
mod files;
mod kit;
mod lessons;
mod model;
mod notebook;
mod project;
mod reader;
mod readme;
mod record;
mod serve;
mod staleness;
mod stored;
mod wasm;

use anyhow::Result;
use book::Strictness;
use clap::Parser;
use project::Project;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Parser)]
#[command(name = "cargo xtask", bin_name = "cargo xtask")]
enum Task {
    /// Serve the book on this machine, with Run buttons and your results, rebuilding on edits
    Serve(serve::Options),
    /// Build the book into target/book
    Book {
        /// Refuse while any recording is pending, or is of an earlier version
        #[arg(long)]
        publish: bool,
        /// Build into this folder instead, and delete what it holds
        #[arg(long, hide = true)]
        dest_dir: Option<PathBuf>,
    },
    /// Redraw assets/figures from the recordings; needs no GPU
    Figures {
        /// Only compare, and fail on any difference
        #[arg(long)]
        check: bool,
    },
    /// Pack all that a GPU box with no Rust needs to record whatever is stale
    Kit,
    /// Measure on this GPU and replace the reference recordings
    Record {
        /// [default: all]
        #[arg(value_name = "NAME")]
        names: Vec<String>,
        /// Adopt the archive that a kit left, or a folder that `inflight run --out` filled
        #[arg(long, value_name = "PATH")]
        from: Option<PathBuf>,
        /// Replace the second run, which the book compares with the reference
        #[arg(long)]
        second: bool,
        /// Replace the third run, which every lead over PyTorch needs
        #[arg(long, conflicts_with = "second")]
        third: bool,
    },
    /// List every stale recording as pending, so that the book builds; needs no GPU
    Pending,
    /// What plain `mdbook build` calls
    #[command(hide = true)]
    Preprocess { supports: Vec<String> },
}

fn main() -> ExitCode {
    let Err(error) = run(Task::parse()) else { return ExitCode::SUCCESS };
    say(&format!("error: {error:#}"));
    ExitCode::FAILURE
}

fn run(task: Task) -> Result<()> {
    let root = project::find_root()?;
    if !matches!(task, Task::Serve(_)) {
        inflight_harness::cli::console::stop_cleanly_on_interrupt();
    }
    match task {
        Task::Serve(options) => serve::serve(&root, options),
        Task::Book { publish, dest_dir } => {
            let strictness =
                if publish { Strictness::Publish } else { Strictness::Check };
            let folder = dest_dir.unwrap_or_else(|| root.join("target").join("book"));
            book::build(Project::load(&root)?, &folder, strictness)?;
            say(&format!("Built {}", folder.join("index.html").display()));
            Ok(())
        }
        Task::Figures { check: true } => figures::check(&Project::load(&root)?),
        Task::Figures { check: false } => figures::redraw(&Project::load(&root)?),
        Task::Record { names, from, second, third } => {
            let run =
                (second || third).then_some(project::OTHER_RUNS[usize::from(third)]);
            match from {
                Some(folder) => record::adopt(&root, &folder, &names, run),
                None => record::measure(&root, &names, run),
            }
        }
        Task::Kit => kit::pack(&root),
        Task::Pending => Project::load(&root)?.mark_stale_as_pending(),
        Task::Preprocess { supports } if supports.is_empty() => book::preprocess(&root),
        Task::Preprocess { .. } => Ok(()),
    }
}

/// `eprintln!` would panic on a closed pipe.
fn say(text: &str) {
    let _ = writeln!(std::io::stderr(), "{text}");
}

/// Fails with all of `problems`, so that one run shows everything to mend.
fn refuse_any(problems: Vec<String>) -> Result<()> {
    match &problems[..] {
        [] => Ok(()),
        [only] => anyhow::bail!("{only}"),
        all => anyhow::bail!("{} problems\n  {}", all.len(), all.join("\n  ")),
    }
}
