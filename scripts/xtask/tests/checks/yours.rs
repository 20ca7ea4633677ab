//! The reader's results, and the second run, beside the reference.

use super::serve::Served;
use super::*;

const PROSE: &str =
    "{{#figure demo times \"\"}}\n\nIt is so {{#claim demo good}}.\n\n{{#scorecard}}";

fn another_run(toy: &Toy) -> Value {
    let mut run = toy.recording("demo");
    run["machine"]["gpu"] = json!("<i>Mine</i>");
    run["series"][0]["samples_ns"] = json!([7770]);
    run["claims"][0]["verdict"] = json!("fails");
    run
}

#[test]
fn results_appear_when_served_and_never_in_a_built_book() {
    let toy = Toy::new();
    toy.says(PROSE);
    let (plain, served) = (toy.page(), Served::start(&toy));
    let build = |served: &Served| {
        served.get("/__inflight/status").split_once("\"build\"").unwrap().1[..14]
            .to_owned()
    };
    let first_build = build(&served);
    toy.write("target/inflight/demo.json", &another_run(&toy).to_string());
    served.eventually("/", "7.77 µs");
    let page = served.get("/");
    for words in [
        "3.00 µs",
        "&#60;i&#62;Mine",
        "yours: fails",
        "class=\"opposed\"",
        "1 hold, 1 fail",
    ] {
        assert!(page.contains(words), "{words}");
    }
    assert!(!page.contains("<i>Mine") && !page.contains("Your machine ("));
    assert_eq!(build(&served), first_build, "the page should update in place");
    assert_eq!(toy.page(), plain);
    assert!(!plain.contains("__inflight") && !plain.contains("Your machine"));

    let mut odd = another_run(&toy);
    (odd["quick"], odd["fingerprint"]) = (json!(true), json!("other"));
    odd["workload"] = json!({"shrunk": ["cut to fit"]});
    toy.write("target/inflight/demo.json", &odd.to_string());
    served.eventually("/", "Your machine (quick, shrunk, other release)");
    assert!(served.get("/").contains("yours (quick, shrunk, other release): fails"));

    odd["conditions"] = json!([{"id": "a", "state": "spoils", "found": "It <rained>", "remedy": "Wait"}]);
    toy.write("target/inflight/demo.json", &odd.to_string());
    served.eventually("/", "Do not trust your run of demo. It &#60;rained&#62;. Wait.");
}

#[test]
fn another_user_of_the_machine_gets_the_book_but_no_result_and_no_secret() {
    let toy = Toy::new();
    toy.says(PROSE).write("target/inflight/demo.json", &another_run(&toy).to_string());
    let served = Served::start(&toy);
    let first = served.get("/");
    let cookie = first.split_once("set-cookie: ").unwrap().1.split(';').next().unwrap();
    let (name, secret) = cookie.split_once('=').unwrap();
    for path in ["/", "/demo.html", "/print.html"] {
        let own = served.get_with(path, &format!("Cookie: a=b; {cookie}\r\n"));
        assert!(own.contains("7.77 µs") && !own.contains(&served.token), "{path}");
        for (query, headers) in [
            ("", String::new()),
            ("?token=", format!("Cookie: {name}=\r\n")),
            ("?token=0", String::new()),
        ] {
            let page = served.get_with(&format!("{path}{query}"), &headers);
            assert!(page.contains("3.00 µs"), "{path}");
            assert!(
                page.contains("open the address that the server printed")
                    && !page.contains("no results yet"),
                "{path}"
            );
            assert!(
                ["7.77", "Mine", &served.token, secret]
                    .iter()
                    .all(|private| !page.contains(private)),
                "{path}"
            );
        }
    }
    for headers in
        [format!("Cookie: {cookie}\r\n"), format!("X-Inflight-Token: {secret}\r\n")]
    {
        assert!(
            served.get_with("/__inflight/run", &headers).starts_with("HTTP/1.0 403")
        );
    }
}

#[test]
fn a_bad_file_is_named_and_the_rest_still_shows() {
    let toy = Toy::new();
    toy.says(PROSE);
    toy.write("target/inflight/demo (1).json", &another_run(&toy).to_string());
    toy.write("target/inflight/demo.json", "{\"format\": 1, ");
    toy.write("target/inflight/ours.json", &toy.read("assets/recordings/demo.json"));
    let page = Served::start(&toy).get("/");
    for words in [
        "demo.json was skipped, because it is cut short",
        "ours.json was skipped, because it is a copy",
        "7.77 µs",
    ] {
        assert!(page.contains(words), "{words}");
    }
}

#[test]
fn an_edited_listing_keeps_its_timeline() {
    let toy = Toy::new();
    toy.says("{{#listing demo waits}}\n\n{{#figure demo waits \"\"}}");
    toy.edit("examples/demo/lesson.rs", "copied.", "renamed.");
    let served = Served::start(&toy);
    let page = served.get("/");
    assert!(
        page.contains("id=\"figure-demo-waits\"") && page.contains("<timeline-steps")
    );

    toy.says("No listing.\n\n{{#figure demo waits \"\"}}");
    served.eventually("/", "No listing.");
    let page = served.get("/");
    assert!(
        page.contains("id=\"figure-demo-waits\"") && !page.contains("<timeline-steps")
    );
}

