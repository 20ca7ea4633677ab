//! Programs exported from the stream lab.

use super::*;
use inflight_report::recording::Verdict;
use serde_json::{Value, json};

/// A download and a read, with `between` between them.
pub fn program(between: &[Value]) -> Value {
    let copy = json!({"op": "copy", "line": 4, "text": "copy <b>", "to": 0, "from": 1, "stream": 1});
    let read = json!({"op": "read", "line": 6, "text": "read h", "buffer": 0});
    json!({
        "lab": 1, "events": 0, "steps": ([&[copy], between, &[read]].concat()),
        "buffers": [{"kind": "pinned", "bytes": 4001}, {"kind": "device", "bytes": 4001}],
        "streams": [{"name": "default", "blocking": false}, {"name": "host", "blocking": true}],
    })
}

pub fn run(bench: &Bench, text: &str) -> Outcome {
    std::fs::write(bench.folder.path().join("program.json"), text).unwrap();
    bench.run("run lab --quick --program program.json")
}

#[test]
fn a_race_spoils_the_bytes_and_its_fix_does_not() {
    let bench = Bench::new("");
    let wait = [json!({"op": "sync_stream", "stream": 1})];
    for (between, verdict) in [(&wait[..0], Verdict::Fails), (&wait, Verdict::Holds)] {
        let saved = format!("\u{feff}{:#}", program(between))
            .replace('\n', "\r\n")
            .replace("4001", "4001.0");
        run(&bench, &saved).succeeded();
        let recording = bench.recording("lab");
        assert_eq!(recording.claims[0].verdict, verdict);
        let [model, measured] = &recording.timelines[..] else {
            panic!("two timelines")
        };
        assert_eq!(model.lanes, ["host", "stream host"]);
        assert_eq!(
            (&model.lanes, model.spans.len()),
            (&measured.lanes, measured.spans.len())
        );
    }
}

/// The fake driver delays everything that nothing orders, so it is a second judge of races.
#[test]
fn the_built_in_programs_deliver_their_bytes() {
    let bench = Bench::new("");
    bench.run("run lab --quick").succeeded();
    assert_eq!(
        bench.recording("lab").claim("no_race_means_right_bytes").unwrap().verdict,
        Verdict::Holds
    );
}

#[test]
fn what_cannot_be_run_is_refused_before_the_gpu_is_opened() {
    let bench = Bench::new("init=999");
    let kernel = |ns: u64, reads: Vec<usize>| json!({"op": "kernel", "line": 5, "ns": ns, "reads": reads, "writes": [], "stream": 1});
    let changed = |pointer: &str, value: Value| {
        let mut program = program(&[]);
        *program.pointer_mut(pointer).unwrap() = value;
        program
    };
    for (program, words) in [
        (
            program(&[kernel(600_000_000, vec![])]),
            "line 5: on a GPU, a kernel may last at most 500 ms",
        ),
        (program(&vec![kernel(500_000_000, vec![]); 5]), "at most 2 s of kernels"),
        (program(&[kernel(1, vec![0])]), "line 5 names a missing or unsuitable buffer"),
        (program(&[kernel(1, vec![1; 65])]), "64 buffers in a kernel"),
        (program(&vec![json!({"op": "sync_all"}); 5000]), "5000 steps"),
        (program(&[json!({"op": "sync_event", "event": 0})]), "missing or unsuitable"),
        (changed("/buffers/0/bytes", json!(u64::MAX)), "4 GiB of buffers"),
        (changed("/buffers/0/bytes", json!(4000)), "line 4 names"),
        (changed("/steps/0/from", json!(9)), "line 4 names"),
        (changed("/steps/0/stream", json!(2)), "line 4 names"),
        (changed("/streams/1/name", json!("n".repeat(300))), "256 bytes in a name"),
        (changed("/steps/0/op", json!("fly")), "it is damaged"),
        (changed("/lab", json!(2)), "update inflight"),
    ] {
        run(&bench, &program.to_string()).failed_with(words);
    }
    run(&bench, "pinned h 4MB").failed_with("lab-check.js --json");
    run(&bench, &" ".repeat(3 << 20)).failed_with("limit of 2 MiB");
    run(&Bench::new("devices=0"), &program(&[]).to_string())
        .failed_with("found no GPU");
    for arguments in ["run paging --program x", "run --program x", "report --program x"]
    {
        assert_eq!(bench.run(arguments).code, Some(2), "{arguments}");
    }
    assert!(bench.files().is_empty());
}
