//! Scores `inflight check` and its peers from their reports and logs.

use super::results::{count, figure, outputs, reports, score};
use inflight_report::recording::{FigureKind, Recording};

/// Whether a log reports a race.
type FoundOne = fn(&str) -> bool;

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
        count(
            "races/found",
            "Found by inflight check",
            found.iter().filter(|one| one.1).count(),
        ),
        count("races/in_pytorch", "Of the programs, in PyTorch", in_pytorch),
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

    let alarms = Vec::from_iter(
        reports(raw, "clean")?
            .into_iter()
            .map(|(name, report)| (name, report.all().count())),
    );
    shown.values.extend([
        count("races/clean_programs", "Programs with none", alarms.len()),
        count(
            "races/false_alarms",
            "Races reported in those",
            alarms.iter().map(|one| one.1).sum(),
        ),
    ]);
    let cleared = Vec::from_iter(
        alarms.into_iter().map(|(name, races)| (name.to_owned(), races == 0)),
    );
    shown.claims.extend([
        score("finds_races", &found, 9),
        score("no_false_alarms", &cleared, 10),
    ]);
    shown.figures.insert(0, figure("races", "Races found", FigureKind::Values));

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
