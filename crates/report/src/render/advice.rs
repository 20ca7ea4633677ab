//! What one machine's recordings mean for somebody who programs it.

use super::health::{Advice, Health};
use super::html::{prose, text};
use super::side::{Results, sides};
use super::{distinct, units};
use crate::recording::{Machine, Recording};
use maud::{Markup, html};
use std::collections::HashMap;

/// The least gain that is worth the trouble of pinning.
const WORTH_PINNING: f64 = 1.25;

type Rule = fn(&Recording) -> Option<String>;

/// Each rule, with the example that it reads and the page that it leads to.
const RULES: [(&str, &str, Rule); 7] = [
    ("copy_sizes", "copy-sizes.html#two-numbers-describe-a-copy", calls_or_bytes),
    ("copy_sizes", "pinning.html", when_pinning_matters),
    ("cost_of_pinning", "cost-of-pinning.html#when-it-has-paid-for-itself", reuses),
    ("what_blocks", "what-blocks.html#where-is-the-edge", blocking_edge),
    ("non_blocking", "non-blocking.html", packing),
    ("threaded_pinning", "threaded-pinning.html", threads),
    ("wire_speed", "wire-speed.html", stager),
];

/// The advice for `all[whose]`, as HTML, after any `warnings`. `book` is the address that its
/// links start with.
pub fn html(
    all: &[Results],
    whose: usize,
    warnings: &[Advice],
    book: Option<&str>,
) -> Markup {
    let results = &all[whose];
    let (mut given, mut missing, mut spoiled) = (Vec::new(), Vec::new(), Vec::new());
    // Results that do not record their conditions can still show the signs.
    let looks_spoiled = Health::of(results).signs_of_spoiling;
    for &(example, page, rule) in RULES.iter().filter(|_| !looks_spoiled) {
        match sides(all, example).into_iter().find(|side| side.name == results.name) {
            None => missing.push(format!("`{example}`")),
            Some(side) if side.recording.is_spoiled() => {
                spoiled.push(format!("`{example}`"))
            }
            Some(side) => given.extend(
                rule(side.recording).map(|text| (Advice { text, page }, side.marks())),
            ),
        }
    }
    let to_run = [
        (spoiled, "A spoiled run gives no advice. Run again:"),
        (missing, "For more, run"),
    ];
    html! { div.advice {
        p { strong { (text(&results.name)) } " (" (text(results.machine().map_or("no results", Machine::name))) ")" }
        ul {
            @for warning in warnings { (warning.as_warning(book)) }
            @if looks_spoiled {
                li.handicap { "There is no advice, because these results look spoiled: copies never returned early, or had to wait for another process." }
            }
            @for (advice, marks) in given {
                li { (advice.html(book)) @if !marks.is_empty() { " " small { "(" (marks.join(", ")) ")" } } }
            }
            @for (examples, words) in to_run {
                @if !examples.is_empty() { li.provenance { (words) " " (prose(&distinct(examples).join(", "))) "." } }
            }
        }
    } }
}

fn calls_or_bytes(recording: &Recording) -> Option<String> {
    let size = units::size(recording.value("pinned_upload_half_rate")?);
    Some(format!(
        "Below about {size}, a copy's cost is the call, so make fewer. Above that it is the bytes."
    ))
}

fn when_pinning_matters(recording: &Recording) -> Option<String> {
    let by_name: HashMap<&str, _> =
        recording.series.iter().map(|series| (&*series.name, series)).collect();
    let pinned = recording.series.iter().filter_map(|pinned| {
        let size = pinned.name.strip_prefix("upload/pinned/")?;
        let pageable = by_name.get(&*format!("upload/pageable/{size}"))?;
        Some((pinned.bytes?, pageable.median() / pinned.median().max(1.0)))
    });
    let mut gains: Vec<(u64, f64)> = pinned.collect();
    gains.sort_by_key(|(bytes, _)| std::cmp::Reverse(*bytes));
    let (largest, gain) = *gains.first()?;
    let paying = gains.iter().take_while(|(_, gain)| *gain >= WORTH_PINNING).last();
    let (largest, gain) = (units::size(largest as f64), units::ratio(gain));
    Some(match paying {
        Some(&(bytes, _)) => format!(
            "Pinned memory is worth having from {} up. At {largest} it is {gain} as fast.",
            units::size(bytes as f64)
        ),
        None => format!(
            "Pinning gains little here: at {largest} it is {gain} as fast. Keep ordinary memory, \
             unless you need the call to return at once."
        ),
    })
}

fn reuses(recording: &Recording) -> Option<String> {
    let count = |way: &str| match recording.value(&format!("break_even/{way}")) {
        Some(count) => Some(format!("from upload number {}", units::count(count))),
        None => {
            recording.value(&format!("break_even/{way}_never")).map(|_| "never".into())
        }
    };
    Some(format!(
        "A freshly pinned buffer has paid for itself {}, and a registered one {}.",
        count("fresh")?,
        count("registered")?
    ))
}

fn blocking_edge(recording: &Recording) -> Option<String> {
    let size = units::size(recording.value("threshold")?);
    Some(format!(
        "A pageable upload of more than {size} makes your thread wait for its stream."
    ))
}

fn gain(recording: &Recording, slow: &str, fast: &str) -> Option<f64> {
    let median = |name| Some(recording.series_named(name)?.median().max(1.0));
    Some(median(slow)? / median(fast)?)
}

fn packing(recording: &Recording) -> Option<String> {
    let over_each = |way| gain(recording, "many/pageable_each", way).map(units::ratio);
    Some(format!(
        "For many small buffers, waiting once is {} as fast as waiting after each, and packing them is {} as fast.",
        over_each("many/pageable_once")?,
        over_each("many/packed")?
    ))
}

fn threads(recording: &Recording) -> Option<String> {
    let count = recording.value("enough_threads")?;
    let gain = gain(recording, "large/inline", &format!("large/threads_{count}"))?;
    Some(match count {
        ..2.0 => {
            "Fill pinned memory on one thread. More gain under a tenth here.".into()
        }
        _ => format!(
            "Fill pinned memory on {count} threads: that is {} as fast as one, and within a tenth of the best.",
            units::ratio(gain)
        ),
    })
}

fn stager(recording: &Recording) -> Option<String> {
    let gain = gain(recording, "upload_100x4MB/cudarc", "upload_100x4MB/inflight")?;
    let verdict = if gain >= WORTH_PINNING { "Use" } else { "You can do without" };
    Some(format!(
        "{verdict} the library's `Stager` for large buffers in ordinary memory: it is {} as fast as a plain copy.",
        units::ratio(gain)
    ))
}
