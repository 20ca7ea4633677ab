//! The program runs as it would alone, and a check that did not look never passes.

use super::*;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

fn habit(name: &str) -> (Outcome, Value) {
    Bench::new("").check("habits.py", name)
}

#[test]
fn the_program_keeps_its_input_its_output_its_arguments_and_its_status() {
    let bench = Bench::new("");
    let mut command = bench.checking("", "habits.py", "echo_and_fail --out $(x)");
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(b"typed").unwrap();
    let outcome = Outcome::from(child.wait_with_output().unwrap());
    outcome.ended(
        7,
        "No race found in 1 copy and 0 kernels. The command failed with status 7",
    );
    assert_eq!(outcome.stdout, "typed ['--out', '$(x)']\n");
}

#[test]
fn a_crash_reaches_the_programs_own_handler_and_the_race_is_kept() {
    for name in ["crash_with_early_handler", "crash_with_late_handler"] {
        let (outcome, report) = habit(name);
        outcome.ended(3, "Fatal Python error: Segmentation fault");
        assert!(
            outcome.stderr.contains("in string_at") && report["signal"] == 11,
            "{}",
            outcome.stderr
        );
    }
    habit("crash_with_no_handler").0.ended(128 + 11, "ended by signal 11");
    habit("killed").0.ended(
        3,
        "Found 1 race in 1 copy and 0 kernels. The command was ended by signal 9",
    );
}

#[test]
fn signals_that_the_program_sends_itself_reach_its_handlers() {
    let (outcome, report) = habit("own_handlers");
    assert_eq!(
        (outcome.code, &*outcome.stdout, &report["status"]),
        (Some(3), "handled 11\nhandled 5\n", &0.into())
    );
}

#[test]
fn a_signal_reaches_the_program_once_whether_it_goes_to_the_group_or_to_inflight() {
    for (name, signal, to_group) in [
        ("interrupted", libc::SIGINT, true),
        ("interrupted", libc::SIGTERM, false),
        ("interrupted_in_its_own_group", libc::SIGINT, true),
    ] {
        let bench = Bench::new("");
        let mut command = bench.checking("", "habits.py", name);
        let mut child = command
            .process_group(0)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut stdout, mut stderr) = (
            BufReader::new(child.stdout.take().unwrap()),
            BufReader::new(child.stderr.take().unwrap()),
        );
        let mut said = String::new();
        stderr.read_line(&mut said).unwrap();
        assert!(said.starts_with("inflight check: Race: The CPU reads"), "{said}");
        stdout.read_line(&mut said).unwrap();
        let id = child.id() as i32;
        // SAFETY: it goes to this test's own child, or to that child's own group.
        unsafe { libc::kill(if to_group { -id } else { id }, signal) };
        said.clear();
        stdout.read_to_string(&mut said).unwrap();
        assert_eq!(
            (said, child.wait().unwrap().code()),
            (format!("[{signal}]\n"), Some(3))
        );
    }
}

#[test]
fn a_forked_child_and_many_threads_are_left_in_peace() {
    for name in ["forks", "threads_share_pages", "thread_for_each_job"] {
        habit(name).0.ended(0, "No race found");
    }
}

#[test]
fn handlers_and_system_calls_may_use_the_rest_of_a_protected_page() {
    let bench = Bench::new("");
    bench.compile("neighbours.c");
    for name in [
        "masked_handler",
        "frequent_handler",
        "list_on_the_page",
        "fork_handler",
        "own_fault_handler",
        "system_calls",
        "semaphore",
        "timer_thread",
    ] {
        bench
            .run(&format!("check timeout -s KILL 60 ./native {name}"))
            .ended(0, "No race found");
    }
    bench
        .run("check ./native racing_call")
        .ended(3, "A system call writes the target of a download");
}

#[test]
fn a_child_is_checked_however_it_is_started() {
    for how in ["env", "own_preload", "spawn", "execle", "system", "background"] {
        habit(&format!("start_a_racing_child {how}")).0.ended(3, "in 2 processes");
    }
}

#[test]
fn memory_does_not_grow_with_the_square_of_the_streams() {
    habit("many_streams").0.ended(0, "No race found in 8000 copies");
}

#[test]
fn a_command_that_is_interrupted_takes_the_check_with_it() {
    use std::os::unix::process::ExitStatusExt;
    for tool in ["check", "diagnose"] {
        let bench = Bench::new("");
        let mut command = bench.command(&format!("{tool} -- python3 -c"));
        command.arg("import signal as s; s.signal(s.SIGINT, s.SIG_DFL); s.raise_signal(s.SIGINT)");
        assert_eq!(
            command.output().unwrap().status.signal(),
            Some(libc::SIGINT),
            "{tool}"
        );
    }
}

