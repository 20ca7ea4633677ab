//! Outlasts the signals that stop the command, so that it is still reported on, and passes on
//! those that were sent to this process alone.

use libc::{SIG_IGN, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, c_int};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

pub const FORWARDED: [c_int; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];

static RECEIVED: AtomicU64 = AtomicU64::new(0);

extern "C" fn receive(signal: c_int) {
    RECEIVED.fetch_or(1 << signal, Relaxed);
}

pub struct Forwarder {
    /// Ctrl-C reaches the whole process group, and the command must not get it twice. Nothing in a
    /// signal says whether it did, but then this idle member of the group dies of it.
    witness: Option<Child>,
    has_lent_terminal: bool,
}

pub fn terminate(process: u32) {
    if let Ok(id @ 1..) = c_int::try_from(process) {
        // SAFETY: it goes to one process.
        unsafe { libc::kill(id, SIGTERM) };
    }
}

pub fn die_of(signal: c_int) {
    let no_core = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the limit outlasts its call, and the rest take plain numbers.
    unsafe {
        libc::setrlimit(libc::RLIMIT_CORE, &no_core);
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

/// One that has come and not been passed on.
pub fn pending() -> Option<c_int> {
    FORWARDED.into_iter().find(|signal| RECEIVED.load(Relaxed) & 1 << signal != 0)
}

fn witness() -> Option<Child> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", "ulimit -c 0; read line"]).stdin(Stdio::piped());
    shell.stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()
}

impl Forwarder {
    /// Starts the command too, which must inherit each signal that is ignored, as under nohup.
    pub fn start(command: &mut Command) -> std::io::Result<(Self, Child)> {
        // SAFETY: the handler only sets a bit.
        let set = |signal, action| unsafe { libc::signal(signal, action) };
        let handler = receive as *const () as usize;
        for signal in FORWARDED {
            if set(signal, handler) == SIG_IGN {
                set(signal, SIG_IGN);
            }
        }
        let child = command.spawn()?;
        // It may set a handler all the same.
        FORWARDED.into_iter().for_each(|signal| _ = set(signal, handler));
        Ok((Self { witness: witness(), has_lent_terminal: false }, child))
    }

    pub fn witness_id(&self) -> Option<u32> {
        self.witness.as_ref().map(Child::id)
    }

    /// For when the command has ended. It has had whatever signal has come until now.
    pub fn end(&mut self) {
        RECEIVED.store(0, Relaxed);
        self.take_terminal_back();
        // Waiting closes its input, and that ends it.
        self.witness.take().map(|mut witness| witness.wait());
    }

    pub fn forward_to(&mut self, command: &Child) {
        let id = command.id() as c_int;
        // SAFETY: it only asks. The command has not been waited for, so its number is still its own.
        let has_own_group = unsafe { libc::getpgid(id) } == id;
        if has_own_group {
            self.lend_terminal(id);
        }
        let mut received = RECEIVED.swap(0, Relaxed);
        if received == 0 {
            return;
        }
        std::thread::sleep(Duration::from_millis(200));
        let mut target = id;
        if let Some(Ok(Some(status))) = self.witness.as_mut().map(Child::try_wait) {
            self.witness = witness();
            let to_group = status.signal().map_or(0, |signal| 1 << signal);
            RECEIVED.fetch_and(!to_group, Relaxed);
            if has_own_group { target = -id } else { received &= !to_group }
        }
        for signal in FORWARDED.into_iter().filter(|signal| received & 1 << signal != 0)
        {
            // SAFETY: it goes to the command, or to the group that the command made.
            unsafe { libc::kill(target, signal) };
        }
    }

    /// `timeout` makes a group of its own. Run straight from a shell it would have the terminal.
    fn lend_terminal(&mut self, group: c_int) {
        // SAFETY: these take no pointer but to a zeroed `siginfo_t`, which is valid.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            if libc::tcgetpgrp(0) == libc::getpid() && libc::tcsetpgrp(0, group) == 0 {
                self.has_lent_terminal = true;
                libc::kill(-group, libc::SIGCONT);
            } else if self.has_lent_terminal
                && libc::waitid(
                    libc::P_PID,
                    group as libc::id_t,
                    &mut info,
                    libc::WSTOPPED | libc::WNOHANG,
                ) == 0
                && info.si_signo != 0
            {
                // After Ctrl-Z, the shell is waiting for this process to stop too.
                self.take_terminal_back();
                libc::raise(libc::SIGSTOP);
            }
        }
    }

    fn take_terminal_back(&mut self) {
        if std::mem::take(&mut self.has_lent_terminal) {
            // SAFETY: these take no pointer. A background process may do it while it ignores SIGTTOU.
            unsafe {
                let action = libc::signal(libc::SIGTTOU, SIG_IGN);
                libc::tcsetpgrp(0, libc::getpgrp());
                libc::signal(libc::SIGTTOU, action);
            }
        }
    }
}
