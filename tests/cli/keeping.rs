//! A result belongs to one machine and one kind of run.

use super::report::readers;
use super::*;
use std::fs;

fn bytes(bench: &Bench, file: &str) -> Vec<u8> {
    fs::read(bench.results().join(file)).unwrap()
}

/// A result of this very machine and code, as if nothing had spoiled or shortened it.
fn full(bench: &Bench, arguments: &str, name: &str) -> Recording {
    bench.run(arguments).succeeded();
    let mut full =
        Recording { quick: false, conditions: Vec::new(), ..bench.recording(name) };
    full.workload.shrunk.clear();
    bench.save(&format!("target/inflight/{name}.json"), full.to_json());
    full
}

#[test]
fn a_lesser_run_is_saved_below_the_full_one() {
    let bench = Bench::new("");
    let full = full(&bench, "run pinned_vs_paged --quick", "pinned_vs_paged");
    let figure = bytes(&bench, "pinned_vs_paged-upload.svg");
    for (flags, blocking, kind) in [
        ("--quick", "0", "quick"),
        ("--max-pinned 2", "0", "shrunk"),
        ("", "1", "spoiled"),
    ] {
        let mut command = bench.command(&format!("run pinned_vs_paged {flags}"));
        let said = Outcome::from(
            command.env("CUDA_LAUNCH_BLOCKING", blocking).output().unwrap(),
        )
        .succeeded();
        assert!(
            said.stdout.contains(&format!("Saved apart, in target/inflight/{kind},")),
            "{}",
            said.stdout
        );
        assert_ne!(bench.recording(&format!("{kind}/pinned_vs_paged")), full);
        assert_eq!(bench.recording("pinned_vs_paged"), full);
        assert_eq!(bytes(&bench, "pinned_vs_paged-upload.svg"), figure);
    }
}

#[test]
fn a_better_run_takes_the_ordinary_name() {
    let bench = Bench::new("");
    let mut blocking = bench.command("run machine --quick");
    Outcome::from(blocking.env("CUDA_LAUNCH_BLOCKING", "1").output().unwrap())
        .succeeded();
    bench.run("run machine").succeeded();
    assert!(!bench.recording("machine").quick);
    assert_eq!(bench.files(), ["machine.json"]);

    bench.save("target/inflight/machine.json", r#"{"format": 2}"#);
    bench.run("run machine").succeeded();
    assert_eq!(bytes(&bench, "machine.json"), br#"{"format": 2}"#);
}

#[test]
fn a_program_never_replaces_the_labs_result_or_counts_as_one() {
    let bench = Bench::new("");
    let program = super::lab::program(&[]).to_string();
    super::lab::run(&bench, &program).succeeded();
    bench.run("report --from target/inflight").succeeded();
    assert!(
        bench.report().contains("figure-lab-program")
            && !bench.report().contains("1 fail")
    );

    let full = full(&bench, "run lab --quick", "lab");
    assert!(full.claim("no_race_means_right_bytes").is_some());
    super::lab::run(&bench, &program).succeeded();
    assert_eq!(bench.recording("lab"), full);
    assert!(bench.recording("program/lab").claim("your_bytes_are_right").is_some());
}

#[test]
fn another_gpu_or_machine_gets_a_folder_of_its_own() {
    let bench = Bench::new("");
    let first = full(&bench, "run machine", "machine");
    bench.run("run machine event_tracking --quick --device 1").succeeded();
    assert_eq!(bench.files(), ["fake-cuda-driver-at-0000-01-00-0", "machine.json"]);
    assert_eq!(bench.recording("machine"), first);
    bench.recording("fake-cuda-driver-at-0000-01-00-0/event_tracking");

    let laptop = Bench::new("devices=0");
    laptop.save("target/inflight/paging.json", readers("paging").to_json());
    assert!(
        laptop.run("run paging --quick").succeeded().stdout.contains("another machine")
    );
    assert_eq!(laptop.recording("paging"), readers("paging"));
    assert_eq!(laptop.recording("no-gpu/paging").machine.gpu, None);
}

#[test]
fn a_mixed_folder_credits_each_gpu_with_its_own_numbers() {
    let (bench, mut other) = (Bench::new(""), readers("non_blocking"));
    (other.machine.gpu, other.date) =
        (Some("Other GPU".into()), "2999-01-01T00:00:00Z".into());
    for recording in [readers("copy_sizes"), readers("machine"), other] {
        bench.save(&format!("mixed/{}.json", recording.example), recording.to_json());
    }
    let printed = bench.run("report --from mixed").succeeded().stdout;
    assert!(printed.contains("needs attention") && printed.contains("mixes results"));
    let page = bench.report();
    let advice = |whose| {
        page.split("<div class=\"advice\">")
            .find(|part| part.lines().next().unwrap().starts_with(whose))
            .unwrap()
    };
    let (first, other) = (
        advice("<p><strong>Results (mixed)<"),
        advice("<p><strong>Results (mixed) 2</strong> (Other GPU)"),
    );
    assert!(
        first.contains("Pinned memory is worth")
            && !first.contains("many small buffers")
    );
    assert!(
        other.contains("many small buffers")
            && !other.contains("Pinned memory is worth")
    );
}

#[test]
fn a_child_ends_with_its_parent() {
    for (arguments, signal) in
        [("run machine paging", libc::SIGTERM), ("report machine", libc::SIGKILL)]
    {
        let bench = Bench::new("init_seconds=600");
        let mut parent = bench
            .command(arguments)
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap();
        let soon = |is_true: &dyn Fn() -> bool| {
            (0..3000).any(|_| {
                std::thread::sleep(std::time::Duration::from_millis(10));
                is_true()
            })
        };
        let children = || {
            let processes = fs::read_dir("/proc")
                .unwrap()
                .flatten()
                .filter(|one| one.file_name() != *parent.id().to_string());
            processes
                .filter(|one| {
                    fs::read_link(one.path().join("cwd"))
                        .is_ok_and(|cwd| cwd == bench.folder.path())
                })
                .count()
        };
        assert!(soon(&|| children() == 1));
        // SAFETY: the process is our own child, and has not been waited for.
        unsafe { libc::kill(parent.id() as i32, signal) };
        assert!(soon(&|| children() == 0), "{arguments}");
        parent.wait().unwrap();
    }
}
