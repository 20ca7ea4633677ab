use super::*;

const STALE: [&str; 3] =
    ["assets/recordings/demo.json", "cargo xtask record demo", "pending.txt"];

#[test]
fn a_change_to_what_is_measured_fails() {
    for (file, from, to) in [
        ("examples/demo/main.rs", "1, 2", "1, 3"),
        ("examples/demo/lesson.rs", "// 2", "// 3"),
        ("examples/shared/a.ptx", "%a", "%b"),
    ] {
        let toy = Toy::new();
        toy.edit(file, from, to);
        toy.fails("figures --check", &STALE);
        toy.fails("book", &STALE);
    }
}

#[test]
fn comments_layout_tests_and_words_do_not_count() {
    let toy = Toy::new();
    toy.edit(
        "examples/demo/main.rs",
        "time(1, 2);",
        "/* why */ time(\n1, // one\n2,\n);",
    );
    toy.edit(
        "examples/demo/main.rs",
        "fn measure",
        "\u{feff}//! About.\n/// Docs.\nfn   measure",
    );
    toy.edit("examples/demo/main.rs", "\n", "\r\n");
    toy.edit("examples/shared/a.ptx", ";", "; // it's one");
    toy.edit(
        "examples/demo/main.rs",
        "}",
        "}\n#[cfg(test)]\nmod tests { pub fn time() {} }",
    );
    toy.edit("crates/transfer/src/lib.rs", "5", "6");
    toy.write("examples/demo/claims.toml", "[[claim]]\nid = 'good'\nsays = 'Newly worded'\nfound = 'It took {times/slow}.'");
    let page = toy.page();
    assert!(page.contains("Newly worded") && page.contains("It took 3.00"));
}

#[test]
fn another_version_of_what_was_measured_earns_a_notice_and_is_not_published() {
    for (file, from, to, what) in [
        ("crates/transfer/src/lib.rs", "5", "6", "library"),
        ("Cargo.lock", "1.0.0", "1.0.1", "cudarc"),
    ] {
        let toy = Toy::new();
        toy.says("{{#value demo times/slow}}");
        toy.write("made/demo.json", &toy.recording("demo").to_string());
        toy.passes("record --second --from made");
        assert!(!toy.page().contains("earlier version"));
        toy.edit(file, from, to);
        let page = toy.page();
        assert!(
            page.contains("earlier version")
                && page.contains(what)
                && page.contains("3.00")
        );
        toy.fails(
            "book --publish",
            &["recordings/demo.json", "second/demo.json", what],
        );
    }
}

#[test]
fn pending_passes_with_a_notice_but_is_not_published() {
    let toy = Toy::new();
    assert!(!toy.page().contains("Recording pending"));
    toy.passes("book --publish");
    toy.edit("examples/demo/main.rs", "1, 2", "1, 3");
    toy.write(
        "assets/recordings/pending.txt",
        "\u{feff}# note\r\n\r\n  demo\t# no GPU\r\n",
    );
    toy.passes("figures --check");
    assert!(toy.page().contains("Recording pending"));
    toy.fails("book --publish", &["pending.txt", "demo is pending"]);

    toy.write("made/demo.json", &toy.recording("demo").to_string());
    toy.passes("record --from made");
    assert_eq!(toy.read("assets/recordings/pending.txt"), "# note\n\n");
    toy.passes("book --publish");
}

#[test]
fn a_new_example_needs_a_chapter_and_a_recording_or_a_pending_line() {
    let toy = Toy::new();
    toy.write("examples/fresh/main.rs", "fn measure() { value(\"later\") }");
    toy.fails(
        "book",
        &["examples/fresh/main.rs: no chapter embeds it", "fresh.json: it is missing"],
    );
    toy.write("assets/recordings/pending.txt", "frehs\n");
    toy.fails("book", &["pending.txt", "frehs"]);
    toy.write("assets/recordings/pending.txt", "fresh\n");
    assert!(
        toy.says("{{#run fresh}} {{#value fresh later}}")
            .page()
            .contains("not yet recorded")
    );
}

#[test]
fn a_figure_that_differs_is_missing_or_is_an_orphan_fails() {
    let toy = Toy::new();
    let drawn = toy.read("assets/figures/demo-times.svg");
    toy.edit("assets/figures/demo-times.svg", "3.00", "2.00");
    fs::rename(
        toy.path("assets/figures/demo-waits.svg"),
        toy.path("assets/figures/old.svg"),
    )
    .unwrap();
    let words = [
        "demo-times.svg: it differs",
        "demo-waits.svg: it is missing",
        "old.svg: no recording",
        "cargo xtask figures",
    ];
    toy.fails("figures --check", &words);
    toy.fails("book", &words);
    toy.passes("figures");
    toy.passes("figures --check");
    assert_eq!(toy.read("assets/figures/demo-times.svg"), drawn);
}

#[test]
fn the_readmes_table_follows_its_chapter_and_the_recordings() {
    let toy = Toy::new();
    toy.says("<!-- excerpt -->\n| {{#value demo times/*}} |\n<!-- end -->");
    toy.write(
        "README.md",
        "Before\n<!-- excerpt of src/book/demo.md -->\n| 9 s |\n<!-- end -->\nAfter\n",
    );
    toy.fails("figures --check", &["README.md", "cargo xtask figures"]);
    toy.passes("figures");
    assert!(
        toy.read("README.md")
            .ends_with("demo.md -->\n| 1.00 µs |\n<!-- end -->\nAfter\n")
    );
    toy.passes("figures --check");
}

#[test]
fn a_damaged_newer_or_orphaned_reference_is_named() {
    let toy = Toy::new();
    let whole = toy.read("assets/recordings/demo.json");
    toy.write("assets/recordings/gone.json", &whole);
    toy.write("assets/recordings/demo.json", &whole[..100]);
    toy.fails(
        "book",
        &["demo.json: it is cut short", "gone.json: there is no examples/gone/main.rs"],
    );
    toy.write(
        "assets/recordings/demo.json",
        &whole.replace("\"format\":1", "\"format\":2"),
    );
    toy.fails("figures", &["demo.json: it has format 2"]);
    assert!(toy.path("assets/figures/demo-times.svg").exists());
}
