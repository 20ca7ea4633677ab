//! The lab's checker, which is itself held to a search of every order, must agree with this one.

use inflight_races::{Access, Checker, Mode, Region, Stream, Waits};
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

const WAITS: [&str; 3] = ["sync_stream", "sync_event", "sync_all"];

/// Each race. If the checker `is_told` of no wait, each pair that only waits order, with those waits.
fn pairs(program: &Value, is_told: bool) -> Vec<([usize; 3], Vec<usize>)> {
    let (mut checker, mut waits, mut races) =
        (Checker::default(), Waits::default(), Vec::new());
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
                races.extend(conflicts.iter().map(|one| {
                    ([one.first.origin, index, buffer], waits.after(one.first_moment))
                }));
            }
        }
        match ended {
            Some(ended) if is_told => _ = checker.learn(&ended),
            Some(ended) => waits.add(index, &ended),
            None => {}
        }
    }
    races
}

fn check(program: &Value) -> Races {
    pairs(program, true).into_iter().map(|(race, _)| race).collect()
}

const PROGRAMS: usize = 5000;

fn random_programs() -> Vec<Value> {
    let script =
        concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/lab/random-races.js");
    let output = Command::new("node")
        .arg(script)
        .arg(PROGRAMS.to_string())
        .output()
        .expect("this test needs Node.js");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    str::from_utf8(&output.stdout)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn a_set_of_waits_can_go_exactly_when_it_is_not_all_that_orders_some_pair() {
    let (mut random, mut counts) = (fastrand::Rng::with_seed(1), [0; 2]);
    for mut program in
        random_programs().into_iter().filter(|program| check(program).is_empty())
    {
        let found = pairs(&program, false);
        let steps = program["steps"].as_array_mut().unwrap();
        let gone = Vec::from_iter((0..steps.len()).filter(|&at| {
            WAITS.iter().any(|op| steps[at]["op"] == *op) && random.bool()
        }));
        gone.iter().for_each(|&at| steps[at] = serde_json::json!({"op": "cpu"}));
        let would_race =
            found.iter().any(|(_, waits)| waits.iter().all(|wait| gone.contains(wait)));
        assert_eq!(would_race, !check(&program).is_empty(), "{gone:?} {program}");
        counts[usize::from(would_race)] += usize::from(!gone.is_empty());
    }
    assert!(counts.iter().all(|&count| count > 50), "{counts:?}");
}

#[test]
fn it_finds_exactly_the_races_that_the_lab_finds() {
    let (mut racy, mut clean) = (0, 0);
    for program in random_programs() {
        let expected: Races = serde_json::from_value(program["races"].clone()).unwrap();
        assert_eq!(check(&program), expected, "{program}");
        *(if expected.is_empty() { &mut clean } else { &mut racy }) += 1;
    }
    assert!(racy + clean == PROGRAMS && racy > 500 && clean > 500, "{racy} {clean}");
}
