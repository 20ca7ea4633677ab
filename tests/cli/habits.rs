//! Every example, on machines that we cannot run on.

use super::running::listed;
use super::*;
use inflight_report::recording::{HOST_LANE, Unit, Verdict};

/// Runs everything, and returns the claims that were skipped for the machine's habits.
fn skipped_on(habits: &str) -> (Bench, Vec<String>) {
    let bench = Bench::new(&format!("{habits},device_memory={}", 24 << 20));
    bench.run("report --quick").succeeded();
    let mut skipped = Vec::new();
    for name in listed() {
        let recording = bench.recording(&name);
        for claim in &recording.claims {
            let premise_of_the_host =
                ["cores", "threads", "mlock", "a batch", "its cache"]
                    .iter()
                    .any(|word| claim.evidence.contains(word));
            if claim.verdict == Verdict::Skipped && !premise_of_the_host {
                skipped.push(claim.id.clone());
            }
        }
        if is_recorded(&name) {
            let ours = Recording::read(&reference(&name)).unwrap();
            assert!(
                ours.claims.iter().all(|claim| recording.claim(&claim.id).is_some()),
                "{name} lost a claim"
            );
        }
        let link_share = recording.values.iter().filter(|value| {
            value.unit == Unit::Fraction && value.name.starts_with("link")
        });
        assert!(link_share.into_iter().all(|share| share.value <= 1.0), "{name}");
    }
    (bench, skipped)
}

const LINK: &str = "link_generation=6,link_width=16";
const SHARING: [&str; 2] = ["sharing_needs_both_flags", "another_process_waits"];

#[test]
fn commands_that_are_held_until_a_flush() {
    let (bench, skipped) = skipped_on(&format!("batching=1,{LINK}"));
    assert_eq!(skipped, [""; 0]);
    assert_eq!(
        bench.recording("event_flags").claim(SHARING[1]).unwrap().verdict,
        Verdict::Holds
    );

    let timelines = bench.recording("early_read").timelines;
    let spans =
        &timelines.iter().find(|one| one.name.ends_with("/pause")).unwrap().spans;
    let pause = spans.iter().find(|span| span.call.contains("sleep")).unwrap();
    let mut queued = spans.iter().filter(|span| span.lane != HOST_LANE);
    assert!(
        queued.all(|span| span.start_ns < pause.end_ns),
        "work was held through the pause"
    );
}

#[test]
fn one_process_at_a_time() {
    let (bench, skipped) = skipped_on(&format!("exclusive=1,{LINK}"));
    assert_eq!(skipped, SHARING[1..]);
    let owner =
        std::fs::File::create(bench.folder.path().join(".fake-cuda-owner")).unwrap();
    owner.lock().unwrap();
    bench.run("run machine").failed_with("one process at a time");
}

#[test]
fn no_host_registration() {
    let (_, skipped) = skipped_on(&format!("no_registering=1,{LINK}"));
    assert_eq!(
        skipped,
        [["registering_is_cheaper", "registered_is_as_fast"], SHARING].concat()
    );
}

#[test]
fn one_copy_engine() {
    let (bench, skipped) = skipped_on(&format!("copy_engines=1,{LINK}"));
    assert_eq!(skipped, [&["directions_overlap"][..], &SHARING].concat());
    assert!(bench.report().contains("uploads and downloads take turns"));
}

#[test]
fn an_integrated_gpu_with_a_placeholder_link() {
    let (bench, skipped) = skipped_on("integrated=1,link_generation=1,link_width=1");
    assert_eq!(
        skipped,
        [
            &["full_width", "near_link_rate"][..],
            &SHARING,
            &["reading_twice_crosses_twice"]
        ]
        .concat()
    );
    assert!(
        !bench.report().contains("PCIe 1.0") && !bench.report().contains("narrow:")
    );

    let bench = Bench::new("coherent=1,link_generation=1,link_width=1");
    bench.run("run machine").succeeded();
    assert_eq!(bench.recording("machine").machine.link, None);
}

#[test]
fn a_small_address_space_or_a_tiny_gpu_shrinks_the_workload() {
    let bench = Bench::new("");
    let mut limited = Command::new("bash");
    let inflight = bench.command("");
    limited
        .envs(inflight.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .env_remove("CARGO_MANIFEST_DIR")
        .current_dir(&bench.folder);
    limited
        .args(["-c", "ulimit -v 1000000; exec \"$0\" run synergies wire_speed"])
        .arg(inflight.get_program());
    assert!(
        Outcome::from(limited.arg("").output().unwrap())
            .succeeded()
            .stdout
            .contains("Shrunk:")
    );

    Bench::new("device_memory=700000").run("run cross_stream --quick").succeeded();
}
