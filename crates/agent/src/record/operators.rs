//! PyTorch's annotations, such as its DataLoader's, and those of its operators that may be at fault.

use super::queue::{LONG, now, record};
use crate::shared::torch::{ANNOTATIONS, Callback, Callbacks, OPERATORS, Record};
use inflight_wire::events::{Host, HostKind};
use std::cell::{Cell, RefCell};
use std::sync::OnceLock;

static CALLBACKS: OnceLock<Callbacks> = OnceLock::new();

thread_local! {
    /// The outermost operator, when it began, and whether it has done more than launch.
    static OPERATOR: Cell<Option<(Record, u64, bool)>> = const { Cell::new(None) };
    static OPEN: RefCell<Vec<(Record, u64)>> = const { RefCell::new(Vec::new()) };
}

/// Does nothing until PyTorch is loaded, and nothing after the first time that it is.
pub fn attach() {
    if let Some(callbacks) = CALLBACKS.get().is_none().then(Callbacks::find).flatten()
        && CALLBACKS.set(callbacks).is_ok()
    {
        (callbacks.add)(Callback::new(OPERATORS, start_operator, end_operator, false));
        (callbacks.add)(Callback::new(
            ANNOTATIONS,
            start_annotation,
            end_annotation,
            false,
        ));
    }
}

fn name(running: Record) -> &'static [u8] {
    // SAFETY: PyTorch has given a `RecordFunction`, and its name is used before that ends.
    CALLBACKS.get().map_or(&[], |callbacks| unsafe { callbacks.name(running) })
}

pub fn keep_running_one() {
    OPERATOR.set(OPERATOR.get().map(|(running, start, _)| (running, start, true)));
}

extern "C" fn start_operator(no_context: &mut usize, running: Record) -> &mut usize {
    *no_context = 0;
    if OPERATOR.get().is_none() && name(running).starts_with(b"aten::") {
        OPERATOR.set(now().map(|start| (running, start, false)));
    }
    no_context
}

extern "C" fn end_operator(ending: Record, _context: usize) {
    if let Some((_, start, is_kept)) =
        OPERATOR.get().filter(|(running, ..)| *running == ending)
    {
        OPERATOR.set(None);
        if is_kept
            || name(ending) == b"aten::pin_memory"
            || now().is_some_and(|end| end >= start + LONG)
        {
            record(name(ending), Host::new(HostKind::Operator, start));
        }
    }
}

extern "C" fn start_annotation(no_context: &mut usize, running: Record) -> &mut usize {
    /// One that another thread ends would otherwise stay for ever.
    const MOST_OPEN: usize = 256;
    *no_context = 0;
    if let Some(start) = now() {
        let _ = OPEN.try_with(|open| {
            let mut open = open.borrow_mut();
            open.retain(|(other, _)| *other != running);
            open.truncate(MOST_OPEN);
            open.push((running, start))
        });
    }
    no_context
}

extern "C" fn end_annotation(ending: Record, _context: usize) {
    let ended = OPEN.try_with(|open| {
        open.borrow_mut().extract_if(.., |(running, _)| *running == ending).next()
    });
    if let Ok(Some((_, start))) = ended {
        record(name(ending), Host::new(HostKind::Annotation, start));
    }
}
