//! What of a piece of code can change a result, and what other code it mentions.

use super::read_source;
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use std::collections::BTreeSet;
use std::path::Path;

/// Attributes that speak only to people and to linters.
const REMARKS: [&str; 7] =
    ["doc", "allow", "expect", "must_use", "non_exhaustive", "rustfmt", "deprecated"];

/// The text given to these, or to `Error::anything`, is a complaint or a progress message.
const MESSAGES: [&str; 12] = [
    "Err",
    "assert",
    "assert_eq",
    "debug_assert",
    "eprintln",
    "expect",
    "map_err",
    "ok_or",
    "ok_or_else",
    "panic",
    "progress",
    "unreachable",
];

#[derive(Default)]
pub struct Code {
    pub tokens: Vec<String>,
    /// `name`, `.method`, `field name`, `Type::name`, or `::name` where the type is unclear.
    pub mentions: BTreeSet<String>,
    /// New names for types, each with the old one.
    pub aliases: Vec<(String, String)>,
}

impl Code {
    /// `owner` is what `Self` means, and `file` is where the code stands.
    pub fn of(stream: TokenStream, owner: Option<&str>, file: &Path) -> Self {
        let mut reader = Reader { code: Self::default(), owner, file };
        reader.read(stream, false);
        reader.code
    }
}

struct Reader<'a> {
    code: Code,
    owner: Option<&'a str>,
    file: &'a Path,
}

impl Reader<'_> {
    fn read(&mut self, stream: TokenStream, in_message: bool) {
        let trees: Vec<TokenTree> = stream.into_iter().collect();
        // A group has no text here, which would cost time at every level.
        let words: Vec<String> = (trees.iter())
            .map(|tree| match tree {
                TokenTree::Group(_) => String::new(),
                other => other.to_string(),
            })
            .collect();
        let mut at = 0;
        while let Some(tree) = trees.get(at) {
            let before =
                |back: usize| at.checked_sub(back).map_or("", |at| &*words[at]);
            let (word, group_after) = (&*words[at], group(trees.get(at + 1)));
            let bracket_after = group_after
                .is_some_and(|next| next.delimiter() == Delimiter::Parenthesis);
            match tree {
                _ if word == "#" && group_after.is_some_and(is_remark) => at += 1,
                _ if word == "pub" => {
                    at += usize::from(group_after.is_some_and(is_restriction))
                }
                // rustfmt adds and removes these.
                _ if word == "," && at + 1 == trees.len() => {}
                TokenTree::Group(inner) => {
                    let callee = before(if before(1) == "!" { 2 } else { 1 });
                    let message = MESSAGES.contains(&callee)
                        || (before(4), before(2)) == ("Error", ":");
                    if callee.starts_with("include") && before(1) == "!" {
                        self.include(inner);
                    }
                    self.code.tokens.push(format!("{:?}(", inner.delimiter()));
                    self.read(inner.stream(), in_message || message);
                    self.code.tokens.push(")".into());
                }
                TokenTree::Literal(_) if word.ends_with(['"', '#']) && in_message => {}
                TokenTree::Literal(_) => {
                    let formatted = word
                        .split('{')
                        .skip(1)
                        .filter_map(|rest| rest.split(['}', ':']).next());
                    self.code.mentions.extend(formatted.map(String::from));
                    self.code.tokens.push(word.into());
                }
                TokenTree::Ident(_) => {
                    let called = bracket_after
                        || words
                            .get(at + 1..at + 3)
                            .is_some_and(|next| next == [":", ":"]);
                    self.mention(word, [before(3), before(2), before(1)], called);
                    self.code.tokens.push(word.into());
                }
                TokenTree::Punct(_) => self.code.tokens.push(word.into()),
            }
            at += 1;
        }
    }

    fn mention(&mut self, name: &str, before: [&str; 3], called: bool) {
        let mentions = match before {
            [.., "fn"] => vec![],
            [_, earlier, "."] if earlier != "." && called => vec![format!(".{name}")],
            [_, earlier, "."] if earlier != "." => vec![format!("field {name}")],
            ["Self", ":", ":"] => vec![format!("{}::{name}", self.owner.unwrap_or(""))],
            // `Type::<T>::name`, or a generic `T::name`.
            [path, ":", ":"] if path.len() == 1 => {
                vec![format!("::{name}"), name.into()]
            }
            [path, ":", ":"] if path.starts_with(char::is_uppercase) => {
                vec![format!("{path}::{name}")]
            }
            _ => vec![name.into()],
        };
        self.code.mentions.extend(mentions);
    }

    /// PTX and JSON have Rust's comments, strings and brackets, so Rust's lexer reads them.
    fn include(&mut self, argument: &Group) {
        let Ok(name) = syn::parse2::<syn::LitStr>(argument.stream()) else { return };
        let text =
            read_source(&self.file.with_file_name(name.value())).unwrap_or_default();
        self.code
            .tokens
            .push(text.parse::<TokenStream>().map_or(text, |lexed| lexed.to_string()));
    }
}

fn group(tree: Option<&TokenTree>) -> Option<&Group> {
    match tree {
        Some(TokenTree::Group(group)) => Some(group),
        _ => None,
    }
}

fn starts_with_any(group: &Group, words: &[&str]) -> bool {
    group
        .stream()
        .into_iter()
        .next()
        .is_some_and(|first| words.contains(&&*first.to_string()))
}

fn is_remark(attribute: &Group) -> bool {
    starts_with_any(attribute, &REMARKS)
}

fn is_restriction(after_pub: &Group) -> bool {
    starts_with_any(after_pub, &["crate", "super", "in"])
}
