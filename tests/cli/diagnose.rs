//! `inflight diagnose`, on the traces of an imaginary loop whose right answers are known.

use test_support::toy_trace;

use super::*;
use inflight_diagnose::{Diagnosis, diagnose, present};
use inflight_report::recording::HOST_LANE;
use serde_json::{Value, json};
use std::io::{self, BufReader, Read, Write};
use toy_trace::Loop;

const FAULTS: [&str; 7] = [
    "pageable_upload",
    "pageable_download",
    "copy_not_overlapped",
    "many_small_copies",
    "scalar_readbacks",
    "pinning_in_step",
    "slow_loader",
];

fn of(json: &str) -> Diagnosis {
    diagnose(json.as_bytes()).unwrap()
}

fn said(found: &Diagnosis) -> String {
    Vec::from_iter(present::text(found, None).split_whitespace()).join(" ")
}

fn as_json(bytes: &[u8]) -> Value {
    /// To the nanosecond: sums differ in their last digits with the event that comes first.
    fn round(json: &mut Value) {
        match json {
            Value::Array(items) => items.iter_mut().for_each(round),
            Value::Object(fields) => fields.values_mut().for_each(round),
            Value::Number(number) if number.is_f64() => {
                *json = json!((number.as_f64().unwrap() * 1e3).round() / 1e3)
            }
            _ => {}
        }
    }
    let mut json = serde_json::to_value(diagnose(bytes).unwrap()).unwrap();
    round(&mut json);
    json
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer =
        flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

#[track_caller]
fn assert_near(found: f64, expected: f64, about: &[&str]) {
    assert!((found / expected - 1.0).abs() < 0.03, "{about:?}: {found} for {expected}");
}

#[test]
fn each_fault_is_named_and_its_fix_predicted() {
    let healthy = Loop::with(&[]).write(&mut io::sink());
    for fault in FAULTS {
        // Enough steps for the first, whose upload nothing can hide, to count for little.
        let faulty = Loop { steps: 20, ..Loop::with(&[fault]) };
        let found = of(&faulty.json());
        assert_eq!((found.cause, found.steps), (fault, 20));
        assert_near(found.step_us, faulty.write(&mut io::sink()), &[fault]);
        assert_near(found.step_us - found.findings[0].saves_us, healthy, &[fault]);
        assert_near(found.kernel_us, 20.0 * 100.0 * 200.0, &[fault]);
    }
}

#[test]
fn with_two_faults_the_first_fix_and_both_together_are_predicted() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..30 {
        let mut faults = FAULTS;
        random.shuffle(&mut faults);
        let (faults, kernel_us) = (&faults[..2], f64::from(random.u32(100..400)));
        // One remedy cures both of each of these pairs.
        if faults.contains(&FAULTS[0])
            && [2, 3].iter().any(|&other| faults.contains(&FAULTS[other]))
        {
            continue;
        }
        let with = |faults: &[_]| Loop { steps: 20, kernel_us, ..Loop::with(faults) };
        let found = of(&with(faults).json());
        assert!(faults.contains(&found.cause), "{faults:?}: {}", found.cause);
        let left =
            Vec::from_iter(faults.iter().copied().filter(|&one| one != found.cause));
        let after = found.step_us - found.findings[0].saves_us;
        let prefetches = [FAULTS[0], FAULTS[2]].contains(&found.cause);
        assert_near(
            after,
            Loop { prefetches, ..with(&left) }.write(&mut io::sink()),
            faults,
        );
        assert_near(found.fixed_step_us, with(&[]).write(&mut io::sink()), faults);
    }
}

#[test]
fn a_wait_for_kernels_is_no_cost_and_a_slow_host_is_not_called_fine() {
    let healthy = of(&Loop::with(&[]).json());
    assert!(healthy.cause == "none" && said(&healthy).contains("kept busy"));
    let long_wait =
        of(&Loop { kernel_us: 5000.0, ..Loop::with(&["scalar_readbacks"]) }.json());
    assert_eq!(long_wait.cause, "none");
    assert!(long_wait.findings.iter().any(|one| one.id == "scalar_readbacks"));
    let slow_host = of(&Loop { kernel_us: 5.0, ..Loop::with(&[]) }.json());
    assert_eq!(slow_host.cause, "host_work");
    assert!(slow_host.step.unexplained_idle_us < 0.1 * slow_host.step_us);
}

