//! Directives for the things that a reader can play with. Each gives a custom element the
//! recorded numbers that it needs, and something to show with JavaScript off.

use super::{CHAPTERS, Page};
use crate::reader::YOURS;
use anyhow::{Context, Result, bail, ensure};
use inflight_report::recording::{Figure, HOST_LANE, Span};
use inflight_report::render::html::preformatted;
use inflight_report::render::side::{REFERENCE, Side};
use inflight_report::render::{escape, svg};
use serde_json::{Map, Value, json};

/// An example, and how the names of the numbers wanted from it begin.
type Wanted<'a> = (&'a str, &'a [&'a str]);

const COPIES: Wanted = ("copy_sizes", &["upload/", "download/"]);
const CALLS: Wanted = ("non_blocking", &["many/", "buffers"]);
const LAB: [Wanted; 2] = [
    (
        "lab",
        &[
            "upload/",
            "download/",
            "local/",
            "call",
            "mark",
            "launch",
            "duplex",
            "staging",
        ],
    ),
    COPIES,
];
const PLANNER: [Wanted; 6] = [
    COPIES,
    CALLS,
    ("what_blocks", &["threshold"]),
    ("stager_costs", &["upload_all/"]),
    ("synergies", &["all/", "buffers"]),
    ("wire_speed", &["upload_", "hundred", "thousand", "gibibyte"]),
];

impl Page<'_> {
    pub(super) fn plaything(&mut self, name: &str) -> Result<String> {
        let (wanted, otherwise): (&[Wanted], _) = match name {
            "copy-steps" => (
                &[COPIES, CALLS],
                "With JavaScript on, you can step through both routes here, on one clock.",
            ),
            "transfer-planner" => (
                &PLANNER,
                "The planner needs JavaScript. The table above gives its rule of thumb.",
            ),
            "lab-progress" => (
                &[],
                "With JavaScript on, this page keeps track of what you have solved.",
            ),
            _ => bail!(
                "nothing to play with is named {name:?}. Use copy-steps, lab-progress, trace-drop or transfer-planner"
            ),
        };
        let data = self.recorded(wanted)?;
        Ok(format!(
            "<div class=\"play\"><{name}>{data}<p class=\"fallback\">{otherwise}</p></{name}></div>"
        ))
    }

    /// With `shared`, it takes its program from the page's address if there is one there.
    pub(super) fn lab(&mut self, name: &str, shared: bool) -> Result<String> {
        self.lab_element(name, if shared { " data-shared" } else { "" })
    }

    pub(super) fn exercise(&mut self, name: &str, limits: &[&str]) -> Result<String> {
        let number = |text: &str| {
            text.parse::<f64>().with_context(|| format!("{text:?} is not a number"))
        };
        let (mut attributes, mut goal) =
            (String::new(), "the same work, with no race".to_owned());
        ensure!(
            limits.first() == Some(&"under"),
            "an exercise's goal begins with `under MILLISECONDS`"
        );
        for limit in limits.chunks(2) {
            let (attribute, words) = match limit {
                ["under", time] => ("under", format!("in under {time} ms")),
                ["pinning", "0"] => ("pinned", "with nothing pinned".into()),
                ["pinning", size] => {
                    ("pinned", format!("with at most {size} MB pinned"))
                }
                ["holding", size] => {
                    ("held", format!("with at most {size} MB on the GPU at once"))
                }
                _ => bail!(
                    "an exercise's goal may add `pinning MEGABYTES` and `holding MEGABYTES`"
                ),
            };
            attributes += &format!(" data-{attribute}=\"{}\"", number(limit[1])? * 1e6);
            goal += &format!(", {words}");
        }
        let lab = self.lab_element(&format!("exercises/{name}"), &attributes)?;
        let solution = self.read(format!("{CHAPTERS}/lab/solutions/{name}.lab"))?;
        Ok(format!(
            "<div class=\"exercise\"><p><strong>Goal:</strong> {goal}.</p>{lab}\
             <details class=\"solution\"><summary>A solution</summary>{}</details></div>",
            preformatted(&solution).0
        ))
    }

    fn lab_element(&mut self, name: &str, attributes: &str) -> Result<String> {
        let source = preformatted(&self.read(format!("{CHAPTERS}/lab/{name}.lab"))?).0;
        Ok(format!(
            "<div class=\"play\"><stream-lab data-name=\"{name}\"{attributes}>{}{source}<p class=\"fallback\">With JavaScript on, \
             you can edit this program and see its timeline and its races.</p></stream-lab></div>",
            self.recorded(&LAB)?
        ))
    }

    /// The `RecordedData` of `assets/web/recorded.js`.
    fn recorded(&mut self, wanted: &[Wanted]) -> Result<String> {
        let mut data = json!({ "reference": {}, "yours": {} });
        for (example, prefixes) in wanted {
            let usable = |side: &Side| {
                [REFERENCE, YOURS].contains(&side.name) && !side.recording.is_spoiled()
            };
            for side in self.sides(example)?.into_iter().filter(usable) {
                let numbers = numbers(&side, prefixes);
                let absent = prefixes.iter().find(|prefix| {
                    !numbers.keys().any(|name| name.starts_with(*prefix))
                });
                let is_reference = side.name == REFERENCE;
                ensure!(
                    absent.is_none() || !is_reference,
                    "{example} has no number named {}...",
                    absent.unwrap_or(&"")
                );
                // A reader's run may lack one, through an edit or a finding. Ours stands in.
                if absent.is_none() {
                    data[if is_reference { "reference" } else { "yours" }][example] = json!({ "machine": side.recording.machine.name(), "gpu_id": side.recording.machine.gpu_id, "marks": side.marks(), "numbers": numbers });
                }
            }
        }
        Ok(format!(
            "<span data-live hidden data-recorded=\"{}\"></span>",
            escape(&data.to_string())
        ))
    }
}

fn numbers(Side { recording, .. }: &Side, prefixes: &[&str]) -> Map<String, Value> {
    let medians = recording.series.iter().map(|series| (&series.name, series.median()));
    let values = recording.values.iter().map(|value| (&value.name, value.value));
    let sizes =
        recording.workload.sizes.iter().map(|(name, size)| (name, *size as f64));
    let all = medians.chain(values).chain(sizes);
    let wanted =
        all.filter(|(name, _)| prefixes.iter().any(|prefix| name.starts_with(prefix)));
    wanted.map(|(name, number)| (name.clone(), number.into())).collect()
}

/// Goes under a figure of timelines, and steps through them beside their code.
pub(super) fn timeline_steps(
    sides: &[Side],
    figure: &Figure,
    listings: &[&str],
) -> String {
    let cases = svg::timelines(sides, figure).into_iter().map(|(label, timeline)| {
        let lane = |name: &str| timeline.lanes.iter().position(|lane| lane == name);
        let span = |span: &Span| json!([lane(&span.lane), span.call, span.start_ns, span.end_ns]);
        let spans: Vec<Value> = timeline.spans.iter().map(span).collect();
        json!({ "label": label, "lanes": timeline.lanes, "host": lane(HOST_LANE), "spans": spans })
    });
    format!(
        "<timeline-steps data-live data-listings=\"{}\" data-cases=\"{}\"></timeline-steps>",
        escape(&json!(listings).to_string()),
        escape(&Value::from_iter(cases).to_string())
    )
}
