//! Talking to the terminal: output that survives a closed pipe, progress, and Ctrl-C.

use indicatif::{ProgressBar, ProgressStyle};
use inflight_report::recording::file::lock_writes;
use std::io::{self, Write};
use std::time::Duration;

/// A reader who closes the pipe, as `head` does, has seen enough: that is no error.
pub fn print(text: &str) -> Result<(), String> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write to standard output: {error}"))
        }
        _ => Ok(()),
    }
}

pub fn warn(text: &str) {
    // There is nowhere left to report a failure to write here.
    let _ = writeln!(io::stderr(), "{text}");
}

/// Draws only on a terminal, and disappears when dropped.
pub fn progress(name: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{spinner} {prefix} {elapsed}  {wide_msg}");
    let bar = ProgressBar::new_spinner()
        .with_style(style.expect("the template is valid"))
        .with_prefix(name.to_owned())
        .with_finish(indicatif::ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(250));
    }
    bar
}

/// The same, showing how much of a file of `bytes` has been read.
pub fn reading_progress(name: &str, bytes: u64) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{spinner} {prefix} {elapsed}  {percent}% read");
    let bar = progress(name).with_style(style.expect("the template is valid"));
    bar.set_length(bytes);
    bar
}

/// Lets a write in progress finish, so that Ctrl-C leaves no temporary file.
pub fn stop_cleanly_on_interrupt() {
    // Without the handler Ctrl-C still works, and results are still replaced whole.
    let _ = ctrlc::set_handler(|| {
        let _no_writes = lock_writes();
        warn("\nInterrupted. Earlier results are untouched.");
        // SAFETY: these take plain numbers. Both ways of ending skip the driver's exit handlers,
        // which must not run while the main thread is inside a CUDA call.
        unsafe {
            // A shell stops its loop only for a command that died of the signal.
            #[cfg(unix)]
            {
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                libc::raise(libc::SIGINT);
            }
            libc::_exit(130)
        }
    });
}
