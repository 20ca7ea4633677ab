//! What spoils a run, and the verdict that a report opens with.

use super::report::readers;
use super::running::listed;
use super::*;
use inflight_report::recording::{Basis, Link, Verdict};
use inflight_report::render::health::Health;
use inflight_report::render::side::Results;

/// A whole real run, with a change to each recording.
fn run_with(change: impl Fn(&mut Recording)) -> Results {
    let changed = |name: String| {
        let mut recording = Recording::read(&reference(&name)).unwrap();
        recording.date = "2990-01-01T00:00:00Z".into();
        change(&mut recording);
        (name, recording)
    };
    Results {
        name: "Mine".into(),
        recordings: listed()
            .into_iter()
            .filter(|name| is_recorded(name))
            .map(changed)
            .collect(),
        ..Results::default()
    }
}

fn slower(recording: &mut Recording, times: u64) {
    recording
        .series
        .iter_mut()
        .flat_map(|series| &mut series.samples_ns)
        .for_each(|sample| *sample *= times);
}

#[test]
fn each_trouble_needs_attention_with_or_without_recorded_conditions() {
    type Change = fn(&mut Recording);
    let troubles: [(Change, &str); 6] = [
        (|one| slower(one, 10), "Pinned uploads reach only"),
        (
            |one| {
                one.claims
                    .iter_mut()
                    .filter(|claim| claim.basis == Basis::Guaranteed)
                    .for_each(|claim| claim.verdict = Verdict::Fails)
            },
            "guarantees failed",
        ),
        (
            |one| {
                one.values
                    .iter_mut()
                    .filter(|value| value.name.starts_with("early/"))
                    .for_each(|value| value.value = 0.0)
            },
            "never returned",
        ),
        (
            |one| {
                one.claims
                    .iter_mut()
                    .filter(|claim| claim.id == "pinned_copies_return")
                    .for_each(|claim| claim.verdict = Verdict::Fails)
            },
            "never returned",
        ),
        (
            |one| slower(one, if one.example == "non_blocking" { 300 } else { 1 }),
            "another process",
        ),
        (|one| one.machine.gpu = None, "No GPU"),
    ];
    for released in [false, true] {
        let health = |change: Change| {
            Health::of(&run_with(|one| {
                one.conditions.retain(|_| !released);
                change(one);
            }))
        };
        let healthy = health(|_| {});
        assert_eq!((&healthy.attention[..], healthy.speeds.len()), (&[][..], 4));
        assert_eq!(
            healthy.unchecked.len(),
            usize::from(released),
            "{:?}",
            healthy.unchecked
        );
        for (change, words) in troubles {
            let attention = health(change).attention.join(" ");
            assert!(attention.contains(words), "{words}: {attention}");
        }
    }
}

#[test]
fn a_small_healthy_machine_is_good_and_an_unknown_link_is_named() {
    let small = run_with(|one| {
        let link = Link { generation: 1, width: 8, max_generation: 4, max_width: 16 };
        (one.machine.link, one.machine.cores, one.machine.copy_engines) =
            (Some(link), 4, Some(1));
        one.values.retain(|value| !value.name.starts_with("link"));
        one.series
            .iter_mut()
            .filter(|series| {
                series.bytes > Some(1 << 20) && series.name.contains("load")
            })
            .flat_map(|series| &mut series.samples_ns)
            .for_each(|sample| *sample *= 4);
    });
    assert_eq!(Health::of(&small).attention, [""; 0]);

    let placeholder = Link { generation: 1, width: 1, max_generation: 1, max_width: 1 };
    for link in [None, Some(placeholder)] {
        let health = Health::of(&run_with(|one| {
            one.machine.link = link;
            one.values.retain(|value| !value.name.starts_with("link"));
        }));
        assert!(
            health.word() == "healthy" && health.unchecked[0].contains("no PCIe link")
        );
    }
}

