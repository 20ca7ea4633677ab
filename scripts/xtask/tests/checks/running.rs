//! The Run button's side of the server, with real cargo on a toy example.

use super::serve::{Served, within_seconds};
use super::*;

const DEMO: &str = r#"{"example": "demo"}"#;

/// Starts a copy of itself that ignores Ctrl-C, and keeps a file locked for as long as it lives.
const STUBBORN: &str = r#"
    unsafe extern "C" { fn signal(number: i32, handler: usize) -> usize; }
    if std::env::args().len() > 1 {
        std::process::Command::new(std::env::current_exe().unwrap()).status().unwrap();
    } else {
        unsafe { signal(2, 1) };
        let file = std::fs::File::create("alive").unwrap();
        file.lock().unwrap();
        println!("started");
        std::thread::sleep(std::time::Duration::from_secs(120));
    }"#;

struct Page {
    served: Served,
    token: String,
    toy: Toy,
}

impl Page {
    fn open(main: &str, flags: &str) -> Self {
        let toy = Toy::new();
        toy.write(
            "Cargo.toml",
            "[package]\nname = \"toy\"\nedition = \"2024\"\n[workspace]\n",
        );
        toy.write("src/lib.rs", "");
        toy.write("examples/demo/main.rs", &format!("fn main() {{ {main} }}"));
        toy.write("examples/lab/main.rs", "fn main() {}");
        let served = Served::with_flags(&toy, flags);
        Self { token: served.token.clone(), served, toy }
    }

    /// The status and the body.
    fn request(&self, line: &str, headers: &str, body: &str) -> (u16, String) {
        let length = body.len();
        let reply = self.served.send(&format!(
            "{line} HTTP/1.0\r\n{headers}Content-Length: {length}\r\n\r\n{body}"
        ));
        (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.into())
    }

    /// As through `ssh -L 8000:...`, where the page's port is not the server's.
    fn headers(&self) -> String {
        format!(
            "Host: localhost:8000\r\nOrigin: http://localhost:8000\r\nX-Inflight-Token: {}\r\n",
            self.token
        )
    }

    fn post(&self, route: &str, body: &str) -> u16 {
        self.request(&format!("POST /__inflight/{route}"), &self.headers(), body).0
    }

    fn progress(&self, from: u64) -> Value {
        let line = format!("GET /__inflight/run?from={from}");
        serde_json::from_str(&self.request(&line, &self.headers(), "").1).unwrap()
    }

    #[track_caller]
    fn until(&self, field: &str, words: &str) -> Value {
        let mut progress = Value::Null;
        let found = within_seconds(120, || {
            progress = self.progress(0);
            progress[field].as_str().is_some_and(|text| text.contains(words))
        });
        assert!(found, "no {words:?} in {:.2000}", progress.to_string());
        progress
    }

    fn grandchild_is_alive(&self) -> bool {
        fs::File::open(self.toy.path("alive")).unwrap().try_lock().is_err()
    }

    /// A killed process takes a moment to go. Left alone, this one would stay far longer.
    fn grandchild_ends(&self) -> bool {
        within_seconds(20, || !self.grandchild_is_alive())
    }
}

