//! Gives each example its summary, its hashes, its claims' words and its reference recording, so
//! that a binary needs no checkout beside it, and the traced copy of its lesson.

#[cfg(not(feature = "experiments"))]
fn main() {
    println!("cargo::rerun-if-changed=scripts/build.rs");
}

#[cfg(feature = "experiments")]
fn main() -> std::io::Result<()> {
    use inflight_fingerprint::{self as fingerprint, numbered, read_source};
    use std::{env, fs, path::PathBuf};

    let folder = |name| PathBuf::from(env::var_os(name).expect("cargo sets it"));
    let (root, out) = (folder("CARGO_MANIFEST_DIR"), folder("OUT_DIR"));
    // Watching a missing path would rerun this script on every build.
    for path in fingerprint::inputs(&root).chain([root.join("assets/recordings")]) {
        if path.exists() {
            println!("cargo::rerun-if-changed={}", path.display());
        }
    }

    // A flag or a variable can override the profile.
    let unoptimised =
        env::var("OPT_LEVEL").is_ok_and(|level| ["0", "1"].contains(&&*level));
    let versions = fingerprint::versions(&root)?;
    fs::write(out.join("versions.rs"), format!("{:?}", Vec::from_iter(&versions)))?;
    let pending =
        read_source(&root.join("assets/recordings/pending.txt")).unwrap_or_default();
    for name in fingerprint::examples(&root)? {
        let (mut fingerprint, measures) = fingerprint::of_example(&root, &name)?;
        let measured =
            Vec::from_iter(measures.iter().map(|&what| (what, &versions[what])));
        if unoptimised {
            fingerprint = fingerprint::hash(&[fingerprint, "unoptimised".into()]);
        }
        let example = root.join("examples").join(&name);
        let source = read_source(&example.join("main.rs"))?;
        let about =
            source.lines().find_map(|line| line.strip_prefix("//! ")).unwrap_or("");
        let reference = root.join(format!("assets/recordings/{name}.json"));
        let reference = if reference.is_file() {
            format!("Some(include_bytes!({reference:?}))")
        } else {
            "None".into()
        };
        let claims = read_source(&example.join("claims.toml")).unwrap_or_default();
        let is_pending = pending.lines().any(|line| line.trim() == name);
        let facts = format!(
            "inflight_harness::cli::Source {{ name: {name:?}, about: {about:?}, \
             fingerprint: {fingerprint:?}, measured: &{measured:?}, claims: {claims:?}, reference: {reference}, \
             is_pending: {is_pending} }}"
        );
        let lesson = read_source(&example.join("lesson.rs")).unwrap_or_default();
        let has_numbers =
            lesson.lines().any(|line| numbered::Numbered::read(line).is_some());
        let traced = has_numbers.then(|| numbered::traced(&lesson));

        fs::create_dir_all(out.join(&name))?;
        fs::write(out.join(&name).join("source.rs"), facts)?;
        fs::write(
            out.join(&name).join("traced_lesson.rs"),
            traced.unwrap_or_default(),
        )?;
    }
    Ok(())
}