/// With this among its events. Times are from the loop's start.
fn with_event(
    json: &str,
    cat: &str,
    name: &str,
    (start, dur): (f64, f64),
    args: &str,
) -> String {
    let ts = 1.7e15 + start;
    let event = format!(
        r#"{{"ph": "X", "cat": "{cat}", "name": "{name}", "pid": 99, "tid": 100, "ts": {ts}, "dur": {dur}, "args": {{{args}}}}},"#
    );
    json.replacen("[\n", &format!("[\n{event}\n"), 1)
}

#[test]
fn each_cause_on_the_host_or_between_gpus_is_named_and_its_fix_predicted() {
    let with = |faults: &[_]| Loop { steps: 20, ..Loop::with(faults) };
    let healthy = with(&[]).write(&mut io::sink());
    for fault in
        ["host_work", "allocator", "start_up", "needless_sync", "exposed_communication"]
    {
        let found = of(&with(&[fault]).json());
        assert_eq!(found.cause, fault, "{}", said(&found));
        assert_near(found.step_us - found.findings[0].saves_us, healthy, &[fault]);
        assert!(found.step.unexplained_idle_us < 0.02 * found.step_us, "{fault}");
        assert_is_in_the_book(found.findings[0].chapter);
    }
    let short = of(&Loop { kernels: 5000, kernel_us: 3.0, ..Loop::with(&[]) }.json());
    assert_eq!(short.cause, "launch_bound");
    assert!(short.findings[0].untraced_step_us < 2.0 * 5000.0 * 3.0);
    assert_is_in_the_book(short.findings[0].chapter);
}

#[test]
fn a_checkpoint_in_one_step_of_five_counts_and_is_named() {
    let rare =
        Loop { steps: 10, ..Loop::with(&["scalar_readbacks", "rare_checkpoint"]) };
    let found = of(&rare.json());
    assert_eq!((found.cause, found.start_up_steps), ("host_work", 0));
    assert_near(found.findings[0].saves_us, 200e3 / 5.0, &[]);
    assert!(found.worst_step_us > 200e3 && found.figures.timelines.len() == 2);
    let words = said(&found);
    assert!(
        words.contains("save(), which starts at line 9 of torch/serialization.py")
            && words.contains("save less often"),
        "{words}"
    );
}

#[test]
fn a_stray_kernel_or_a_slow_first_step_leaves_the_steady_cause_as_it_is() {
    let clean = Loop::with(&["scalar_readbacks"]).json();
    let stray = r#""device": 0, "stream": 9, "correlation": 999999"#;
    let (clean, strayed) =
        (of(&clean), of(&with_event(&clean, "kernel", "k", (100e3, 5.0), stray)));
    assert_eq!(strayed.cause, "scalar_readbacks");
    assert_near(strayed.step_us, clean.step_us, &[]);

    let loaded = of(&Loop::with(&["scalar_readbacks", "model_loaded"]).json());
    assert_eq!(
        (loaded.cause, loaded.steps, loaded.start_up_steps),
        ("scalar_readbacks", 4, 1)
    );
    assert!(loaded.start_up_us > 1e6 && said(&loaded).contains("Start-up is left out"));
}

#[test]
fn a_step_cut_from_a_longer_trace_is_not_called_idle() {
    let marked = with_event(
        "[\n{}]",
        "user_annotation",
        "execute_context_0_generation_32",
        (0.0, 100.0),
        "",
    );
    let launched = with_event(
        &marked,
        "cuda_runtime",
        "cudaGraphLaunch",
        (10.0, 20.0),
        r#""correlation": 1"#,
    );
    let found = of(&with_event(
        &launched,
        "kernel",
        "k",
        (8000.0, 10e3),
        r#""correlation": 1"#,
    ));
    assert_eq!((found.cause, found.step.unrecorded_us), ("none", 7970.0));
    assert!(
        !said(&found).contains("marks no steps")
            && found.step.unexplained_idle_us < 100.0
    );
}