#[test]
fn the_book_lists_each_verdict_that_a_second_run_changed() {
    let toy = Toy::new();
    toy.fails("record --second --from made", &["the reference itself"]);
    let mut reworded: Value =
        serde_json::from_str(&toy.read("made/demo.json")).unwrap();
    reworded["claims"][0]["statement"] = json!("The same samples");
    toy.write("made/demo.json", &reworded.to_string());
    toy.fails("record --second --from made", &["the reference itself"]);
    toy.write("made/demo.json", &another_run(&toy).to_string());
    toy.passes("record --second --from made");
    toy.says("{{#second_run ratio demo times/slow times/fast between 2.9 3.1}}");
    toy.fails("book", &["the prose assumes that times/slow / times/fast"]);
    let page = toy
        .says(
            "{{#second_run}}\n\n{{#second_run demo times \"\"}}\n\n\
               {{#second_run ratio demo times/slow demo:times/fast between 7.7 7.8}}",
        )
        .page();
    assert!(page.contains("Changed: 1 of 3 claims") && page.contains("7.77 µs"));
    assert!(
        page.contains("id=\"twice-demo-times\"") && !page.contains("no second run")
    );

    assert!(!page.contains("did not test"));

    let mut partial = another_run(&toy);
    partial["claims"].as_array_mut().unwrap().pop();
    toy.write("made/demo.json", &partial.to_string());
    toy.passes("record --second --from made");
    let page = toy.page();
    assert!(page.contains("did not test: 1, in demo") && page.contains("of 2 claims"));

    toy.edit("examples/demo/main.rs", "1, 2", "1, 3");
    toy.write("made/demo.json", &toy.recording("demo").to_string());
    toy.passes("record --from made");
    let page = toy.page();
    assert_eq!(page.matches("no second run of the current code of: demo").count(), 2);
    assert!(!page.contains("7.77") && page.contains("[not yet recorded]"));

    toy.write("assets/recordings/second/demo.json", "{");
    toy.fails("book", &["second/demo.json: it is cut short"]);
}

#[test]
fn an_edits_result_shows_while_the_edit_lasts_and_the_full_one_returns() {
    let toy = Toy::new();
    let full = another_run(&toy).to_string();
    toy.says(PROSE).write("target/inflight/earlier/demo-1.json", &full);
    toy.edit("examples/demo/main.rs", "1, 2", "1, 3");
    let mut edited = another_run(&toy);
    edited["series"][0]["samples_ns"] = json!([5550]);
    (edited["edited"], edited["quick"]) = (json!(true), json!(true));
    toy.write("target/inflight/demo.json", &edited.to_string());
    let served = Served::start(&toy);
    let page = served.get("/");
    assert!(
        page.contains("5.55 µs")
            && page.contains("You have edited demo")
            && !page.contains("Recording pending")
    );
    toy.edit("examples/demo/main.rs", "1, 3", "1, 2");
    served.eventually("/", "7.77 µs");

    fs::remove_dir_all(toy.path("target/inflight/earlier")).unwrap();
    let page = Served::start(&toy).get("/");
    assert!(
        !page.contains("5.55 µs") && page.contains("an edit that is not in the code")
    );
}

#[test]
fn the_server_says_which_folder_it_read_and_what_it_found() {
    let toy = Toy::new();
    toy.write("mine/demo.json", &another_run(&toy).to_string());
    toy.write("mine/cut.json", "{");
    assert!(
        Served::with_flags(&toy, "--results mine")
            .found
            .ends_with("mine: 1 from <i>Mine</i>. Files skipped: 1.")
    );
    assert!(
        Served::with_flags(&toy, "--results mien")
            .found
            .ends_with("mien, which does not exist yet: none.")
    );
}

#[test]
fn a_lead_is_the_smallest_of_three_hosts_and_is_not_given_on_fewer() {
    let toy = Toy::new();
    toy.says("{{#lead demo times/slow times/fast above 1}}");
    for (run, slow) in [("second", 1200), ("third", 7770)] {
        assert!(toy.page().contains("[not yet recorded]"));
        let mut recording = toy.recording("demo");
        recording["series"][0]["samples_ns"] = json!([slow]);
        toy.write("made/demo.json", &recording.to_string());
        toy.passes(&format!("record --{run} --from made"));
    }
    assert!(toy.page().contains("1.20×</span> (up to <span class=\"measured\">7.77×"));
    toy.says("{{#lead demo times/slow times/fast above 2}}")
        .fails("book", &["but it is 1.200"]);
}

#[test]
fn results_that_were_copied_in_are_not_called_yours() {
    let toy = Toy::new();
    toy.says(PROSE)
        .write("target/inflight/box-7/demo.json", &another_run(&toy).to_string());
    let page = Served::start(&toy).get("/");
    assert!(page.contains("Machine in box-7") && !page.contains("yours: fails"));
}
