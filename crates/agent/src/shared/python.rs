//! Reads this thread's Python frames, without the interpreter's lock. They cannot change while the
//! thread is here. Python's own functions for that would need the lock.

use super::loader::Library;
use super::os;
use crate::sys;
use inflight_wire::Frame;
use std::ffi::{c_char, c_void};
use std::sync::OnceLock;

type Pointer = *const c_void;

/// What a version of CPython keeps where. Each function takes a pointer to a live struct of its kind.
#[derive(Clone, Copy)]
struct Version {
    /// Of a thread's state.
    innermost: unsafe fn(Pointer) -> Pointer,
    /// Of a frame: the one that called it, and its code object unless it is the interpreter's own.
    links: unsafe fn(Pointer) -> [Pointer; 2],
    /// Of a frame and its code object: how many bytes into the bytecode it is.
    position: unsafe fn(Pointer, Pointer) -> i32,
    /// Of a frame: the word of its first local variable. It must have one.
    first_local: unsafe fn(Pointer) -> usize,
    /// Of a code object: its file's name and its function's.
    names: unsafe fn(Pointer) -> [Pointer; 2],
}

macro_rules! version {
    ($module:ident::$frame_type:ident.$locals:ident, |$state:ident| $innermost:expr, |$frame:ident, $bytecode:pat_param| $previous:expr, $code:expr, $position:expr) => {{
        use sys::$module::*;
        // SAFETY: each is given a pointer to that struct, and follows only pointers that CPython does.
        #[allow(clippy::macro_metavars_in_unsafe)]
        unsafe {
            Version {
                innermost: |state| { let $state = &*state.cast::<_ts>(); $innermost as Pointer },
                links: |frame| { let $frame = &*frame.cast::<$frame_type>(); [$previous as Pointer, $code as Pointer] },
                position: |frame, code| { let ($frame, $bytecode) = (&*frame.cast::<$frame_type>(), code.cast::<PyCodeObject>()); $position },
                first_local: |frame| *(&raw const (*frame.cast::<$frame_type>()).$locals).cast(),
                names: |code| { let code = code.cast::<PyCodeObject>(); [(*code).co_filename as Pointer, (*code).co_name as Pointer] },
            }
        }
    }};
}

fn distance<A, B>(instruction: *const A, bytecode: *const B) -> i32 {
    (instruction as usize).wrapping_sub(bytecode as usize) as i32
}

fn version(minor: u32) -> Option<Version> {
    /// From 3.12, frames with this owner or a later one belong to the interpreter.
    const OWN: c_char = 3;
    /// From 3.14, the lowest bits of a frame's code are flags.
    const FLAGS: usize = 3;
    Some(match minor {
        9 => version!(
            python3_9::_frame.f_localsplus,
            |state| state.frame,
            |frame, _| frame.f_back,
            frame.f_code,
            frame.f_lasti
        ),
        10 => version!(
            python3_10::_frame.f_localsplus,
            |state| state.frame,
            |frame, _| frame.f_back,
            frame.f_code,
            frame.f_lasti.wrapping_mul(2)
        ),
        11 => version!(
            python3_11::_PyInterpreterFrame.localsplus,
            |state| (*state.cframe).current_frame,
            |frame, code| frame.previous,
            frame.f_code,
            distance(frame.prev_instr, &raw const (*code).co_code_adaptive)
        ),
        12 => version!(
            python3_12::_PyInterpreterFrame.localsplus,
            |state| (*state.cframe).current_frame,
            |frame, code| frame.previous,
            if frame.owner < OWN { frame.f_code as usize } else { 0 },
            distance(frame.prev_instr, &raw const (*code).co_code_adaptive)
        ),
        13 => version!(
            python3_13::_PyInterpreterFrame.localsplus,
            |state| state.current_frame,
            |frame, code| frame.previous,
            if frame.owner < OWN { frame.f_executable as usize } else { 0 },
            distance(frame.instr_ptr, &raw const (*code).co_code_adaptive)
        ),
        14 => version!(
            python3_14::_PyInterpreterFrame.localsplus,
            |state| state.current_frame,
            |frame, code| frame.previous,
            if frame.owner < OWN { frame.f_executable.bits & !FLAGS } else { 0 },
            distance(frame.instr_ptr, &raw const (*code).co_code_adaptive)
        ),
        _ => return None,
    })
}

/// These of its functions only read the object that they are given, as `faulthandler` relies on.
struct Python {
    version: Version,
    code_type: usize,
    string_type: usize,
    is_initialized: extern "C" fn() -> i32,
    this_thread: extern "C" fn() -> Pointer,
    line: unsafe extern "C" fn(Pointer, i32) -> i32,
    length: unsafe extern "C" fn(Pointer) -> isize,
    character: unsafe extern "C" fn(Pointer, isize) -> u32,
}

