//! What `inflight` has put in the environment, read before the program can change it.

use super::os;
use crate::sys::libc;
use inflight_wire::events::WINDOW_VARIABLE;
use inflight_wire::{
    CUPTI_VARIABLE, ESCAPED, FOLDER_VARIABLE, LOADED, PREFIX_VARIABLE,
    SANITIZER_VARIABLE, SUPPRESSING_VARIABLE, UNWRITABLE, WAITS_VARIABLE,
};
use std::ffi::{CString, OsStr};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::{env, io};

pub const INJECTION: &str = "CUDA_INJECTION64_PATH";
pub const PRELOAD: &str = "LD_PRELOAD";

pub struct Settings {
    pub folder: PathBuf,
    pub library: PathBuf,
    pub cupti: Option<PathBuf>,
    pub sanitizer: Option<PathBuf>,
    pub is_judging_waits: bool,
    /// The seconds to skip and to record, if it is to record and not to check.
    pub window: Option<[f64; 2]>,
    pub is_suppressing: bool,
    pub is_preloaded: bool,
    /// Each variable that a child must have, with its whole entry.
    pub variables: Vec<(&'static str, CString)>,
}

static SETTINGS: OnceLock<Settings> = OnceLock::new();

pub fn get() -> Option<&'static Settings> {
    SETTINGS.get()
}

pub fn read() {
    let Some(folder) = env::var_os(FOLDER_VARIABLE).map(PathBuf::from) else { return };
    let library = folder.join(inflight_wire::LIBRARY_FILE);
    let entry = |name: &'static str, value: &OsStr| {
        Some((
            name,
            CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()).ok()?,
        ))
    };
    let inherited = [
        FOLDER_VARIABLE,
        CUPTI_VARIABLE,
        SANITIZER_VARIABLE,
        PREFIX_VARIABLE,
        WAITS_VARIABLE,
        WINDOW_VARIABLE,
        SUPPRESSING_VARIABLE,
        "NVTX_INJECTION64_PATH",
    ];
    let inherited =
        inherited.into_iter().filter_map(|name| entry(name, &env::var_os(name)?));
    let own = [
        (INJECTION, library.as_os_str()),
        (PRELOAD, library.as_os_str()),
        ("ASAN_OPTIONS", inflight_wire::ASAN_OPTION.as_ref()),
    ];
    let window = env::var(WINDOW_VARIABLE).ok().map(|window| {
        let mut seconds = window.split(' ').map(|word| word.parse().unwrap_or(0.0));
        [(); 2].map(|()| seconds.next().unwrap_or(f64::INFINITY))
    });
    let settings = SETTINGS.get_or_init(|| Settings {
        cupti: env::var_os(CUPTI_VARIABLE).map(PathBuf::from),
        sanitizer: env::var_os(SANITIZER_VARIABLE).map(PathBuf::from),
        is_judging_waits: env::var_os(WAITS_VARIABLE).is_some(),
        window,
        is_suppressing: env::var_os(SUPPRESSING_VARIABLE).is_some(),
        is_preloaded: env::var_os(PRELOAD).is_some_and(|all| {
            env::split_paths(&all).any(|one| {
                one.as_os_str().as_bytes().ends_with(library.as_os_str().as_bytes())
            })
        }),
        variables: inherited
            .chain(own.into_iter().filter_map(|(name, value)| entry(name, value)))
            .collect(),
        folder: folder.clone(),
        library: library.clone(),
    });
    settings.mark(&[LOADED.as_bytes()]);
    if env::var_os(INJECTION).is_none_or(|path| path != settings.library) {
        settings.mark_escaped(
            env::current_exe()
                .unwrap_or_default()
                .file_name()
                .unwrap_or_default()
                .as_bytes(),
        );
    }
}

/// The parts and a NUL, if they fit. It allocates nothing, as a child of `vfork` must not.
pub fn joined<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Option<[u8; 4096]> {
    let mut text = [0; 4096];
    let mut rest = &mut text[..4095];
    parts.into_iter().try_for_each(|part| rest.write_all(part)).ok()?;
    Some(text)
}

impl Settings {
    /// Leaves an empty file, named by these parts. That takes no descriptor, which the program could
    /// close and reuse meanwhile, and no space on the disk.
    pub fn mark(&self, name: &[&[u8]]) {
        let folder = [self.folder.as_os_str().as_bytes(), b"/"];
        if let Some(path) = joined(folder.into_iter().chain(name.iter().copied())) {
            // SAFETY: the path ends in NUL. With no type given, the node is a plain file.
            unsafe {
                os::system_call(libc::SYS_mknod, [path.as_ptr() as usize, 0o600])
            };
        }
    }

    pub fn mark_escaped(&self, program: &[u8]) {
        self.mark(&[program, b".", ESCAPED.as_bytes()]);
    }

    /// With no file of its own, this process could pass for one that did no CUDA work.
    pub fn mark_unwritable(&self, error: &io::Error) {
        let _ = writeln!(
            io::stderr(),
            "inflight: cannot write to {}: {error}",
            self.folder.display()
        );
        self.mark(&[UNWRITABLE.as_bytes()]);
    }
}
