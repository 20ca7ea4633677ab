//! Reads the JSON of `torch.profiler`, an event at a time, or says why it cannot.

use super::events::{Collector, Event};
use super::limits::{Limited, MOST_EVENTS};
use super::trace::Trace;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::error::Category;
use std::fmt;
use std::io::{BufRead, BufReader, Read};

const GZIP: &[u8] = b"\x1f\x8b";
const NSIGHT: [&[u8]; 2] = [b"NVIDIA Tegra Profiler Report", b"SQLite format 3"];
pub const FROM_NSIGHT: &str = "it is a report of Nsight Systems, or a database. Record the loop with \
    torch.profiler, and save it with export_chrome_trace()";

// Not generic, or the parser would be compiled in each caller, at its `opt-level`.
pub fn read(file: &mut dyn BufRead) -> Result<Trace, String> {
    let head =
        file.fill_buf().map_err(|error| format!("it cannot be read: {error}"))?;
    if head.is_empty() {
        return Err("it is empty".into());
    }
    if NSIGHT.iter().any(|mark| head.starts_with(mark)) {
        return Err(FROM_NSIGHT.into());
    }
    let bytes: Box<dyn Read> = match head.starts_with(GZIP) {
        true => Box::new(MultiGzDecoder::new(file)),
        false => Box::new(file),
    };
    let text = DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .strip_bom(true)
        .build(bytes);
    let mut json =
        serde_json::Deserializer::from_reader(BufReader::new(Limited::new(text)));
    let mut collector = Collector::default();
    Events(&mut collector)
        .deserialize(&mut json)
        .and_then(|()| json.end())
        .map_err(explain)?;
    Ok(collector.finish())
}

fn explain(error: serde_json::Error) -> String {
    let is_cut = error.io_error_kind() == Some(std::io::ErrorKind::UnexpectedEof);
    match error.classify() {
        kind if is_cut || kind == Category::Eof => format!(
            "it is cut short: {error}. Let the profiler finish writing it, or copy it again"
        ),
        Category::Syntax if (error.line(), error.column()) == (1, 1) => {
            "it is not JSON. If it is an archive, unpack it first".into()
        }
        Category::Syntax => format!(
            "it is not valid JSON: {error}. Some versions of the profiler leave a backslash, a \
             quote or a line break in a name unescaped. Mend that line, or record without with_stack"
        ),
        _ => error.to_string(),
    }
}

/// The whole trace, or its list of events, which in the oldest files is all that there is.
struct Events<'a>(&'a mut Collector);

#[derive(Deserialize)]
struct Gpu {
    id: Option<u32>,
    name: Option<String>,
}

impl<'de> DeserializeSeed<'de> for Events<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Events<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a trace of torch.profiler")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut events: A) -> Result<(), A::Error> {
        while let Some(event) = events.next_element::<Event>()? {
            if self.0.add(event) > MOST_EVENTS {
                return Err(de::Error::custom(
                    "it has over 20 million events. Record fewer steps",
                ));
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut trace: A) -> Result<(), A::Error> {
        let mut has_events = false;
        while let Some(key) = trace.next_key::<String>()? {
            match &*key {
                "traceEvents" => {
                    trace.next_value_seed(Events(self.0))?;
                    has_events = true;
                }
                "deviceProperties" => {
                    for Gpu { id, name } in trace.next_value::<Vec<Gpu>>()? {
                        self.0.trace.gpus.extend(id.zip(name));
                    }
                }
                _ => _ = trace.next_value::<IgnoredAny>()?,
            }
        }
        let other = "it is not a trace of torch.profiler, having no traceEvents";
        has_events.then_some(()).ok_or_else(|| de::Error::custom(other))
    }
}
