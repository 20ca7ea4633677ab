//! What the book makes of a raw recording: scores, reports and the claims' words. All is worked out
//! on each build, so changing any of it needs no GPU.

mod advice;
mod check;
mod programs;
mod recorder;
mod results;
mod traces;
mod waits;

use crate::files::read_text;
use crate::stored::{self, ADVICE, RECORDER, TRACES};
use inflight_fingerprint::SUITES;
use inflight_report::recording::{Recording, file};
use inflight_report::render::words::Words;
use std::path::Path;

/// `folder` is the one that it is in, and `fingerprint` is that of the checkout's code for it.
pub fn shown(
    root: &Path,
    folder: &Path,
    raw: Recording,
    fingerprint: Option<&String>,
) -> Result<Recording, String> {
    // Those of earlier releases hold their own conclusions.
    let is_raw = raw.claims.is_empty();
    let mut shown = raw.clone();
    match &*raw.example {
        "check" if is_raw => check::derive(&raw, &mut shown)?,
        "waits" => waits::derive(&raw, &mut shown)?,
        "programs" if is_raw => programs::derive(&raw, &mut shown)?,
        RECORDER if is_raw => shown = remembered(root, folder, &raw, recorder::derive)?,
        ADVICE => shown = remembered(root, folder, &raw, advice::derive)?,
        TRACES => shown = remembered(root, folder, &raw, traces::derive)?,
        _ => {}
    }
    let files =
        ["examples", SUITES].map(|home| format!("{home}/{}/claims.toml", raw.example));
    for file in files.iter().filter(|file| root.join(file).is_file()) {
        let text = read_text(&root.join(file)).map_err(|error| error.to_string());
        let words = text
            .and_then(|text| Words::parse(&text))
            .map_err(|cause| format!("{file}: {cause}"))?;
        words.apply(&mut shown, is_raw || fingerprint == Some(&raw.fingerprint));
    }
    Ok(shown)
}

type Derive = fn(&Path, &Recording, &mut Recording) -> Result<(), String>;

/// Diagnosing the traces takes seconds, so the outcome is kept until this program is built again.
fn remembered(
    root: &Path,
    folder: &Path,
    raw: &Recording,
    derive: Derive,
) -> Result<Recording, String> {
    stored::names(raw)
        .try_for_each(|name| stored::read(folder, raw, name).map(drop))?;
    let built =
        std::env::current_exe().and_then(|program| program.metadata()?.modified());
    let key = stored::hash(format!("{built:?}{}", raw.to_json()).as_bytes());
    let path = root.join(format!("target/derived/{}-{}.json", raw.example, &key[..16]));
    Recording::read(&path).or_else(|_| {
        let mut shown = raw.clone();
        derive(folder, raw, &mut shown)?;
        // Without it, the next build is only slower.
        let _ = file::write_all(&[(path, shown.to_json())]);
        Ok(shown)
    })
}
