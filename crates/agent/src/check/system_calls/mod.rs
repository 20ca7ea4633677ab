//! On a protected page a system call raises no signal, and fails with `EFAULT`. So the agent stands
//! in front of each of glibc's functions that gives the kernel a buffer. The pages are opened for
//! the call, and what it touched is then judged.

mod buffers;
mod hold;
mod table;

pub use table::resolve;
