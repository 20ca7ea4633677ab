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
    selection
        .read(&bench.results(), |_, one| Ok(one))
        .unwrap()
        .machines
        .into_iter()
        .map(|one| one.best)
        .collect()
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
    assert!(
        said.contains("skipped pinned_vs_paged.json")
            && said.contains("result of pinned_vs_paged is fuller")
    );
    assert!(!said.contains("earlier/"), "{said}");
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
        [vec![dated("paging", "2990")], vec![dated("machine", "2990")], vec![other]]
    );

    let report = "report --from target/inflight --against target/inflight/other-gpu";
    assert!(!bench.run(report).succeeded().stderr.contains("Other GPU"));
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

fn verdicts(bench: &Bench, folder: &str) -> Vec<String> {
    let printed = bench.run(&format!("report --from {folder}")).succeeded().stdout;
    let words = ["healthy", "needs attention", "not enough was measured"];
    let joined = Vec::from_iter(
        printed
            .split("\n\n")
            .map(|part| Vec::from_iter(part.split_whitespace()).join(" ")),
    );
    let verdict = |part: &String| {
        let word =
            words.iter().find(|word| part.contains(&format!(": {word} Measured")))?;
        Some(format!("{word} {}", part.split_once("Measured ")?.1.split_once('.')?.0))
    };
    joined.iter().filter_map(verdict).collect()
}

/// On a link of 16 lanes, of which it has so many.
fn on_lanes(name: &str, width: u32, day: &str) -> Recording {
    let mut one = Recording { date: format!("{day}T00:00:00Z"), ..readers(name) };
    one.machine.link =
        one.machine.link.map(|link| inflight_report::recording::Link { width, ..link });
    one.values
        .iter_mut()
        .filter(|value| value.name == "link_width")
        .for_each(|value| value.value = width.into());
    one.series
        .iter_mut()
        .flat_map(|series| &mut series.samples_ns)
        .for_each(|time| *time *= u64::from(16 / width));
    one
}

#[test]
fn the_verdict_follows_the_newest_evidence_and_gives_its_date() {
    for newer in ["copy_sizes", "machine"] {
        let bench = Bench::new("");
        bench.save(
            "box/earlier/copy_sizes-1.json",
            on_lanes("copy_sizes", 16, "2990-01-01").to_json(),
        );
        assert_eq!(verdicts(&bench, "box"), ["healthy on 2990-01-01"]);
        bench.save(
            &format!("box/{newer}.json"),
            Recording { quick: true, ..on_lanes(newer, 4, "2991-01-01") }.to_json(),
        );
        assert_eq!(
            verdicts(&bench, "box"),
            ["needs attention on 2991-01-01"],
            "{newer}"
        );
    }
}

#[test]
fn no_box_and_no_damaged_file_is_missing_from_the_verdict() {
    let bench = Bench::new("");
    for number in 0..6 {
        let mut one =
            on_lanes("copy_sizes", if number == 5 { 4 } else { 16 }, "2990-01-01");
        bench.save(&format!("folders/{number}/copy_sizes.json"), one.to_json());
        one.machine.gpu_id = Some(number.to_string());
        bench.save(&format!("flat/{number}.json"), one.to_json());
    }
    let [good, bad, unknown] =
        ["healthy", "needs attention", "not enough was measured"]
            .map(|word| format!("{word} on 2990-01-01"));
    for folder in ["folders", "flat"] {
        assert_eq!(
            verdicts(&bench, folder),
            [&good, &good, &good, &good, &good, &bad].map(String::clone)
        );
    }
    bench.save("folders/0/races.json", "{}");
    bench.save("folders/1/machine.json", "{\"format\": 1, ");
    assert_eq!(verdicts(&bench, "folders")[..3], [good.clone(), unknown, good]);
}

#[test]
fn another_releases_result_is_not_called_edited() {
    let bench = Bench::new("");
    bench.save(
        "old/copy_sizes.json",
        Recording { fingerprint: "0".repeat(32), ..readers("copy_sizes") }.to_json(),
    );
    bench.run("report --from old").succeeded();
    assert!(
        bench.report().contains("(other release)") && !bench.report().contains("dited")
    );
}
