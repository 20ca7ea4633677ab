//! `inflight compare`, on the traces of an imaginary loop.

use super::*;
use serde_json::Value;
use test_support::toy_trace::Loop;

fn bench() -> Bench {
    let bench = Bench::new("");
    for (name, faults) in
        [("slow/trace.json", &["pageable_upload"][..]), ("fixed.json", &[])]
    {
        bench.save(name, Loop::with(faults).json());
    }
    bench
}

#[test]
fn it_says_what_has_gone_and_whether_the_promise_was_kept() {
    let bench = bench();
    let outcome =
        bench.run("compare --json --fail-above 5 slow fixed.json").succeeded();
    let found: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(
        (
            &found["verdict"],
            &found["findings"][0]["id"],
            &found["findings"][0]["saves_us"][1]
        ),
        (&"faster".into(), &"pageable_upload".into(), &0.0.into())
    );
    let [promised, gained] =
        ["promised_us", "gained_us"].map(|name| found[name].as_f64().unwrap());
    assert!(
        (11e3..13e3).contains(&gained) && (promised / gained - 1.0).abs() < 0.1,
        "{found}"
    );
    let words = bench.run("compare slow fixed.json").succeeded().stdout;
    assert!(
        words.contains("No longer costs: Uploads come from pageable memory")
            && words.contains("train.py"),
        "{words}"
    );
}

#[test]
fn only_a_step_that_has_grown_past_the_limit_fails() {
    let bench = bench();
    bench
        .run("compare --fail-above 5% fixed.json slow")
        .ended(3, "grown by more than 5%");
    bench.run("compare --fail-above 90 fixed.json slow").succeeded();
    let same = bench.run("compare --fail-above 0 slow slow").succeeded().stdout;
    assert!(same.contains("That is within"), "{same}");
}

#[test]
fn another_program_is_pointed_out() {
    let bench = bench();
    bench.save("other.json", Loop::with(&[]).json().replace("multiply", "divide"));
    let words = bench.run("compare --json slow other.json").succeeded().stdout;
    assert!(words.contains("different programs"), "{words}");
}

#[test]
fn what_is_no_trace_is_refused_by_name() {
    let bench = bench();
    bench.save("machine.json", r#"{"format": 1}"#);
    bench.run("compare machine.json slow").ended(1, "report --against");
    bench.run("compare slow absent").ended(1, "absent");
    bench.run("compare --fail-above=-1 slow slow").ended(2, "not a percentage");
}