static PYTHON: OnceLock<Option<Python>> = OnceLock::new();
static IS_PRESENT: OnceLock<bool> = OnceLock::new();

/// Looks for the interpreter, which takes the loader's lock.
pub fn find() {
    // SAFETY: the types are those of Python.h, and the version is text that ends in NUL.
    let find = || unsafe {
        let all = Library::GLOBAL;
        let words = os::text(all
            .function::<extern "C" fn() -> *const c_char>(c"Py_GetVersion")?(
        ));
        let minor = words.strip_prefix("3.")?.split('.').next()?.parse().ok()?;
        Some(Python {
            version: version(minor).filter(|_| !words.contains("free-threading"))?,
            code_type: all.address(c"PyCode_Type")?,
            string_type: all.address(c"PyUnicode_Type")?,
            is_initialized: all.function(c"Py_IsInitialized")?,
            this_thread: all.function(c"PyGILState_GetThisThreadState")?,
            line: all.function(c"PyCode_Addr2Line")?,
            length: all.function(c"PyUnicode_GetLength")?,
            character: all.function(c"PyUnicode_ReadChar")?,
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

/// # Safety
/// It must be null or an object. Every version begins one alike.
unsafe fn is_of_type(object: Pointer, wanted: usize) -> bool {
    // SAFETY: the caller's promise.
    !object.is_null()
        && unsafe { (*object.cast::<sys::python3_9::PyObject>()).ob_type } as usize
            == wanted
}

/// A place in a running function. It is valid until this thread returns to the program.
#[derive(Clone, Copy)]
pub struct Place {
    python: &'static Python,
    frame: Pointer,
    code: Pointer,
    byte: i32,
}

/// Innermost first. There are none on a thread that Python does not know.
pub fn places() -> impl Iterator<Item = Place> + Clone {
    let running = PYTHON
        .get()
        .and_then(Option::as_ref)
        .filter(|python| (python.is_initialized)() != 0);
    running.into_iter().flat_map(|python| {
        let Version { innermost, links, position, .. } = python.version;
        let given =
            |pointer: Pointer| Some(pointer).filter(|pointer| !pointer.is_null());
        // SAFETY: the state is this thread's, and so is each frame that it leads to.
        unsafe {
            let first =
                given((python.this_thread)()).and_then(|state| given(innermost(state)));
            std::iter::successors(first, move |&frame| given(links(frame)[0]))
                .filter_map(move |frame| {
                    let code = links(frame)[1];
                    is_of_type(code, python.code_type).then(|| Place {
                        python,
                        frame,
                        code,
                        byte: position(frame, code),
                    })
                })
        }
    })
}

/// The same for two calls on a thread unless Python code has run, or is running, between them.
pub fn position() -> [usize; 2] {
    places().next().map_or([0; 2], |place| [place.code as usize, place.byte as usize])
}

/// The address of the innermost `torch.nn.Module` that is being called, or 0. It tells one layer from its like.
pub fn running_module() -> usize {
    const NEAR: usize = 12;
    let call = places().take(NEAR).find(|place| place.is_in(b"_wrapped_call_impl"));
    // SAFETY: that function's first local is `self`. The word is not followed. From 3.14, its lowest bits are flags.
    call.map_or(
        0,
        |place| unsafe { (place.python.version.first_local)(place.frame) } & !3,
    )
}

impl Place {
    fn is_in(self, function: &[u8]) -> bool {
        let (&Python { string_type, length, character, .. }, [_, name]) =
            (self.python, self.names());
        // SAFETY: as in `frame`.
        unsafe {
            is_of_type(name, string_type)
                && length(name) == function.len() as isize
                && (0..)
                    .zip(function)
                    .all(|(at, &letter)| character(name, at) == letter.into())
        }
    }

    fn names(self) -> [Pointer; 2] {
        // SAFETY: it is the code of a running frame.
        unsafe { (self.python.version.names)(self.code) }
    }

    /// A code object's address is used again once it is freed, so its names count too.
    pub fn identity(self) -> [usize; 4] {
        let [file, function] = self.names();
        [self.code as usize, self.byte as usize, file as usize, function as usize]
    }

    pub fn frame(self) -> Frame {
        let Python { string_type, line, length, character, .. } = *self.python;
        // SAFETY: the code is running, and holds its names. Each index is within its string.
        unsafe {
            let [file, function] =
                self.names().map(|name| match is_of_type(name, string_type) {
                    true => (0..length(name))
                        .map(|at| {
                            char::from_u32(character(name, at)).unwrap_or('\u{fffd}')
                        })
                        .collect(),
                    false => "?".to_owned(),
                });
            Frame::Python {
                file,
                line: line(self.code, self.byte).max(0) as u32,
                function,
            }
        }
    }
}
