use super::*;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::time::Duration;

/// Asks every 50 ms, and says whether it came true in time.
pub fn within_seconds(seconds: u32, mut is_true: impl FnMut() -> bool) -> bool {
    (0..seconds * 20).any(|_| {
        std::thread::sleep(Duration::from_millis(50));
        is_true()
    })
}

pub struct Served {
    pub child: Child,
    pub port: u16,
    pub token: String,
    /// What it said of the reader's results.
    pub found: String,
}

impl Served {
    pub fn start(toy: &Toy) -> Self {
        Self::with_flags(toy, "")
    }

    pub fn with_flags(toy: &Toy, flags: &str) -> Self {
        let mut child = xtask(toy.0.path(), format!("serve --port 0 {flags}").trim())
            .env_remove("CARGO_TARGET_DIR")
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let [line, found] =
            [(); 2].map(|()| lines.next().transpose().unwrap().unwrap_or_default());
        let port = line
            .split_once("http://127.0.0.1:")
            .expect(&line)
            .1
            .split('/')
            .next()
            .unwrap();
        let token = line.split_once("/?token=").unwrap().1[..32].into();
        Self { child, port: port.parse().unwrap(), token, found }
    }

    pub fn send(&self, request: &str) -> String {
        let mut connection = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        // A server that refuses a large request may hang up before it has all been sent.
        let _ = connection.write_all(request.as_bytes());
        let mut response = Vec::new();
        let _ = connection.read_to_end(&mut response);
        String::from_utf8_lossy(&response).into()
    }

    pub fn get_with(&self, path: &str, headers: &str) -> String {
        self.send(&format!(
            "GET {path} HTTP/1.0\r\nHost: localhost:{}\r\n{headers}\r\n",
            self.port
        ))
    }

    /// As whoever started the server.
    pub fn get(&self, path: &str) -> String {
        self.get_with(&format!("{path}?token={}", self.token), "")
    }

    #[track_caller]
    pub fn eventually(&self, path: &str, words: &str) {
        let found = within_seconds(30, || self.get(path).contains(words));
        assert!(found, "{}", self.get(path));
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

#[test]
fn edits_appear_and_a_broken_one_leaves_the_last_good_book() {
    let toy = Toy::new();
    let served = Served::start(&toy);
    toy.says("First edit.");
    served.eventually("/", "First edit.");
    toy.says("{{#value demo nothing}}");
    served.eventually("/__inflight/status", "no value is named");
    assert!(served.get("/demo.html").contains("First edit."));
    toy.says("");
    toy.edit("examples/demo/main.rs", "1, 2", "1, 3");
    served.eventually("/demo.html", "You have edited demo");

    let status =
        served.get("/__inflight/status").split_once("\r\n\r\n").unwrap().1.to_owned();
    toy.write("examples/demo/.main.rs.swp", "");
    toy.write("examples/demo/main.rs~", "");
    assert!(!within_seconds(1, || !served
        .get("/__inflight/status")
        .ends_with(&status)));
}

#[test]
fn it_serves_only_the_book_and_only_to_this_machine() {
    let toy = Toy::new();
    let served = Served::start(&toy);
    for path in [
        "/../book.toml",
        "/%2e%2e/%2e%2e/book.toml",
        "/book.toml",
        "//etc/passwd",
        "/%ff",
    ] {
        assert!(served.get(path).starts_with("HTTP/1.0 404"), "{path}");
    }
    for host in
        ["Host: example.invalid\r\n", "Host: localhost.example.invalid:80\r\n", ""]
    {
        assert!(
            served
                .send(&format!("GET / HTTP/1.0\r\n{host}\r\n"))
                .starts_with("HTTP/1.0 403")
        );
    }
    toy.fails(&format!("serve --port {}", served.port), &["cannot listen", "--port"]);
}
