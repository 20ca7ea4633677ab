//! `inflight diagnose -- COMMAND`. The fake driver's times mean nothing, but the host's pauses are real.

use super::*;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

impl Bench {
    fn tracing(&self, options: &str, name: &str) -> Command {
        let mut command =
            self.command(&format!("diagnose --json --out out {options} -- python3 -B"));
        command.args([&program("loops.py"), name]);
        command
    }

    fn record(&self, options: &str, name: &str) -> (Outcome, Value) {
        let outcome = Outcome::from(self.tracing(options, name).output().unwrap());
        let diagnosis = serde_json::from_str(&outcome.stdout).unwrap_or_default();
        (outcome, diagnosis)
    }
}

#[test]
fn it_finds_the_steps_and_the_line_and_its_file_gives_the_same_diagnosis() {
    let bench = Bench::new("");
    let (outcome, found) = bench.record("", "pauses");
    outcome.ended(0, "its own output");
    assert_eq!(
        (&found["cause"], &found["gpu"]),
        (&"host_work".into(), &"Fake CUDA driver".into()),
        "{found}"
    );
    assert!((5..=10).contains(&found["steps"].as_u64().unwrap()), "{found}");
    assert!(
        found["step_us"].as_f64().unwrap() >= 10e3
            && found["start_up_us"].as_f64().unwrap() >= 200e3
    );
    let finding = &found["findings"][0];
    assert_eq!(finding["evidence"]["count"], found["steps"]);
    assert!(
        finding["evidence"]["line"].as_str().unwrap().contains(" in step"),
        "{finding}"
    );
    assert!(
        finding["code"].is_null()
            && !finding["remedy"].as_str().unwrap().contains("DataLoader")
    );
    assert_eq!(
        (&found["copies"][0]["memory"], &found["copies"][0]["count"]),
        (&"pinned".into(), &12.into())
    );
    assert_eq!(finding["sites"][0]["place"]["source"], "time.sleep(0.01)");
    bench.save("out/races.json", r#"{"races": []}"#);
    assert_eq!(bench.run("diagnose --json --out again out").stdout, outcome.stdout);
}

#[test]
fn a_pause_goes_to_the_line_that_ran_and_gets_that_causes_fix() {
    for (name, kind, whose, source) in [
        ("collects", "explicit_collection".into(), "launcher", "gc.collect()"),
        ("shares_the_gil", "gil".into(), "gil_holder", "sum(range(1_000_000))"),
        (
            "waits_for_a_thread",
            "slow_thread".into(),
            "awaited_thread",
            "sum(range(2_000_000))",
        ),
        ("computes", Value::Null, "launcher", "return sum(range(2_000_000))"),
    ] {
        let (_, found) = Bench::new("").record("", name);
        let (finding, site) =
            (&found["findings"][0], &found["findings"][0]["sites"][0]);
        assert_eq!(
            (&finding["kind"], &site["whose"], &site["place"]["source"]),
            (&kind, &whose.into(), &source.into()),
            "{name}: {found}"
        );
        assert!(finding["code"].is_null() && found["why_unsampled"].is_null());
        if kind.is_null() {
            assert_eq!(
                finding["confirm"],
                "inflight check -- python3 ... tests/check/loops.py ..."
            );
        }
    }
}

#[test]
fn native_code_is_sampled_unless_the_program_takes_the_signal() {
    let bench = Bench::new("");
    bench.compile("computes.c");
    let record = |words| -> Value {
        let outcome =
            bench.run(&format!("diagnose --json --out out -- ./native {words}"));
        serde_json::from_str(&outcome.succeeded().stdout).unwrap()
    };
    let found = record("");
    assert_eq!(
        found["findings"][0]["sites"][0]["place"]["function"], "count",
        "{found}"
    );
    assert!(found["why_unsampled"].is_null());
    let found = record("handles");
    assert_eq!(found["why_unsampled"], "the program handles SIGURG itself");
    assert_eq!(found["cause"], "host_work");
}

#[test]
fn nvtx_ranges_are_the_steps_and_dropped_records_are_counted() {
    let (outcome, found) = Bench::new("dropped=5").record("", "ranges");
    assert!(found["step_us"].as_f64().unwrap() >= 30e3, "{}", outcome.stderr);
    assert_eq!(found["dropped_records"], 5);
}

#[test]
fn time_that_is_in_no_step_is_owned_up_to() {
    let (_, found) = Bench::new("").record("", "saves_at_the_end");
    assert!(found["after_steps_us"].as_f64().unwrap() >= 1e6, "{found}");
}

#[test]
fn a_kill_a_fork_a_quick_exit_and_closed_descriptors_lose_nothing() {
    for (name, code) in
        [("killed", 137), ("forks", 0), ("exits_at_once", 0), ("reuses_descriptors", 0)]
    {
        let (outcome, found) = Bench::new("").record("", name);
        outcome.ended(code, "Wrote");
        assert_eq!(found["copies"][0]["count"], 12, "{name}");
    }
}

#[test]
fn a_long_job_is_answered_for_while_it_runs_on_or_is_stopped() {
    let bench = Bench::new("");
    let mut command =
        bench.tracing("--skip 0.3 --seconds 0.5", "outlasts_the_recording");
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let answer =
        BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let found: Value = serde_json::from_str(&answer).unwrap();
    assert!(found["copies"][0]["count"].as_u64().unwrap() < 80, "{found}");
    child.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(7));

    let (outcome, found) = bench.record("--seconds 1 --stop", "for_ever");
    outcome.ended(0, "Wrote");
    assert_eq!(found["cause"], "host_work");
}

