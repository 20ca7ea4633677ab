//! Each way in which code, figures and prose could part company, tried on a toy book.

mod directives;
#[cfg(unix)]
mod kit;
mod lessons;
mod maintainer;
mod record;
mod running;
mod serve;
mod snippets;
mod staleness;
mod traces;
mod yours;

use inflight_fingerprint as fingerprint;
use serde_json::{Value, json};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const EXAMPLE: &str = "fn measure() {
    lesson::waits();
    kernels::stall();
    time(1, 2);
}
";

const LESSON: &str = "// ANCHOR: waits
pub fn waits() {
    copied.synchronize(); // 1
    cubed.synchronize(); // 2
}
// ANCHOR_END: waits
";

const CHAPTER: &str =
    "# Demo\n\n{{#run demo}}\n\n{{#verdicts demo}} {{#lesson demo}}\n\n";

static YEAR: AtomicU32 = AtomicU32::new(2000);

struct Toy(tempfile::TempDir);

impl Toy {
    fn new() -> Self {
        let toy = Self(tempfile::tempdir().unwrap());
        let config = "[book]\nsrc = \"src/book\"\n[build]\ncreate-missing = false\n\
                      [preprocessor.inflight]\nbefore = [\"links\"]\n[output.html.search]\nenable = false\n";
        toy.write("book.toml", config);
        toy.write(
            "Cargo.lock",
            "[[package]]\nname = \"cudarc\"\nversion = \"1.0.0\"\n",
        );
        toy.write("examples/demo/main.rs", EXAMPLE);
        toy.write("examples/demo/lesson.rs", LESSON);
        toy.write(
            "examples/shared/kernels.rs",
            "pub fn stall() { include_str!(\"a.ptx\") }",
        );
        toy.write("examples/shared/a.ptx", "mov.u32 %a, 1;\n");
        toy.write("crates/transfer/src/lib.rs", "pub const RING: u32 = 5;\n");
        toy.write("src/book/SUMMARY.md", "[Demo](demo.md)\n");
        toy.write("src/book/demo.md", CHAPTER);
        toy.write("made/demo.json", &toy.recording("demo").to_string());
        toy.passes("record --from made");
        toy
    }

    /// Invented numbers, for a toy that measures nothing.
    fn recording(&self, name: &str) -> Value {
        let span = |call, start: u64| json!({"lane": "host", "call": call, "number": start / 10 + 1, "role": "waiting", "start_ns": start, "end_ns": start + 5});
        json!({
            "format": 1, "example": name, "measured": fingerprint::versions(self.0.path()).unwrap(),
            // Each on a day of its own, or it would be a copy of the last.
            "date": format!("{}-01-01T00:00:00Z", YEAR.fetch_add(1, Relaxed)),
            "fingerprint": fingerprint::all(self.0.path()).unwrap()[name],
            "machine": {"gpu": "Toy <GPU>"}, "workload": {},
            "series": [
                {"name": "times/slow", "label": "Slow", "bytes": 6000, "samples_ns": [3000]},
                {"name": "times/fast", "label": "Fast", "samples_ns": [1000]},
            ],
            "timelines": [{"name": "waits/one", "label": "", "lanes": ["host"],
                "spans": [span("copied.synchronize()", 0), span("cubed.synchronize()", 10)]}],
            "claims": [
                {"id": "good", "basis": "observed", "verdict": "holds"},
                {"id": "bad", "basis": "observed", "verdict": "fails"},
                {"id": "noisy", "basis": "observed", "verdict": "unclear"},
            ],
            "figures": [{"id": "times", "title": "", "kind": "times"}, {"id": "waits", "title": "", "kind": "timelines"}],
        })
    }

    fn suite(&self, name: &str) {
        self.write(&format!("scripts/measure/{name}/cases.py"), "run()\n");
        self.write(&format!("scripts/measure/{name}/claims.toml"), "");
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    fn write(&self, file: &str, text: &str) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), text).unwrap();
    }

    fn edit(&self, file: &str, from: &str, to: &str) {
        assert!(self.read(file).contains(from), "{file} lacks {from}");
        self.write(file, &self.read(file).replace(from, to));
    }

    fn says(&self, prose: &str) -> &Self {
        self.write("src/book/demo.md", &format!("{CHAPTER}{prose}\n"));
        self
    }

    fn page(&self) -> String {
        self.passes("book");
        self.read("target/book/demo.html")
    }

    #[track_caller]
    fn passes(&self, task: &str) {
        passes(self.0.path(), task);
    }

    #[track_caller]
    fn fails(&self, task: &str, words: &[&str]) {
        let output = xtask(self.0.path(), task).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{message}");
        assert!(words.iter().all(|words| message.contains(words)), "{message}");
    }
}

fn xtask(root: &Path, task: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_xtask"));
    command.args(task.split(' ')).current_dir(root);
    command
}

#[track_caller]
fn passes(root: &Path, task: &str) {
    let output = xtask(root, task).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn the_real_book_passes_every_check() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    passes(root, "figures --check");
    // A build empties its folder first, and the browser tests may be reading target/book.
    let folder = tempfile::tempdir().unwrap();
    let output = xtask(root, "book --dest-dir").arg(folder.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(folder.path().join("index.html").is_file());
}

#[test]
fn each_recorded_claim_of_an_example_has_words_that_fit_it() {
    use inflight_report::recording::{Recording, Verdict};
    use inflight_report::render::words::Words;
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    for name in fingerprint::examples(&root).unwrap() {
        let recording =
            Recording::read(&root.join(format!("assets/recordings/{name}.json")));
        let is_current = |one: &Recording| {
            one.fingerprint == fingerprint::of_example(&root, &name).unwrap().0
        };
        let Some(mut recording) = recording.ok().filter(is_current) else { continue };
        let words = Words::parse(
            &fs::read_to_string(root.join(format!("examples/{name}/claims.toml")))
                .unwrap(),
        )
        .unwrap();
        words.apply(&mut recording, true);
        for claim in
            recording.claims.iter().filter(|claim| claim.verdict != Verdict::Skipped)
        {
            let wording = words
                .claims
                .iter()
                .find(|one| one.id == claim.id)
                .unwrap_or_else(|| panic!("{name}: {} has no words", claim.id));
            assert_eq!(
                (wording.found.is_some(), &wording.figure),
                (claim.sentence.is_some(), &claim.figure),
                "{name}: {}",
                claim.id
            );
        }
    }
}
