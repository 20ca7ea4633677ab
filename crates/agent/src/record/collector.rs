//! Times Python's garbage collector, through `gc.callbacks`. It can strike on any line, so a stack does not show it.

use super::queue::{LONG, now, record};
use crate::shared::loader::Library;
use crate::shared::os;
use inflight_wire::events::{COLLECTOR, Host, HostKind};
use std::ffi::{c_char, c_int};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

type Object = usize;

/// `PyMethodDef`.
#[repr(C)]
struct Method(*const c_char, extern "C" fn(Object, Object) -> Object, c_int, usize);

// SAFETY: it points only to a constant.
unsafe impl Sync for Method {}

/// `METH_VARARGS`.
const TAKES_A_TUPLE: c_int = 1;
static METHOD: Method = Method(c"inflight".as_ptr(), on_collection, TAKES_A_TUPLE, 0);

/// All are in Python's stable ABI, and need the GIL.
struct Python {
    import: unsafe extern "C" fn(*const c_char) -> Object,
    attribute: unsafe extern "C" fn(Object, *const c_char) -> Object,
    function: unsafe extern "C" fn(&'static Method, Object, Object) -> Object,
    append: unsafe extern "C" fn(Object, Object) -> c_int,
    clear_error: unsafe extern "C" fn(),
    item: unsafe extern "C" fn(Object, isize) -> Object,
    length: unsafe extern "C" fn(Object) -> isize,
    build: unsafe extern "C" fn(*const c_char, ...) -> Object,
}

static PYTHON: OnceLock<Python> = OnceLock::new();

/// Python's main thread then adds the callback, between two of its instructions.
pub fn attach() -> Option<()> {
    let all = Library::GLOBAL;
    // SAFETY: the types are those of Python.h. The last two functions need no GIL.
    unsafe {
        let _ = PYTHON.set(Python {
            import: all.function(c"PyImport_ImportModule")?,
            attribute: all.function(c"PyObject_GetAttrString")?,
            function: all.function(c"PyCFunction_NewEx")?,
            append: all.function(c"PyList_Append")?,
            clear_error: all.function(c"PyErr_Clear")?,
            item: all.function(c"PyTuple_GetItem")?,
            length: all.function(c"PyObject_Size")?,
            build: all.function(c"Py_BuildValue")?,
        });
        let is_running: extern "C" fn() -> c_int = all.function(c"Py_IsInitialized")?;
        let later: extern "C" fn(extern "C" fn(usize) -> c_int, usize) -> c_int =
            all.function(c"Py_AddPendingCall")?;
        (is_running() != 0).then(|| _ = later(add_callback, 0))
    }
}

extern "C" fn add_callback(_: usize) -> c_int {
    let given = |object: Object| Some(object).filter(|&object| object != 0);
    // SAFETY: a pending call holds the GIL, and no null is passed on. The three references are kept for good.
    let add = |python: &Python| unsafe {
        let list = given((python.attribute)(
            given((python.import)(c"gc".as_ptr()))?,
            c"callbacks".as_ptr(),
        ))?;
        ((python.append)(list, given((python.function)(&METHOD, 0, 0))?) == 0)
            .then_some(())
    };
    if let Some(python) = PYTHON.get().filter(|python| add(python).is_none()) {
        // SAFETY: as above.
        unsafe { (python.clear_error)() };
    }
    0
}

/// Its first argument is "start" or "stop".
extern "C" fn on_collection(_: Object, arguments: Object) -> Object {
    static START: AtomicU64 = AtomicU64::new(0);
    let Some(python) = PYTHON.get() else { return 0 };
    // SAFETY: Python calls it with the GIL, and a tuple. Each failure returns null with its error set.
    unsafe {
        let phase = (python.item)(arguments, 0);
        match if phase == 0 { -1 } else { (python.length)(phase) } {
            ..0 => return 0,
            5 => START.store(now().unwrap_or(0), Relaxed),
            _ => {
                let start = START.swap(0, Relaxed);
                if start != 0 && now().is_some_and(|end| end >= start + LONG) {
                    os::keeping_errno(|| {
                        record(
                            COLLECTOR.as_bytes(),
                            Host::new(HostKind::Annotation, start),
                        )
                    });
                }
            }
        }
        (python.build)(c"".as_ptr())
    }
}
