//! Compiles `src/` into a shared library, always optimised. It calls rustc and not cargo, so that
//! it works offline and from a package. That is why the agent has no outside dependency.

use std::process::Command;
use std::{env, fs, io, path::Path};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rerun-if-changed=kernels");
    let variable = |name| env::var(name).expect("cargo sets it");
    let (out, target) = (variable("OUT_DIR"), variable("TARGET"));
    if target != "x86_64-unknown-linux-gnu" {
        return fs::write(Path::new(&out).join("libinflight_agent.so"), []);
    }
    let compile = |name, source, flags: &[String]| {
        let mut rustc = Command::new(variable("RUSTC"));
        rustc.args([
            source,
            "--crate-name",
            name,
            "--out-dir",
            &out,
            "--target",
            &target,
        ]);
        rustc.args(["--edition=2024", "--cap-lints=allow", "-Copt-level=2"]);
        // Stacks are taken from inside it, so it needs unwind tables though it never unwinds.
        rustc.args(["-Cpanic=abort", "-Cforce-unwind-tables=yes"]).args(flags);
        rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
        let failure = io::Error::other(format!("rustc cannot compile {source}"));
        rustc.status()?.success().then_some(()).ok_or(failure)
    };
    let mut flags = vec!["--crate-type=cdylib".to_owned(), "-Cstrip=symbols".into()];
    for (name, source) in [
        ("inflight_races", inflight_races::SOURCE),
        ("inflight_wire", inflight_wire::SOURCE),
    ] {
        compile(name, source, &["--crate-type=rlib".into()])?;
        flags.push(format!("--extern={name}={out}/lib{name}.rlib"));
    }
    compile("inflight_agent", "src/lib.rs", &flags)
}
