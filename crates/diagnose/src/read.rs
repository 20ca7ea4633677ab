//! Reads the JSON of `torch.profiler`, an event at a time, or says why it cannot.

use super::events::{Collector, whole_number};
use super::limits::{MOST_BYTES, MOST_EVENTS};
use super::window::{CUT_SHORT, Window};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use ruzstd::decoding::StreamingDecoder;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use std::io::{self, BufRead, Read, Seek};

const GZIP: &[u8] = b"\x1f\x8b";
const ZSTANDARD: &[u8] = b"\x28\xb5\x2f\xfd";
const NSIGHT: [&[u8]; 2] = [b"NVIDIA Tegra Profiler Report", b"SQLite format 3"];
pub const FROM_NSIGHT: &str = "it is a report of Nsight Systems, or a database. Record the program with \
    `inflight diagnose -- COMMAND`";
const FROM_JAX: &str = "it is a trace of JAX's or TensorFlow's profiler, and only those of torch.profiler \
    are read. Record the program with `inflight diagnose -- COMMAND`, or open this in XProf";
pub const NOT_A_TRACE: &str =
    "it is not a trace of torch.profiler, having no traceEvents";
const EVENTS: &str = "traceEvents";
/// What follows the last event is no longer than this.
const TRAILER: u64 = 4096;

#[derive(Deserialize)]
struct Gpu {
    #[serde(default)]
    id: Value,
    name: Option<String>,
}

fn unreadable(error: impl std::fmt::Display) -> String {
    format!("it cannot be read: {error}")
}

fn unpacked<'a>(file: &'a mut dyn BufRead) -> Result<Box<dyn Read + 'a>, String> {
    Ok(match file.fill_buf().map_err(unreadable)? {
        [] => return Err("it is empty".into()),
        head if NSIGHT.iter().any(|mark| head.starts_with(mark)) => {
            return Err(FROM_NSIGHT.into());
        }
        head if head.starts_with(GZIP) => Box::new(MultiGzDecoder::new(file)),
        head if head.starts_with(ZSTANDARD) => {
            Box::new(StreamingDecoder::new(file).map_err(unreadable)?)
        }
        _ => Box::new(file),
    })
}

/// Unpacking is several times quicker than parsing, so a file that may be too large is only counted first.
pub fn is_too_large(file: &mut (impl BufRead + Seek), length: u64) -> bool {
    const SAMPLE: u64 = 8 << 20;
    let mut count = |most| {
        let counted = file.rewind().ok().and_then(|()| {
            io::copy(&mut unpacked(file).ok()?.take(most), &mut io::sink()).ok()
        });
        counted.zip(file.stream_position().ok()).unwrap_or_default()
    };
    let (bytes, packed) = count(SAMPLE);
    let expected = bytes as f64 / packed as f64 * length as f64;
    length > MOST_BYTES
        || bytes > packed
            && expected > MOST_BYTES as f64 / 2.0
            && count(MOST_BYTES + 1).0 > MOST_BYTES
}

/// The files of one process, read in the order in which they were recorded.
#[derive(Default)]
pub struct Windows(pub(crate) Collector);

impl Windows {
    // Not generic, or the parser would be compiled in each caller, at its `opt-level`.
    pub fn read(&mut self, file: &mut dyn BufRead) -> Result<(), String> {
        let text = DecodeReaderBytesBuilder::new()
            .encoding(Some(encoding_rs::UTF_8))
            .bom_override(true)
            .strip_bom(true)
            .build(unpacked(file)?);
        let mut json = Window::new(text);
        match json.peek()? {
            // In the oldest files, the list is all that there is.
            Some(b'[') => events(&mut json, &mut self.0)?,
            Some(b'{') => fields(&mut json, &mut self.0)?,
            _ => {
                return Err(
                    "it is not JSON. If it is an archive, unpack it first".into()
                );
            }
        }
        self.0.end_window();
        Ok(())
    }
}

fn fields(
    json: &mut Window<impl Read>,
    collector: &mut Collector,
) -> Result<(), String> {
    const JAX_MARK: &[u8] = b"\"highres-ticks\"";
    if json.ahead()?.windows(JAX_MARK.len()).take(200).any(|bytes| bytes == JAX_MARK) {
        return Err(FROM_JAX.into());
    }
    json.advance();
    let mut has_events = false;
    while json.peek()? == Some(b'"') {
        let is_whole = match json.parse::<String>()?.as_deref() {
            Ok(EVENTS) if json.peek()? == Some(b'[') => {
                has_events = true;
                events(json, collector).map(|()| true)?
            }
            Ok("deviceProperties") => {
                let gpus = json.parse::<Vec<Gpu>>()?;
                let named = |gpus: Vec<Gpu>| {
                    gpus.into_iter().filter_map(|Gpu { id, name }| {
                        whole_number(&id).map(|id| id as u32).zip(name)
                    })
                };
                gpus.map(|gpus| collector.trace.gpus.extend(named(gpus))).is_ok()
            }
            Ok("distributedInfo") => json
                .parse::<Value>()?
                .map(|about| collector.trace.source.rank = whole_number(&about["rank"]))
                .is_ok(),
            Ok("inflight") => json
                .parse()?
                .map(|about| collector.trace.recorder = Some(about))
                .is_ok(),
            Ok(_) => json.parse::<IgnoredAny>()?.is_ok(),
            Err(_) => false,
        };
        let is_next_field = is_whole && matches!(json.peek()?, Some(b'"' | b'}'));
        if !is_next_field
            && (has_events
                || !json.seek(|rest| rest[1..].starts_with(EVENTS.as_bytes()))?)
        {
            break;
        }
    }
    has_events.then_some(()).ok_or(NOT_A_TRACE.into())
}

/// Kineto leaves quotes, backslashes and line breaks in names unescaped, and some values out. Such
/// an event is skipped. Each of its events begins with the same key, which shows where to go on.
fn events(
    json: &mut Window<impl Read>,
    collector: &mut Collector,
) -> Result<(), String> {
    let is_event = |rest: &[u8]| {
        rest[0] == b'{' && rest[1..].trim_ascii_start().starts_with(b"\"ph\"")
    };
    json.advance();
    for count in 0..=MOST_EVENTS {
        if json.peek()?.ok_or(CUT_SHORT)? == b']' {
            json.advance();
            return Ok(());
        }
        let start = json.position();
        match json.event(|event| collector.add(event))? {
            Ok(()) => {}
            Err(_) => {
                collector.trace.skipped += 1;
                if json.seek(is_event)? {
                    continue;
                }
                let was_last = count > 0 && json.position() - start < TRAILER;
                return was_last.then_some(()).ok_or(format!(
                    "what begins at its byte {start} is not an event of torch.profiler"
                ));
            }
        }
    }
    Err("it has over 20 million events. Record fewer steps".into())
}
