//! Running several experiments, each as a child of this program.

use inflight_harness::cli::console::warn;
use inflight_harness::cli::{Experiment, Options};
use std::io;
use std::process::{Command, ExitStatus};

/// A process each: a CUDA error can poison its whole process, and each experiment
/// should start as fresh as it does under `cargo run --example`.
pub(super) fn run_each(
    experiments: &[&Experiment],
    options: &Options,
    mut run: impl FnMut(usize, &mut Command) -> io::Result<ExitStatus>,
) -> Result<(), String> {
    let program =
        std::env::current_exe().map_err(|e| format!("cannot find inflight: {e}"))?;
    let mut failed = Vec::new();
    for (index, experiment) in experiments.iter().enumerate() {
        let name = experiment.source.name;
        let mut child = Command::new(&program);
        child.args(["run", name]).args(options.to_args());
        heed_interrupts(&mut child);
        end_with_this_process(&mut child);
        match run(index, &mut child) {
            Ok(status) if status.success() => continue,
            // It has said why.
            Ok(status) if status.code() == Some(1) => {}
            Ok(status) => warn(&format!("error: {name}: stopped with {status}.")),
            Err(error) => warn(&format!("error: {name}: cannot start: {error}.")),
        }
        failed.push(name);
    }
    if failed.is_empty() {
        return Ok(());
    }
    Err(format!(
        "{} of {} failed: {}",
        failed.len(),
        experiments.len(),
        failed.join(", ")
    ))
}

/// A background job inherits SIGINT as ignored, and would miss one that came before its own handler.
#[cfg(target_os = "linux")]
fn heed_interrupts(child: &mut Command) {
    use std::os::unix::process::CommandExt;
    // SAFETY: between fork and exec, this makes one system call.
    unsafe {
        child.pre_exec(|| {
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            Ok(())
        });
    }
}

#[cfg(not(target_os = "linux"))]
fn heed_interrupts(_: &mut Command) {}

/// However this process ends, the child is interrupted as if by Ctrl-C.
#[cfg(target_os = "linux")]
pub(super) fn end_with_this_process(child: &mut Command) {
    use std::os::unix::process::{CommandExt, parent_id};
    let parent = std::process::id();
    // SAFETY: between fork and exec, this makes only system calls and allocates nothing.
    unsafe {
        child.pre_exec(move || {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGINT);
            if parent_id() == parent { Ok(()) } else { libc::_exit(130) }
        });
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn end_with_this_process(_: &mut Command) {}
