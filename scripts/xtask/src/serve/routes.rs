//! What the server answers. `docs/server.md` lists the routes.

use super::runner::Refusal;
use super::watch::Snapshot;
use super::{Server, guard, lock};
use axum::Router;
use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use inflight_fingerprint as fingerprint;
use inflight_harness::cli::{NOTHING_MEASURED, SPOILED, WROTE};
use inflight_harness::lab::{MAX_FILE_BYTES, Program};
use inflight_report::recording::Recording;
use inflight_report::render::html;
use inflight_report::render::side::Side;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use std::io::Write;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

const MAX_BODY: usize = MAX_FILE_BYTES as usize;
const LAB: &str = "lab";

/// A status, the extension of a file of the body's type, and the body.
type Answer = (StatusCode, String, Vec<u8>);
type Refused = (StatusCode, String);

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Order {
    example: String,
    #[serde(default)]
    flags: Vec<String>,
    program: Option<Value>,
}

pub fn router(server: Arc<Server>) -> Router {
    Router::new().fallback(respond).with_state(server)
}

async fn respond(State(server): State<Arc<Server>>, request: Request) -> Response {
    let is_owner = server.secrets.may_see_results(request.headers(), request.uri());
    let cookie = is_owner
        .then(|| [("set-cookie", server.secrets.set_cookie(request.headers()))]);
    let answered = answer(&server, request, is_owner).await;
    let (status, kind, body) =
        answered.unwrap_or_else(|(status, why)| (status, "txt".into(), why.into()));
    let kind = mime_guess::from_ext(&kind).first_or_octet_stream();
    let headers = [
        ("content-type", kind.as_ref()),
        ("cache-control", "no-store"),
        ("x-content-type-options", "nosniff"),
        // In another site's frame, a click on Run could be stolen.
        ("x-frame-options", "SAMEORIGIN"),
        // The address may hold the token.
        ("referrer-policy", "same-origin"),
    ];
    (status, headers, cookie, body).into_response()
}

fn require(condition: bool, status: StatusCode, why: &str) -> Result<(), Refused> {
    if condition { Ok(()) } else { Err((status, why.into())) }
}

async fn answer(
    server: &Server,
    request: Request,
    is_owner: bool,
) -> Result<Answer, Refused> {
    let (head, body) = request.into_parts();
    let (headers, is_post) = (&head.headers, head.method == Method::POST);
    let forbid = |condition, why| require(condition, StatusCode::FORBIDDEN, why);
    forbid(
        guard::names_this_machine(headers),
        "This server answers only to localhost.",
    )?;
    forbid(
        guard::comes_from_the_book(headers, is_post),
        "This server answers only to its own pages.",
    )?;
    let path = percent_decode_str(head.uri.path()).decode_utf8_lossy();
    if matches!(&*path, "/__inflight/run" | "/__inflight/stop") {
        let why = "To run examples, open the address that the server printed when it last started. It ends in a token.";
        forbid(server.secrets.may_run(headers), why)?;
    }

    let reply = match (head.method, &*path) {
        (Method::POST, "/__inflight/run") => {
            let too_large = |_| {
                (
                    StatusCode::PAYLOAD_TOO_LARGE,
                    format!("A request may have {} MiB.", MAX_BODY >> 20),
                )
            };
            let body = to_bytes(body, MAX_BODY).await.map_err(too_large)?;
            // A build would spoil the run's timings.
            while server.is_rebuilding.load(SeqCst) && !server.runner.is_running() {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            start(server, &body)?
        }
        (Method::POST, "/__inflight/stop") => {
            server.runner.stop();
            json!({})
        }
        (Method::GET, "/__inflight/run") => {
            let from = head
                .uri
                .query()
                .and_then(|query| query.strip_prefix("from=")?.parse().ok());
            progress(server, from.unwrap_or(0))
        }
        (Method::GET | Method::HEAD, "/__inflight/status") => {
            lock(&server.site).status(server.is_rebuilding.load(SeqCst))
        }
        (Method::GET | Method::HEAD, path) => return file(server, path, is_owner),
        _ => {
            return Err((
                StatusCode::METHOD_NOT_ALLOWED,
                "Pages are served only to GET.".into(),
            ));
        }
    };
    Ok((StatusCode::OK, "json".into(), reply.to_string().into()))
}

fn file(server: &Server, path: &str, is_owner: bool) -> Result<Answer, Refused> {
    let (mut site, path) =
        (lock(&server.site), if path == "/" { "/index.html" } else { path });
    let mut read = |path| {
        site.file(path, is_owner).map_err(|error| {
            (StatusCode::INTERNAL_SERVER_ERROR, format!("Cannot show {path}: {error}."))
        })
    };
    Ok(match read(path)? {
        Some(file) => {
            (StatusCode::OK, path.rsplit('.').next().unwrap_or_default().into(), file)
        }
        None => (
            StatusCode::NOT_FOUND,
            "html".into(),
            read("/404.html")?.unwrap_or_default(),
        ),
    })
}

fn is_known_flag(flag: &str) -> bool {
    let is_number = |text: &str| {
        (1..=7).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_digit())
    };
    match flag.split_once('=') {
        None => ["--quick", "--require-gpu"].contains(&flag),
        Some((name, value)) => {
            ["--device", "--max-pinned"].contains(&name) && is_number(value)
        }
    }
}

