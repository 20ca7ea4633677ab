//! Reads what the whole programs printed.

use super::results::{count, outputs, reports, score, time};
use inflight_report::recording::{Recording, Role};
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
    shown.claims.extend([
        score("same_losses", &Vec::from_iter(agreed), 100),
        score("no_races", &Vec::from_iter(passed), 100),
    ]);

    // Each way is shown with the number of threads that gave it the most replies.
    let runs = raw.outputs.iter().filter(|(name, _)| name.starts_with("server_"));
    for (way, runs) in
        grouped(runs, |(name, _)| name.rsplit_once('/').unwrap_or_default().0)
    {
        let numbers = |said: &str| {
            Vec::from_iter(
                said.split(' ').filter_map(|word| word.parse::<usize>().ok()),
            )
        };
        let Some(&[rate, _, slow_us]) =
            runs.iter().map(|(_, said)| numbers(said)).max().as_deref()
        else {
            return Err(format!("{way} did not print its rate and two latencies"));
        };
        shown.values.push(count(
            format!("{way}/rate"),
            &format!("Replies a second, {way}"),
            rate,
        ));
        shown.values.push(time(
            format!("{way}/p99"),
            format!("99th percentile, {way}"),
            Role::Host,
            1e3 * slow_us as f64,
        ));
    }
    Ok(())
}
