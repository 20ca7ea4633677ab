//! Each race is found at its two lines, and its fixed twin raises no alarm.

use super::*;

fn finds_each_race_in(
    file: &str,
    least: usize,
    check: impl Fn(&Bench, &str) -> (Outcome, Value),
) {
    let source = std::fs::read_to_string(program(file)).unwrap();
    let lines = Vec::from_iter(source.lines());
    let starts = (0..lines.len()).filter(|&at| {
        lines[at].starts_with("def ") && lines[at + 1].contains("\"\"\"")
    });
    let starts = Vec::from_iter(starts.chain([lines.len()]));
    assert!(starts.len() > least);
    for bounds in starts.windows(2) {
        let name = lines[bounds[0]]["def ".len()..].split('(').next().unwrap();
        let (outcome, report) = check(&Bench::new(""), name);
        let context = format!("{name}: {}", outcome.stderr);
        assert_eq!(outcome.code, Some(3), "{context}");
        assert_eq!(report["status"], 0, "{context}");
        let [race] = &report["races"].as_array().unwrap()[..] else {
            panic!("{context}")
        };
        assert_eq!(
            race["kind"],
            lines[bounds[0] + 1].trim().trim_matches('"'),
            "{context}"
        );
        for (side, mark) in [("first", "# 1"), ("second", "# 2")] {
            let marked = (bounds[0]..bounds[1]).find(|&at| lines[at].ends_with(mark));
            let stack = race[side]["stack"].as_array().unwrap().iter();
            let own =
                stack.filter(|place| place["file"] == format!("tests/check/{file}"));
            let mut indices =
                own.map(|place| place["line"].as_u64().unwrap() as usize - 1);
            let innermost = indices.find(|at| (bounds[0]..bounds[1]).contains(at));
            assert_eq!(innermost, marked, "{context}");
        }
        let (twin, _) = check(&Bench::new(""), &format!("{name} fixed"));
        assert_eq!(twin.code, Some(0), "{name} fixed: {}", twin.stderr);
    }
}

#[test]
fn in_programs_that_call_the_driver() {
    finds_each_race_in("races.py", 26, |bench, words| bench.check("races.py", words));
}

#[test]
fn in_kernels_that_are_measured() {
    finds_each_race_in("kernels.py", 10, |bench, words| {
        bench.check("kernels.py", words)
    });
}

#[test]
fn between_processes() {
    for (name, title) in [
        (
            "child_reads_late",
            "A download writes pinned memory that a forked child may still be reading",
        ),
        (
            "child_reads_early",
            "A forked child reads pinned memory that a download may still be writing",
        ),
        (
            "acknowledged_early",
            "An upload writes a buffer that a download in another process may still be reading",
        ),
    ] {
        let bench = Bench::new("");
        let (outcome, report) = bench.check("processes.py", name);
        outcome.ended(3, title);
        assert_eq!(
            (&report["status"], report["races"].as_array().unwrap().len()),
            (&0.into(), 1)
        );
        bench
            .check("processes.py", &format!("{name} fixed"))
            .0
            .ended(0, "No race found");
    }
}

#[test]
#[ignore = "needs PyTorch, though no GPU"]
fn in_pytorch_operators() {
    let library = fake_driver::folder(env!("CARGO_TARGET_TMPDIR")).join("libcuda.so");
    finds_each_race_in("operators.py", 15, |bench, words| {
        let mut command = bench.checking(
            &format!("--sanitizer {}", library.display()),
            "operators.py",
            words,
        );
        (command.output().unwrap().into(), bench.races_json())
    });
}

#[test]
fn in_the_books_wrong_lessons_and_not_in_its_library() {
    let wrong = [
        ("early_read", 2),
        ("source_overwritten", 2),
        ("cross_stream", 3),
        ("graph_replay", 1),
    ];
    for (example, races) in wrong.into_iter().chain([("send_less", 0), ("lab", 0)]) {
        let bench = Bench::new("");
        let mut command = bench.command("check --out out --");
        command.args([env!("CARGO_BIN_EXE_inflight"), "run", example, "--quick"]);
        let outcome = Outcome::from(command.output().unwrap());
        let report = bench.races_json();
        assert_eq!(
            report["races"].as_array().unwrap().len(),
            races,
            "{}",
            outcome.stderr
        );
        assert_eq!(
            outcome.code,
            Some(if races > 0 { 3 } else { 0 }),
            "{}",
            outcome.stderr
        );
        assert!(
            races == 0
                || report["races"][0]["fix_code"].as_str().unwrap().contains(")?;")
        );
    }
}

#[test]
fn in_native_code_at_its_lines() {
    let bench = Bench::new("");
    bench.compile("native.c");
    let outcome = bench.run("check --out out ./native");
    outcome.ended(3, "cudaEventSynchronize(done);");
    assert_eq!(outcome.stdout, "overflow handled\n");
    let race = &bench.races_json()["races"][0];
    assert_eq!(
        race["first"]["source"],
        "cuMemcpyHtoDAsync_v2(device, host, BYTES, 0);"
    );
    assert_eq!(race["second"]["source"], "memset(host, 1, BYTES);");
    assert_eq!(race["second"]["place"]["function"], "refill");
}