/// A whole run on so many lanes, at that share of the reference's speed on each.
fn run_on_lanes(width: u32, max_width: u32, share: f64) -> Results {
    run_with(|one| {
        one.machine.link =
            Some(Link { generation: 5, width, max_generation: 5, max_width });
        one.values.retain(|value| !value.name.starts_with("link"));
        let large = one.series.iter_mut().filter(|series| {
            series.bytes > Some(1 << 20) && series.name.contains("load/")
        });
        for sample in large.flat_map(|series| &mut series.samples_ns) {
            *sample = (*sample as f64 * 16.0 / f64::from(width) / share) as u64;
        }
    })
}

#[test]
fn lost_lanes_need_attention_and_a_link_that_is_narrow_by_design_does_not() {
    for (width, max_width, word) in [
        (1, 16, "needs attention"),
        (4, 16, "needs attention"),
        (8, 16, "healthy"),
        (4, 4, "healthy"),
    ] {
        let (results, lanes) =
            (run_on_lanes(width, max_width, 1.0), format!("{width} of {max_width}"));
        let health = Health::of(&results);
        assert_eq!(health.word(), word, "{lanes}: {:?}", health.attention);
        assert_eq!(
            health.html(&results, None).0.matches(" lanes").count(),
            1,
            "{lanes}"
        );
    }
    assert_eq!(
        Health::of(&run_on_lanes(1, 16, 16.0)).word(),
        "healthy",
        "it was narrow only while idle"
    );
}

#[test]
fn the_verdict_agrees_with_its_table() {
    let mut words = Vec::new();
    for percent in (30..=100).step_by(10) {
        let health = Health::of(&run_on_lanes(16, 16, f64::from(percent) / 100.0));
        let number = |text: &str| {
            text.split_whitespace().find_map(|word| word.parse::<f64>().ok()).unwrap()
        };
        let is_met = health.speeds[..3]
            .iter()
            .all(|[_, measured, least]| number(measured) >= number(least));
        assert_eq!(health.word() == "healthy", is_met, "{:?}", health.speeds);
        words.push(health.word());
    }
    assert_eq!((words[3], words[7]), ("needs attention", "healthy"));
}

#[test]
fn too_little_to_judge_by_is_never_healthy() {
    let mut no_link = run_on_lanes(4, 16, 1.0);
    no_link.recordings.values_mut().for_each(|one| one.machine.link = None);
    assert_eq!(Health::of(&no_link).word(), "not enough was measured");
    for name in ["machine", "early_read", "pinned_vs_paged"] {
        let bench = Bench::new("");
        bench.save("few/one.json", readers(name).to_json());
        let printed = bench.run("report --from few").succeeded().stdout;
        assert!(
            printed.contains(": not enough was measured")
                && printed.contains("copy_sizes"),
            "{printed}"
        );
        assert!(bench.report().contains("data-health=\"unknown\""));
    }
}

#[test]
fn a_broken_drivers_cause_stands_once_in_the_verdict() {
    let bench = Bench::new("init=803");
    let outcome = bench.run("report machine paging copy_sizes early_read --quick");
    let (page, cause) = (bench.report(), "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH");
    let (verdict, rest) = page.split_once("</section>").unwrap();
    let counts = [verdict, rest, &outcome.stdout, &outcome.stderr]
        .map(|text| text.matches(cause).count());
    assert_eq!((outcome.code, counts), (Some(1), [1, 0, 1, 1]));
}

#[test]
fn a_spoiled_run_says_so_first_keeps_it_and_gives_no_advice() {
    for (faults, variable, words, remedy) in [
        ("", "CUDA_LAUNCH_BLOCKING", "CUDA_LAUNCH_BLOCKING", "Unset it"),
        (
            "neighbour_percent=50",
            "UNRELATED",
            "Another process is using the GPU",
            "nvidia-smi",
        ),
        ("", "CUDA_INJECTION64_PATH", "A profiler", "Run without it"),
    ] {
        let bench = Bench::new(faults);
        let run = |arguments| {
            Outcome::from(bench.command(arguments).env(variable, "1").output().unwrap())
                .succeeded()
        };
        let first = run("run machine").stderr.lines().next().unwrap().to_owned();
        assert!(
            first.starts_with("This run is spoiled")
                && first.contains(words)
                && first.contains(remedy),
            "{first}"
        );
        assert!(
            bench.recording("machine").spoilers().any(|one| one.found.contains(words))
        );

        let outcome = run("report copy_sizes --quick --max-pinned 4");
        assert!(
            outcome.stderr.contains(words)
                && outcome.stdout.contains("needs attention")
        );
        let page = bench.report();
        assert!(
            page.contains("data-health=\"attention\"")
                && page.contains(remedy)
                && !page.contains("a copy's cost is the call")
        );
    }
}

