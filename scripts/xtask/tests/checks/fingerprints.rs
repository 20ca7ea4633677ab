//! Which recordings an edit makes stale, tried on a copy of the real code.

use super::*;
use std::collections::BTreeMap;

struct Copy {
    toy: Toy,
    before: BTreeMap<String, String>,
}

impl Copy {
    fn new() -> Self {
        let toy = Toy(tempfile::tempdir().unwrap());
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        for path in fingerprint::inputs(&root) {
            for file in walkdir::WalkDir::new(path).into_iter().flatten() {
                if let Ok(text) = fs::read_to_string(file.path()) {
                    toy.write(
                        file.path().strip_prefix(&root).unwrap().to_str().unwrap(),
                        &text,
                    );
                }
            }
        }
        Self { before: fingerprint::of_examples(toy.0.path()).unwrap(), toy }
    }

    /// The examples that the edits make stale, or "all". They build on earlier ones.
    fn stale_after(&mut self, edits: &[(&str, &str, &str)]) -> String {
        edits.iter().for_each(|(file, from, to)| self.toy.edit(file, from, to));
        let after = fingerprint::of_examples(self.toy.0.path()).unwrap();
        let stale = after.keys().filter(|name| after[*name] != self.before[*name]);
        let stale = Vec::from_iter(stale.cloned());
        self.before = after;
        if stale.len() == self.before.len() { "all".into() } else { stale.join(" ") }
    }
}

#[test]
fn what_cannot_change_a_result_needs_no_gpu() {
    let edits = [
        (
            "crates/harness/src/gpu/error.rs",
            "no NVIDIA driver was found",
            "there is no driver",
        ),
        ("crates/harness/src/gpu/error.rs", "Reboot, or", "Restart, or"),
        ("crates/harness/src/gpu/driver.rs", "it lacks {symbol}", "it has no {symbol}"),
        ("crates/transfer/src/error.rs", "a worker thread panicked", "a worker died"),
        ("crates/transfer/src/in_flight.rs", "a transfer finishes once", "once only"),
        (
            "crates/transfer/src/transfer.rs",
            "debug_struct(\"Transfer\")",
            "debug_struct(\"T\")",
        ),
        (
            "crates/harness/src/lab/program.rs",
            "or an empty buffer",
            "or a buffer of no size",
        ),
        ("crates/harness/src/measure/compare.rs", "{}: round {}", "{}: turn {}"),
        (
            "crates/harness/src/measure/compare.rs",
            "pub fn nth",
            "#[must_use] pub(crate) fn nth",
        ),
        (
            "crates/harness/src/measure/data.rs",
            "impl Gpu {",
            "impl Gpu { pub fn unused(&self) {}",
        ),
        (
            "crates/report/src/recording/mod.rs",
            "pub date: String,",
            "pub date: String, pub unused: u8,",
        ),
        ("crates/report/src/recording/file.rs", "16 << 20", "32 << 20"),
        ("crates/report/src/recording/folder.rs", "10_000", "20_000"),
        ("crates/report/src/recording/folder.rs", "\"earlier\"", "\"before\""),
        (
            "crates/report/src/recording/stats.rs",
            "(at(0.1), at(0.9))",
            "(at(0.2), at(0.8))",
        ),
        (
            "crates/report/src/recording/verdict.rs",
            "=> \"unclear\"",
            "=> \"undecided\"",
        ),
        ("crates/report/src/render/units.rs", "1e9", "1e8"),
        ("examples/pinned_vs_paged/lesson.rs", "(0..100)", "(0..10)"),
        ("examples/early_read/lesson.rs", "of {LEN} missing", "are missing"),
        ("examples/event_flags/lesson.rs", "no pipe", "the pipe is gone"),
        ("Cargo.toml", "line-tables-only", "full"),
    ];
    assert_eq!(Copy::new().stale_after(&edits), "");
}

#[test]
fn moving_code_needs_no_gpu() {
    let mut copy = Copy::new();
    let (library, harness) = ("crates/transfer/src", "crates/harness/src");
    for (from, to) in [
        (format!("{library}/arrival.rs"), format!("{library}/awaiting.rs")),
        (
            format!("{harness}/measure/turns.rs"),
            format!("{harness}/measure/order/mod.rs"),
        ),
    ] {
        copy.toy.write(&to, &copy.toy.read(&from));
        fs::remove_file(copy.toy.path(&from)).unwrap();
    }
    let edits = [
        ("crates/transfer/src/lib.rs", "mod arrival;", "mod awaiting;"),
        ("crates/transfer/src/lib.rs", "arrival::", "crate::awaiting::"),
        ("crates/harness/src/measure/mod.rs", "turns", "order"),
        ("crates/harness/src/measure/race.rs", "super::turns", "crate::measure::order"),
        ("crates/transfer/src/pinned.rs", "use super::", "use crate::"),
    ];
    assert_eq!(copy.stale_after(&edits), "");
}

