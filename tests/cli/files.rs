use super::*;
use std::fs;
use std::io::Read;
use std::os::fd::{FromRawFd, OwnedFd};
use std::process::Stdio;

#[test]
fn an_unwritable_folder_is_refused_before_measuring() {
    let bench = Bench::new("");
    fs::write(bench.folder.path().join("file"), "mine").unwrap();
    for out in ["file", "file/below", "/proc/nowhere"] {
        let outcome = bench.run(&format!("run pinned_vs_paged --out {out}"));
        outcome.failed_with("Pass --out");
        assert!(outcome.stdout.is_empty());
    }
    assert_eq!(fs::read_to_string(bench.folder.path().join("file")).unwrap(), "mine");
}

#[test]
fn a_file_that_cannot_be_written_leaves_the_earlier_result_whole() {
    let bench = Bench::new("");
    bench.run("run paging --quick").succeeded();
    let (earlier, files) = (bench.recording("paging"), bench.files());
    let figure = bench.results().join("paging-touch.svg");
    fs::remove_file(&figure).unwrap();
    fs::create_dir(&figure).unwrap();
    let outcome = bench.run("run paging --quick");
    outcome.failed_with("paging-touch.svg");
    assert!(outcome.stdout.contains("First touch"));
    assert_eq!((bench.recording("paging"), bench.files()), (earlier, files));
}

#[test]
fn a_closed_pipe_is_no_error_and_the_results_are_saved() {
    let bench = Bench::new("");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = bench.command("run machine paging --quick").stdout(writer).output();
    let said = Outcome::from(output.unwrap()).succeeded().stderr;
    assert_eq!(said, "");
    assert!(!bench.recording("paging").series.is_empty());
}

#[test]
fn a_terminal_shows_progress_and_ctrl_c_keeps_the_earlier_result() {
    let bench = Bench::new("");
    bench.run("run what_blocks --quick").succeeded();
    let (earlier, files) = (bench.recording("what_blocks"), bench.files());

    let (mut screen, mut terminal) = (0, 0);
    let size = libc::winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the pointers are valid or null, and each new descriptor gets one owner.
    let (screen, terminal) = unsafe {
        assert_eq!(
            libc::openpty(
                &mut screen,
                &mut terminal,
                std::ptr::null_mut(),
                std::ptr::null(),
                &size
            ),
            0
        );
        (OwnedFd::from_raw_fd(screen), OwnedFd::from_raw_fd(terminal))
    };
    let mut child = bench
        .command("run what_blocks")
        .env("TERM", "xterm")
        .stdout(Stdio::null())
        .stderr(terminal)
        .spawn()
        .unwrap();
    let (mut screen, mut shown) = (fs::File::from(screen), String::new());
    while !shown.contains("uploads: ") {
        let mut bytes = [0; 256];
        let count = screen.read(&mut bytes).expect("it ended without showing progress");
        shown += &String::from_utf8_lossy(&bytes[..count]);
    }
    // SAFETY: the process is our own child, and has not been waited for.
    unsafe { libc::kill(child.id() as i32, libc::SIGINT) };
    let status = child.wait().unwrap();
    assert_eq!(
        std::os::unix::process::ExitStatusExt::signal(&status),
        Some(libc::SIGINT)
    );
    assert_eq!((bench.recording("what_blocks"), bench.files()), (earlier, files));
}
