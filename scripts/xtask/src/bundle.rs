//! Joins the page's scripts into one file, without the comments that are a quarter of them.

use crate::files::read_text;
use anyhow::{Context, Result};
use std::path::Path;

/// Within the chapters' folder. `book.toml` gives it to mdBook.
pub const BUNDLE: &str = "scripts/inflight.js";

pub fn of(root: &Path, scripts: &[String]) -> Result<Vec<u8>> {
    let mut bundle = String::from("// Made from assets/web by scripts/xtask.\n");
    for script in scripts {
        let text = read_text(&root.join(script))
            .with_context(|| format!("book.toml: cannot read {script}"))?;
        bundle += &without_comments(&text);
    }
    Ok(bundle.into())
}

/// Only comments that have their lines to themselves, which need no parser to find.
fn without_comments(script: &str) -> String {
    let (mut kept, mut in_comment, mut in_template) = (String::new(), false, false);
    for line in script.lines() {
        let code = line.trim_start();
        let is_all_comment = code.starts_with("/*")
            && code.find("*/").is_none_or(|end| end + 2 == code.len());
        if in_comment || (!in_template && is_all_comment) {
            in_comment = !code.ends_with("*/");
        } else if in_template || !code.starts_with("//") {
            kept.extend([if in_template { line } else { code }, "\n"]);
            in_template ^=
                (code.matches('`').count() - code.matches("\\`").count()) % 2 == 1;
        }
    }
    kept
}

#[test]
fn what_looks_like_a_comment_in_a_template_stays() {
    let script = "// A `\n/** B\n * c */\n  /** @type {D} */ (e).f(`\n  // \\`g\n/* h */`);\n  /* i */\n";
    assert_eq!(
        without_comments(script),
        "/** @type {D} */ (e).f(`\n  // \\`g\n/* h */`);\n"
    );
}
