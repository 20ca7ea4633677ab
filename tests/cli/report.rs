//! `inflight report`, and the advice in it.

use super::*;
use inflight_report::recording::Link;
use inflight_report::render::health::Health;
use inflight_report::render::side::Results;
use std::fs;

/// Stands in for a reader's result: real timings, all of one healthy GPU.
pub fn readers(name: &str) -> Recording {
    let mut recording = Recording::read(&reference(name)).unwrap();
    recording.machine.gpu = Some("Test GPU".into());
    recording
}

impl Bench {
    pub fn save(&self, file: &str, bytes: impl AsRef<[u8]>) {
        let path = self.folder.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    /// With the page's numbered entities read back, for those that are not markup.
    pub fn report(&self) -> String {
        let page = fs::read_to_string(self.results().join("report.html")).unwrap();
        page.replace("&#95;", "_").replace("&#39;", "'")
    }
}

#[test]
fn it_measures_and_leaves_out_what_was_in_the_folder_before() {
    let bench = Bench::new("");
    let old = Recording { date: "2999-01-01T00:00:00Z".into(), ..readers("synergies") };
    bench.save("target/inflight/synergies.json", old.to_json());
    bench.run("report machine pinned_vs_paged --quick --book https://example.invalid/book").succeeded();
    let page = bench.report();
    for words in [
        "<title>In Flight report: Fake CUDA driver",
        "id=\"figure-pinned_vs_paged-upload\"",
        "quick",
        "class=\"scorecard\"",
        "href=\"https://example.invalid/book/symptoms.html\"",
    ] {
        assert!(page.contains(words), "{words}");
    }
    assert!(!page.contains("figure-synergies"));
    assert!(
        ["<script", "<link", "src=", "url("]
            .iter()
            .all(|outside| !page.contains(outside))
    );
}

#[test]
fn a_failure_is_in_the_report_and_does_not_lose_the_rest() {
    let bench = Bench::new("pinned_memory=1000");
    bench.run("report pinned_vs_paged paging --quick").failed_with("1 of 2 failed");
    let page = bench.report();
    assert!(page.contains("pinned memory ran out"));
    assert!(
        page.contains("<code>pinned_vs_paged</code> failed: ")
            && page.contains("figure-paging-touch")
    );
}

#[test]
fn an_experiment_that_dies_without_a_word_is_named_with_its_signal() {
    Bench::new("abort=1")
        .run("report machine")
        .failed_with("machine: it stopped with signal: 6");
}

#[test]
fn the_reference_is_never_shown_as_this_machines() {
    let bench = Bench::new("devices=0");
    bench.run("report pinned_vs_paged paging --quick").succeeded();
    let page = bench.report();
    assert!(
        page.contains("No GPU could be used") && page.contains("figure-paging-touch")
    );
    assert!(!page.contains("figure-pinned_vs_paged"));
    bench.run("report pinned_vs_paged").failed_with("nothing was measured");

    bench.save("copies/printed.json", bench.run("run synergies --json").stdout);
    for name in ["machine", "early_read", "copy_sizes"] {
        bench.save(&format!("copies/{name}.json"), fs::read(reference(name)).unwrap());
    }
    let outcome = bench.run("report --from copies");
    outcome.failed_with("copies holds no usable result");
    assert_eq!(outcome.stderr.matches("a copy of the book's recording").count(), 4);
    assert_eq!(bench.report(), page);
}

#[test]
fn the_way_results_were_saved_makes_no_difference_and_bad_ones_are_named() {
    let (bench, recording) = (Bench::new("init=999"), readers("copy_sizes"));
    bench.save("saved/copy_sizes.json", recording.to_json());
    bench.run("report --from saved").succeeded();
    let clean = bench.report();
    assert!(clean.contains("Pinned memory is worth having from"));

    let pretty =
        format!("\u{feff}{}", serde_json::to_string_pretty(&recording).unwrap())
            .replace('\n', "\r\n");
    let wide: Vec<u8> = pretty.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [pretty.as_bytes(), &wide] {
        bench.save("saved/copy_sizes.json", bytes);
        bench.run("report --from saved").succeeded();
        assert!(bench.report() == clean);
    }

    bench.save("saved/cut.json", &recording.to_json()[..500]);
    bench.save("saved/<b>package.json", r#"{"name": "left-pad"}"#);
    bench.save("saved/huge.json", vec![b' '; 17 << 20]);
    bench.save(
        "saved/other.json",
        Recording { example: "other".into(), ..recording }.to_json(),
    );
    let (said, page) =
        (bench.run("report --from saved").succeeded().stderr, bench.report());
    for words in [
        "cut.json, because it is cut short",
        "package.json, because it is not a recording",
        "huge.json, because it is larger than",
        "other.json, because no experiment is named other",
    ] {
        assert!(said.contains(words) && page.contains(words), "{words}");
    }
    assert!(page.contains("figure-copy_sizes-upload") && !page.contains("<b>"));
    bench.run("report --from absent").failed_with("cannot read the folder absent");
    assert_eq!(bench.run("report --from saved --book javascript:x").code, Some(2));
}

#[test]
fn two_folders_are_compared_and_their_text_stays_text() {
    let (bench, mut recording) = (Bench::new(""), readers("pinned_vs_paged"));
    bench.save("home/someone/before/result.json", recording.to_json());
    let markup = "</title></svg><script>alert(1)</script>";
    recording.machine.gpu = Some(markup.into());
    recording.series[0].label = markup.into();
    recording.series[0].samples_ns = vec![7_770_000];
    recording.claims[0].evidence = markup.into();
    bench.save("after/result.json", recording.to_json());
    bench.run("report --from home/someone/before --against after").succeeded();
    let page = bench.report();
    assert!(
        page.contains("<th>Reference</th><th>A (before)</th><th>B (after)</th>")
            && page.contains("7.77 ms")
    );
    assert!(!page.contains("<script") && !page.contains("someone"));
}

#[test]
fn each_handicap_gets_its_warning_and_a_healthy_machine_gets_none() {
    let warned = |change: fn(&mut Recording)| {
        let mut recording = readers("machine");
        change(&mut recording);
        let results = Results {
            name: String::new(),
            recordings: [("machine".into(), recording)].into(),
            ..Results::default()
        };
        Health::of(&results)
            .warnings
            .into_iter()
            .map(|warning| warning.text)
            .collect::<Vec<_>>()
            .join("\n")
    };
    const IDLE: Link =
        Link { generation: 1, width: 16, max_generation: 4, max_width: 16 };
    assert_eq!(warned(|_| {}), "");
    assert_eq!(warned(|r| r.machine.link = Some(IDLE)), "", "an idle link slows down");
    assert!(
        warned(|r| r.machine.link = Some(Link { width: 8, ..IDLE }))
            .contains("narrow: 8 lanes")
    );
    assert!(warned(|r| r.machine.gpu_numa_node = Some(1)).contains("--membind=1"));
    assert!(warned(|r| r.machine.numa_nodes = Some(2)).contains("2 NUMA nodes"));
    assert_eq!(
        warned(|r| (r.machine.numa_nodes, r.machine.gpu_numa_node) =
            (Some(2), r.machine.memory_numa_node)),
        ""
    );
    assert!(warned(|r| r.machine.wsl = true).contains("WSL2"));
    assert!(
        warned(|r| r.machine.integrated = Some(true))
            .contains("shares the host's memory")
    );
    assert!(warned(|r| r.machine.copy_engines = Some(1)).contains("take turns"));
}

#[test]
fn a_verdict_stands_under_the_statement_that_was_tested() {
    let (bench, mut recording) = (Bench::new(""), readers("pinned_vs_paged"));
    let claim = &mut recording.claims[0];
    let today = std::mem::replace(&mut claim.statement, "An earlier wording".into());
    claim.verdict = inflight_report::recording::Verdict::Fails;
    recording.fingerprint = "0".repeat(32);
    bench.save("old/result.json", recording.to_json());
    bench.run("report --from old").succeeded();
    let page = bench.report();
    let is_failed = |statement: &str| {
        let places = page.split(statement).skip(1);
        Vec::from_iter(places.map(|rest| {
            rest.split("<tr")
                .next()
                .unwrap()
                .split("<li")
                .next()
                .unwrap()
                .contains("verdict fails")
        }))
    };
    // Once in the scorecard, and once under the figures.
    assert_eq!(
        (is_failed(&today), is_failed("An earlier wording")),
        (vec![false; 2], vec![true; 2])
    );
    assert!(!page.contains("class=\"opposed\""));
}
