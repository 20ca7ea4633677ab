//! On the fake driver, each program's race is found at its line, and its fixed twin has none.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use inflight_check::{Options, Session};
use serde_json::Value;
use std::process::Command;

fn races(words: &[&str]) -> Vec<Value> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_race-programs"));
    let driver = test_support::fake_driver::folder(env!("CARGO_TARGET_TMPDIR"));
    command.args(words).env("LD_LIBRARY_PATH", driver);
    let options = Options::default();
    let session = Session::new(&options).unwrap();
    let report =
        serde_json::to_value(session.run(&mut command, |_| {}).unwrap()).unwrap();
    assert!(report["status"] == 0 && report["failures"][0].is_null(), "{report}");
    report["races"].as_array().unwrap().clone()
}

#[test]
fn each_race_is_found_at_its_line_and_none_in_its_twin() {
    let (mut name, mut count) = ("", 0);
    for (number, line) in (1..).zip(include_str!("../src/main.rs").lines()) {
        name = line
            .strip_prefix("fn ")
            .and_then(|rest| rest.split('(').next())
            .unwrap_or(name);
        if line.ends_with("// race") {
            let [race] = &races(&[name])[..] else { panic!("{name} has not one race") };
            let stack = race["second"]["stack"].as_array().unwrap().iter();
            let mut own = stack.filter(|place| place["is_library"] == false);
            let first = own
                .find(|place| !place["function"].as_str().unwrap().ends_with("cube"));
            assert_eq!(first.unwrap()["line"], number, "{race:#}");
            assert_eq!(races(&[name, "fixed"]), [] as [Value; 0], "{name}");
            count += 1;
        }
    }
    assert_eq!(count, 6);
}
