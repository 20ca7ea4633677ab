//! How `inflight` ends, once it has reported on a command.

use std::process::{ExitCode, ExitStatus};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Status(u8),
    /// One that asks a program to stop. A shell leaves its loop only if its command dies of it.
    Signal(i32),
}

impl Ending {
    /// As the command did. Its crash becomes a shell's number for it, since this program has not crashed.
    pub fn of(status: ExitStatus) -> Self {
        #[cfg(unix)]
        if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
            let is_request = crate::signals::FORWARDED.contains(&signal);
            return if is_request {
                Self::Signal(signal)
            } else {
                Self::Status(128 + signal as u8)
            };
        }
        Self::Status(status.code().map_or(1, |code| code as u8))
    }

    /// 1 in place of success, if there was a failure.
    pub fn or_failure(self, has_failed: bool) -> Self {
        if self == Self::Status(0) { Self::Status(has_failed.into()) } else { self }
    }

    /// Whether it was asked for at the keyboard.
    pub fn is_interrupt(self) -> bool {
        #[cfg(unix)]
        return matches!(self, Self::Signal(libc::SIGINT | libc::SIGQUIT));
        #[cfg(not(unix))]
        false
    }

    /// It returns only a status.
    pub fn exit(self) -> ExitCode {
        match self {
            Self::Status(status) => status.into(),
            Self::Signal(signal) => {
                #[cfg(unix)]
                crate::signals::die_of(signal);
                (128 + signal as u8).into()
            }
        }
    }
}
