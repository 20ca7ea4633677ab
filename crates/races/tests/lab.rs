//! The lab's checker, which is itself held to a search of every order, must agree with this one.

use inflight_races::{Access, Checker, Mode, Region, Stream};
use serde_json::Value;
use std::collections::BTreeSet;
use std::process::Command;

/// The first step, the second step, and the buffer.
type Races = BTreeSet<[usize; 3]>;

fn number(value: &Value) -> usize {
    value.as_u64().unwrap() as usize
}

fn numbers(value: &Value) -> Vec<usize> {
    value.as_array().unwrap().iter().map(number).collect()
}

fn check(program: &Value) -> Races {
    let (mut checker, mut races) = (Checker::default(), Races::new());
    let is_pageable = |buffer: usize| program["buffers"][buffer]["kind"] == "pageable";
    for (index, step) in program["steps"].as_array().unwrap().iter().enumerate() {
        let field = |name| number(&step[name]);
        let stream = || match field("stream") {
            0 => Stream::Legacy { context: 1 },
            handle => Stream::Created {
                context: 1,
                handle,
                blocking: program["streams"][handle]["blocking"] == true,
            },
        };
        let (mut reads, mut writes, mut work, mut ended) = (vec![], vec![], None, None);
        match step["op"].as_str().unwrap() {
            "copy" => {
                (reads, writes, work) = (
                    vec![field("from")],
                    vec![field("to")],
                    Some(checker.enqueue(stream())),
                );
                reads.retain(|&buffer| !is_pageable(buffer));
                ended =
                    is_pageable(field("to")).then(|| checker.end_of_stream(stream()));
            }
            "kernel" => {
                (reads, writes, work) = (
                    numbers(&step["reads"]),
                    numbers(&step["writes"]),
                    Some(checker.enqueue(stream())),
                )
            }
            "read" => reads.push(field("buffer")),
            "write" | "free" => writes.push(field("buffer")),
            "record" => checker.record(field("event"), stream(), false),
            "wait" => checker.wait(stream(), field("event"), false),
            "sync_stream" => ended = Some(checker.end_of_stream(stream())),
            "sync_event" => ended = Some(checker.end_of_events(&[field("event")])),
            "sync_all" => ended = Some(checker.end_of_context(1)),
            other => assert_eq!(other, "cpu"),
        }
        reads.retain(|buffer| !writes.contains(buffer));
        for (buffers, mode) in [(reads, Mode::Read), (writes, Mode::Write)] {
            for buffer in buffers {
                let region = Region::new(
                    buffer << 32,
                    number(&program["buffers"][buffer]["bytes"]),
                );
                let access = Access { region, mode, origin: index };
                let conflicts = match &work {
                    Some(work) => checker.access(work, access),
                    None => checker.access_on_host(&access),
                };
                races.extend(
                    conflicts.iter().map(|one| [one.first.origin, index, buffer]),
                );
            }
        }
        ended.map(|ended| checker.learn(&ended));
    }
    races
}

#[test]
fn it_finds_exactly_the_races_that_the_lab_finds() {
    const PROGRAMS: usize = 5000;
    let script =
        concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/lab/random-races.js");
    let output = Command::new("node")
        .arg(script)
        .arg(PROGRAMS.to_string())
        .output()
        .expect("this test needs Node.js");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let (mut racy, mut clean) = (0, 0);
    for line in str::from_utf8(&output.stdout).unwrap().lines() {
        let program: Value = serde_json::from_str(line).unwrap();
        let expected: Races = serde_json::from_value(program["races"].clone()).unwrap();
        assert_eq!(check(&program), expected, "{line}");
        *(if expected.is_empty() { &mut clean } else { &mut racy }) += 1;
    }
    assert!(racy + clean == PROGRAMS && racy > 500 && clean > 500, "{racy} {clean}");
}