#[test]
fn rocm_gives_a_copys_size_on_its_call() {
    for key in ["size", "bytes"] {
        let size = format!(r#""correlation": 1, "{key}": "2560""#);
        let called =
            with_event("[\n{}]", "cuda_runtime", "hipMemcpyAsync", (0.0, 9.0), &size);
        let json = with_event(
            &called,
            "gpu_memcpy",
            "Memcpy HtoD (Host -> Device)",
            (5.0, 9.0),
            r#""correlation": 1"#,
        );
        assert_eq!(of(&json).copies[0].bytes, Some(2560));
    }
}

#[test]
fn events_that_kineto_damages_are_skipped_and_counted() {
    let clean = Loop::with(&["pageable_upload"]).json();
    for name in ["C:\\work\\train.py", "say \"hi\".py", "a\nb.py"] {
        let found = of(&clean.replace("train.py", name));
        assert_eq!(
            (found.cause, found.skipped_events),
            ("pageable_upload", 5),
            "{name}"
        );
        assert_eq!(found.step_us, of(&clean).step_us);
    }
    let no_value = clean.replacen(
        "\"traceEvents",
        "\"info\": {\"Process Group Description\": ,}, \"traceEvents",
        1,
    );
    assert_eq!(as_json(no_value.as_bytes()), as_json(clean.as_bytes()));
}

#[test]
fn a_folder_of_ranks_gives_the_slowest_and_a_pipe_is_read() {
    let bench = Bench::new("");
    std::fs::create_dir(bench.folder.path().join("ranks")).unwrap();
    bench.save("ranks/a.pt.trace.json", Loop::with(&["exposed_communication"]).json());
    bench.save(
        "ranks/b.pt.trace.json.gz",
        gzip(Loop::with(&["host_work"]).json().as_bytes()),
    );
    bench.save("ranks/config.json", "{}");
    let printed = bench.run("diagnose ranks").succeeded().stdout;
    assert!(
        printed.contains("The slowest is b.pt.trace.json.gz")
            && printed.contains("work on the host"),
        "{printed}"
    );
    let file = std::fs::File::open(bench.folder.path().join("ranks/a.pt.trace.json"));
    let piped = Outcome::from(
        bench.command("diagnose -").stdin(file.unwrap()).output().unwrap(),
    );
    assert!(piped.succeeded().stdout.contains("beside the communication"));
}

#[test]
fn the_command_prints_its_evidence_and_writes_one_page() {
    let bench = Bench::new("init=999");
    bench.save(
        "run 1.json.gz",
        gzip(Loop::with(&["pageable_upload"]).json().as_bytes()),
    );
    let run = |flags| {
        Outcome::from(bench.command(flags).arg("run 1.json.gz").output().unwrap())
            .succeeded()
    };
    let printed =
        run("diagnose").stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    for words in [
        "100 MB at 8.00 GB/s",
        "aten::to",
        "upload(), which starts at line 12 of train.py",
        "overlap.html",
    ] {
        assert!(printed.contains(words), "{words}: {printed}");
    }
    let page =
        std::fs::read_to_string(bench.results().join("run 1.diagnosis.html")).unwrap();
    assert!(
        page.contains("data-cause=\"pageable_upload\"") && page.contains("culprit")
    );

    let object: Value =
        serde_json::from_str(&run("diagnose --json --out there").stdout).unwrap();
    let copies = json!([{"direction": "upload", "memory": "pageable", "count": 5, "bytes": 500_000_000, "us": 62510.0}]);
    assert_eq!(
        (&object["copies"], &object["findings"][0]["id"]),
        (&copies, &object["cause"])
    );
    assert!(bench.folder.path().join("there/run 1.diagnosis.html").exists());
}

fn assert_is_in_the_book(link: &str) {
    let (page, anchor) = link.split_once(".html#").unwrap();
    let chapter =
        std::fs::read_to_string(format!("{ROOT}/src/book/{page}.md")).unwrap();
    let heading = format!("# {}\n", anchor.replace('-', " "));
    assert!(chapter.to_lowercase().contains(&heading), "{link}");
}

#[test]
fn every_chapter_that_a_finding_names_is_in_the_book() {
    for fault in FAULTS {
        assert_is_in_the_book(of(&Loop::with(&[fault]).json()).findings[0].chapter);
    }
}

/// As tools write it that know only one kind of number.
fn with_points(json: &str) -> String {
    let pieces = json.split_inclusive([',', '}']).map(|piece| {
        let (value, end) = piece.split_at(piece.len() - 1);
        let is_whole = value
            .rsplit_once(": ")
            .is_some_and(|(_, last)| last.parse::<u64>().is_ok());
        format!("{value}{}{end}", if is_whole { ".0" } else { "" })
    });
    pieces.collect()
}

/// Each line's verdict and what it guards, and the remedy's words.
fn waits_of(faults: &[&'static str], id: &str) -> (Value, String) {
    let found = as_json(Loop::with(faults).json().as_bytes());
    let finding = found["findings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|one| one["id"] == id)
        .unwrap();
    let waits = finding["waits"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| json!([one["verdict"], one["guards"]]));
    (waits.collect(), finding["remedy"].as_str().unwrap().into())
}

#[test]
fn advice_to_remove_or_move_a_wait_names_what_it_guards_and_what_takes_its_place() {
    let upload = "the pinned upload at a step's `cudaMemcpyAsync` number 1, in aten::to, inside upload(), which starts at line 12 of train.py";
    for id in ["scalar_readbacks", "host_work"] {
        let (waits, words) = waits_of(&["copy_not_overlapped", "scalar_readbacks"], id);
        assert_eq!(waits, json!([["replace", [upload]]]), "{id}");
        assert!(
            words.contains(
                "`done.synchronize()` just before the CPU writes its source again"
            ),
            "{words}"
        );
        assert!(words.ends_with("`inflight check -- YOUR_COMMAND`"), "{words}");
    }
    let (waits, words) = waits_of(&["needless_sync"], "needless_sync");
    assert_eq!(
        waits,
        json!([["replace", [upload, "work on stream 0", "work on stream 1"]]])
    );
    assert!(words.contains("wait_stream") && !words.contains("Take out"), "{words}");

    let (waits, _) = waits_of(&["copy_not_overlapped", "two_waits"], "needless_sync");
    let download = "the pinned download at a step's `cudaMemcpyAsync` number 2";
    assert_eq!(waits, json!([["replace", [upload]], ["keep", [download]]]));
    let (waits, _) = waits_of(&["pageable_upload", "needless_sync"], "needless_sync");
    assert_eq!(waits, json!([["remove", []]]));
}

#[test]
fn successive_windows_of_one_process_are_diagnosed_together() {
    // Each begins with a kernel that was launched before it.
    let early = r#""device": 0, "stream": 7, "correlation": 999999"#;
    let window = with_event(
        &Loop::with(&["slow_loader"]).json(),
        "kernel",
        "k",
        (1.0, 5.0),
        early,
    );
    let bench = Bench::new("");
    for number in 0..3 {
        let later =
            window.replace("\"ts\": 170000000", &format!("\"ts\": 17000000{number}"));
        bench.save(&format!("log/{number}.pt.trace.json"), later);
    }
    let printed = bench.run("diagnose --json log").succeeded();
    let (whole, one) =
        (serde_json::from_str::<Value>(&printed.stdout).unwrap(), of(&window));
    assert_eq!((&whole["steps"], &whole["cause"]), (&json!(15), &json!("slow_loader")));
    assert_near(whole["step_us"].as_f64().unwrap(), one.step_us, &[]);
    assert!(!printed.stderr.contains("slowest"));
}

#[test]
fn traces_of_one_name_each_keep_their_page_and_no_frame_keeps_its_folders() {
    let bench = Bench::new("");
    for (folder, fault) in [
        ("before", "slow_loader"),
        ("after", "pageable_upload"),
        ("before", "slow_loader"),
    ] {
        bench.save(
            &format!("{folder}/trace.json"),
            Loop::with(&[fault]).json().replace("train.py", "/home/alice/train.py"),
        );
        bench.run(&format!("diagnose {folder}/trace.json")).succeeded();
    }
    assert_eq!(bench.files(), ["trace-2.diagnosis.html", "trace.diagnosis.html"]);
    let page = std::fs::read_to_string(bench.results().join("trace-2.diagnosis.html"))
        .unwrap();
    assert!(page.contains("of train.py") && !page.contains("alice"));
}

#[test]
fn however_it_was_saved_or_spelled_the_result_is_the_same() {
    let clean = Loop::with(&["pageable_upload", "slow_loader"]).json();
    let utf16 = "\u{feff}"
        .encode_utf16()
        .chain(clean.encode_utf16())
        .flat_map(u16::to_le_bytes);
    let old = [
        ("cpu_op", "Operator"),
        ("user_annotation", "Operator"),
        ("cuda_runtime", "Runtime"),
        ("\"kernel\"", "\"Kernel\""),
        ("gpu_memcpy", "Memcpy"),
        ("\"tid\": 100", "\"tid\": \"100\""),
    ];
    let mut lines = Vec::from_iter(clean.lines());
    let last = lines.len() - 1;
    fastrand::Rng::with_seed(2).shuffle(&mut lines[1..last]);
    let again_on_the_gpu = r#"{"ph": "X", "cat": "gpu_user_annotation", "name": "ProfilerStep#1", "ts": 1.7e15, "dur": 9, "args": null},"#;
    let (front, back) = clean.as_bytes().split_at(1000);
    for variant in [
        format!("\u{feff}{}\n\n", clean.replace('\n', "\r\n")).into_bytes(),
        utf16.collect(),
        [gzip(front), gzip(back)].concat(),
        ruzstd::encoding::compress_to_vec(clean.as_bytes(), ruzstd::encoding::CompressionLevel::Fastest),
        clean.replace("\"Memcpy HtoD (Pageable -> Device)\"", "\"Memcpy\"").replace("\"bytes\": 100000000", r#""bytes": 100000000, "copy kind": "HtoD", "src kind": "pageable", "dst kind": "device""#).into_bytes(),
        old.iter()
            .fold(clean.clone(), |text, (new, old)| text.replace(new, old))
            .into_bytes(),
        lines.concat().into_bytes(),
        with_points(&clean).into_bytes(),
        clean.replacen("[\n", &format!("[{again_on_the_gpu}"), 1).into_bytes(),
    ] {
        assert_eq!(as_json(&variant), as_json(clean.as_bytes()));
    }
    let invalid = clean.replace("multiply", "\u{7f}").into_bytes().into_iter();
    assert_eq!(
        as_json(&Vec::from_iter(invalid.map(|byte| if byte == 0x7f {
            0xff
        } else {
            byte
        }))),
        as_json(clean.replace("multiply", "\u{fffd}").as_bytes())
    );
}

#[test]
fn a_trace_with_no_marks_gets_its_steps_and_devices_are_kept_apart() {
    let marked = Loop::with(&["pageable_upload"]).json();
    for range in ["Other", "train_batch"] {
        let found = of(&marked.replace("ProfilerStep", range));
        assert_eq!((found.steps, found.cause), (3, "pageable_upload"));
        assert!((found.step_us / of(&marked).step_us - 1.0).abs() < 0.01);
        assert!(!said(&found).contains("marks no steps"));
    }
    let once = Loop { steps: 1, ..Loop::with(&["pageable_upload"]) };
    assert!(
        said(&of(&once.json().replace("ProfilerStep", "Other")))
            .contains("marks no steps")
    );
    let whole = Loop::with(&["slow_loader"]).json();
    assert!(!said(&of(&whole)).contains("counts as one"));
    let only_cuda = ["user_annotation", "cpu_op", "python_function"]
        .iter()
        .fold(whole, |json, category| json.replace(category, "overhead"));
    assert!(said(&of(&only_cuda)).contains("no CPU activity"));

    let busier = Loop { device: 3, kernel_us: 300.0, ..Loop::with(&[]) };
    let [first, second] = [Loop::with(&["pageable_download"]), busier]
        .map(|one| one.json().replace("ProfilerStep", "Other"));
    let events = second.split_once('\n').unwrap().1;
    let both =
        of(&format!("{}\n{events}", first.trim_end().rsplit_once('\n').unwrap().0));
    let [other] = &both.other_devices[..] else { panic!("there are two") };
    assert_eq!((both.device, both.cause, both.copies.len()), (3, "none", 1));
    assert_eq!(
        (other.device, other.cause, other.copies.len()),
        (0, "pageable_download", 2)
    );
}

#[test]
fn a_file_that_is_no_use_gets_its_cause_and_what_to_do() {
    let (bench, clean) = (Bench::new(""), Loop::with(&[]).json());
    let packed = gzip(clean.as_bytes());
    let on_the_cpu =
        clean.replace("\"kernel\"", "\"cpu_op\"").replace("gpu_memcpy", "cpu_op");
    for (name, bytes, words) in [
        ("a.json", &clean.as_bytes()[..500], "cut short"),
        ("a.json.gz", &packed[..packed.len() / 2], "cut short"),
        ("a.json", br#"{"metadata":{"highres-ticks":true},"traceEvents":[]}"#, "JAX"),
        ("a.json", on_the_cpu.as_bytes(), "ProfilerActivity.CUDA"),
        ("a.json", b"[]", "no GPU activity"),
        ("a.json", b"", "it is empty"),
        ("a.zip", b"PK\x03\x04", "unpack it first"),
        ("a.json.gz.gz", &gzip(&packed), "unpack it first"),
        ("a.json", b"{\"format\": 1}", "no traceEvents"),
        ("a.json", b"{\"traceEvents\": [7]}", "at its byte 17 is not an event"),
        ("a.nsys-rep", b"?", "Nsight Systems"),
        ("a.sqlite", b"SQLite format 3\0", "Nsight Systems"),
        ("a.json", format!("{{\"a\": {}", "[".repeat(100_000)).as_bytes(), "cut short"),
    ] {
        bench.save(name, bytes);
        bench.run(&format!("diagnose {name}")).failed_with(words);
    }
    bench.run("diagnose examples").failed_with("a folder with no .json");
    bench.run("diagnose absent").failed_with("cannot be read");
    std::fs::File::create(bench.folder.path().join("huge.json"))
        .unwrap()
        .set_len(5 << 30)
        .unwrap();
    bench.run("diagnose huge.json").failed_with("over 4 GiB");
    assert!(bench.files().is_empty());

    for start in ["{\"a\": \"", "{"] {
        let endless = BufReader::new(start.as_bytes().chain(io::repeat(b' ')));
        assert!(diagnose(endless).err().unwrap().contains("over 16 MiB"));
    }
}

#[test]
fn names_from_a_trace_stay_text() {
    let nasty = r"<script>`x`\u001b[2J";
    let json = Loop::with(&["pageable_upload"]).json();
    let found = of(&["Toy GPU", "train.py", "aten::to"]
        .iter()
        .fold(json, |json, name| json.replace(name, &format!("{name}{nasty}"))));
    let page =
        inflight_diagnose::page::whole(&found, "<script>.json", Some("http://book/"));
    // The one script is the page's own.
    assert_eq!(page.matches("<script").count(), 1);
    assert!(page.matches("&#60;script").count() >= 5 && !page.contains("<script>`x`"));
    assert!(!present::text(&found, None).contains('\u{1b}'));
}

/// One of the book's own traces, with an event on each line.
fn recorded(name: &str) -> String {
    let file = std::fs::read(format!("{ROOT}/assets/recordings/traces/{name}.json.gz"));
    let whole: Value = serde_json::from_reader(BufReader::new(
        flate2::read::GzDecoder::new(&file.unwrap()[..]),
    ))
    .unwrap();
    let events = whole["traceEvents"].as_array().unwrap().iter();
    let lines: String = events.map(|event| format!("{event},\n")).collect();
    format!("[\n{}{{}}]", lines.replace("\":", "\": "))
}

#[test]
fn a_step_of_many_short_calls_is_drawn_with_their_true_lengths() {
    for name in ["puzzle-1", "puzzle-3", "story-scalar_readbacks"] {
        let found = of(&recorded(name));
        let spans = &found.figures.timelines[0].spans;
        let on_the_host = spans.iter().filter(|span| span.lane == HOST_LANE);
        let host_ns: u64 = on_the_host.map(|span| span.duration_ns()).sum();
        assert_near(host_ns as f64 / 1e3, found.step_us, &[name]);
    }
}

#[test]
fn a_finding_says_where_its_cost_lies_and_if_it_is_part_of_another() {
    let small = said(&of(&Loop::with(&["many_small_copies"]).json()));
    assert!(
        small.contains("600 such copies") && small.contains("stands idle"),
        "{small}"
    );
    let large = said(&of(&Loop::with(&["pageable_upload", "slow_loader"]).json()));
    assert!(
        large.contains("1 such copy,") && large.contains("1 such call,"),
        "{large}"
    );
    assert!(!large.contains("stands idle") && !large.contains("among"), "{large}");
    let both = said(&of(&Loop::with(&["pageable_upload", "many_small_copies"]).json()));
    assert!(both.contains("among the copies of finding 1"), "{both}");
}

#[test]
fn the_profilers_share_is_taken_only_from_a_host_that_limits_the_step() {
    let kernel_bound = of(&recorded("story-healthy"));
    assert_near(kernel_bound.untraced_step_us, kernel_bound.step_us, &[]);
    assert!(!present::text(&kernel_bound, None).contains("expect"));

    // Each of its launches has one operator and one call.
    let host_bound =
        of(&Loop { kernels: 1000, kernel_us: 5.0, ..Loop::with(&["host_work"]) }
            .json());
    assert_near(
        host_bound.step_us - host_bound.untraced_step_us,
        1000.0 * (2.0 + 6.0),
        &[],
    );
    assert!(present::text(&host_bound, None).contains("expect"));
}

#[test]
fn the_profilers_share_explains_away_a_small_cost_but_not_a_plain_one() {
    // With the profiler's share off its launches, this host would load in the time that it has to spare.
    let launching = |kernels| {
        let starved = Loop::with(&["slow_loader"]);
        of(&Loop { steps: 3, kernels, kernel_us: 27.0, ..starved }.json())
    };
    let (plain, small) = (launching(7000), launching(20_000));
    assert_eq!((plain.cause, small.cause), ("slow_loader", "none"));
    let doubt = "The profiler may be why";
    assert!(said(&plain).contains(doubt), "{}", said(&plain));
    assert!(!said(&of(&Loop::with(&["slow_loader"]).json())).contains(doubt));
}

#[test]
fn no_damage_makes_it_panic_or_give_nonsense() {
    let faults = [FAULTS[0], FAULTS[4], FAULTS[6]];
    survives_damage(&Loop { kernels: 8, ..Loop::with(&faults) }.json(), 400);
    survives_damage(&recorded("overlap-pageable_side"), 200);
    survives_damage(&recorded("overlap-pinned_main"), 200);
    survives_damage(&recorded("story-pageable_upload+scalar_readbacks"), 20);
}

fn survives_damage(clean: &str, rounds: usize) {
    let (mut random, mut opened) = (fastrand::Rng::with_seed(3), 0);
    for _ in 0..rounds {
        let mut lines = Vec::from_iter(clean.lines().map(String::from));
        for _ in 0..random.usize(1..40) {
            let at = random.usize(1..lines.len() - 1);
            let key = ["ts", "dur", "bytes", "stream", "device", "correlation", "tid"]
                [random.usize(..7)];
            let value = ["0", "1", "-5", "1e300", "9e15", "1.7e15", "null", "\"x\""]
                [random.usize(..8)];
            match random.u8(..8) {
                0 => drop(lines.remove(at)),
                1 => lines.insert(at, lines[at].clone()),
                _ if lines[at].contains("was") => {}
                _ => {
                    lines[at] = lines[at].replace(
                        &format!("\"{key}\": "),
                        &format!("\"{key}\": {value}, \"was\": "),
                    )
                }
            }
        }
        let mut bytes = lines.concat().into_bytes();
        if random.u8(..4) == 0 {
            let at = random.usize(..bytes.len());
            bytes[at] = random.u8(..);
        }
        let Ok(found) = diagnose(&bytes[..]) else { continue };
        opened += 1;
        assert!((0.0..=found.step_us).contains(&found.fixed_step_us));
        assert!(
            found
                .findings
                .iter()
                .flat_map(|one| [one.saves_us, one.untraced_step_us])
                .all(|us| (0.0..=found.step_us).contains(&us))
        );
        let shown = present::text(&found, None)
            + &inflight_diagnose::page::whole(&found, "", None);
        assert!(!shown.contains("NaN") && !shown.contains("inf "));
    }
    assert!(opened > rounds / 2);
}
