//! Outlasts the signals that stop the command, so that its races are still reported, and passes on
//! those that were sent to this process alone.

use libc::{SIG_IGN, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, c_int};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

const FORWARDED: [c_int; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];

static RECEIVED: AtomicU64 = AtomicU64::new(0);

extern "C" fn receive(signal: c_int) {
    RECEIVED.fetch_or(1 << signal, Relaxed);
}

pub struct Forwarder {
    /// Ctrl-C reaches the whole process group, and the command must not get it twice. Nothing in a
    /// signal says whether it did, but then this idle member of the group dies of it.
    witness: Option<Child>,
}

fn witness() -> Option<Child> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", "ulimit -c 0; read line"]).stdin(Stdio::piped());
    shell.stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()
}

impl Forwarder {
    pub fn install() -> Self {
        for signal in FORWARDED {
            // SAFETY: the handler only sets a bit.
            unsafe {
                // One that is ignored, as under nohup, must stay so for the command to inherit.
                if libc::signal(signal, receive as *const () as usize) == SIG_IGN {
                    libc::signal(signal, SIG_IGN);
                }
            }
        }
        Self { witness: witness() }
    }

    pub fn forward_to(&mut self, command: &Child) {
        let received = RECEIVED.swap(0, Relaxed);
        if received == 0 {
            return;
        }
        std::thread::sleep(Duration::from_millis(200));
        if self
            .witness
            .as_mut()
            .is_some_and(|witness| matches!(witness.try_wait(), Ok(Some(_))))
        {
            self.witness = witness();
            RECEIVED.fetch_and(!received, Relaxed);
            return;
        }
        for signal in FORWARDED.into_iter().filter(|signal| received & 1 << signal != 0)
        {
            // SAFETY: the command has not been waited for, so its number is still its own.
            unsafe { libc::kill(command.id() as c_int, signal) };
        }
    }
}
