//! The kit's runner, with a stand-in for the program and a suite that measures nothing.

use super::*;
use sha2::{Digest, Sha256};
use std::os::unix::fs::PermissionsExt;

const CASES: &str = r#"
import os, pathlib, time
from measure.harness.cases import case

@case("first", is_repeated=True)
def first(recording):
    with open("first-ran", "a") as log:
        log.write("x")
    recording.samples("times/a", "A", "host", [1000])
    recording.figure("times", "Times")

@case("second")
def second(recording):
    if pathlib.Path("hang").exists():
        time.sleep(60)
    recording.samples("times/b", "B", "host", [4000])
"#;

fn packed() -> Toy {
    let toy = Toy::new();
    toy.suite("toy");
    toy.write("scripts/measure/toy/cases.py", CASES);
    toy.write(
        "scripts/measure/toy/__init__.py",
        "PACKAGES = []\nMEASURES = ['library']\n",
    );
    toy.write("scripts/measure/toy/claims.toml", "[[claim]]\nid = 'c'\nsays = 'B is slower'\ntests = [{ of = 'times/b', over = 'times/a', at_least = 3 }]");
    let real = Path::new(env!("CARGO_MANIFEST_DIR")).join("../measure");
    let harness =
        fs::read_dir(real.join("harness")).unwrap().map(|file| file.unwrap().path());
    for file in harness.chain([real.join("__main__.py")]).filter(|file| file.is_file())
    {
        toy.write(
            &format!("scripts/measure/{}", file.strip_prefix(&real).unwrap().display()),
            &fs::read_to_string(&file).unwrap(),
        );
    }
    let (machine, versions) = (
        json!({"machine": {"gpu": "Toy <GPU>"}}),
        json!(fingerprint::versions(toy.0.path()).unwrap()),
    );
    toy.write("bin/inflight", &format!("#!/bin/sh\nif [ $1 = versions ]; then echo '{versions}'; else echo '{machine}'; fi\n"));
    fs::set_permissions(toy.path("bin/inflight"), fs::Permissions::from_mode(0o755))
        .unwrap();
    let scripts = walkdir::WalkDir::new(toy.path("scripts"))
        .into_iter()
        .flatten()
        .filter(|file| file.file_type().is_file());
    let files = serde_json::Map::from_iter(scripts.map(|file| {
        let hash = String::from_iter(
            Sha256::digest(fs::read(file.path()).unwrap())
                .iter()
                .map(|byte| format!("{byte:02x}")),
        );
        (
            file.path().strip_prefix(toy.0.path()).unwrap().display().to_string(),
            hash.into(),
        )
    }));
    let runs = json!({"reference": ["toy"], "second": ["toy"], "third": []});
    let plan = json!({"gpu": null, "files": files, "fingerprints": fingerprint::all(toy.0.path()).unwrap(), "suites": ["toy"], "runs": runs, "stale": runs});
    toy.write("plan.json", &plan.to_string());
    toy
}

/// What it complained of.
fn record(toy: &Toy, arguments: &[&str]) -> String {
    let mut python = Command::new("python3");
    let output = python
        .args(["-B", "-m", "measure"])
        .args(arguments)
        .env("PYTHONPATH", toy.path("scripts"))
        .current_dir(toy.0.path())
        .output()
        .unwrap();
    assert_eq!(output.status.success(), output.stderr.is_empty());
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn it_stops_in_time_resumes_and_leaves_one_archive_to_adopt() {
    let toy = packed();
    toy.write("hang", "");
    assert!(record(&toy, &["--minutes", "0.1"]).contains("Not recorded yet: toy"));
    fs::remove_file(toy.path("hang")).unwrap();
    assert_eq!(record(&toy, &[]), "");
    assert_eq!(record(&toy, &[]), "");
    assert_eq!(toy.read("first-ran"), "x");

    assert_eq!(record(&toy, &["--second"]), "");
    toy.passes("record --from results.tar.gz");
    assert!(!toy.read("assets/recordings/second/toy.json").contains("times/b"));
    assert!(
        toy.says("{{#verdicts toy}} {{#claim toy c}}").page().contains("B is slower")
    );

    fs::write(
        toy.path("cut.tar.gz"),
        &fs::read(toy.path("results.tar.gz")).unwrap()[..200],
    )
    .unwrap();
    toy.fails("record --from cut.tar.gz", &["not a whole archive"]);
}

#[test]
fn it_runs_no_code_but_what_was_packed() {
    let toy = packed();
    toy.write("scripts/measure/toy/more.py", "");
    assert!(record(&toy, &[]).contains("more.py was not packed"));
    toy.edit("scripts/measure/toy/cases.py", "4000", "9000");
    assert!(record(&toy, &[]).contains("cases.py is not as it was packed"));
    assert!(!toy.path("first-ran").exists());
}
