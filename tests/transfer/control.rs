//! The fake driver's controls.

use cudarc::driver::sys;
use std::ffi::CString;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Counters {
    pub calls: u64,
    pub violations: u64,
    pub pinned: u64,
    pub peak_pinned: u64,
    pub events: u64,
    pub interrupts: u64,
}

/// Loads the fake before cudarc looks for a driver. Its state is global, hence the lock.
pub fn take_turn() -> MutexGuard<'static, ()> {
    static LOAD: Once = Once::new();
    static TURN: Mutex<()> = Mutex::new(());
    LOAD.call_once(|| {
        let folder = test_support::fake_driver::folder(env!("CARGO_TARGET_TMPDIR"));
        let path = CString::new(folder.join("libcuda.so").to_str().unwrap()).unwrap();
        // SAFETY: the library is our own, and runs nothing when it loads.
        assert!(!unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) }.is_null());
    });
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    fail(0, 0);
    set_patience(3);
    shut_gate(false);
    set_version(12_050);
    reach_any_memory(false);
    // What the last test left to the library's threads would spoil this one's captures and counts.
    while (0..3).any(|_| {
        std::thread::sleep(Duration::from_millis(1));
        a_thread_of_the_library_is_runnable()
    }) {}
    turn
}

fn a_thread_of_the_library_is_runnable() -> bool {
    let tasks = std::fs::read_dir("/proc/self/task").unwrap().flatten();
    tasks
        .filter_map(|task| std::fs::read_to_string(task.path().join("stat")).ok())
        .any(|stat| stat.contains("(inflight-") && stat.contains(") R "))
}

/// Makes `count` calls fail, after the next `spared` have worked.
pub fn fail(spared: u64, count: u64) {
    // SAFETY: that is the function's signature.
    unsafe { sys::culib().get::<extern "C" fn(u64, u64)>(b"fake_fail") }.unwrap()(
        spared, count,
    );
}

/// How many polls of an event it takes to get its work done.
pub fn set_patience(polls: u32) {
    // SAFETY: that is the function's signature.
    unsafe { sys::culib().get::<extern "C" fn(u32)>(b"fake_patience") }.unwrap()(polls);
}

pub fn set_version(version: i32) {
    // SAFETY: that is the function's signature.
    unsafe { sys::culib().get::<extern "C" fn(i32)>(b"fake_version") }.unwrap()(
        version,
    );
}

/// As a GPU that shares the CPU's page tables may, it then reads ordinary memory after a copy's call has returned.
pub fn reach_any_memory(reaches: bool) {
    // SAFETY: that is the function's signature.
    unsafe { sys::culib().get::<extern "C" fn(bool)>(b"fake_reach_any_memory") }
        .unwrap()(reaches);
}

/// While the gate is shut, waiting and freeing pinned memory do not return.
pub fn shut_gate(shut: bool) {
    // SAFETY: that is the function's signature.
    unsafe { sys::culib().get::<extern "C" fn(bool)>(b"fake_shut_gate") }.unwrap()(
        shut,
    );
}

pub fn counters() -> Counters {
    let mut counters = Counters::default();
    // SAFETY: the function takes six u64, which is `Counters`'s layout.
    unsafe { sys::culib().get::<extern "C" fn(&mut Counters)>(b"fake_counters") }
        .unwrap()(&mut counters);
    counters
}
