//! The processes that a command leaves behind. Any of them may yet start CUDA.

use std::fs;

/// From now on, a descendant whose parent ends becomes this process's child.
pub fn adopt() {
    // SAFETY: it takes plain numbers.
    unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1) };
}

/// Collects those that have ended, as init would, and returns whether this process has any child
/// left. It leaves alone its `own` children.
pub fn reap(own: &[u32]) -> bool {
    loop {
        // SAFETY: a zeroed `siginfo_t` is valid, and stays so if no child has ended.
        let ended = unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            if libc::waitid(
                libc::P_ALL,
                0,
                &mut info,
                libc::WEXITED | libc::WNOHANG | libc::WNOWAIT,
            ) != 0
            {
                return false;
            }
            info.si_pid()
        };
        if ended == 0 || own.contains(&(ended as u32)) {
            return true;
        }
        // SAFETY: it takes no place for the status.
        unsafe { libc::waitpid(ended, std::ptr::null_mut(), 0) };
    }
}

/// Each child's number and name, as "12 (python)".
pub fn named() -> Vec<String> {
    let parent = std::process::id().to_string();
    let named = |entry: fs::DirEntry| {
        let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
        let (name, rest) = stat.rsplit_once(") ")?;
        (rest.split(' ').nth(1)? == parent).then(|| format!("{name})"))
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(named).collect()
}
