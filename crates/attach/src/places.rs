//! Turns frames into files and lines, and tells the user's own from a library's.

use crate::paths;
use inflight_report::recording::file::read_at_most;
use inflight_wire::Frame;
use serde::{Serialize, Serializer};
use std::collections::HashMap;
use std::fmt;

/// A file with one of these in its path is not the user's.
const LIBRARY_PATHS: [&str; 15] = [
    "crates/transfer/src/",
    "/site-packages/",
    "/dist-packages/",
    "/lib/python3",
    "/lib64/python3",
    "/torchinductor_",
    "/rustc/",
    "/rustlib/",
    "/.cargo/",
    "/registry/src/",
    "/usr/include/",
    "/usr/local/cuda",
    "/include/cuda_",
    "tmpxft_",
    "/sysdeps/",
];
/// Likewise for native code with no source.
const LIBRARY_BINARIES: [&str; 3] = ["/lib/", "/lib64/", "/usr/lib"];
const LIBRARY_FUNCTIONS: [&str; 13] = [
    "cudarc::",
    "inflight_transfer::",
    "candle_core::",
    "candle_nn::",
    "candle_transformers::",
    "core::",
    "alloc::",
    "std::",
    "thrust::",
    "cub::",
    "libcudart",
    "__",
    "_start",
];
/// The frames that only bring a call to the agent.
const PLUMBING: [&str; 3] = ["/libinflight_agent.so", "/libcupti.so", "/libcuda.so"];
const MOST_SOURCE_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, serde::Deserialize)]
pub struct Place {
    /// The source file, or the binary if there is no line.
    #[serde(serialize_with = "as_shown")]
    pub file: String,
    pub line: Option<u32>,
    pub function: String,
    pub is_library: bool,
}

pub fn as_shown<S: Serializer>(file: &str, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(&paths::shown(file))
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", paths::shown(&self.file))?;
        self.line.map_or(Ok(()), |line| write!(out, ":{line}"))?;
        write!(out, " in {}", self.function)
    }
}

impl Place {
    fn new(file: String, line: Option<u32>, function: String) -> Self {
        let name = function.trim_start_matches('<');
        // As in `<[T] as core::fmt::Debug>::fmt`, where only the trait says whose it is.
        let generic = name.split_once(" as ").filter(|(own, _)| !own.contains("::"));
        let name = generic.map_or(name, |(_, of_trait)| of_trait);
        let is_runtime = name
            .strip_prefix("cuda")
            .is_some_and(|rest| rest.starts_with(char::is_uppercase));
        // A crate of the user's may have any name, and its file's path tells it apart.
        let is_native = !file.ends_with(".py") && !file.ends_with(".rs");
        let is_generated = file.starts_with('<')
            && !["<stdin>", "<ipython-input"]
                .iter()
                .any(|start| file.starts_with(start));
        let is_library = is_generated
            || name.starts_with("inflight_transfer::")
            || LIBRARY_PATHS.iter().any(|part| file.contains(part))
            || line.is_none()
                && LIBRARY_BINARIES.iter().any(|part| file.contains(part))
            || is_native
                && (is_runtime
                    || LIBRARY_FUNCTIONS.iter().any(|start| name.starts_with(start)));
        Self { file, line, function, is_library }
    }

    /// The innermost that is the user's own, or else the innermost.
    pub fn own(stack: &[Self]) -> Option<Self> {
        stack.iter().find(|place| !place.is_library).or(stack.first()).cloned()
    }

    pub fn is_rust(&self) -> bool {
        self.file.ends_with(".rs") || self.function.contains("cudarc::")
    }
}

pub fn demangled(name: &str) -> String {
    addr2line::demangle_auto(name.into(), None).into()
}

#[derive(Default)]
pub struct Places {
    binaries: HashMap<String, Option<addr2line::Loader>>,
    sources: HashMap<String, Vec<String>>,
}