fn start(server: &Server, body: &[u8]) -> Result<Value, Refused> {
    let bad = |why: String| (StatusCode::BAD_REQUEST, why);
    let broken = |error: std::io::Error| {
        (StatusCode::INTERNAL_SERVER_ERROR, format!("Cannot start it: {error}."))
    };
    let Order { example, flags, program } = serde_json::from_slice(body)
        .map_err(|error| bad(format!("That is not a request to run: {error}.")))?;
    let allow = |condition, why| require(condition, StatusCode::BAD_REQUEST, why);
    allow(
        fingerprint::examples(&server.root).map_err(broken)?.contains(&example),
        "No example has that name.",
    )?;
    allow(
        flags.len() <= 5 && flags.iter().all(|flag| is_known_flag(flag)),
        "That flag cannot be given from a page.",
    )?;
    allow(program.is_none() || example == LAB, "Only the lab runs a program.")?;

    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    command
        .current_dir(&server.root)
        .args(["run", "--color=never"])
        .arg(format!("--example={example}"));
    command.arg("--").args(flags).arg("--out").arg(&server.results);
    let mut saved = None;
    if let Some(text) = program.map(|program| program.to_string()) {
        // The example would refuse it too, but only after a build.
        Program::parse(text.as_bytes())
            .map_err(|cause| bad(format!("Cannot run it: {cause}.")))?;
        let file = saved.insert(tempfile::NamedTempFile::new().map_err(broken)?);
        file.write_all(text.as_bytes()).map_err(broken)?;
        command.arg("--program").arg(file.path());
    }
    match server.runner.start(&example, command, saved) {
        Ok(id) => Ok(json!({ "id": id })),
        Err(Refusal::CannotStart(error)) => Err(broken(error)),
        Err(Refusal::Busy(other)) => Err((
            StatusCode::CONFLICT,
            format!(
                "{other} is still running. Two runs at once would spoil each other's timings."
            ),
        )),
    }
}

/// The output after its first `from` bytes, and how the run ended if it has.
fn progress(server: &Server, from: usize) -> Value {
    let run = lock(&server.runner.latest);
    let succeeded = run.outcome.as_ref().is_some_and(|(succeeded, _)| *succeeded);
    let outcome = run
        .outcome
        .as_ref()
        .map(|(_, ending)| status_line(&run.output, succeeded, ending));
    let started = run.started.filter(|_| outcome.is_some());
    json!({
        "id": run.id,
        "example": run.example,
        "program": run.has_program,
        "output": run.output.get(from..).unwrap_or_default(),
        "next": run.output.len(),
        "outcome": outcome,
        "outdated": started.is_some_and(|moment| Snapshot::take(&server.root, &server.results).edited_since(moment)),
        "html": (run.has_program && succeeded).then(|| program_result(&run.output)),
    })
}

/// What happened, in the example's own words where it has any. They may have scrolled away.
fn status_line(output: &str, succeeded: bool, ending: &str) -> String {
    let starting =
        |start| output.lines().filter(move |line: &&str| line.starts_with(start));
    let said: Vec<&str> = match starting(NOTHING_MEASURED).next() {
        Some(nothing) if succeeded => return nothing.into(),
        _ if succeeded => starting(SPOILED).collect(),
        _ => starting("error").take(1).collect(),
    };
    [&[ending], &said[..]].concat().join(" ").replace('`', "")
}

fn program_result(output: &str) -> Option<String> {
    let mut written =
        output.lines().filter_map(|line| line.strip_prefix(WROTE)?.strip_prefix(' '));
    let recording =
        &Recording::read(written.rfind(|path| path.ends_with(".json"))?.as_ref())
            .ok()?;
    let figure = recording.figures.iter().find(|figure| figure.id == "program")?;
    let sides = [Side::alone(crate::reader::YOURS, recording)];
    Some(
        html::figure(&sides, figure, &Default::default()).0
            + &html::verdicts(
                &sides,
                &html::Telling { figure_link: &|_| None, contrary: &|_| None },
            )
            .0,
    )
}
