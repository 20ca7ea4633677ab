//! The part of a JSON file that is being read. Parsing one value at a time from it is quick, and
//! lets a reader go on past a value that is damaged.

use super::events::Event;
use super::limits::{LONGEST_VALUE, MOST_BYTES, TOO_LARGE};
use serde::de::{Deserialize, DeserializeOwned};
use std::io::{ErrorKind, Read};

const PIECE: usize = 1 << 20;
/// So that no number or mark is cut in two.
const AHEAD: usize = 4096;
pub const CUT_SHORT: &str =
    "it is cut short. Let the profiler finish writing it, or copy it again";
const TOO_LONG: &str = "it has a value of over 16 MiB, as no trace does";

pub struct Window<R> {
    source: R,
    bytes: Vec<u8>,
    at: usize,
    dropped: u64,
    has_all: bool,
}

/// A value, and how many bytes it took.
type Parsed<T> = Option<serde_json::Result<(T, usize)>>;

fn first<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Parsed<T> {
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter();
    Some(values.next()?.map(|value| (value, values.byte_offset())))
}

impl<R: Read> Window<R> {
    pub fn new(source: R) -> Self {
        Self { source, bytes: Vec::new(), at: 0, dropped: 0, has_all: false }
    }

    pub fn position(&self) -> u64 {
        self.dropped + self.at as u64
    }

    /// Returns whether there was any more.
    fn grow(&mut self) -> Result<bool, String> {
        if self.has_all {
            return Ok(false);
        }
        self.dropped += self.bytes.drain(..std::mem::take(&mut self.at)).len() as u64;
        if self.bytes.len() > LONGEST_VALUE {
            return Err(TOO_LONG.into());
        } else if self.dropped > MOST_BYTES {
            return Err(TOO_LARGE.into());
        }
        let wanted = PIECE.max(self.bytes.len());
        let read =
            self.source.by_ref().take(wanted as u64).read_to_end(&mut self.bytes);
        let read = read.map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => CUT_SHORT.into(),
            _ => format!("it cannot be read: {error}"),
        })?;
        self.has_all = read < wanted;
        Ok(read > 0)
    }

    pub fn ahead(&mut self) -> Result<&[u8], String> {
        if self.bytes.len() - self.at < AHEAD {
            self.grow()?;
        }
        Ok(&self.bytes[self.at..])
    }

    pub fn advance(&mut self) {
        self.at += 1;
    }

    /// Goes past spaces, commas and colons, and returns the next byte.
    pub fn peek(&mut self) -> Result<Option<u8>, String> {
        for _ in 0..LONGEST_VALUE {
            match self.ahead()?.first() {
                Some(b' ' | b'\t' | b'\r' | b'\n' | b',' | b':') => self.at += 1,
                next => return Ok(next.copied()),
            }
        }
        Err(TOO_LONG.into())
    }

    /// The inner error is a damaged value, and the window is then still at its start.
    pub fn parse<T: DeserializeOwned>(
        &mut self,
    ) -> Result<serde_json::Result<T>, String> {
        self.parse_with(|bytes| first(bytes))
    }

    /// As `parse`, but the event's text is borrowed from the window.
    pub fn event(
        &mut self,
        mut keep: impl FnMut(&mut Event),
    ) -> Result<serde_json::Result<()>, String> {
        self.parse_with(|bytes| {
            Some(first(bytes)?.map(|(mut event, length)| (keep(&mut event), length)))
        })
    }

    fn parse_with<T>(
        &mut self,
        mut parse: impl FnMut(&[u8]) -> Parsed<T>,
    ) -> Result<serde_json::Result<T>, String> {
        self.peek()?;
        loop {
            match parse(&self.bytes[self.at..]) {
                Some(Ok((value, length))) => {
                    self.at += length;
                    return Ok(Ok(value));
                }
                Some(Err(error)) if !error.is_eof() => return Ok(Err(error)),
                _ if self.grow()? => {}
                _ => return Err(CUT_SHORT.into()),
            }
        }
    }

    /// Goes on to the next place after this one where `begins` holds, and returns whether there is one.
    pub fn seek(&mut self, begins: impl Fn(&[u8]) -> bool) -> Result<bool, String> {
        for _ in 0..LONGEST_VALUE {
            self.at += usize::from(self.at < self.bytes.len());
            match self.ahead()? {
                [] => return Ok(false),
                rest if begins(rest) => return Ok(true),
                _ => {}
            }
        }
        Err(TOO_LONG.into())
    }
}
