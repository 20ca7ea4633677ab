use super::*;

#[test]
fn with_no_device_it_says_so_first_shows_the_reference_and_saves_nothing() {
    let gpu =
        Recording::read(&reference("pinned_vs_paged")).unwrap().machine.gpu.unwrap();
    for faults in ["devices=0", "init=100"] {
        let bench = Bench::new(faults);
        let printed = bench.run("run pinned_vs_paged").succeeded().stdout;
        assert!(printed.starts_with("No GPU here"));
        assert!(printed.contains(&format!("pinned_vs_paged: recorded on {gpu}")));
        let json = bench.run("run pinned_vs_paged --json").succeeded().stdout;
        assert!(Recording::parse(json.as_bytes()).unwrap().recorded);
        assert!(bench.files().is_empty());
        bench.run("run pinned_vs_paged --require-gpu").failed_with("found no GPU");
        bench.run("run paging --device 0").failed_with("found no GPU");
    }
}

#[test]
fn the_systems_own_driver_or_its_absence_is_reported_truthfully() {
    let bench = Bench::new("");
    let outcome = Outcome::from(
        bench.command("run machine").env_remove("LD_LIBRARY_PATH").output().unwrap(),
    );
    // SAFETY: it only tries to load the system's CUDA library.
    let has_driver = unsafe { cudarc::driver::sys::is_culib_present() };
    assert_eq!(
        outcome.stdout.starts_with("No GPU here: no NVIDIA driver was found"),
        !has_driver
    );
    assert!(has_driver || outcome.code == Some(0));
}

#[test]
fn recorded_never_touches_the_driver() {
    let bench = Bench::new("init=999");
    assert!(
        bench.run("run machine --recorded").succeeded().stdout.contains("recorded on")
    );
    assert!(bench.files().is_empty());
}

#[test]
fn a_broken_machine_gets_one_message_with_the_next_step() {
    for (faults, flags, words) in [
        ("init=34", "", "`stubs` folder"),
        ("init=803", "", "Reboot"),
        ("init=999", "", "nvidia-smi"),
        ("version=11040", "", "too old: it supports CUDA 11.4"),
        ("devices=1", "--device 1", "there is no device 1: this machine has 1"),
        ("", "--device 4294967296", "there is no device 4294967296"),
        ("device_memory=2000", "", "too little GPU memory"),
        ("pinned_memory=2000", "", "--max-pinned"),
    ] {
        let bench = Bench::new(faults);
        let outcome = bench.run(&format!("run pinned_vs_paged {flags}"));
        outcome.failed_with(words);
        assert_eq!(outcome.stderr.lines().count(), 1);
        assert!(outcome.stdout.is_empty() && bench.files().is_empty());
    }
}

#[test]
fn a_library_without_the_drivers_functions_is_too_old() {
    let bench = Bench::new("");
    let source = bench.folder.path().join("empty.rs");
    std::fs::write(&source, "").unwrap();
    let library = fake_driver::compile(
        Some(&source),
        Path::new(env!("CARGO_TARGET_TMPDIR")).join("empty-driver"),
    );
    let output = bench.command("run machine").env("LD_LIBRARY_PATH", library).output();
    Outcome::from(output.unwrap()).failed_with("too old: it lacks cuInit");
}

#[test]
fn a_failure_at_any_driver_call_is_an_error_or_a_whole_result() {
    let mut failures = 0;
    for call in 1..90 {
        let bench = Bench::new(&format!("fail_call={call}"));
        let outcome = bench.run("run machine");
        if outcome.code == Some(0) {
            assert!(!bench.recording("machine").claims.is_empty());
        } else {
            outcome.failed_with("CUDA_ERROR_UNKNOWN");
            assert!(bench.files().is_empty());
            failures += 1;
        }
    }
    assert!(failures > 30);
}
