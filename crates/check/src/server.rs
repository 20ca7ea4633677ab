//! Tells the Python package of one test's or one cell's races, while the command still runs.

use crate::report::Report;
use crate::session::Session;
use serde::Deserialize;
use std::collections::HashMap;
use std::io::{self, Read, Write};

#[derive(Deserialize)]
struct Question {
    test: String,
    /// Of the cells, which are in no file.
    sources: HashMap<String, String>,
}

/// The answer is the races' text, which is empty if there are none.
fn answer(session: &Session, mut asker: impl Read + Write) -> io::Result<()> {
    let Question { test, sources } =
        serde_json::from_reader(io::BufReader::new(&mut asker))?;
    let mut places = session.places();
    sources.into_iter().for_each(|(file, text)| places.add_source(file, &text));
    let mut report = Report::new(
        &session.processes(),
        Some(&test),
        &session.options.suppressions,
        &mut places,
    );
    report.add_edits(&mut places);
    asker.write_all(
        serde_json::to_string(&crate::text::races(&report, None))?.as_bytes(),
    )
}

#[cfg(not(target_os = "linux"))]
pub fn while_serving<R>(
    _: &Session,
    work: impl FnOnce() -> io::Result<R>,
) -> io::Result<R> {
    let _ = answer as fn(&Session, std::fs::File) -> _;
    work()
}

#[cfg(target_os = "linux")]
pub fn while_serving<R>(
    session: &Session,
    work: impl FnOnce() -> io::Result<R>,
) -> io::Result<R> {
    use std::os::fd::AsRawFd;
    use std::os::unix::net::UnixListener;
    use std::sync::mpsc::{RecvTimeoutError, channel};
    use std::time::Duration;

    // A socket's path must be short, and the temporary folder's need not be.
    let folder = std::fs::File::open(session.agent.folder())?;
    let listener = UnixListener::bind(format!(
        "/proc/self/fd/{}/{}",
        folder.as_raw_fd(),
        inflight_wire::SOCKET_FILE
    ))?;
    // The command may remove the socket, so nothing could be relied on to wake a thread that blocked.
    listener.set_nonblocking(true)?;
    let (running, ended) = channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(Duration::from_millis(2))
                == Err(RecvTimeoutError::Timeout)
            {
                for asker in listener.incoming().map_while(Result::ok) {
                    // The asker then gets no answer, and says so.
                    let _ = asker
                        .set_read_timeout(Some(Duration::from_secs(10)))
                        .and_then(|()| answer(session, asker));
                }
            }
        });
        let _running = running;
        work()
    })
}
