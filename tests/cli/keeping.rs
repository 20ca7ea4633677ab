//! No result is lost, and each machine's best is the one that is shown.

use super::report::readers;
use super::*;
use inflight_report::recording::folder::{Recordings, Selection};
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

/// Each machine's results in the default folder, as a report would choose them.
fn shown(bench: &Bench) -> Vec<Recordings> {
    let names = ["machine", "pinned_vs_paged", "lab", "paging", "event_tracking"];
    let fingerprints = &names.map(|name| (name.into(), String::new())).into();
    let selection =
        Selection { fingerprints, reference: &Recordings::new(), except: None };
    selection.read(&bench.results(), |_, one| Ok(one)).unwrap().machines
}

#[test]
fn a_lesser_run_takes_the_name_and_the_full_one_is_still_shown() {
    let bench = Bench::new("");
    let full = full(&bench, "run pinned_vs_paged --quick", "pinned_vs_paged");
    let runs = [("--quick", "0"), ("--max-pinned 2", "0"), ("", "1")];
    for (number, (flags, blocking)) in (1..).zip(runs) {
        let last = bytes(&bench, "pinned_vs_paged.json");
        let mut command = bench.command(&format!("run pinned_vs_paged {flags}"));
        let output = command.env("CUDA_LAUNCH_BLOCKING", blocking).output().unwrap();
        let kept = format!("earlier/pinned_vs_paged-{number}.json");
        assert!(Outcome::from(output).succeeded().stdout.contains(&kept));
        assert_eq!(bytes(&bench, &kept), last);
        assert_ne!(bytes(&bench, "pinned_vs_paged.json"), last);
        assert_eq!(shown(&bench)[0]["pinned_vs_paged"], full);
    }
    let said = bench.run("report --from target/inflight").succeeded().stderr;
    assert!(said.contains("skipped pinned_vs_paged.json, because another result"));
    assert!(!said.contains("earlier"), "{said}");
}

#[test]
fn a_file_that_cannot_be_read_is_kept_too_and_runs_that_end_together_lose_none() {
    let bench = Bench::new("");
    bench.save("target/inflight/machine.json", r#"{"format": 2}"#);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| bench.run("run machine --quick").succeeded());
        }
    });
    assert_eq!(bytes(&bench, "earlier/machine-1.json"), br#"{"format": 2}"#);
    assert_eq!(fs::read_dir(bench.results().join("earlier")).unwrap().count(), 4);
}

#[test]
fn results_are_found_in_any_folder_below_as_every_release_has_saved_them() {
    let bench = Bench::new("");
    let dated = |name, date: &str| Recording {
        date: format!("{date}-01-01T00:00:00Z"),
        ..readers(name)
    };
    let mut other = readers("machine");
    other.machine.gpu = Some("Other GPU".into());
    for (file, recording) in [
        ("paging", dated("paging", "2990")),
        ("edited/paging", dated("paging", "2991")),
        ("quick/paging", Recording { quick: true, ..dated("paging", "2992") }),
        ("copied in/results/machine", dated("machine", "2990")),
        ("other-gpu/machine", other.clone()),
    ] {
        bench.save(&format!("target/inflight/{file}.json"), recording.to_json());
    }
    let found = Vec::from_iter(
        shown(&bench).into_iter().map(|all| Vec::from_iter(all.into_values())),
    );
    assert_eq!(
        found,
        [vec![dated("machine", "2990"), dated("paging", "2990")], vec![other]]
    );

    let report = "report --from target/inflight --against target/inflight/other-gpu";
    assert!(!bench.run(report).succeeded().stderr.contains("several machines"));
}

#[test]
fn outside_a_checkout_there_is_no_target_folder_and_no_link() {
    let bench = Bench::new("");
    let here = bench.folder.path();
    fs::remove_dir_all(here.join("examples")).unwrap();
    let trace =
        Path::new(ROOT).join("assets/recordings/traces/story-scalar_readbacks.json.gz");
    fs::copy(trace, here.join("t.json.gz")).unwrap();
    for (command, page) in
        [("report machine --quick", "report"), ("diagnose t.json.gz", "t.diagnosis")]
    {
        let said = bench.run(command).succeeded().stdout;
        let page =
            fs::read_to_string(here.join(format!("inflight-results/{page}.html")))
                .unwrap();
        assert!(!(said + &page).contains("127.0.0.1") && !page.contains(">Why<"));
    }
    assert!(!here.join("target").exists());

    fs::create_dir_all(bench.results()).unwrap();
    bench.run("run machine --quick").succeeded();
    assert_eq!(bench.files(), ["machine.json"]);
}

#[test]
fn a_program_never_hides_the_labs_result_or_counts_as_one() {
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
    let shown = shown(&bench);
    assert_eq!(shown[0]["lab"], full);
    assert!(shown[0]["lab_program"].claim("your_bytes_are_right").is_some());
}

#[test]
fn a_run_on_another_gpu_or_machine_is_shown_beside_the_first() {
    let bench = Bench::new("");
    let first = full(&bench, "run machine", "machine");
    bench.run("run machine event_tracking --quick --device 1").succeeded();
    let both = shown(&bench);
    assert_eq!((both[0].len(), &both[1]["machine"]), (2, &first));

    let laptop = Bench::new("devices=0");
    laptop.save("target/inflight/paging.json", readers("paging").to_json());
    laptop.run("run paging --quick").succeeded();
    let both = shown(&laptop);
    assert_eq!(both[0]["paging"], readers("paging"));
    assert_eq!(both[1]["paging"].machine.gpu, None);
}

#[test]
fn a_mixed_folder_credits_each_gpu_with_its_own_numbers() {
    let (bench, mut other) = (Bench::new(""), readers("non_blocking"));
    (other.machine.gpu, other.date) =
        (Some("Other GPU".into()), "2999-01-01T00:00:00Z".into());
    for recording in [readers("copy_sizes"), readers("machine"), other] {
        bench.save(&format!("mixed/{}.json", recording.example), recording.to_json());
    }
    let said = bench.run("report --from mixed").succeeded().stderr;
    assert!(said.contains("Results (mixed) 2 is Other GPU"), "{said}");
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
