//! `inflight compare`.

use super::diagnose::diagnose_files;
use inflight_attach::Ending;
use inflight_diagnose::Diagnosis;
use inflight_diagnose::compare::{Comparison, Verdict};
use inflight_harness::cli::console::{print, stop_cleanly_on_interrupt, warn};
use inflight_report::render::printable;
use std::path::{Path, PathBuf};

const SLOWER_STATUS: u8 = 3;

#[derive(clap::Args)]
pub struct CompareOptions {
    /// A trace, or a folder of results, from before the change
    before: PathBuf,
    /// The same from after it
    after: PathBuf,
    /// Print one JSON object in place of the text
    #[arg(long)]
    json: bool,
    /// Fail if the step has grown by more than this
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    fail_above: Option<f64>,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number
        .filter(|number| (0.0..1e9).contains(number))
        .ok_or("it is not a percentage, such as 5")
}

/// The slowest process of the last run.
fn diagnosis(given: &Path) -> Result<Diagnosis, String> {
    let hint = |cause| {
        format!(
            "{cause}. To compare two machines' reports, use `inflight report --against`"
        )
    };
    let all = diagnose_files(&[given.into()]).map_err(|cause| {
        if cause.ends_with(inflight_diagnose::NOT_A_TRACE) {
            hint(cause)
        } else {
            cause
        }
    })?;
    // Traces of earlier releases do not say when their run began.
    let when = |one: &super::record::Diagnosed| {
        let is_untimed = one.diagnosis.is_recorded && one.diagnosis.run == 0.0;
        (
            one.diagnosis.run as u64,
            one.path
                .metadata()
                .and_then(|facts| facts.modified())
                .ok()
                .filter(|_| is_untimed),
        )
    };
    let (last, count) = (all.iter().map(when).max(), all.len());
    let own = Vec::from_iter(all.into_iter().filter(|one| Some(when(one)) == last));
    // A profiler's files do not say which run they are of, but ranks run at the same time.
    let is_apart = |[a, b]: [&Diagnosis; 2]| {
        !a.is_recorded
            && a.source.rank == b.source.rank
            && a.source.time.zip(b.source.time).is_some_and(|(a, b)| a.end <= b.start)
    };
    if own.iter().any(|a| own.iter().any(|b| is_apart([&a.diagnosis, &b.diagnosis]))) {
        return Err(printable(&format!(
            "{} holds a profiler's traces of several runs. Name the one to compare",
            given.display()
        )));
    }
    let own = own.into_iter();
    let slowest = own
        .max_by(|a, b| a.diagnosis.own_step_us().total_cmp(&b.diagnosis.own_step_us()))
        .ok_or("there is no trace")?;
    if count > 1 {
        warn(&printable(&format!(
            "Using {}, the slowest process of the last run there.",
            slowest.path.display()
        )));
    }
    Ok(slowest.diagnosis)
}

pub fn run(options: &CompareOptions) -> Result<Ending, String> {
    stop_cleanly_on_interrupt();
    let found =
        Comparison::of([&diagnosis(&options.before)?, &diagnosis(&options.after)?]);
    print(&match options.json {
        true => {
            serde_json::to_string(&found).map_err(|error| error.to_string())? + "\n"
        }
        false => found.text(),
    })?;
    match options.fail_above.filter(|&limit| found.change_percent > limit) {
        None => Ok(Ending::Status(0)),
        Some(limit) if found.verdict == Verdict::Slower => {
            warn(&format!(
                "inflight compare: the step has grown by more than {limit}%."
            ));
            Ok(Ending::Status(SLOWER_STATUS))
        }
        Some(limit) => Err(format!(
            "the step is over {limit}% longer, but that may be noise. Record more steps"
        )),
    }
}
