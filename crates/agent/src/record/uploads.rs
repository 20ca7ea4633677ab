//! Finds uploads whose bytes never change. The writer's thread hashes them, so the program does not wait.

use super::queue::queue;
use crate::shared::{inside, os};
use inflight_wire::events::Event;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

const SIZES: std::ops::RangeInclusive<usize> = 4096..=256 << 20;
const MOST_SOURCES: usize = 4096;
const PIECE: usize = 64 << 10;

struct Source {
    start: usize,
    bytes: usize,
    uploads: u64,
    /// It is hashed again when it has been uploaded so often. `u64::MAX` once it has changed.
    due: u64,
    hash: Option<u64>,
}

fn sources() -> MutexGuard<'static, BTreeMap<u64, Source>> {
    static SOURCES: Mutex<BTreeMap<u64, Source>> = Mutex::new(BTreeMap::new());
    SOURCES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A few of its bytes tell it from whatever else is at that address later.
fn identity(start: usize, bytes: usize) -> Option<u64> {
    Some(inside::hash((start, bytes, os::read_if_mapped(start + bytes / 2, 64)?)))
}

/// Returns a number that is the same for each upload of this source.
pub fn note(start: usize, bytes: usize) -> Option<u64> {
    let (id, mut all) =
        (SIZES.contains(&bytes).then(|| identity(start, bytes))??, sources());
    if all.len() == MOST_SOURCES && !all.contains_key(&id) {
        return None;
    }
    all.entry(id)
        .or_insert(Source { start, bytes, uploads: 0, due: 2, hash: None })
        .uploads += 1;
    Some(id)
}

fn hash(id: u64, start: usize, bytes: usize) -> Option<u64> {
    let whole = (0..bytes).step_by(PIECE).try_fold(0, |hash, at| {
        Some(inside::hash((
            hash,
            os::read_if_mapped(start + at, PIECE.min(bytes - at))?,
        )))
    });
    whole.filter(|_| identity(start, bytes) == Some(id))
}

/// Hashes the largest source that is due.
pub fn compare_one() -> Option<()> {
    let (id, start, bytes) = {
        let mut all = sources();
        let (&id, source) = all
            .iter_mut()
            .filter(|(_, one)| one.uploads >= one.due)
            .max_by_key(|(_, one)| one.bytes)?;
        source.due = source.uploads + 1;
        (id, source.start, source.bytes)
    };
    let (new, mut all) = (hash(id, start, bytes), sources());
    let source = all.get_mut(&id)?;
    let is_same = source.hash.zip(new).map(|(old, new)| old == new);
    source.due = match is_same {
        Some(false) => u64::MAX,
        None if new.is_some() => source.uploads + 1,
        _ => 4 * source.uploads,
    };
    source.hash = new.or(source.hash);
    drop(all);
    is_same.map(|is_same| queue().push(Event::Compared(id, is_same)))
}
