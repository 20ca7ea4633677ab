//! Reading recordings as people save them, and writing files whole or not at all.

use super::{FORMAT, Recording};
use serde::Serialize;
use serde_json::ser::Formatter;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Far above any real recording, and small enough to refuse at once.
pub const MAX_BYTES: u64 = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("it cannot be read: {0}")]
    Io(#[from] io::Error),
    #[error("it is larger than the limit of {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("it is cut short")]
    Truncated,
    #[error("it is not a recording: it has no \"format\" number")]
    Foreign,
    #[error(
        "it has format {0}, and this program reads up to {FORMAT}; update inflight"
    )]
    Newer(u64),
    #[error("it is damaged: {0}")]
    Damaged(String),
}

impl Recording {
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        Self::parse(&read_at_most(path, MAX_BYTES + 1)?)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, ReadError> {
        if bytes.len() as u64 > MAX_BYTES {
            return Err(ReadError::TooLarge);
        }
        let text = decode_text(bytes)?;
        let mut json: serde_json::Value =
            serde_json::from_str(&text).map_err(explain)?;
        drop_needless_points(&mut json);
        match json.get("format").and_then(serde_json::Value::as_u64) {
            None | Some(0) => return Err(ReadError::Foreign),
            Some(format) if format > FORMAT.into() => {
                return Err(ReadError::Newer(format));
            }
            Some(_) => {}
        }
        // If it fails, from the text again, so that the error has a line number.
        let recording: Self = serde_json::from_value(json)
            .or_else(|_| serde_json::from_str(&text))
            .map_err(explain)?;
        recording.validate().map_err(ReadError::Damaged)?;
        Ok(recording)
    }

    /// JSON with one series, claim or timeline a line, which keeps diffs readable.
    pub fn to_json(&self) -> String {
        let mut json = Vec::new();
        let mut serializer =
            serde_json::Serializer::with_formatter(&mut json, TwoLevels::default());
        self.serialize(&mut serializer).expect("a recording has only string keys");
        String::from_utf8_lossy(&json).into_owned() + "\n"
    }
}

pub fn read_at_most(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    // Opening a named pipe would wait for ever.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Some tools write every number with a point, as `16.0`.
pub fn drop_needless_points(json: &mut serde_json::Value) {
    match json {
        serde_json::Value::Array(items) => {
            items.iter_mut().for_each(drop_needless_points)
        }
        serde_json::Value::Object(fields) => {
            fields.values_mut().for_each(drop_needless_points)
        }
        _ => {
            let whole =
                |number: &f64| number.fract() == 0.0 && (0.0..1e15).contains(number);
            if let Some(number) = json.as_f64().filter(whole) {
                *json = (number as u64).into();
            }
        }
    }
}

fn explain(error: serde_json::Error) -> ReadError {
    if error.is_eof() {
        ReadError::Truncated
    } else {
        ReadError::Damaged(error.to_string())
    }
}

/// UTF-8, or what a byte-order mark says, as in the UTF-16 that PowerShell writes.
pub fn decode_text(bytes: &[u8]) -> Result<String, ReadError> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(ReadError::Damaged(
            "it is not UTF-8, or UTF-16 with its mark, or it stops within a character"
                .into(),
        )),
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {source}", path.display())]
pub struct WriteError {
    pub path: PathBuf,
    pub source: io::Error,
}

/// Keeps `write_all` from running. Whoever ends the process takes this first.
pub fn lock_writes() -> MutexGuard<'static, ()> {
    static WRITING: Mutex<()> = Mutex::new(());
    WRITING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Writes every file beside its place, and only then renames them all into place.
pub fn write_all(files: &[(PathBuf, impl AsRef<[u8]>)]) -> Result<(), WriteError> {
    let _writing = lock_writes();
    let mut staged = Vec::new();
    for (path, content) in files {
        let failed = |source| WriteError { path: path.clone(), source };
        staged.push((stage(path, content.as_ref()).map_err(failed)?, path));
    }
    for (file, path) in staged {
        file.persist(path)
            .map_err(|e| WriteError { path: path.clone(), source: e.error })?;
    }
    Ok(())
}

/// Fails where `write_all` would for so many bytes, and leaves the file as it is.
pub fn check_writable(path: &Path, bytes: usize) -> Result<(), WriteError> {
    let _writing = lock_writes();
    stage(path, &vec![0; bytes])
        .map(drop)
        .map_err(|source| WriteError { path: path.into(), source })
}

fn stage(path: &Path, content: &[u8]) -> io::Result<tempfile::NamedTempFile> {
    if path.is_dir() {
        return Err(io::Error::other("a folder has that name"));
    }
    let folder = path.parent().unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    // Not tempfile's own way of opening, which would make results private to one user.
    let mut file =
        tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    Ok(file)
}

/// Breaks lines in the outer two levels of nesting only.
#[derive(Default)]
struct TwoLevels {
    depth: usize,
    has_items: bool,
}

impl TwoLevels {
    fn open(
        &mut self,
        out: &mut (impl Write + ?Sized),
        bracket: &str,
    ) -> io::Result<()> {
        self.depth += 1;
        self.has_items = false;
        write!(out, "{bracket}")
    }

    fn item(&mut self, out: &mut (impl Write + ?Sized), first: bool) -> io::Result<()> {
        self.has_items = true;
        write!(out, "{}", if first { "" } else { "," })?;
        if self.depth <= 2 {
            write!(out, "\n{}", "  ".repeat(self.depth))
        } else {
            Ok(())
        }
    }

    fn close(
        &mut self,
        out: &mut (impl Write + ?Sized),
        bracket: &str,
    ) -> io::Result<()> {
        self.depth -= 1;
        if std::mem::replace(&mut self.has_items, true) && self.depth < 2 {
            write!(out, "\n{}", "  ".repeat(self.depth))?;
        }
        write!(out, "{bracket}")
    }
}

#[rustfmt::skip]
impl Formatter for TwoLevels {
    fn begin_array<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> { self.open(out, "[") }
    fn end_array<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> { self.close(out, "]") }
    fn begin_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> { self.open(out, "{") }
    fn end_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> { self.close(out, "}") }
    fn begin_array_value<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> { self.item(out, first) }
    fn begin_object_key<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> { self.item(out, first) }
}
