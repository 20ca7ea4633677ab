//! The headline speeds, against what this link and this CPU should give.

use super::Health;
use crate::recording::{Link, Series};
use crate::render::side::Results;
use crate::render::units;
use std::time::{Duration, UNIX_EPOCH};

/// Packet headers leave a healthy link at least this much of its rate.
const USUAL_SHARE: f64 = 0.65;
/// What a copy may take besides the time that its bytes need.
const LATENCY_NS: f64 = 20e3;
/// A pageable upload should reach this share of what one core and the link allow.
const PAGEABLE_SHARE: f64 = 0.25;
/// A smaller copy is mostly latency.
const LARGE: u64 = 2 << 20;
/// Windows and virtual machines take tens of microseconds. A shared GPU takes thousands.
const SLOWEST_CALL_NS: f64 = 100e3;
/// Single-board computers copy faster than this.
const SLOWEST_CORE: f64 = 1.5e9;

/// Where to find a speed: an example, and how its series' names begin. The best comes first.
type Sources = &'static [(&'static str, &'static str)];

const PINNED_UPLOAD: Sources = &[
    ("copy_sizes", "upload/pinned/"),
    ("wire_speed", "upload_1x1GiB/floor"),
    ("synergies", "all/pinned_once"),
    ("stream_overlap", "untraced/pinned"),
    ("pinned_vs_paged", "upload/pinned"),
    ("cost_of_pinning", "upload/pinned"),
    ("lab", "upload/pinned/"),
];
const PINNED_DOWNLOAD: Sources = &[
    ("copy_sizes", "download/pinned/"),
    ("wire_speed", "download_100x4MB/floor"),
    ("lab", "download/pinned/"),
];
const PAGEABLE_UPLOAD: Sources =
    &[("pinned_vs_paged", "upload/pageable"), ("copy_sizes", "upload/pageable/")];
const ONE_CORE: Sources = &[("pinned_vs_paged", "pinning/reused")];

fn matching<'a>(
    results: &'a Results,
    (example, start): (&str, &'a str),
) -> impl Iterator<Item = &'a Series> + use<'a> {
    let series = results
        .recordings
        .get(example)
        .into_iter()
        .flat_map(|recording| &recording.series);
    series.filter(move |series| series.name.starts_with(start))
}

/// The largest copy in the first source that has a large one, unless another is from a later sitting.
fn large_copy(results: &Results, sources: Sources) -> Option<&Series> {
    const SITTING: Duration = Duration::from_secs(3600);
    let copies = Vec::from_iter(sources.iter().filter_map(|&source| {
        let largest = matching(results, source).max_by_key(|series| series.bytes)?;
        let date = humantime::parse_rfc3339_weak(&results.recordings[source.0].date);
        (largest.bytes >= Some(LARGE)).then(|| (date.unwrap_or(UNIX_EPOCH), largest))
    }));
    let newest = copies.iter().map(|(date, _)| *date).max()?;
    copies.into_iter().find(|(date, _)| *date + SITTING >= newest).map(|(_, copy)| copy)
}

fn bandwidth(results: &Results, sources: Sources) -> Option<f64> {
    large_copy(results, sources)?.bandwidth()
}

/// The link as it was under load. `None` if that is not known, or the data went faster than
/// the link could carry it, and so took another way.
pub(super) fn link(results: &Results) -> Option<Link> {
    let machine =
        results.machine().filter(|machine| machine.integrated != Some(true))?;
    let under_load =
        |name| Some(results.recordings.get("copy_sizes")?.value(name)? as u32);
    let (idle, speed) = (machine.link?, bandwidth(results, PINNED_UPLOAD));
    let generation = under_load("link_generation").unwrap_or(idle.max_generation);
    // An idle link may give up lanes to save power.
    let widths = [under_load("link_width").unwrap_or(idle.width), idle.max_width];
    let carries = |&width: &u32| {
        Link::rate_of(idle.max_generation.max(generation), width) >= speed
    };
    Some(Link { generation, width: widths.into_iter().find(carries)?, ..idle })
}

/// Half is no proof of a fault: a card built with 8 lanes, or given 8 by its board, may report 16.
pub(super) fn has_lost_lanes(link: Link) -> bool {
    link.width < link.max_width / 2
}

/// The slowest that `copy` should be on a healthy link of that rate.
fn least_speed(copy: &Series, rate: f64) -> f64 {
    let bytes = copy.bytes.unwrap_or_default() as f64;
    bytes / (bytes / (rate * USUAL_SHARE) + LATENCY_NS / 1e9)
}

impl Health {
    pub(super) fn speeds(&mut self, results: &Results) {
        self.pinned(results);
        self.pageable(results, bandwidth(results, PINNED_UPLOAD));
        self.latency(results);
    }

