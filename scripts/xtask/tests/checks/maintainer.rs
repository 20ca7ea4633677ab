//! Regenerating the book on another machine, or with no GPU at all.

use super::*;

fn add_example(toy: &Toy, name: &str, code: &str) {
    toy.write(&format!("examples/{name}/main.rs"), code);
    toy.write(
        "src/book/demo.md",
        &format!("{}\n{{{{#run {name}}}}}\n", toy.read("src/book/demo.md")),
    );
}

#[test]
fn a_recording_left_on_the_old_gpu_is_named_and_never_shown_under_the_new_ones_name() {
    let toy = Toy::new();
    toy.says("{{#value demo times/slow}}");
    toy.write("examples/demo/names.txt", "times/slow");
    for name in ["one", "two"] {
        add_example(&toy, name, "fn measure() {}");
        let mut recording = toy.recording(name);
        recording["machine"]["gpu"] = json!("New GPU");
        recording["series"][0]["samples_ns"] = json!([8000]);
        toy.write(&format!("new/{name}.json"), &recording.to_string());
    }
    toy.passes("record --from new");
    toy.fails(
        "book",
        &["demo.json: it was made on Toy <GPU>, and the book's GPU is now New GPU"],
    );
    toy.passes("pending");
    assert!(!toy.page().contains("3.00 µs"));
}

#[test]
fn prose_states_what_it_assumes_of_the_machine() {
    let toy = Toy::new();
    let page = toy.says("A{{#assume value demo machine.gpu is \"Toy <GPU>\"}}{{#assume ratio demo times/slow times/fast above 2}}Z {{#value demo times/>}}").page();
    assert!(page.contains("AZ") && page.contains(">1.00 µs<"));
    toy.says("{{#assume value demo times/slow is 1}}").fails(
        "book",
        &["demo.md:7", "assumes that times/slow is \"1\", but it is \"3.00 µs\""],
    );
    toy.says("{{#assume ratio demo times/slow times/fast below 2}}")
        .fails("book", &["but it is 3.000"]);

    let mut recording = toy.recording("demo");
    recording["values"] = json!([{"name": "pays_never", "label": "Fresh: never", "value": 0, "unit": "count"}]);
    toy.write("made/demo.json", &recording.to_string());
    toy.passes("record --from made");
    toy.says("{{#value demo pays}}")
        .fails("book", &["the recording says \"Fresh: never\". Rewrite the prose"]);
}

#[test]
fn an_experiment_on_the_host_is_added_and_recorded_with_no_gpu() {
    let toy = Toy::new();
    toy.says("{{#value host times/slow}}");
    add_example(
        &toy,
        "host",
        "experiment!(host, OnHost(measure)); fn measure() { arm(\"times\", \"slow\") }",
    );
    toy.passes("pending");
    let page = toy.page();
    assert!(
        page.contains("has not been recorded yet") && !page.contains("has changed")
    );
    toy.edit("src/book/demo.md", "times/slow", "times/solw");
    toy.fails("book", &["\"solw\" is nowhere in examples/host"]);
    toy.edit("src/book/demo.md", "times/solw", "times/slow");

    let mut recording = toy.recording("host");
    recording["machine"] = json!({"cpu": "Toy CPU"});
    toy.write("mine/host.json", &recording.to_string());
    toy.passes("record --from mine");
    toy.passes("book --publish");
}

#[test]
fn one_command_marks_what_is_stale() {
    let toy = Toy::new();
    toy.write("assets/recordings/pending.txt", "# note");
    toy.edit("examples/demo/main.rs", "1, 2", "1, 3");
    toy.fails("book", &["its own code", "cargo xtask pending"]);
    for _ in 0..2 {
        toy.passes("pending");
        assert_eq!(toy.read("assets/recordings/pending.txt"), "# note\ndemo\n");
    }
    toy.passes("book");
}

#[test]
fn a_copy_of_the_reference_is_no_new_recording_whatever_its_fingerprint() {
    let toy = Toy::new();
    toy.fails("record --from assets/recordings", &["a copy of the book's recording"]);
    let mut copy: Value = serde_json::from_str(&toy.read("made/demo.json")).unwrap();
    toy.edit("examples/demo/main.rs", "1, 2", "1, 3");
    copy["fingerprint"] = toy.recording("demo")["fingerprint"].clone();
    toy.write("made/demo.json", &copy.to_string());
    toy.fails("record --from made", &["a copy of the book's recording"]);
}
