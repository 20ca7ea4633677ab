//! Finds the code that an experiment can run, by following names. Where a name could mean
//! several things they all count, so it errs only towards recording again.

use super::parts::{Part, Source};
use super::paths::Paths;
use std::collections::{BTreeSet, HashMap};

/// What the program calls around every experiment.
const ENTRY: [&str; 5] = ["gpu", "Gpu", "Gpu::open", "measure", "perform"];

/// The text of everything reached, in an order that does not depend on where it stands.
pub fn from_experiment(
    own: &[Source],
    shared: &[Source],
    paths: &Paths,
) -> Vec<String> {
    let sources: Vec<&Source> = own.iter().chain(shared).collect();
    let mut search = Search::default();
    for name in ENTRY {
        // As if by the example's own files, in which `measure` is private.
        search.mentioned.insert(name.into(), (0..own.len()).collect());
    }
    let mut reached: Vec<Vec<bool>> =
        sources.iter().map(|source| vec![false; source.parts.len()]).collect();
    let mut growing = true;
    while std::mem::take(&mut growing) {
        for (index, (source, reached)) in sources.iter().zip(&mut reached).enumerate() {
            let is_named = source
                .module
                .is_none_or(|module| search.mentioned.contains_key(module));
            let in_use = index < own.len() || reached.contains(&true);
            for (part, reached) in source.parts.iter().zip(reached) {
                // A trait's methods are called with no word of its import, or its module.
                if !*reached
                    && (is_named || part.is_trait)
                    && search.uses(part, source, in_use, &sources)
                {
                    search.add(part, index);
                    if let Some(module) = source.module.filter(|_| !is_named) {
                        search.mentioned.entry(module.into()).or_default();
                    }
                    (*reached, growing) = (true, true);
                }
            }
        }
    }

    let mut texts: Vec<String> = Vec::new();
    for (source, reached) in sources.iter().zip(reached) {
        for (part, _) in
            source.parts.iter().zip(reached).filter(|(_, reached)| *reached)
        {
            let Some(text) = paths.text(part) else { continue };
            match texts.last_mut().filter(|_| part.continues) {
                Some(whole) => *whole += &text,
                None => texts.push(text),
            }
        }
    }
    texts.sort();
    texts.dedup();
    texts
}

#[derive(Default)]
struct Search<'a> {
    /// Each mention so far, and the files that make it.
    mentioned: HashMap<String, BTreeSet<usize>>,
    aliases: Vec<&'a (String, String)>,
}

impl<'a> Search<'a> {
    fn uses(&self, part: &Part, home: &Source, in_use: bool, all: &[&Source]) -> bool {
        let visible = |name: &str| {
            self.mentioned.get(name).is_some_and(|files| {
                part.public
                    || files
                        .iter()
                        .any(|&file| all[file].scope.starts_with(&home.scope))
            })
        };
        let under_another_name = |name: &str| {
            self.aliases.iter().any(|(new, old)| {
                let function = name
                    .strip_prefix(old.as_str())
                    .filter(|rest| rest.starts_with("::"));
                function.is_some_and(|function| visible(&format!("{new}{function}")))
            })
        };
        let owned =
            |owner: &String| self.mentioned.contains_key(&format!("type {owner}"));
        match &part.names[..] {
            [] => in_use,
            names => {
                names.iter().any(|name| visible(name) || under_another_name(name))
                    && part.owner.as_ref().is_none_or(owned)
            }
        }
    }

    fn add(&mut self, part: &'a Part, file: usize) {
        let defined = part.defines_type.iter().map(|name| format!("type {name}"));
        for name in part.code.mentions.iter().cloned().chain(defined) {
            self.mentioned.entry(name).or_default().insert(file);
        }
        self.aliases.extend(&part.code.aliases);
    }
}
