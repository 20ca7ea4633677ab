//! The edit that takes a line's wait out.

use crate::report::Wait;
use crate::verdicts::Verdict;
use inflight_attach::Places;
use inflight_check::{Edit, Side, ask_python};
use inflight_wire::Loaded;
use inflight_wire::log::Action;
use serde_json::json;

pub const DELETE: &str = "Delete the wait.";

/// In words, for where the source gives no better.
pub fn in_words(verdict: Verdict, side: &Side, loaded: Loaded) -> Option<&'static str> {
    let operator = side.operator.as_deref().unwrap_or_default();
    Some(match verdict {
        Verdict::Undecided => return None,
        Verdict::Value
            if ["nonzero", "index", "masked_select", "unique"]
                .iter()
                .any(|word| operator.contains(word)) =>
        {
            "The size of its result depends on the data. Keep the size fixed, with `torch.where` or a product with the mask."
        }
        Verdict::Value if loaded.torch => {
            "Keep the tensor on the GPU, and read many steps' values at once. Or copy it to a pinned tensor with `non_blocking=True`, and read that a step later. For an `if`, use `torch.where`."
        }
        Verdict::Value => {
            "Keep the value on the GPU, and read many steps' at once. Or download it to pinned memory, and read that a step later."
        }
        _ if side.action == Action::Free => "Keep the buffer for the next step.",
        _ if side.action == Action::Wait && operator.is_empty() => DELETE,
        _ if loaded.torch => "Give the copy `non_blocking=True`.",
        _ => "Use the asynchronous form of the copy, with pinned memory.",
    })
}

/// Each wait of the user's own gets its statement with no wait, where that can be written.
pub fn suggest(waits: &mut [Wait], program: &str, places: &mut Places) {
    let is_editable = |wait: &&mut Wait| {
        wait.inside.is_none() && !wait.reads_value && wait.verdict != Verdict::Undecided
    };
    let own = Vec::from_iter(waits.iter_mut().filter(is_editable));
    let questions = Vec::from_iter(
        own.iter()
            .map(|wait| json!({ "file": wait.place.file, "line": wait.place.line })),
    );
    let files = own.iter().map(|wait| &*wait.place.file);
    let answers: Option<Vec<Option<Edit>>> =
        ask_python((program, include_str!("edits.py")), &questions, files, places);
    for (wait, edit) in own
        .into_iter()
        .zip(answers.unwrap_or_default())
        .filter_map(|(wait, edit)| Some((wait, edit?)))
    {
        wait.edit = Some(if edit.text.trim() == "pass" {
            DELETE.into()
        } else {
            edit.text.trim().into()
        });
        wait.replacement = Some(edit);
    }
}