#[test]
fn an_idle_parent_and_a_failed_child_do_not_cost_a_worker_its_recording() {
    let (outcome, found) = Bench::new("").record("--seconds 0.5 --stop", "launcher");
    outcome.ended(0, "warning: Could not record process");
    assert_eq!(found["cause"], "host_work");
}

#[test]
fn ctrl_c_keeps_what_was_recorded() {
    let bench = Bench::new("");
    let mut command = bench.tracing("", "for_ever");
    let mut child =
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(child.stderr.take().unwrap()).lines();
    assert_eq!(said.next().unwrap().unwrap(), "running");
    // SIGINT may be ignored here, as it is in a background job. The two are passed on alike.
    Command::new("kill").args(["-TERM", &child.id().to_string()]).status().unwrap();
    let output = child.wait_with_output().unwrap();
    let found: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        (
            std::os::unix::process::ExitStatusExt::signal(&output.status),
            &found["cause"]
        ),
        (Some(libc::SIGTERM), &"host_work".into())
    );
}

#[test]
fn what_was_not_recorded_is_a_failure_that_says_why() {
    for (faults, options, name, cause) in [
        ("", "", "no_work", "started CUDA, but queued no copy"),
        ("", "--skip 60", "pauses", "Lower --skip"),
        ("cupti=39", "", "pauses", "already has CUPTI"),
        ("", "", "profiles_itself", "runs a profiler of its own"),
        ("", "", "profiles_itself_unseen", "stopped giving the records"),
    ] {
        let (outcome, _) = Bench::new(faults).record(options, name);
        outcome.ended(1, cause);
        assert_eq!(outcome.stdout, "");
    }
    let bench = Bench::new("");
    bench.record("", "killed_at_once").0.ended(137, "it queued work, but ended before");
    bench.run("diagnose -- true").ended(1, "never started CUDA");
    bench.run("diagnose -- no-such-program").ended(127, "cannot run");
    bench.run("diagnose --skip soon -- true").ended(2, "not a number of seconds");
    bench.run("diagnose --seconds 1 trace.json").ended(2, "cannot be used with");
}

#[test]
fn a_folder_that_can_no_longer_be_written_loses_neither_the_trace_nor_its_diagnosis() {
    let bench = Bench::new("");
    let outcome = Outcome::from(
        bench
            .tracing("", "loses_its_folder")
            .env("TMPDIR", bench.folder.path())
            .output()
            .unwrap(),
    );
    outcome.ended(1, "cannot write");
    let kept =
        outcome.stderr.lines().find_map(|line| line.strip_prefix("Wrote ")).unwrap();
    assert!(outcome.stdout.contains("host_work"));
    assert_eq!(bench.run(&format!("diagnose --json {kept}")).stdout, outcome.stdout);
}
