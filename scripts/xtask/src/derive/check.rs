//! Scores `inflight check` and its peers from their reports and logs.

use super::results::{count, figure, met, outputs, reports, score};
use inflight_check::Report;
use inflight_report::recording::{FigureKind, Recording};

const PROVOKED_RUNS: usize = 5;

/// Whether a log reports a race.
type FoundOne = fn(&str) -> bool;

fn has_ended_well(raw: &Recording, name: &str, report: &Report) -> bool {
    report.status == Some(0)
        && report.failures.is_empty()
        && !raw.outputs.contains_key(&format!("spoiled/clean/{name}"))
}

pub fn derive(raw: &Recording, shown: &mut Recording) -> Result<(), String> {
    let found =
        Vec::from_iter(reports(raw, "racy")?.into_iter().map(|(name, report)| {
            let marked = raw.outputs.get(&format!("marked/{name}"));
            let mut places = report
                .frames()
                .filter_map(|place| Some(format!("{}:{}", place.file, place.line?)));
            (
                name.to_owned(),
                marked
                    .is_some_and(|marked| places.any(|place| place.ends_with(marked))),
            )
        }));
    let in_pytorch =
        found.iter().filter(|(name, _)| name.starts_with("pytorch/")).count();
    shown.values.extend([
        count("races/programs", "Programs with a race", found.len()),
        count("races/found", "Found by inflight check", met(&found)),
        count(
            "races/in_pytorch",
            "Of the programs, on PyTorch's own operators",
            in_pytorch,
        ),
    ]);
    let peers: [(_, _, FoundOne); 2] = [
        ("torch_sanitizer", "Found by TORCH_CUDA_SANITIZER", |log| {
            log.contains("CSAN detected a possible data race")
        }),
        ("compute_sanitizer", "Found by compute-sanitizer", |log| {
            log.split("ERROR SUMMARY: ").skip(1).any(|rest| !rest.starts_with('0'))
        }),
    ];
    for (peer, label, found_one) in
        peers.into_iter().filter(|(peer, ..)| outputs(raw, peer).next().is_some())
    {
        shown.values.push(count(
            format!("races/{peer}"),
            label,
            outputs(raw, peer).filter(|(_, log)| found_one(log)).count(),
        ));
    }

    let alarms =
        Vec::from_iter(reports(raw, "clean")?.into_iter().map(|(name, report)| {
            (name, report.all().count(), has_ended_well(raw, name, &report))
        }));
    shown.values.extend([
        count("races/clean_programs", "Programs with none", alarms.len()),
        count(
            "races/false_alarms",
            "Races reported in those",
            alarms.iter().map(|one| one.1).sum(),
        ),
    ]);
    let cleared =
        Vec::from_iter(alarms.into_iter().map(|(name, races, has_ended)| {
            (name.to_owned(), races == 0 && has_ended)
        }));
    shown.claims.extend([
        score("finds_races", &found, 95),
        score("no_false_alarms", &cleared, 100),
    ]);
    shown.figures.insert(0, figure("races", "Races found", FigureKind::Values));

    derive_remedies(raw, shown, &found);

    for (name, report) in reports(raw, "shown")? {
        let printed =
            raw.outputs.get(&format!("printed/{name}")).map_or("", String::as_str);
        shown.outputs.insert(
            name.into(),
            format!("{printed}\n{}", inflight_check::text(&report, None))
                .trim_start()
                .into(),
        );
    }
    Ok(())
}

/// Whether `--provoke` made each racy program go wrong every time, and whether its edits mended it.
fn derive_remedies(raw: &Recording, shown: &mut Recording, found: &[(String, bool)]) {
    let outcome = |group: &str, is_good: fn(&str) -> bool| {
        Vec::from_iter(found.iter().map(|(name, _)| {
            (
                name.clone(),
                raw.outputs
                    .get(&format!("{group}/{name}"))
                    .is_some_and(|text| is_good(text)),
            )
        }))
    };
    let provoked = outcome("provoked", |printed| {
        printed.lines().filter(|line| *line == "wrong").count() >= PROVOKED_RUNS
            && printed.lines().all(|line| line != "right")
    });
    let mut mended = outcome("edited", |ending| ending == "0 right");
    mended.retain(|(name, _)| !name.starts_with("rust/"));

    shown.values.extend([
        count("remedies/programs", "Programs with a race", provoked.len()),
        count("remedies/provoked", "Wrong in every provoked run", met(&provoked)),
        count("remedies/in_python", "Programs in Python", mended.len()),
        count("remedies/mended", "Of those, mended by the edit", met(&mended)),
    ]);
    shown.claims.extend([
        score("provokes_races", &provoked, 90),
        score("edits_mend", &mended, 80),
    ]);
    shown.figures.insert(1, figure("remedies", "Proofs and edits", FigureKind::Values));
}
