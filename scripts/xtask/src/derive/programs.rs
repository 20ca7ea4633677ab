//! Reads what the whole programs printed.

use super::results::{outputs, reports, score};
use inflight_report::recording::Recording;
use inflight_report::render::grouped;

pub fn derive(raw: &Recording, shown: &mut Recording) -> Result<(), String> {
    let by_size = grouped(outputs(raw, "losses"), |(name, _)| name.split('/').next());
    let agreed = by_size.into_iter().map(|(side, all)| {
        (
            format!("{} pixels", side.unwrap_or_default()),
            all.iter().all(|(_, losses)| *losses == all[0].1),
        )
    });
    let passed = reports(raw, "clean")?.into_iter();
    let passed = passed.map(|(name, report)| {
        (name.to_owned(), report.followed_all() && report.all().count() == 0)
    });
    shown.claims.push(score("same_losses", &Vec::from_iter(agreed), 100));
    // The second run only times them.
    let passed = Vec::from_iter(passed);
    shown.claims.extend((!passed.is_empty()).then(|| score("no_races", &passed, 100)));
    // That way uploads nothing, so it has no bandwidth.
    let resident =
        shown.series.iter_mut().filter(|one| one.name.ends_with("/resident"));
    resident.for_each(|one| one.bytes = None);
    Ok(())
}
