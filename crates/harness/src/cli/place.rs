//! Where a result is saved, so that it destroys no better one and joins no other machine's.

use inflight_report::recording::file::ReadError;
use inflight_report::recording::folder::{Folder, Recordings, is_of};
use inflight_report::recording::{LAB_PROGRAM, Recording};
use std::path::{Path, PathBuf};

/// Where results of edited code go. The served book shows them while the edit lasts.
pub const EDITED: &str = "edited";

pub struct Place {
    pub folder: PathBuf,
    /// Why that is not the folder that was asked for.
    pub reason: Option<String>,
}

/// `edited` says that the code is not what the book recorded.
pub fn choose(asked: &Path, new: &Recording, edited: bool) -> Place {
    let held =
        Folder::read(asked, |_| true, &Recordings::new()).unwrap_or_default().machines;
    let earlier = Recording::read(&asked.join(format!("{}.json", new.example)));
    let foreign = match &earlier {
        // The file that would be replaced decides, in a folder that is already mixed.
        Ok(earlier) if !earlier.recorded => {
            Some(earlier).filter(|one| !one.machine.is_same_as(&new.machine))
        }
        _ if held.iter().any(|all| is_of(all, new)) => None,
        _ => held.first().and_then(|all| all.values().next()),
    };
    if let Some(other) = foreign {
        let Place { folder, reason } =
            choose(&asked.join(folder_name(new)), new, edited);
        let whose = format!(
            "the folder holds results of another machine, {}",
            other.machine.full_name()
        );
        return Place { folder, reason: reason.or(Some(whose)) };
    }

    let below = match earlier {
        Ok(earlier) => lesser(new, &earlier, edited),
        Err(ReadError::Newer(_)) => Some("older"),
        Err(_) => None,
    };
    let reason = below.map(|kind| match kind {
        "program" => "a program's run does not replace the result of `lab`".into(),
        "older" => "a later release wrote the earlier result".into(),
        kind => {
            format!("this run is {kind}, so it does not replace your earlier result")
        }
    });
    Place { folder: below.map_or(asked.into(), |kind| asked.join(kind)), reason }
}

/// The way in which `new` is less than `earlier`, if it is.
fn lesser(new: &Recording, earlier: &Recording, edited: bool) -> Option<&'static str> {
    if new.subject() != earlier.subject() {
        return (new.subject() == LAB_PROGRAM).then_some("program");
    }
    if earlier.recorded || new.subject() == LAB_PROGRAM {
        return None;
    }
    if edited && new.fingerprint != earlier.fingerprint {
        return Some(EDITED);
    }
    let (worse, before) = (new.rank() > earlier.rank(), earlier.shortcomings());
    let cut_further = new.rank() == earlier.rank()
        && !new.workload.shrunk.is_empty()
        && new.workload.sizes.values().lt(earlier.workload.sizes.values());
    let added = new.shortcomings().into_iter().find(|word| !before.contains(word));
    (worse || cut_further).then(|| added.unwrap_or("shrunk"))
}

fn folder_name(recording: &Recording) -> String {
    let name = match recording.machine.gpu {
        Some(_) => recording.machine.full_name().to_ascii_lowercase(),
        None => "no gpu".into(),
    };
    let words = name.split(|character: char| !character.is_ascii_alphanumeric());
    Vec::from_iter(words.filter(|word| !word.is_empty())).join("-")
}