impl Places {
    /// Innermost first, with the functions that were inlined.
    pub fn of(&mut self, frames: &[Frame]) -> Vec<Place> {
        let mut places = Vec::new();
        for frame in frames {
            match frame {
                Frame::Python { file, line, function } => {
                    places.push(Place::new(file.clone(), Some(*line), function.clone()))
                }
                Frame::Native { file, .. }
                    if PLUMBING.iter().any(|name| file.contains(name)) => {}
                Frame::Native { file, address } => {
                    places.extend(self.native(file, *address))
                }
            }
        }
        // `python -c` names its program as `exec` does any text.
        let is_spawned = places.iter().any(|place| {
            ["multiprocessing/spawn.py", "/execnet/"]
                .iter()
                .any(|part| place.file.contains(part))
        });
        places
            .iter_mut()
            .rev()
            .take_while(|place| place.file == "<string>")
            .for_each(|place| place.is_library = is_spawned);
        // nvcc launches a kernel from a function of the kernel's name, at the line that defines it.
        for index in 1..places.len() {
            places[index].is_library |= places[index - 1]
                .function
                .starts_with("__device_stub__")
                && places[index - 1].function.contains(
                    places[index].function.split(['(', '<']).next().unwrap_or_default(),
                );
        }
        places
    }

    fn native(&mut self, binary: &str, address: u64) -> Vec<Place> {
        let loader = self
            .binaries
            .entry(binary.into())
            .or_insert_with(|| addr2line::Loader::new(binary).ok())
            .as_ref();
        let symbol = loader.and_then(|loader| loader.find_symbol(address));
        let symbol = symbol.map_or(format!("{address:#x}"), demangled);
        let (mut places, mut frames) =
            (Vec::new(), loader.and_then(|loader| loader.find_frames(address).ok()));
        while let Some(frame) = frames.as_mut().and_then(|frames| frames.next().ok()?) {
            let function =
                frame.function.as_ref().and_then(|name| name.demangle().ok());
            let function = function.map_or(symbol.clone(), String::from);
            let (file, line) =
                frame.location.map_or((None, None), |at| (at.file, at.line));
            places.push(Place::new(
                file.unwrap_or(binary).into(),
                line.filter(|_| file.is_some()),
                function,
            ));
        }
        if places.is_empty() {
            vec![Place::new(binary.into(), None, symbol)]
        } else {
            places
        }
    }

    /// For code that is in no file, such as a notebook's cell.
    pub fn add_source(&mut self, file: String, text: &str) {
        self.sources.insert(file, lines(text));
    }

    pub fn lines(&mut self, file: &str) -> &[String] {
        self.sources.entry(file.into()).or_insert_with(|| {
            lines(&String::from_utf8_lossy(
                &read_at_most(file.as_ref(), MOST_SOURCE_BYTES).unwrap_or_default(),
            ))
        })
    }

    pub fn source(&mut self, place: &Place) -> Option<String> {
        Some(clipped(
            self.lines(&place.file).get(place.line?.checked_sub(1)? as usize)?.trim(),
        ))
    }

    /// The lines within `reach` of it.
    pub fn excerpt(&mut self, place: &Place, reach: u32) -> Vec<(u32, String)> {
        let Some(own) = place.line else { return Vec::new() };
        let near = (1..)
            .zip(self.lines(&place.file))
            .skip(own.saturating_sub(reach + 1) as usize);
        let near = near
            .take_while(|(number, _)| *number <= own + reach)
            .filter(|(_, line)| !line.trim().is_empty());
        near.map(|(number, line)| (number, clipped(line))).collect()
    }
}

fn lines(text: &str) -> Vec<String> {
    text.trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .split(['\n', '\r'])
        .map(String::from)
        .collect()
}

fn clipped(line: &str) -> String {
    line.trim_end().chars().take(200).collect()
}

#[test]
fn generated_code_is_never_the_users_and_a_crate_of_any_name_is() {
    let python = |files: &[&str]| {
        let frame = |file: &&str| Frame::Python {
            file: (*file).into(),
            line: 5,
            function: "f".into(),
        };
        Place::own(&Places::default().of(&Vec::from_iter(files.iter().map(frame))))
            .unwrap()
            .file
    };
    assert_eq!(
        python(&["<string>", "<eval_with_key>.3", "train.py", "<string>"]),
        "train.py"
    );
    assert_eq!(python(&["/v/site-packages/x.py", "<string>"]), "<string>");
    for function in ["candle_demo::main", "thrust::main", "cudarc::main"] {
        assert!(
            !Place::new("/home/a/src/main.rs".into(), Some(1), function.into())
                .is_library
        );
    }
}
