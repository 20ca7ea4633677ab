//! A file's code, without its comments, its layout and its tests.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Attributes that speak only to people and to linters.
const REMARKS: [&str; 5] = ["doc", "allow", "expect", "must_use", "rustfmt"];

/// PTX has Rust's comments, strings and brackets, so this serves for it too.
pub fn of_rust(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    match text.parse() {
        Ok(tokens) => add(tokens, &mut words),
        Err(_) => words.push(text.into()),
    }
    words
}

fn add(tokens: TokenStream, words: &mut Vec<String>) {
    let is = |tree: &TokenTree, mark| matches!(tree, TokenTree::Punct(own) if own.as_char() == mark);
    let mut trees = tokens.into_iter().peekable();
    while let Some(tree) = trees.next() {
        match tree {
            _ if is(&tree, '#') => {
                trees.next_if(|next| is(next, '!'));
                let attribute = trees
                    .next()
                    .map_or(String::new(), |group| group.to_string().replace(' ', ""));
                if ["[test]", "[cfg(test)]"].contains(&&*attribute) {
                    let ends_item = |next: &TokenTree| {
                        is(next, ';')
                            || matches!(next, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
                    };
                    trees.find(ends_item);
                } else if !REMARKS
                    .iter()
                    .any(|remark| attribute.trim_start_matches('[').starts_with(remark))
                {
                    words.push(attribute);
                }
            }
            // rustfmt adds and removes these.
            _ if is(&tree, ',') && trees.peek().is_none() => {}
            TokenTree::Group(group) => {
                words.push(format!("{:?}(", group.delimiter()));
                add(group.stream(), words);
                words.push(")".into());
            }
            other => words.push(other.to_string()),
        }
    }
}

/// A comment counts if it numbers a line, or marks the race or the fault that a tool should find.
pub fn of_python(text: &str) -> Vec<String> {
    const QUOTES: &str = "\"\"\"";
    let (mut lines, mut in_docstring) = (Vec::new(), false);
    for line in text.lines().map(str::trim_end) {
        let code = match line.split_once("  # ") {
            Some((code, comment))
                if !["race", "fault"].contains(&comment)
                    && comment.parse::<u32>().is_err() =>
            {
                code.trim_end()
            }
            _ => line,
        };
        if in_docstring || code.trim_start().starts_with(QUOTES) {
            in_docstring ^= code.matches(QUOTES).count() == 1;
        } else if !code.is_empty() && !code.trim_start().starts_with('#') {
            lines.push(code.to_owned());
        }
    }
    lines
}
