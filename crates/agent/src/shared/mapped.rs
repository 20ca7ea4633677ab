//! This process's file for `inflight`. It is written through a mapping, so what is there outlasts a
//! kill, and there is no descriptor for the program to close and reuse.

use super::os::{self, PAGE};
use crate::sys::libc;
use std::ffi::CString;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::{fs, io};

pub struct MappedFile {
    path: PathBuf,
    start: usize,
    most: usize,
    /// So many bytes are there to be written.
    size: usize,
}

impl MappedFile {
    /// It has `size` zeros when it gets its name, and can grow to `most` bytes.
    pub fn create(
        folder: &Path,
        extension: &str,
        size: usize,
        most: usize,
    ) -> io::Result<Self> {
        // A process's number can be used again, by `exec` too.
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        let path = folder.join(format!("{}-{}", std::process::id(), now.as_nanos()));
        Self::at(path, extension, size, most)
    }

    /// An empty one with the same name, but for its ending.
    pub fn beside(other: &Self, extension: &str, most: usize) -> io::Result<Self> {
        Self::at(other.path.with_extension(""), extension, 0, most)
    }

    fn at(
        path: PathBuf,
        extension: &str,
        size: usize,
        most: usize,
    ) -> io::Result<Self> {
        let file =
            fs::File::options().read(true).write(true).create_new(true).open(&path)?;
        let start = os::map_pages(most, Some(file.as_raw_fd()))
            .ok_or_else(io::Error::last_os_error)?;
        let mut mapped = Self { path, start, most, size: 0 };
        mapped.grow_to(size)?;
        let named = mapped.path.with_extension(extension);
        fs::rename(std::mem::replace(&mut mapped.path, named), &mapped.path)?;
        Ok(mapped)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn grow_to(&mut self, size: usize) -> io::Result<()> {
        let size = size.next_multiple_of(PAGE);
        if size <= self.size {
            return Ok(());
        } else if size > self.most {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let path = CString::new(self.path.as_os_str().as_bytes())?;
        // SAFETY: the path ends in NUL.
        let status = unsafe {
            os::system_call(libc::SYS_truncate, [path.as_ptr() as usize, size])
        };
        if status != 0 {
            return Err(io::Error::from_raw_os_error(-status as i32));
        }
        // On a full disk, the first write to a page kills the process, unless a system call makes it.
        for page in (self.start + self.size..self.start + size).step_by(PAGE) {
            // SAFETY: it writes one word of the new page, which is then zeroed again.
            unsafe {
                if os::system_call(libc::SYS_time, [page]) < 0 {
                    return Err(io::ErrorKind::StorageFull.into());
                }
                *(page as *mut u64) = 0;
            }
        }
        self.size = size;
        Ok(())
    }

    /// The bytes must not be those of a `word`.
    pub fn write(&mut self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        self.grow_to(offset + bytes.len())?;
        // SAFETY: they are inside the file, and nothing else refers to them.
        unsafe {
            ((self.start + offset) as *mut u8).copy_from(bytes.as_ptr(), bytes.len())
        };
        Ok(())
    }

    /// A number that `inflight` can read while it changes.
    pub fn word(&self, offset: usize) -> &'static AtomicU64 {
        assert!(offset.is_multiple_of(8) && offset < self.size);
        // SAFETY: it is aligned and inside the file, which is never unmapped.
        unsafe { AtomicU64::from_ptr((self.start + offset) as *mut u64) }
    }
}
