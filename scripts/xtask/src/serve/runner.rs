//! One run at a time, with its output kept for any page that asks.

use super::{lock, process_tree};
use std::io::{self, BufRead, BufReader, PipeReader, Read};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};
use tempfile::NamedTempFile;

const MAX_OUTPUT: usize = 1 << 20;
const POLL: Duration = Duration::from_millis(20);
/// How long a run has to end by itself once it is interrupted.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Run {
    pub id: u64,
    pub example: String,
    pub has_program: bool,
    pub started: Option<SystemTime>,
    pub output: String,
    /// Whether it succeeded, and a sentence that says how it ended.
    pub outcome: Option<(bool, String)>,
    /// Why it should be stopped.
    stop: Option<String>,
}

impl Run {
    fn is_going(&self) -> bool {
        self.id > 0 && self.outcome.is_none()
    }
}

pub struct Runner {
    time_limit: Duration,
    /// The run in progress, or else the last.
    pub latest: Arc<Mutex<Run>>,
    supervisor: Mutex<Option<JoinHandle<()>>>,
}

pub enum Refusal {
    Busy(String),
    CannotStart(io::Error),
}

impl Runner {
    pub fn new(time_limit: Duration) -> Self {
        Self { time_limit, latest: Arc::default(), supervisor: Mutex::default() }
    }

    /// `program` is a file that the command reads, and is deleted when it has ended.
    pub fn start(
        &self,
        example: &str,
        mut command: Command,
        program: Option<NamedTempFile>,
    ) -> Result<u64, Refusal> {
        let mut run = lock(&self.latest);
        if run.is_going() {
            return Err(Refusal::Busy(run.example.clone()));
        }
        // One pipe for both, so that errors and output stay in order.
        let spawn = move || {
            let (reader, writer) = io::pipe()?;
            command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
            Ok((process_tree::spawn(&mut command)?, reader))
        };
        let ((child, watchdog), reader) = { spawn }().map_err(Refusal::CannotStart)?;
        let (id, has_program) = (run.id + 1, program.is_some());
        *run = Run {
            id,
            example: example.into(),
            has_program,
            started: Some(SystemTime::now()),
            ..Run::default()
        };
        let (latest, time_limit) = (self.latest.clone(), self.time_limit);
        *lock(&self.supervisor) = Some(thread::spawn(move || {
            let outcome = supervise(child, reader, &latest, time_limit);
            watchdog.finish();
            drop(program);
            lock(&latest).outcome = Some(outcome);
        }));
        Ok(id)
    }

    pub fn is_running(&self) -> bool {
        lock(&self.latest).is_going()
    }

    pub fn stop(&self) {
        lock(&self.latest).stop.get_or_insert("Stopped.".into());
    }

    pub fn stop_and_wait(&self) {
        self.stop();
        let supervisor = lock(&self.supervisor).take();
        // If it panicked, it has said so.
        let _ = supervisor.map(JoinHandle::join);
    }
}

fn supervise(
    mut child: Child,
    reader: PipeReader,
    run: &Arc<Mutex<Run>>,
    time_limit: Duration,
) -> (bool, String) {
    let (start, id, shared) = (Instant::now(), lock(run).id, run.clone());
    let collector = thread::spawn(move || collect(reader, &shared, id));
    let mut has_ended = || !matches!(child.try_wait(), Ok(None));
    while !has_ended() && lock(run).stop.is_none() {
        if start.elapsed() > time_limit {
            lock(run).stop =
                Some(format!("Stopped at the limit of {} s.", time_limit.as_secs()));
        }
        thread::sleep(POLL);
    }
    let interrupted = !has_ended();
    if interrupted {
        process_tree::interrupt(&child);
        wait_briefly(|| !matches!(child.try_wait(), Ok(None)));
    }
    // Also after a normal end, for whatever it left behind.
    process_tree::kill(&child);
    let status = child.wait();
    // A process that left the group could hold the pipe open for ever.
    wait_briefly(|| collector.is_finished());
    match (lock(run).stop.clone(), status) {
        (_, Ok(status)) if status.success() && !interrupted => {
            (true, "Finished.".into())
        }
        (Some(reason), _) => (false, reason),
        (None, Ok(status)) => (false, format!("Failed, with {status}.")),
        (None, Err(error)) => (false, format!("Failed: {error}.")),
    }
}

fn wait_briefly(mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() && start.elapsed() < GRACE {
        thread::sleep(POLL);
    }
}

/// A line at a time, so that no character is cut in two.
fn collect(reader: PipeReader, run: &Mutex<Run>, id: u64) {
    let mut reader = BufReader::new(reader.take(MAX_OUTPUT as u64));
    let mut line = Vec::new();
    while reader.read_until(b'\n', &mut line).is_ok_and(|read| read > 0) {
        let mut run = lock(run);
        if run.id != id {
            return;
        }
        run.output += &String::from_utf8_lossy(&line);
        line.clear();
    }
    let mut run = lock(run);
    if reader.get_ref().limit() == 0 && run.id == id {
        run.stop = Some(format!(
            "Stopped at the limit of {} MiB of output.",
            MAX_OUTPUT >> 20
        ));
    }
}
