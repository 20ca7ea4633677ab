//! `inflight waits`.

use super::*;

impl Bench {
    fn waits(&self, options: &str, name: &str) -> Outcome {
        self.waits_of("waits.py", options, name)
    }

    /// With driver.py as a library, so that each line is the loop's own.
    fn waits_of(&self, file: &str, options: &str, name: &str) -> Outcome {
        let packages = self.folder.path().join("site-packages");
        std::fs::create_dir_all(&packages).unwrap();
        std::fs::copy(program("driver.py"), packages.join("driver.py")).unwrap();
        std::fs::copy(program(file), self.folder.path().join(file)).unwrap();
        let mut command =
            self.command(&format!("waits {options} -- python3 -B {file} {name}"));
        command.env("PYTHONPATH", packages).output().unwrap().into()
    }

    fn verdicts(&self, name: &str) -> Value {
        let outcome = self.waits("--json", name);
        outcome.ended(0, "the command runs twice");
        serde_json::from_str(&outcome.stdout).unwrap()
    }
}

#[test]
fn each_wait_in_the_steady_steps_gets_the_verdict_that_is_marked() {
    let source = std::fs::read_to_string(program("waits.py")).unwrap();
    for function in source.split("\ndef ").skip(1) {
        let name = function.split('(').next().unwrap();
        let report = Bench::new("").verdicts(name);
        let waits = report["waits"].as_array().unwrap();
        assert_eq!(waits.len(), function.matches("  # ").count(), "{name}: {report}");
        for wait in waits {
            assert!(
                wait["source"]
                    .as_str()
                    .unwrap()
                    .ends_with(wait["verdict"].as_str().unwrap()),
                "{name}: {wait}"
            );
            assert_eq!(wait["is_accidental"], name.starts_with("logging"));
            assert_eq!(
                wait["guards"][0]["first"].is_object(),
                wait["verdict"] == "guards"
            );
        }
    }
}

#[test]
fn of_two_waits_that_stand_in_for_each_other_only_one_can_go() {
    let report = Bench::new("").verdicts("either_will_do");
    assert_ne!(
        report["waits"][0]["goes_together"],
        report["waits"][1]["goes_together"]
    );
}

#[test]
fn a_value_that_stands_in_for_a_needless_wait_says_that_one_must_stay() {
    let warnings = |name| {
        let report = Bench::new("").verdicts(name);
        let waits = report["waits"].as_array().unwrap().iter();
        waits
            .filter(|wait| {
                wait["why"].as_str().is_some_and(|why| why.starts_with("Keep either"))
            })
            .count()
    };
    assert_eq!(["value_or_wait", "value_and_needless_copies"].map(warnings), [1, 0]);
}

#[test]
fn copies_that_need_not_be_made_are_listed() {
    let report = Bench::new("").verdicts("value_and_needless_copies");
    let mut kinds = Vec::from_iter(
        report["copies"]
            .as_array()
            .unwrap()
            .iter()
            .map(|copy| copy["kind"].as_str().unwrap()),
    );
    kinds.sort_unstable();
    assert_eq!(kinds, ["never_read", "same_bytes"]);
    assert_eq!(
        Bench::new("").verdicts("two_waits_look_alike")["copies"],
        serde_json::json!([])
    );
}

#[test]
fn deny_fails_on_a_wait_that_is_not_allowed() {
    let bench = Bench::new("");
    let outcome = bench.waits("--deny --out out", "logging_guards_the_staging_buffer");
    outcome.ended(3, "does not allow 1 of these");
    assert!(
        outcome.stdout.contains("right by accident")
            && bench.folder.path().join("out/waits.html").exists()
    );
    bench.save("allowed", "in logging_guards");
    bench
        .waits("--deny --suppressions allowed", "logging_guards_the_staging_buffer")
        .ended(0, "");
}

#[test]
fn it_fails_where_the_check_does() {
    let bench = Bench::new("");
    bench.run("waits true").ended(1, "never started CUDA");
    bench
        .run(&format!("waits python3 -B {} race", program("habits.py")))
        .ended(3, "until the command passes");
}

#[test]
fn a_wait_that_only_the_timed_run_makes_is_undecided_and_denied() {
    let outcome = Bench::new("").waits("--deny", "only_when_timed");
    outcome.ended(3, "does not allow 1 of these");
    assert!(
        outcome.stdout.contains("It waited in the timed run"),
        "{}",
        outcome.stdout
    );
}

#[test]
fn jax_waits_by_sleeping_and_is_judged_from_its_samples() {
    let bench = Bench::new("");
    bench.save(
        "site-packages/jax/_src/api.py",
        "from time import sleep\ndef block_until_ready(): sleep(0.02)\ndef device_get(): sleep(0.02)\n",
    );
    let outcome = bench.waits_of("like_jax.py", "--json", "");
    let report: Value = serde_json::from_str(&outcome.succeeded().stdout).unwrap();
    let waits = report["waits"].as_array().unwrap();
    let mut found =
        Vec::from_iter(waits.iter().map(|wait| {
            ["source", "verdict"].map(|field| wait[field].as_str().unwrap())
        }));
    found.sort();
    assert_eq!(found, [["block_until_ready()", "needless"], ["device_get()", "value"]]);
}
