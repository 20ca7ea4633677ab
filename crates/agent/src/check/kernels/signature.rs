//! Reads what a C++ kernel's mangled name says of its parameters.

use super::hint::Hint;
use crate::shared::loader::Library;
use crate::shared::{os, python};
use crate::sys::libc;
use inflight_races::Mode;
use std::ffi::{CString, c_char};
use std::sync::OnceLock;

/// One for each parameter, or none if the name is not C++'s.
pub fn hints(name: &str) -> Vec<Hint> {
    demangled(name)
        .map_or(Vec::new(), |name| parameters(&name).into_iter().map(hint).collect())
}

type Demangle = unsafe extern "C" fn(*const c_char, usize, usize, usize) -> *mut c_char;

static DEMANGLE: OnceLock<Demangle> = OnceLock::new();

/// Python may yet load a newer libstdc++ of its own, and would then be given this one.
pub fn find_demangler() {
    let name = c"libstdc++.so.6";
    let library =
        if python::is_present() { Library::loaded(name) } else { Library::open(name) };
    // SAFETY: that is its type in the C++ ABI.
    let found =
        library.and_then(|library| unsafe { library.function(c"__cxa_demangle") });
    found.map(|found| DEMANGLE.set(found));
}

fn demangled(name: &str) -> Option<String> {
    let name = CString::new(name).ok().filter(|_| name.starts_with("_Z"))?;
    let demangle = DEMANGLE.get()?;
    // SAFETY: given no buffer, it returns null or text from malloc.
    unsafe {
        let result = demangle(name.as_ptr(), 0, 0, 0);
        let text = os::text(result);
        libc::free(result.cast());
        Some(text)
    }
}

/// From the end backwards, since the name before them can hold brackets of every kind.
fn parameters(signature: &str) -> Vec<&str> {
    let Some(signature) = signature.strip_suffix(')') else { return Vec::new() };
    let (mut all, mut end, mut depth) = (Vec::new(), signature.len(), 0);
    for (at, character) in signature.char_indices().rev() {
        match character {
            '(' | ',' if depth == 0 => {
                all.insert(0, signature[at + 1..end].trim());
                end = at;
                if character == '(' {
                    return all;
                }
            }
            ')' | '>' | '}' => depth += 1,
            '(' | '<' | '{' => depth -= 1,
            _ => {}
        }
    }
    Vec::new()
}

fn hint(parameter: &str) -> Hint {
    let Some(target) = parameter.strip_suffix('*') else { return Hint::default() };
    let element = match target
        .trim_end_matches(" const")
        .trim_start_matches("unsigned ")
        .trim_start_matches("signed ")
    {
        "char" | "bool" => Some(1),
        "short" | "__half" | "__nv_bfloat16" => Some(2),
        "int" | "float" => Some(4),
        "long" | "long long" | "double" | "float2" | "int2" => Some(8),
        "float4" | "int4" | "uint4" | "double2" => Some(16),
        _ => None,
    };
    Hint {
        mode: target.ends_with(" const").then_some(Mode::Read),
        element,
        is_atomic: false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_const_pointer_is_read_and_any_other_may_be_written() {
        find_demangler();
        let summary = |name| {
            Vec::from_iter(hints(name).iter().map(|one| (one.mode, one.element)))
        };
        assert_eq!(
            summary("_Z5scalePKfPdi"),
            [(Some(Mode::Read), Some(4)), (None, Some(8)), (None, None)]
        );
        assert_eq!(summary("scale"), []);
        assert_eq!(summary("_Znonsense"), []);
        let signature = "void (anonymous namespace)::k<f()::{lambda(int, int)#1}, 2>(std::array<char*, 2>, f()::{lambda(int, int)#1}, int*)";
        assert_eq!(
            parameters(signature),
            ["std::array<char*, 2>", "f()::{lambda(int, int)#1}", "int*"]
        );
    }
}
