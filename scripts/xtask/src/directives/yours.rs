//! Directives about the reader's machine as a whole, and the notices at the top of a page.

use super::Page;
use inflight_report::recording::Claim;
use inflight_report::render::distinct;
use inflight_report::render::health::Health;
use inflight_report::render::html::prose;
use inflight_report::render::side::Results;
use inflight_report::render::{advice, grouped, scorecard};

impl Page<'_> {
    pub(super) fn scorecard(&mut self) -> String {
        self.shows_all_results = true;
        let pages = &self.index.verdict_pages;
        let examples = Vec::from_iter(
            pages.iter().map(|(example, _, title)| (&**example, &**title)),
        );
        let link = |example: &str, anchor: &str| {
            format!("{}#{anchor}", self.verdict_page(example).unwrap_or_default())
        };
        let contraries = &self.index.contraries;
        let contrary = |example: &str, claim: &Claim| {
            contraries.get(&(example.into(), claim.id.clone())).map(String::as_str)
        };
        scorecard::scorecard(&self.project.results, &examples, link, &contrary).0
    }

    /// The reader's first, if there is anything to say.
    pub(super) fn advice(&mut self) -> String {
        self.shows_all_results = true;
        let all = &self.project.results;
        let measured =
            (0..all.len()).rev().filter(|&whose| !all[whose].recordings.is_empty());
        let lists: String = measured
            .map(|whose| {
                advice::html(
                    all,
                    whose,
                    &Health::of(&all[whose]).warnings,
                    Some(&self.to_root()),
                )
                .0
            })
            .collect();
        format!("<div data-live>{lists}</div>")
    }

    pub(super) fn notices(&self) -> String {
        let notice = |title: &str, text: String| {
            format!(
                "<p class=\"notice\" role=\"note\"><strong>{title}</strong> {}</p>",
                prose(&text).0
            )
        };
        let (project, mut html) = (self.project, String::new());
        let outdated = |wanted: &dyn Fn(&String) -> bool| {
            let names = Vec::from_iter(
                self.outdated.iter().filter(|name| wanted(name)).map(String::as_str),
            );
            (!names.is_empty()).then(|| names.join(", "))
        };
        let pending = |name: &String| project.pending.contains(name);
        let recorded = |name: &String| {
            project.recordings().get(name).is_some_and(|one| !project.is_foreign(one))
        };
        html.extend(outdated(&|name| !recorded(name)).map(|names| {
            notice("Recording pending.", format!("{names} has not been recorded yet, so its results are missing from this page."))
        }));
        html.extend(outdated(&|name| recorded(name) && pending(name)).map(|names| {
            let text = format!("The code of {names} has changed since the book recorded it, so the reference results on this page may be missing or out of date.");
            notice("Recording pending.", text)
        }));
        html.extend(outdated(&|name| recorded(name) && !pending(name)).map(|names| {
            let text = format!("You have edited {names}. Run it to see your version beside the reference, which is of the original code.");
            notice("Edited.", text)
        }));
        let shown =
            project.recordings().iter().filter(|(name, _)| self.shown.contains(*name));
        let changed = distinct(shown.flat_map(|(_, one)| project.changed_since(one)));
        html.extend((!changed.is_empty()).then(|| {
            let text = format!("The reference results on this page were measured with an earlier version of: {}.", changed.join(", "));
            notice("Measured earlier.", text)
        }));
        if self.project.results.len() > 1 {
            let concerns_page =
                |file: &str| self.shown.iter().any(|example| file.contains(example));
            let skipped = (self.project.skipped.iter())
                .filter(|(file, _)| self.shows_all_results || concerns_page(file))
                .map(|(file, cause)| notice("Not shown.", format!("Your result {file} was skipped, because {cause}. Run the example again, or delete the file.")));
            let yours = project.results[1..]
                .iter()
                .flat_map(|results| results.recordings.values());
            let here = yours.filter(|one| {
                self.shows_all_results || self.shown.contains(&one.example)
            });
            let spoilers =
                here.flat_map(|one| one.spoilers().map(|cause| (&one.example, cause)));
            let spoiled = grouped(spoilers, |(_, cause)| &cause.id).into_iter().map(
                |(_, alike)| {
                    let (names, cause) = (
                        Vec::from_iter(alike.iter().map(|(name, _)| name.as_str())),
                        alike[0].1,
                    );
                    notice(
                        "Spoiled.",
                        format!(
                            "Do not trust your run of {}. {}. {}.",
                            names.join(", "),
                            cause.found,
                            cause.remedy
                        ),
                    )
                },
            );
            let mixed = Results::told_apart(&project.results[1..])
                .filter(|_| self.shows_all_results)
                .map(|text| notice("Several machines.", text));
            html = format!(
                "<div data-live>{}</div>{html}",
                spoiled.chain(mixed).chain(skipped).collect::<String>()
            );
        }
        html
    }
}
