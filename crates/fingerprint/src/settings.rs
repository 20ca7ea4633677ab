//! What decides the speed of the code besides its text: cudarc's version and the profile.

use super::read_source;
use std::io;
use std::path::Path;
use toml::de::{DeTable, DeValue};

const PROFILES: [&str; 2] = ["dev", "release"];
const PACKAGES: [&str; 5] =
    ["*", "cudarc", "inflight", "inflight-harness", "inflight-transfer"];
const KEYS: [&str; 6] = [
    "opt-level",
    "debug-assertions",
    "overflow-checks",
    "lto",
    "codegen-units",
    "panic",
];

pub fn cudarc_version(root: &Path) -> String {
    let lock = read_source(&root.join("Cargo.lock")).unwrap_or_default();
    let mut cudarc = lock.lines().skip_while(|line| *line != "name = \"cudarc\"");
    cudarc.nth(1).and_then(|line| line.split('"').nth(1)).unwrap_or_default().into()
}

pub fn of(root: &Path) -> io::Result<Vec<String>> {
    let mut settings = vec![cudarc_version(root)];

    for file in ["Cargo.toml", ".cargo/config.toml"] {
        let text = read_source(&root.join(file)).unwrap_or_default();
        let table = DeTable::parse(&text)
            .map_err(|error| io::Error::other(format!("{file}: {error}")))?;
        let table = DeValue::Table(table.into_inner());
        for (profile, key) in
            PROFILES.iter().flat_map(|profile| KEYS.map(|key| (*profile, key)))
        {
            let overrides = PACKAGES
                .map(|package| vec!["profile", profile, "package", package, key]);
            for path in overrides.into_iter().chain([vec!["profile", profile, key]]) {
                let value = path
                    .iter()
                    .try_fold(&table, |table, key| Some(table.get(*key)?.get_ref()));
                settings.extend(
                    value.map(|value| format!("{} = {}", path.join("."), plain(value))),
                );
            }
        }
    }
    Ok(settings)
}

fn plain(value: &DeValue) -> String {
    match value {
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(number) => number.to_string(),
        other => format!("{:?}", other.as_bool()),
    }
}