    fn pinned(&mut self, results: &Results) {
        let link = link(results);
        if let Some(Link { width, max_width, .. }) =
            link.filter(|&link| has_lost_lanes(link))
        {
            self.attention.push(format!(
                "The link runs on {width} of its {max_width} lanes. Reseat the card, and try it in another slot, with no riser."
            ));
        }
        // An idle link slows down, so its best generation is what it should give.
        let rated = link.and_then(|Link { max_generation, width, .. }| {
            Some((
                format!("PCIe {max_generation}.0 ×{width}"),
                Link::rate_of(max_generation, width)?,
            ))
        });
        let has_no_link =
            results.machine().is_some_and(|one| one.integrated == Some(true));
        let (mut slow, mut judged) = (Vec::new(), 0);
        for (way, sources) in [("upload", PINNED_UPLOAD), ("download", PINNED_DOWNLOAD)]
        {
            let copy = large_copy(results, sources);
            let Some((copy, speed)) =
                copy.and_then(|copy| Some((copy, copy.bandwidth()?)))
            else {
                self.unchecked.push(format!("a large pinned {way} (run `copy_sizes`)"));
                continue;
            };
            let expected = match rated {
                Some((_, rate)) => {
                    let least = least_speed(copy, rate);
                    slow.extend((speed < least).then(|| {
                        format!("{way}s reach only {}", units::percent(speed / rate))
                    }));
                    format!("over {}", units::bandwidth(least))
                }
                None => "not known".into(),
            };
            let suits_any_link = Link::rate_of(5, 16)
                .is_some_and(|rate| speed >= least_speed(copy, rate));
            judged += usize::from(rated.is_some() || has_no_link || suits_any_link);
            self.speeds.push([
                format!("Pinned {way}"),
                units::bandwidth(speed),
                expected,
            ]);
        }
        self.is_measured = judged == 2;
        match rated {
            None => self.unchecked.push("speeds against the link, since no PCIe link that the data crosses was reported".into()),
            Some((link, _)) if !slow.is_empty() => self.attention.push(format!(
                "Pinned {} of what a {link} link carries. Suspect a link that stays slow under load, distant memory, \
                 or a neighbour on the same switch.",
                slow.join(" and ")
            )),
            Some((link, _)) => self.passed.extend((judged > 0).then(|| format!("pinned copies against the {link} link"))),
        }
    }

    /// A pageable upload goes at the pace of one core or of the link, whichever is less.
    fn pageable(&mut self, results: &Results, pinned: Option<f64>) {
        let (speed, core) =
            (bandwidth(results, PAGEABLE_UPLOAD), bandwidth(results, ONE_CORE));
        let expected = core.map(|core| core.min(pinned.unwrap_or(core)));
        if let Some(speed) = speed {
            let expected = expected.map_or("not known".into(), |expected| {
                format!("over {}", units::bandwidth(expected * PAGEABLE_SHARE))
            });
            self.speeds.push([
                "Pageable upload".into(),
                units::bandwidth(speed),
                expected,
            ]);
        }
        match (speed.zip(expected), core) {
            (_, Some(core @ ..SLOWEST_CORE)) => self.attention.push(format!(
                "One core copies only {}. Suspect a throttled CPU, swapping or a busy host.",
                units::bandwidth(core)
            )),
            (Some((speed, expected)), _) if speed < expected * PAGEABLE_SHARE => self.attention.push(format!(
                "Pageable uploads reach only {} of what one core and the link allow.",
                units::percent(speed / expected)
            )),
            (Some(_), _) => self.passed.push("pageable uploads against one core's `memcpy`".into()),
            (None, _) => self.unchecked.push("pageable uploads against the CPU (run `pinned_vs_paged`)".into()),
        }
    }

    fn latency(&mut self, results: &Results) {
        let tiny = matching(results, PINNED_UPLOAD[0])
            .min_by_key(|series| series.bytes)
            .map(Series::median);
        let each = || {
            let count = *results
                .recordings
                .get("non_blocking")?
                .workload
                .sizes
                .get("buffers")?;
            Some(
                matching(results, ("non_blocking", "many/pinned_each"))
                    .next()?
                    .median()
                    / count.max(1) as f64,
            )
        };
        let Some(time) = tiny.into_iter().chain(each()).reduce(f64::max) else {
            return;
        };
        let limit = format!("under {}", units::round_time(SLOWEST_CALL_NS));
        self.speeds.push(["A tiny copy and its wait".into(), units::time(time), limit]);
        if time > SLOWEST_CALL_NS {
            self.signs_of_spoiling = true;
            self.attention.push(format!(
                "A tiny copy takes {}, which suggests that another process was using the GPU. Look with `nvidia-smi`.",
                units::time(time)
            ));
        }
    }
}
