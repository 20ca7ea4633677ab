//! Leaves out where the project's own code stands, so that moving it changes no fingerprint.

use super::parts::{Kind, Part, Source};
use std::collections::HashSet;

/// The ways to begin a path that do not name a module.
const ROOTS: [&str; 7] = [
    "crate",
    "super",
    "self",
    "inflight",
    "inflight_harness",
    "inflight_report",
    "inflight_transfer",
];

pub struct Paths<'a> {
    /// What a path into the project's crates can begin with.
    own: HashSet<&'a str>,
    /// Public names with several definitions. The module before one says which is meant.
    ambiguous: HashSet<&'a str>,
}

impl<'a> Paths<'a> {
    pub fn among(sources: &'a [Source]) -> Self {
        let mut paths = Self { own: ROOTS.into(), ambiguous: HashSet::new() };
        let mut defined = HashSet::new();
        for source in sources {
            let Some(module) = source.module else { continue };
            paths.own.insert(module);
            for part in source.parts.iter().filter(|part| part.owner.is_none()) {
                let Some(name) = part.names.last() else { continue };
                if part.kind == Kind::Module {
                    paths.own.insert(name);
                } else if part.kind == Kind::Code
                    && part.public
                    && !defined.insert(name)
                {
                    paths.ambiguous.insert(name);
                }
            }
        }
        paths
    }

    /// The part's code without those paths, or `None` if it only says where other code is.
    pub fn text(&self, part: &Part) -> Option<String> {
        let mut tokens = &part.code.tokens[..];
        let mut kept: Vec<&str> = Vec::new();
        let mut is_shortened = false;
        while let [first, rest @ ..] = tokens {
            let is_start = !kept.ends_with(&[":", ":"]) && self.own.contains(&**first);
            let mut module = None;
            while let [name, one, two, after @ ..] = tokens
                && is_start
                && one == ":"
                && two == ":"
                && name.starts_with(char::is_lowercase)
                // `name::<T>` is a function.
                && after.first().is_some_and(|next| next != "<")
            {
                (module, tokens) = (Some(&**name), after);
            }
            match module {
                Some(module) if self.ambiguous.contains(&*tokens[0]) => {
                    kept.push(module)
                }
                Some(_) => is_shortened = true,
                None => {
                    kept.push(first);
                    tokens = rest;
                }
            }
        }
        // An attribute such as `cfg`, or a new name, does more than say where code is.
        let only_points = match part.kind {
            Kind::Code => false,
            Kind::Import => is_shortened && kept[0] == "use" && !kept.contains(&"as"),
            Kind::Module => kept.len() == 1,
        };
        (!only_points).then(|| kept.join(" "))
    }
}
