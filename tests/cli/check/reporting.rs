//! What a report says.

use super::*;

#[test]
fn a_race_is_given_once_with_its_count_over_all_processes() {
    for (name, count, processes) in [("repeats", 50, 1), ("ranks", 3, 3)] {
        let (outcome, report) = Bench::new("").check("habits.py", name);
        outcome.ended(3, &format!("It happened {count} times"));
        let [race] = &report["races"].as_array().unwrap()[..] else {
            panic!("{}", outcome.stderr)
        };
        assert_eq!(race["processes"].as_array().unwrap().len(), processes);
        assert_eq!(race["bytes"], 1 << 18);
    }
}

#[test]
fn it_says_whether_a_wait_was_missing_or_too_early() {
    let bench = Bench::new("");
    bench
        .check("races.py", "kernel_before_upload")
        .0
        .ended(3, "Stream 2 has not waited for stream 1 at all.");
    bench
        .check("races.py", "event_recorded_too_early")
        .0
        .ended(3, "only for work that was queued before (1).");
}

#[test]
fn a_suppressed_race_passes_and_is_counted_and_any_other_fails() {
    let bench = Bench::new("");
    let typed = "\u{feff}# Known\r\nrace:habits.py*in repeats \r\nnever\r\n";
    let utf_16 = Vec::from_iter(typed.encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in [typed.as_bytes(), &utf_16] {
        std::fs::write(bench.folder.path().join("known"), bytes).unwrap();
        let check = |name| {
            Outcome::from(
                bench
                    .checking("--suppressions known", "habits.py", name)
                    .output()
                    .unwrap(),
            )
        };
        check("repeats").ended(0, "repeats matched 50 times. - never matched no race. inflight check: No other race");
        check("race").ended(3, "Found 1 race");
    }
}

#[test]
fn the_users_frame_comes_first_and_their_text_stays_text() {
    let bench = Bench::new("");
    let packages = bench.folder.path().join("site-packages");
    std::fs::create_dir(&packages).unwrap();
    std::fs::copy(program("driver.py"), packages.join("driver.py")).unwrap();
    let name = "<b>é 漢\u{1b}.py";
    let source = "from driver import *\nstart()\nhost = pinned()\nup(device(), host, 0)  # <script>\nhost[0] = 1\n";
    std::fs::write(bench.folder.path().join(name), source).unwrap();
    let mut command = bench.command("check --out out python3 -B");
    let outcome =
        Outcome::from(command.arg(name).env("PYTHONPATH", packages).output().unwrap());
    outcome.ended(3, "at <b>é 漢 .py:4 in <module> 3 | host = pinned() 4 > up(device(), host, 0) # <script> 5 | host[0] = 1 inside driver.py:");
    let page =
        std::fs::read_to_string(bench.folder.path().join("out/races.html")).unwrap();
    assert!(page.contains("<svg") && page.contains("漢"));
    assert!(
        !page.contains("<script") && !page.contains("<b>é") && !page.contains('\u{1b}')
    );
}

#[test]
fn a_suppressed_race_hides_no_other() {
    let bench = Bench::new("");
    bench.save("known", "in known_");
    let check = |words| {
        Outcome::from(
            bench
                .checking("--suppressions known", "habits.py", words)
                .output()
                .unwrap(),
        )
    };
    for words in
        ["two_writers 4 1", "two_writers 4 5000", "two_writers 262144 0", "two_uploads"]
    {
        check(words).ended(3, "Found 1 race");
        assert_eq!(bench.races_json()["suppressed"][0]["count"], 1, "{words}");
    }
    check("two_writers 4").ended(0, "No other race found in 1 copy and 0 kernels.");
    check("two_writers 262144").ended(0, "some of the work could not be followed");
    bench.save("known", "never");
    check("two_uploads").ended(3, "Found 1 race");
}

#[test]
fn an_earlier_report_is_kept_and_never_passes_for_this_runs() {
    let bench = Bench::new("");
    let read =
        |file: &str| std::fs::read(bench.folder.path().join("out").join(file)).ok();
    bench.check("habits.py", "race");
    let first = ["races.json", "races.html"].map(read);
    bench.check("habits.py", "forks");
    assert_eq!(["earlier/races-1.json", "earlier/races-1.html"].map(read), first);
    bench.run("check --out out --suppressions absent true").ended(1, "cannot read");
    assert_eq!(["races.json", "races.html"].map(read), [None, None]);
}

#[test]
fn the_files_hold_no_argument_and_no_whole_path() {
    let bench = Bench::new("");
    let (_, report) = bench.check("habits.py", "race --hf-token hunter2");
    assert_eq!(
        report["command"],
        serde_json::json!(["python3", "tests/check/habits.py"])
    );
    for file in ["out/races.json", "out/races.html"] {
        let text = std::fs::read_to_string(bench.folder.path().join(file)).unwrap();
        assert!(!text.contains("hunter2") && !text.contains(ROOT), "{file}");
    }
}

#[test]
fn races_that_one_wait_removes_are_one_report_and_any_number_of_others_a_short_one() {
    let bench = Bench::new("");
    bench
        .check("habits.py", "many_lines together")
        .0
        .ended(3, "699 more races have the same cause");
    assert_eq!(bench.races_json()["races"].as_array().unwrap().len(), 1);
    let (outcome, _) = bench.check("habits.py", "many_lines");
    outcome.ended(3, "And 650 more.");
    let page = std::fs::metadata(bench.folder.path().join("out/races.html")).unwrap();
    assert!(outcome.stderr.lines().count() < 500 && page.len() < 1 << 20, "{page:?}");
}

#[test]
fn a_librarys_own_race_is_given_with_its_version_and_its_suppression() {
    let bench = Bench::new("");
    let packages = bench.folder.path().join("site-packages");
    for (file, text) in [
        (
            "cache/io.py",
            "from driver import *\ndef load():\n    start()\n    down(host := pinned(), device(), 0)\n    host[0]\n",
        ),
        ("kv_cache-1.2.dist-info/RECORD", "cache/io.py,,\n"),
    ] {
        std::fs::create_dir_all(packages.join(file).parent().unwrap()).unwrap();
        std::fs::write(packages.join(file), text).unwrap();
    }
    std::fs::copy(program("driver.py"), packages.join("driver.py")).unwrap();
    bench.save("main.py", "import cache.io\ncache.io.load()\n");
    let check = |options: &str| {
        let mut command = bench.command(&format!("check {options} python3 -B main.py"));
        Outcome::from(
            command
                .env("PYTHONPATH", &packages)
                .env("GITHUB_ACTIONS", "true")
                .output()
                .unwrap(),
        )
    };
    let outcome = check("--out out");
    outcome.ended(3, "Both sides lie in cache 1.2, at cache/io.py:4 in load and at cache/io.py:5 in load.");
    outcome.ended(3, "::error file=main.py,line=2,title=Race%3A The CPU reads");
    bench.save(
        "known",
        bench.races_json()["races"][0]["library"]["suppression"].as_str().unwrap(),
    );
    check("--suppressions known").ended(0, "No other race");
}

#[test]
fn a_provoked_run_says_what_became_of_the_bytes_and_prints_its_output_once() {
    let bench = Bench::new("");
    bench.save("input", "typed");
    for (name, status, proof, printed) in [
        ("reads_too_early", 3, "really were stale, the one time", "typed False\n"),
        ("reads_too_early same", 3, "It looks harmless", "typed True\n"),
        ("echo_and_fail", 7, "No race found", "typed []\n"),
    ] {
        let input = std::fs::File::open(bench.folder.path().join("input")).unwrap();
        let outcome = Outcome::from(
            bench
                .checking("--provoke", "habits.py", name)
                .stdin(input)
                .output()
                .unwrap(),
        );
        outcome.ended(status, proof);
        assert_eq!(outcome.stdout, printed);
    }
}
