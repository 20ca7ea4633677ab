//! What a reader takes home, and the lines that make a timeline.

use super::*;

#[test]
fn a_lesson_is_offered_as_one_file_with_what_it_depends_on() {
    let toy = Toy::new();
    toy.write(
        "Cargo.toml",
        "[workspace.dependencies]\ncudarc = { version = \"1.2\" }\nlibc = \"3\"\nhalf = \"4\"\n",
    );
    toy.write("examples/shared/kernels.rs", "pub fn stall() { cudarc::go() }\n");
    let imports = "#[path = \"../shared/kernels.rs\"]\npub mod kernels;\n\nuse inflight::transfer::X;\nuse libc::Y;\n";
    toy.write("examples/demo/lesson.rs", &format!("{imports}{LESSON}"));
    toy.write("assets/recordings/pending.txt", "demo\n");
    let page = toy.says("{{#listing demo waits}}\n\n{{#checkout}}").page();
    let file = toy.read("target/book/lessons/demo.rs");
    for line in ["cudarc = { version = \"1.2\"", "libc = \"3\"", "inflight = { path = "]
    {
        assert!(file.contains(line) && page.contains(line), "{line}");
    }
    assert!(file.contains("pub mod kernels {\n    pub fn stall()"));
    assert!(["ANCHOR", "#[path", "half"].iter().all(|word| !file.contains(word)));
    assert!(
        page.contains("href=\"source/examples/demo/lesson.rs.txt\"")
            && !page.contains("git clone")
    );
    assert_eq!(
        toy.read("target/book/source/examples/demo/lesson.rs.txt"),
        toy.read("examples/demo/lesson.rs")
    );

    let address = "https://example.invalid/owner/book";
    let mut publish = xtask(toy.0.path(), "book");
    assert!(
        publish
            .env("MDBOOK_OUTPUT__HTML__GIT_REPOSITORY_URL", address)
            .output()
            .unwrap()
            .status
            .success()
    );
    let page = toy.read("target/book/demo.html");
    for words in [
        "git clone @ inflight",
        "inflight = { git = \"@\"",
        "@/blob/HEAD/examples/demo/lesson.rs#L7-L10",
    ] {
        assert!(page.contains(&words.replace('@', address)), "{words}");
    }
    assert!(!toy.path("target/book/source/examples/demo/lesson.rs.txt").exists());
}

#[test]
fn the_harness_stays_out_of_lessons_and_listings() {
    let toy = Toy::new();
    toy.says("{{#listing examples/demo/main.rs}}").fails("book", &["is an experiment"]);
    toy.says("").edit(
        "examples/demo/lesson.rs",
        "// ANCHOR: waits",
        "use inflight_harness::gpu::Gpu;",
    );
    toy.fails("book", &["lesson.rs uses the harness"]);
    toy.write("src/book/demo.md", "{{#run demo}}");
    toy.fails("book", &["examples/demo/lesson.rs: no chapter embeds it"]);
}

#[test]
fn an_exercise_needs_its_answer() {
    let toy = Toy::new();
    toy.says("## Try this\n\nWhat then?")
        .fails("book", &["demo.md: \"Try this\" has no answer"]);
    toy.says("## Try this\n\nWhat then?\n\n<details class=\"answer\">So.</details>")
        .passes("book");
}

#[test]
fn a_python_lesson_shows_its_recorded_output_and_goes_stale_with_its_code() {
    let toy = Toy::new();
    toy.suite("lessons");
    toy.write(
        "examples/demo/lesson.py",
        "\"\"\"About.\"\"\"\n\nraise SystemExit(\"no\")\nprint(1)\n",
    );
    let mut recording = toy.recording("lessons");
    recording["outputs"] = json!({"demo": "<one>\n"});
    toy.write("made/lessons.json", &recording.to_string());
    toy.passes("record lessons --from made");
    toy.fails("book", &["examples/demo/lesson.py: no chapter embeds it"]);
    let page = toy.says("{{#pytorch demo}}").page();
    assert!(page.contains("print(1)") && page.contains("&lt;one&gt;"));

    toy.edit("examples/demo/lesson.py", "About.", "Two\nlines.\n");
    toy.edit("examples/demo/lesson.py", "\"no\")", "\"no\")  # Why.");
    toy.passes("book");
    toy.edit("examples/demo/lesson.py", "print(1)", "print(2)");
    toy.fails("book", &["lessons.json", "its own code"]);
}

#[test]
fn the_remedies_go_stale_with_their_own_code_alone() {
    let toy = Toy::new();
    toy.suite("pytorch");
    toy.suite("remedies");
    toy.write("assets/recordings/pending.txt", "pytorch\n");
    toy.write("made/remedies.json", &toy.recording("remedies").to_string());
    toy.passes("record remedies --from made");
    toy.says("{{#verdicts remedies}}").passes("book");

    toy.edit("scripts/measure/pytorch/cases.py", "run", "stroll");
    toy.passes("book");
    toy.write("scripts/measure/remedies/slow.py", "cure()\n");
    toy.fails("book", &["remedies.json", "its own code"]);
}
