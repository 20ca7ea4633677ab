//! The diagnosis as WebAssembly, for `assets/web/trace-drop.js`.
#![cfg(any(target_family = "wasm", clippy))]

use inflight_diagnose::{self as diagnose, page};
use serde_json::json;
use std::io::{self, BufReader, Read};

#[link(wasm_import_module = "page")]
unsafe extern "C" {
    /// Writes up to `room` more bytes of the file at `place`, and returns how many.
    fn read(place: *mut u8, room: usize) -> usize;
    /// Reads `length` bytes of JSON at `place`.
    fn answer(place: *const u8, length: usize);
}

struct DroppedFile;

impl Read for DroppedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // SAFETY: the page writes only within `buffer`, and before it returns.
        Ok(unsafe { read(buffer.as_mut_ptr(), buffer.len()) })
    }
}

/// Answers with the diagnosis as `html`, or with an `error`.
// SAFETY: nothing else in the module has this name.
#[unsafe(no_mangle)]
pub extern "C" fn diagnose_file(bytes: f64) {
    let found = match bytes > diagnose::MOST_BYTES as f64 {
        true => Err(diagnose::TOO_LARGE.into()),
        false => diagnose::diagnose(BufReader::with_capacity(1 << 20, DroppedFile)),
    };
    let reply = match found {
        Ok(diagnosis) => json!({ "html": page::sections(&diagnosis, Some("")).0 }),
        Err(cause) => json!({ "error": cause }),
    };
    let reply = reply.to_string();
    // SAFETY: the page reads only within `reply`, and before it returns.
    unsafe { answer(reply.as_ptr(), reply.len()) }
}
