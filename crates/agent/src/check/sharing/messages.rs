//! Notes when the process sends and receives anything, since that is how it can tell another to go on.

use crate::check::state;
use crate::shared::os;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

static IS_FOLLOWED: AtomicBool = AtomicBool::new(false);
/// Whether some access has ended since the last send.
static AWAITS_SEND: AtomicBool = AtomicBool::new(false);
static RECEIVED: AtomicU64 = AtomicU64::new(0);

pub fn follow() {
    IS_FOLLOWED.store(true, Relaxed);
}

pub fn is_followed() -> bool {
    IS_FOLLOWED.load(Relaxed)
}

pub fn receive(time: u64) {
    RECEIVED.store(time, Relaxed);
}

pub fn last_received() -> u64 {
    RECEIVED.load(Relaxed)
}

pub fn await_send() {
    AWAITS_SEND.store(true, Relaxed);
}

pub fn send() {
    if AWAITS_SEND.load(Relaxed)
        && let Some(_inside) = state::enter()
    {
        AWAITS_SEND.store(false, Relaxed);
        os::keeping_errno(|| state::with(|agent| agent.sharing.release()));
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Message {
    Sends,
    Receives,
}

/// What a call of glibc's with this name and first argument does, if anything.
///
/// # Safety
/// The argument must suit that function.
pub unsafe fn of(name: &str, first: usize) -> Option<Message> {
    let name = name.trim_start_matches('_');
    let starts = |words: &[&str]| words.iter().any(|word| name.starts_with(word));
    // Python's own locks are semaphores too. glibc marks one that processes share after its count.
    // SAFETY: the caller's promise. A `sem_t` has 32 bytes.
    let is_shared = || unsafe { (first as *const u32).add(2).read_volatile() } != 0;
    match () {
        _ if starts(&["sem_"]) => is_shared().then_some(if name == "sem_post" {
            Message::Sends
        } else {
            Message::Receives
        }),
        _ if starts(&[
            "write",
            "pwrite",
            "fwrite",
            "send",
            "mq_send",
            "mq_timedsend",
            "msgsnd",
            "rename",
        ]) =>
        {
            Some(Message::Sends)
        }
        _ if starts(&[
            "read",
            "pread",
            "fread",
            "recv",
            "mq_receive",
            "mq_timedreceive",
            "msgrcv",
            "wait",
            "semop",
        ]) =>
        {
            Some(Message::Receives)
        }
        _ => None,
    }
}
