//! Builds the diagnosis as WebAssembly.

use crate::say;
use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

pub const CRATE: &str = "scripts/wasm";
pub const INSTALL: &str = "rustup target add wasm32-unknown-unknown";
pub const TARGET: &str = "wasm32-unknown-unknown";

/// The variable is for a toolchain that rustup does not manage.
pub fn rustc() -> OsString {
    env::var_os("INFLIGHT_WASM_RUSTC").unwrap_or("rustc".into())
}

pub fn can_build() -> bool {
    let asked = Command::new(rustc())
        .args(["--print", "target-libdir", "--target", TARGET])
        .output();
    asked.is_ok_and(|answer| {
        Path::new(String::from_utf8_lossy(&answer.stdout).trim()).is_dir()
    })
}

pub fn build(root: &Path) -> Result<Vec<u8>> {
    // A folder of its own, so that a Run button's build never has to wait for it.
    let folder = root
        .join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
        .join("diagnosis");
    let module = folder.join(TARGET).join("wasm/diagnose_wasm.wasm");
    if !module.exists() {
        say("Compiling the diagnosis to WebAssembly. The first time takes a minute.");
    }
    let built = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
        .args([
            "build",
            "--quiet",
            "--profile",
            "wasm",
            "--target",
            TARGET,
            "--target-dir",
        ])
        .arg(folder)
        .env("RUSTC", rustc())
        .current_dir(root.join(CRATE))
        .output()
        .context("cannot start cargo")?;
    ensure!(
        built.status.success(),
        "{CRATE} does not compile:\n{}",
        String::from_utf8_lossy(&built.stderr)
    );
    Ok(fs::read(module)?)
}