#[test]
fn the_agents_folder_and_library_are_private() {
    let bench = Bench::new("");
    let mut command = bench.command("check sh -c");
    command.arg(r#"stat -c %a "$INFLIGHT_AGENT_FOLDER" "$CUDA_INJECTION64_PATH""#);
    assert_eq!(command.output().unwrap().stdout, b"700\n500\n");
}

#[test]
fn what_was_not_followed_is_counted_and_said() {
    let (outcome, report) = habit("never_waits");
    outcome.ended(0, "but some of the work could not be followed");
    let gaps = report["not_followed"].as_array().unwrap().iter();
    let gaps = Vec::from_iter(
        gaps.map(|gap| format!("{} {}", gap["count"], gap["id"].as_str().unwrap())),
    );
    assert_eq!(gaps, ["904 unwatched_copies"]);
}

#[test]
fn what_cannot_be_decided_is_a_possible_race_with_its_lines_and_its_reason() {
    habit("two_readers").0.ended(0, "No race found in 0 copies and 2 kernels.");
    for (faults, name, reason) in [
        ("no_sanitizer=1", "two_readers", "pip install nvidia-cuda-sanitizer-api"),
        ("", "two_readers dies", "the process ended before"),
        ("", "through_a_tensor_map", "through a tensor map"),
    ] {
        let bench = Bench::new(faults);
        let (outcome, report) = bench.check("habits.py", name);
        outcome.ended(1, reason);
        outcome.ended(1, "Found 1 possible race");
        assert!(
            report["races"] == serde_json::json!([])
                && report["possible_races"][0]["first"]["place"]["line"].is_u64()
        );
        bench.save("known", "habits.py");
        Outcome::from(
            bench.checking("--suppressions known", "habits.py", name).output().unwrap(),
        )
        .ended(0, "No other race");
    }
    Bench::new("no_sanitizer=1").check("habits.py", "race").0.ended(3, "Found 1 race");
}

#[test]
fn kernels_that_meet_at_an_atomic_do_not_race() {
    habit("meet_at_a_flag").0.ended(0, "also meet at an atomic");
}

#[test]
fn a_kernel_that_no_verdict_needs_is_unpatched_even_if_the_program_never_waits() {
    habit("long_on_one_stream")
        .0
        .ended(0, "No race found in 0 copies and 100 kernels.");
}

#[test]
fn a_handle_may_be_given_out_again_while_its_last_owner_destroys_it() {
    Bench::new("reuses_events=1")
        .check("habits.py", "event_handle_is_reused")
        .0
        .ended(0, "No race found");
}

#[test]
fn a_check_that_did_not_look_fails_and_says_why() {
    for (faults, options, name, cause) in [
        ("", "", "only_starts", "started CUDA, but queued no copy"),
        ("cupti=39", "", "race", "already has CUPTI"),
        ("cupti=15", "", "race", "gave CUPTI error 15"),
        ("", "--cupti /bin/sh", "race", "could not be loaded as CUPTI"),
        ("", "", "profiler_finalizes", "a profiler took CUPTI away"),
        ("", "", "profiler_finalizes_unseen", "a profiler took CUPTI away"),
        ("", "", "clears_the_temporary_folder", "its logs cannot be read"),
        ("", "", "loses_the_preload", "LD_PRELOAD was changed"),
        ("", "", "start_a_racing_child other_tool", "Another tool may have set"),
        ("", "", "leaves_a_process_running", "(sleep) has outlived the command"),
        ("", "", "only_a_graph_built_by_hand", "those are not read"),
    ] {
        let bench = Bench::new(faults);
        let outcome =
            Outcome::from(bench.checking(options, "habits.py", name).output().unwrap());
        outcome.ended(1, cause);
        assert!(
            !outcome.said().contains("No race") && bench.races_json()["status"] == 0,
            "{}",
            outcome.stderr
        );
    }
    Bench::new("").run("check true").ended(1, "never started CUDA");
}

#[test]
fn bad_arguments_are_refused_before_the_command_runs() {
    let bench = Bench::new("");
    std::fs::write(bench.folder.path().join("file"), "*").unwrap();
    for (options, cause) in [
        ("--suppressions absent", "cannot read absent: No such file"),
        ("--suppressions .", "it is not a file"),
        ("--suppressions file", "line 1 would suppress every race"),
        ("--cupti absent", "cannot use absent as CUPTI"),
        ("--out file/below", "cannot write"),
    ] {
        bench.run(&format!("check {options} -- touch ran")).ended(1, cause);
    }
    let spaced = bench.folder.path().join("a b");
    std::fs::create_dir(&spaced).unwrap();
    for (variable, cause) in
        [("TMPDIR", "Set TMPDIR to another"), ("CUDA_INJECTION64_PATH", "another tool")]
    {
        Outcome::from(
            bench.command("check touch ran").env(variable, &spaced).output().unwrap(),
        )
        .ended(1, cause);
    }
    assert!(!bench.folder.path().join("ran").exists());
    bench.run("check -- ./absent").ended(127, "cannot run ./absent");
    bench.run("check -- ./file").ended(126, "cannot run ./file");
    bench.run("check").ended(2, "<COMMAND>");
}