#[test]
fn a_run_builds_the_example_as_it_stands_and_shows_the_compilers_errors() {
    let page = Page::open(
        r#"println!("é {:?}", Vec::from_iter(std::env::args().skip(1)))"#,
        "",
    );
    assert_eq!(
        page.post("run", r#"{"example": "demo", "flags": ["--quick", "--device=1"]}"#),
        200
    );
    let progress = page.until("outcome", "Finished");
    assert!(
        progress["output"]
            .as_str()
            .unwrap()
            .contains(r#"é ["--quick", "--device=1", "--out", "#)
    );
    assert_eq!(page.progress(progress["next"].as_u64().unwrap())["output"], "");

    page.toy.edit("examples/demo/main.rs", "println", "printnl");
    assert_eq!(page.post("run", DEMO), 200);
    let progress = page.until("outcome", "Failed");
    assert!(
        progress["output"].as_str().unwrap().contains("cannot find macro `printnl`")
    );
}

#[test]
fn only_its_own_pages_can_start_stop_or_watch_a_run() {
    let page = Page::open("", "");
    let earlier_start = Served::start(&page.toy).token.clone();
    let origin = "Origin: http://localhost:8000";
    for (from, to) in [
        (&*page.token, ""),
        (&page.token, &page.token[..31]),
        (&page.token, &earlier_start),
        (origin, "Origin: http://example.invalid"),
        (origin, "Origin: http://localhost:8001"),
        (origin, "Origin: null"),
        ("localhost", "example.invalid"),
    ] {
        for line in
            ["POST /__inflight/run", "POST /__inflight/stop", "GET /__inflight/run"]
        {
            assert_eq!(
                page.request(line, &page.headers().replace(from, to), DEMO).0,
                403,
                "{line} {to}"
            );
        }
    }
    let no_origin = page.headers().replace(origin, "Accept: */*");
    assert_eq!(page.request("POST /__inflight/run", &no_origin, DEMO).0, 403);
    let foreign = page.headers().replace(origin, "Origin: http://example.invalid");
    assert_eq!(page.request("GET /", &foreign, "").0, 403);
    assert_eq!(page.request("PUT /demo.html", &page.headers(), "").0, 405);
    assert!(page.served.get("/").contains("x-frame-options: SAMEORIGIN"));
    assert_eq!(page.progress(0)["id"], 0);
}

#[test]
fn only_known_names_and_flags_are_run() {
    let page = Page::open("", "");
    let too_long = json!({"lab": 1, "buffers": [], "streams": [{"name": "default", "blocking": false}],
        "events": 0, "steps": [{"op": "cpu", "ns": 9_000_000_000u64}]});
    for order in [
        json!({"example": "nothing"}),
        json!({"example": "../examples/demo"}),
        json!({"example": "demo; touch x"}),
        json!({"example": "demo", "flags": ["--out=elsewhere"]}),
        json!({"example": "demo", "flags": ["--device=$(touch x)"]}),
        json!({"example": "demo", "flags": ["--program=book.toml"]}),
        json!({"example": "demo", "flags": vec!["--quick"; 6]}),
        json!({"example": "demo", "command": "true"}),
        json!({"example": "demo", "program": {}}),
        json!({"example": "lab", "program": too_long}),
        json!("demo"),
    ] {
        assert_eq!(page.post("run", &order.to_string()), 400, "{order}");
    }
    assert_eq!(page.post("run", &format!("{DEMO}{}", " ".repeat(2 << 20))), 413);
    assert_eq!(page.progress(0)["id"], 0);
}

#[test]
#[cfg(unix)]
fn runs_go_one_at_a_time_and_stopping_ends_the_whole_tree() {
    let mut page = Page::open(STUBBORN, "");
    assert_eq!(page.post("run", DEMO), 200);
    page.until("output", "started\n");
    assert_eq!(page.post("run", DEMO), 409);
    assert!(page.grandchild_is_alive());
    assert_eq!(page.post("stop", ""), 200);
    page.until("outcome", "Stopped.");
    assert!(page.grandchild_ends());

    assert_eq!(page.post("run", DEMO), 200);
    page.until("output", "started\n");
    // SAFETY: it takes no pointer, and the process is this test's own child.
    unsafe { libc::kill(page.served.child.id() as i32, libc::SIGINT) };
    assert!(page.served.child.wait().unwrap().success());
    assert!(page.grandchild_ends());
}

#[test]
fn output_and_time_are_bounded() {
    let page = Page::open("loop { print!(\"more \") }", "");
    assert_eq!(page.post("run", DEMO), 200);
    assert_eq!(page.until("outcome", "1 MiB of output")["next"], 1 << 20);

    let page = Page::open("loop { std::thread::park() }", "--time-limit 1");
    assert_eq!(page.post("run", DEMO), 200);
    page.until("outcome", "Stopped at the limit of 1 s.");
}

#[test]
#[cfg(unix)]
fn a_run_ends_with_a_server_that_is_killed() {
    let mut page = Page::open(STUBBORN, "");
    assert_eq!(page.post("run", DEMO), 200);
    page.until("output", "started\n");
    page.served.child.kill().unwrap();
    assert!(page.grandchild_ends());
}

#[test]
fn the_status_line_says_what_happened_and_an_edit_outdates_it() {
    let page =
        Page::open(r#"println!("Nothing was measured: no GPU.\nA long table")"#, "");
    assert_eq!(page.post("run", DEMO), 200);
    let progress = page.until("outcome", "Nothing");
    assert_eq!(
        (&progress["outcome"], &progress["outdated"]),
        (&json!("Nothing was measured: no GPU."), &json!(false))
    );

    page.toy.edit(
        "examples/demo/main.rs",
        "Nothing was measured",
        "This run is spoiled",
    );
    assert_eq!(page.progress(0)["outdated"], true);
    assert_eq!(page.post("run", DEMO), 200);
    page.until("outcome", "Finished. This run is spoiled: no GPU.");
}