#[test]
fn whatever_can_change_a_result_does() {
    let mut copy = Copy::new();
    for (file, from, to, stale) in [
        ("examples/synergies/lesson.rs", "index % 2", "0", "synergies"),
        ("examples/stream_overlap/lesson.rs", "// 6", "// 7", "stream_overlap"),
        ("examples/machine/main.rs", "has all 16 lanes", "is wide", "machine"),
        (
            "examples/shared/kernels.rs",
            "LONGEST) / waves",
            "LONGEST) / 2",
            "stream_priority zero_copy",
        ),
        ("crates/report/src/recording/mod.rs", "- 1.0).abs()", "- 2.0).abs()", "lab"),
        ("crates/report/src/recording/stats.rs", "/ (y * y)", "/ y", "copy_sizes"),
        ("crates/harness/src/lab/kernel.ptx", "ret;", "ret; ret;", "lab"),
        (
            "crates/transfer/src/staging/copy.rs",
            "_mm_sfence",
            "_mm_mfence",
            "graph_replay load_model prefetch send_less stager_costs wire_speed",
        ),
        (
            "crates/transfer/src/in_flight.rs",
            "self.finish(sleep_on)",
            "self.spin()",
            // `lab` and the last two have an `upload` of their own, which might be the library's.
            "graph_replay lab owned_transfers prefetch stager_costs wire_speed",
        ),
        ("crates/harness/src/measure/run.rs", "available / 2", "available / 3", "all"),
        (
            "crates/harness/src/gpu/mod.rs",
            "context.disable_event_tracking()",
            "",
            "all",
        ),
        ("Cargo.toml", "opt-level = 2", "opt-level = 0", "all"),
    ] {
        assert_eq!(copy.stale_after(&[(file, from, to)]), stale, "{file}: {from}");
    }
    let stale = copy.stale_after(&[(
        "crates/report/src/recording/mod.rs",
        "lane == HOST_LANE",
        "lane != HOST_LANE",
    )]);
    assert!(
        stale.contains("early_read")
            && stale.contains("stream_overlap")
            && !stale.contains("paging"),
        "{stale}"
    );
}

#[test]
fn code_counts_however_it_is_named() {
    let library = "pub struct Ring; impl Ring { pub fn new() -> u32 { 5 } pub fn turn(&self) -> u32 { 5 } }
        pub const SIZE: u32 = 5; pub struct Guard; impl Drop for Guard { fn drop(&mut self) { 5; } }
        pub trait Spin { fn spin(&self) -> u32; } impl Spin for u8 { fn spin(&self) -> u32 { 5 } }";
    for (imports, body) in [
        ("use inflight::transfer::Ring;", "Ring::new()"),
        ("use inflight::{transfer::{Ring}};", "Ring::new()"),
        ("use inflight::{gpu, transfer::{self}};", "transfer::Ring::new()"),
        ("use inflight::transfer as t;", "t::Ring.turn()"),
        ("use inflight::transfer::Ring as R;", "R::new()"),
        ("use inflight::transfer::*; type R = Ring;", "<R>::new()"),
        ("use inflight::*;", "[transfer::Ring].iter().map(transfer::Ring::turn)"),
        ("use inflight::transfer::SIZE;", "format!(\"{SIZE:?}\")"),
        ("use inflight::transfer::SIZE;", "0..SIZE"),
        ("use inflight::transfer::Spin;", "1u8.spin()"),
        ("use inflight::transfer::Spin as _;", "1u8.spin()"),
        ("", "inflight::transfer::Guard"),
    ] {
        let toy = Toy(tempfile::tempdir().unwrap());
        toy.write(
            "examples/demo/main.rs",
            &format!("{imports} fn measure() {{ {body}; }}"),
        );
        let fingerprint = |library: &str| {
            toy.write("crates/transfer/src/lib.rs", library);
            fingerprint::of_examples(toy.0.path()).unwrap()
        };
        assert_ne!(
            fingerprint(library),
            fingerprint(&library.replace('5', "6")),
            "{imports} {body}"
        );
    }
}
