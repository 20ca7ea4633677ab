//! The book's own traces, played by those of an imaginary loop.

use test_support::toy_trace;

use super::serve::Served;
use super::*;
use sha2::{Digest, Sha256};
use toy_trace::Loop;

const FILE: &str = "traces/puzzle-1.json.gz";

/// `slowdown` makes the steps of healthy loops measure longer than their traces say.
fn offer(toy: &Toy, slowdown: f64) {
    toy.suite("traces");
    toy.write(
        "scripts/measure/traces/claims.toml",
        include_str!("../../../measure/traces/claims.toml"),
    );
    let mut recording = toy.recording("traces");
    for key in ["series", "timelines", "claims", "figures"] {
        recording[key] = json!([]);
    }
    let (upload, loader) = ("pageable_upload", "slow_loader");
    for (name, faults) in [
        ("overlap/pageable_main", &[upload][..]),
        ("puzzle/1", &[loader]),
        ("story/slow_loader+pageable_upload", &[loader, upload]),
        ("story/pageable_upload", &[upload]),
        ("planted/toy/healthy", &[]),
        ("planted/toy/slow_loader", &[loader]),
        ("planted/toy/pageable_upload", &[upload]),
    ] {
        let (trace, step_us) =
            (Loop::with(faults).json(), Loop::with(faults).write(&mut std::io::sink()));
        let step_ns = step_us * 1e3 * if faults.is_empty() { slowdown } else { 1.0 };
        toy.write(&format!("made/traces/{}.json.gz", name.replace('/', "-")), &trace);
        recording["series"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": name, "samples_ns": [step_ns as u64]}));
        recording["outputs"][name] = Sha256::digest(&trace)
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect::<String>()
            .into();
    }
    toy.write("made/traces.json", &recording.to_string());
}

#[test]
fn traces_are_diagnosed_and_judged_by_what_was_measured() {
    let toy = Toy::new();
    offer(&toy, 1.0);
    toy.passes("record traces --from made");
    let page = toy
        .says("{{#verdicts traces}} {{#claim traces close_prediction}} {{#ratio traces fixes/slow_loader/predicted fixes/slow_loader/measured between 0.97 1.03}}\n\n\
               {{#figure traces cases A}}\n\n{{#figure traces puzzle_1 B}}\n\n{{#figure traces accuracy C}}\n\n{{#trace puzzle/1}}\n\n{{#trace puzzle/1 diagnosis}}\n\n\
               {{#assume value traces true_cause/pageable_upload is 1}}")
        .page();
    assert!(
        page.contains("3 of 3")
            && page.matches("href=\"demo.html#figure-traces-accuracy\"").count() == 2
            && page.contains("A step after its fix, for toy.")
            && page.contains("a prediction is within 15%")
            && page.contains("waits for the DataLoader")
            && !page.contains("culprit")
    );
    assert_eq!(
        toy.read(&format!("target/book/{FILE}")),
        toy.read(&format!("made/{FILE}"))
    );

    // Now fixing the upload is measured to save nothing, so the diagnosis was wrong to name it.
    offer(&toy, 2.0);
    toy.passes("record traces --from made");
    toy.fails("book", &["close_prediction", "0 of 2"]);
    toy.says("{{#verdicts traces}} {{#claim traces right_cause fails}} {{#claim traces healthy_cleared}}\n\n\
              {{#assume value traces true_cause/pageable_upload is 0}}").passes("book");
}

#[test]
fn a_trace_is_tied_to_its_recording_and_that_to_its_script() {
    let toy = Toy::new();
    offer(&toy, 1.0);
    toy.edit(&format!("made/{FILE}"), "multiply", "divide");
    toy.fails(
        "record traces --from made",
        &["nothing was changed", "is not the trace that was recorded"],
    );
    offer(&toy, 1.0);
    toy.passes("record traces --from made");
    toy.edit("scripts/measure/traces/cases.py", "run", "walk");
    toy.fails("book", &["traces.json", "its own code"]);
    toy.edit(&format!("assets/recordings/{FILE}"), "multiply", "divide");
    toy.fails("book", &["is not the trace that was recorded"]);
}

#[test]
fn with_no_webassembly_the_page_gives_the_command_and_cannot_be_published() {
    let toy = Toy::new();
    toy.write("scripts/wasm/Cargo.toml", "");
    toy.says("{{#play trace-drop}}");
    let run = |task| {
        xtask(toy.0.path(), task).env("INFLIGHT_WASM_RUSTC", "absent").output().unwrap()
    };
    assert!(run("book").status.success());
    assert!(
        toy.read("target/book/demo.html").contains("inflight -- diagnose trace.json")
    );
    let refused = run("book --publish");
    assert!(
        !refused.status.success()
            && String::from_utf8_lossy(&refused.stderr).contains("rustup target add")
    );
}

#[test]
fn a_readers_traces_are_diagnosed_beside_the_reference() {
    let toy = Toy::new();
    offer(&toy, 1.0);
    toy.passes("record traces --from made");
    toy.says("{{#verdicts traces}} {{#claim traces close_prediction}}");
    let served = Served::start(&toy);
    let save =
        || toy.write("target/inflight/traces.json", &toy.read("made/traces.json"));
    save();
    served.eventually("/", "is a copy of the book");

    offer(&toy, 2.0);
    toy.edit("made/traces.json", "\"gpu\":\"", "\"gpu\":\"Another ");
    save();
    served.eventually("/", "cannot be read");

    std::fs::rename(toy.path("made/traces"), toy.path("target/inflight/traces"))
        .unwrap();
    toy.write("target/inflight/traces.json", &(toy.read("made/traces.json") + "\n"));
    served.eventually("/", "yours: fails");
}
