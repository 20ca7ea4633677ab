//! Reads this thread's Python frames, without the interpreter's lock. They cannot change while the
//! thread is here. Python's own functions would need the lock, so this goes by each version's offsets.

use crate::fields::Fields;
use crate::libc::{self, Library};
use inflight_races::log::Frame;
use std::ffi::c_char;
use std::sync::OnceLock;

/// In bytes, from the headers of CPython with a global lock.
#[derive(Clone, Copy)]
struct Offsets {
    /// The pointers to follow from the thread's state to its innermost frame.
    frame: &'static [usize],
    previous: usize,
    code: usize,
    position: Position,
    /// The byte that marks the interpreter's own frames.
    owner: Option<usize>,
    /// The function's name follows it.
    file: usize,
    /// Where the characters of an ASCII string begin, and those of any other.
    characters: [usize; 2],
}

#[derive(Clone, Copy)]
enum Position {
    /// An `int`, in units of so many bytes.
    Index { at: usize, unit: i32 },
    /// A pointer into the bytecode, which begins so far into the code object.
    Pointer { at: usize, bytecode: usize },
}

fn offsets(minor: u32) -> Option<Offsets> {
    let (index, pointer) = (
        |at, unit| Position::Index { at, unit },
        |bytecode| Position::Pointer { at: 56, bytecode },
    );
    let old = Offsets {
        frame: &[24],
        previous: 24,
        code: 32,
        position: index(104, 1),
        owner: None,
        file: 104,
        characters: [48, 72],
    };
    let new = Offsets {
        frame: &[72],
        previous: 8,
        code: 0,
        position: pointer(200),
        owner: Some(70),
        file: 112,
        characters: [40, 56],
    };
    Some(match minor {
        9 => old,
        10 => Offsets { position: index(96, 2), ..old },
        11 => Offsets {
            frame: &[56, 8],
            previous: 48,
            position: pointer(184),
            file: 112,
            ..old
        },
        12 => Offsets { frame: &[56, 0], position: pointer(192), ..new },
        13 => new,
        14 => Offsets { position: pointer(208), owner: Some(74), ..new },
        _ => return None,
    })
}

struct Python {
    offsets: Offsets,
    code_type: usize,
    string_type: usize,
    is_initialized: extern "C" fn() -> i32,
    this_thread: extern "C" fn() -> usize,
    line: unsafe extern "C" fn(Fields, i32) -> i32,
}

static PYTHON: OnceLock<Option<Python>> = OnceLock::new();
static IS_PRESENT: OnceLock<bool> = OnceLock::new();

/// Looks for the interpreter, which takes the loader's lock.
pub fn find() {
    // SAFETY: the types are those of Python.h, and the version is text that ends in NUL.
    let find = || unsafe {
        let all = Library::GLOBAL;
        let version = libc::text(all
            .function::<extern "C" fn() -> *const c_char>(c"Py_GetVersion")?(
        ));
        let minor = version.strip_prefix("3.")?.split('.').next()?.parse().ok()?;
        Some(Python {
            offsets: offsets(minor).filter(|_| !version.contains("free-threading"))?,
            code_type: all.address(c"PyCode_Type")?,
            string_type: all.address(c"PyUnicode_Type")?,
            is_initialized: all.function(c"Py_IsInitialized")?,
            this_thread: all.function(c"PyGILState_GetThisThreadState")?,
            line: all.function(c"PyCode_Addr2Line")?,
        })
    };
    let _ = (
        PYTHON.set(find()),
        IS_PRESENT.set(Library::GLOBAL.address(c"Py_GetVersion").is_some()),
    );
}

pub fn is_present() -> bool {
    IS_PRESENT.get() == Some(&true)
}

fn python() -> Option<&'static Python> {
    PYTHON.get()?.as_ref()
}

/// A place in a running function. It is valid until this thread returns to the program.
#[derive(Clone, Copy)]
pub struct Place {
    python: &'static Python,
    code: Fields,
    byte: i32,
}

/// Innermost first. There are none on a thread that Python does not know.
pub fn places() -> impl Iterator<Item = Place> + Clone {
    let running = python().filter(|python| (python.is_initialized)() != 0);
    running.into_iter().flat_map(|python| {
        let Offsets { frame, previous, code, position, owner, .. } = python.offsets;
        // SAFETY: each pointer is null, or leads to the struct whose offsets are then used.
        let at =
            |address: usize| (address != 0).then(|| unsafe { Fields::at(address) });
        let next = move |from: Fields, offset: usize| at(from.word(offset / 8));
        let first = at((python.this_thread)())
            .and_then(|state| frame.iter().copied().try_fold(state, next));
        std::iter::successors(first, move |&frame| next(frame, previous)).filter_map(
            move |frame| {
                const FIRST_INTERPRETER_OWNER: u8 = 3;
                if owner.is_some_and(|at| {
                    frame.int(at / 4).to_le_bytes()[at % 4] >= FIRST_INTERPRETER_OWNER
                }) {
                    return None;
                }
                // From 3.14, its lowest bits are flags.
                let address = frame.word(code / 8) & !3;
                let code =
                    at(address).filter(|code| code.word(1) == python.code_type)?;
                let byte = match position {
                    Position::Index { at, unit } => {
                        (frame.int(at / 4) as i32).wrapping_mul(unit)
                    }
                    Position::Pointer { at, bytecode } => {
                        frame.word(at / 8).wrapping_sub(address + bytecode) as i32
                    }
                };
                Some(Place { python, code, byte })
            },
        )
    })
}

impl Place {
    /// A code object's address is used again once it is freed, so its names count too.
    pub fn identity(self) -> [usize; 4] {
        let file = self.python.offsets.file / 8;
        [
            self.code.address(),
            self.byte as usize,
            self.code.word(file),
            self.code.word(file + 1),
        ]
    }

    pub fn frame(self) -> Frame {
        let name =
            |index| self.text(self.code.follow(self.python.offsets.file / 8 + index));
        // SAFETY: it only reads the code object's table of lines. `faulthandler` calls it likewise.
        let line = unsafe { (self.python.line)(self.code, self.byte) };
        Frame::Python { file: name(0), line: line.max(0) as u32, function: name(1) }
    }

    fn text(self, string: Fields) -> String {
        const COMPACT: u32 = 1 << 5;
        const ASCII: u32 = 1 << 6;
        if string.word(1) != self.python.string_type || string.int(8) & COMPACT == 0 {
            return "?".into();
        }
        let (length, state) = (string.word(2), string.int(8));
        let start = string.address()
            + self.python.offsets.characters[usize::from(state & ASCII == 0)];
        let width = (state as usize >> 2 & 7).clamp(1, 4);
        // SAFETY: a compact string holds `length` characters of that width there.
        let bytes =
            unsafe { std::slice::from_raw_parts(start as *const u8, length * width) };
        let point = |bytes: &[u8]| {
            bytes.iter().rfold(0, |point, &byte| point << 8 | u32::from(byte))
        };
        bytes
            .chunks(width)
            .map(|one| char::from_u32(point(one)).unwrap_or('\u{fffd}'))
            .collect()
    }
}