#[test]
fn busy_cores_spoil_a_run_and_few_cores_only_skip_claims() {
    let bench = Bench::new("");
    let on_one_core = |script: &str| {
        let inflight = bench.command("");
        let mut command = Command::new("bash");
        command
            .envs(inflight.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .env_remove("CARGO_MANIFEST_DIR")
            .env_remove("INFLIGHT_SKIP_CORE_CHECK")
            .current_dir(&bench.folder);
        let confine =
            "taskset -cp \"$(taskset -cp $$ | sed 's/.*[ ,-]//')\" $$ >/dev/null";
        Outcome::from(
            command
                .args(["-c", &format!("{confine}; {script}")])
                .arg(inflight.get_program())
                .output()
                .unwrap(),
        )
        .succeeded()
    };
    let busy = on_one_core(
        "timeout 20 sh -c 'while :; do :; done' >&- 2>&- & \"$0\" run machine; kill $!",
    );
    assert!(busy.stderr.contains("The CPU is busy"), "{}", busy.stderr);

    on_one_core("\"$0\" run wire_speed --quick --max-pinned 128");
    let recording = bench.recording("wire_speed");
    let targets =
        recording.claims.iter().filter(|claim| claim.id.ends_with("near_the_floor"));
    assert_eq!(targets.filter(|claim| claim.verdict == Verdict::Skipped).count(), 10);
}

#[test]
fn a_report_opens_with_each_verdict_and_what_differs_most() {
    let bench = Bench::new("");
    for (folder, times) in [("before", 1), ("after", 10)] {
        for name in ["copy_sizes", "pinned_vs_paged", "pytorch"] {
            let mut recording = readers(name);
            slower(&mut recording, if name == "copy_sizes" { times } else { 1 });
            recording.machine.wsl = times > 1;
            bench.save(&format!("{folder}/{name}.json"), recording.to_json());
        }
    }
    let printed = bench.run("report --from before --against after").succeeded().stdout;
    let page = bench.report();
    let places = [
        "data-health=\"good\"",
        "GB/s",
        "data-health=\"attention\"",
        "What differs most",
        "10.0×",
        "<h2>Machine",
        "figure-pytorch",
    ];
    let main = page.split_once("<main>").unwrap().1;
    assert!(places.map(|words| main.find(words).expect(words)).is_sorted());
    for words in [": healthy", ": needs attention", "10.0× copy_sizes", "Warning: WSL2"]
    {
        assert!(printed.contains(words), "{words}: {printed}");
    }
}

#[test]
fn a_save_that_fails_is_named_with_its_cause() {
    let bench = Bench::new("");
    std::fs::create_dir_all(bench.results().join("event_tracking-launches.svg"))
        .unwrap();
    bench
        .run("report machine event_tracking --quick")
        .failed_with("event_tracking-launches.svg: a folder has that name");
    assert!(
        bench.report().contains("a folder has that name")
            && bench.report().contains("figure-event_tracking")
    );

    // A limit on the size of files stands in for a full disk.
    let mut full = Command::new("bash");
    full.args(["-c", "trap '' XFSZ; ulimit -f 8; exec \"$0\" report paging"])
        .arg(env!("CARGO_BIN_EXE_inflight"));
    let outcome = Outcome::from(
        full.current_dir(&bench.folder)
            .env_remove("CARGO_MANIFEST_DIR")
            .output()
            .unwrap(),
    );
    outcome.failed_with("cannot write");
    assert!(!outcome.stderr.contains("[1/1]"), "it measured first");
}
