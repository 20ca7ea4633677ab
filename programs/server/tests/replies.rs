//! On the fake driver, which gives wrong bytes for any missing wait.
#![cfg(target_os = "linux")]

#[test]
fn every_reply_is_right_with_more_clients_than_buffers_and_some_cancelling() {
    for way in ["round-trip", "awaited", "awaited-untracked", "blocking"] {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_gpu-server"));
        let driver = test_support::fake_driver::folder(env!("CARGO_TARGET_TMPDIR"));
        let output = command
            .args([way, "48", "1"])
            .env("LD_LIBRARY_PATH", driver)
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{way}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        assert!(String::from_utf8_lossy(&output.stdout).contains("replies a second"));
    }
}
