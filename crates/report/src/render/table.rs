//! The numbers behind each figure, as rows of text for the terminal and the page.

use super::{distinct, grouped, units};
use crate::recording::*;

/// More lines than this get a row for each point, since a grid would be mostly empty.
const MAX_COLUMNS: usize = 12;

/// The first column names the row. The head may be empty.
pub struct Table {
    pub head: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    pub fn of_figure(recording: &Recording, figure: &Figure) -> Self {
        let series = recording.series_in(figure);
        match figure.kind {
            FigureKind::Times => Self::times(&series),
            FigureKind::TimeBySize => {
                Self::by_size(&series, |s| units::time(s.median()))
            }
            FigureKind::BandwidthBySize => Self::by_size(&series, |s| {
                units::bandwidth(s.bandwidth().unwrap_or(0.0))
            }),
            FigureKind::Values => Self::values(recording.values_in(figure)),
            FigureKind::Timelines => Self::timelines(&recording.timelines_in(figure)),
            FigureKind::Races => Self::races(&recording.races_in(figure)),
            FigureKind::Predictions => Self::errors(&recording.predictions_in(figure)),
        }
    }

    fn new(head: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        let head = head.iter().map(|title| title.to_string()).collect();
        Self { head, rows: rows.into_iter().collect() }
    }

    fn times(series: &[&Series]) -> Self {
        let first = series.first().map_or(1.0, |first| first.median().max(1.0));
        let row = |this: &&Series| {
            vec![
                this.label.clone(),
                this.returned().map(units::time).unwrap_or_default(),
                units::time(this.median()),
                units::time_range(this.spread()),
                this.bandwidth()
                    .filter(|&rate| rate > 0.0)
                    .map(|rate| units::digits(rate / 1e9))
                    .unwrap_or_default(),
                units::ratio(this.median() / first),
            ]
        };
        let head = ["", "returned", "median", "10–90%", "GB/s", "ratio"];
        let mut table = Self::new(&head, series.iter().map(row));
        for column in (1..head.len()).rev() {
            if table.rows.iter().all(|row| row[column].is_empty()) {
                table.head.remove(column);
                table.rows.iter_mut().for_each(|row| drop(row.remove(column)));
            }
        }
        table
    }

    fn by_size(series: &[&Series], cell: fn(&Series) -> String) -> Self {
        let labels = distinct(series.iter().map(|series| series.label.as_str()));
        let size = |bytes: Option<u64>| units::size(bytes.unwrap_or(0) as f64);
        if labels.len() > MAX_COLUMNS {
            let row =
                |one: &&Series| vec![one.label.clone(), size(one.bytes), cell(one)];
            return Self::new(&[], series.iter().map(row));
        }
        let row = |(bytes, alike): (Option<u64>, Vec<&&Series>)| {
            let cells = labels.iter().map(|label| {
                let found = alike.iter().find(|series| series.label == *label);
                found.map(|series| cell(series)).unwrap_or_default()
            });
            [size(bytes)].into_iter().chain(cells).collect()
        };
        let sizes = grouped(series, |series| series.bytes);
        Self::new(&[&["size"], &labels[..]].concat(), sizes.into_iter().map(row))
    }

    pub fn values<'a>(values: impl IntoIterator<Item = &'a Value>) -> Self {
        let row = |v: &Value| vec![v.label.clone(), units::quantity(v.value, v.unit)];
        Self::new(&[], values.into_iter().map(row))
    }

    /// A row for each call: its time on the host, and the time of the work it queued.
    fn timelines(timelines: &[&Timeline]) -> Self {
        let mut rows = Vec::new();
        for timeline in timelines {
            let total = units::time(timeline.end_ns() as f64);
            rows.push(vec![
                format!("{}: {total}", timeline.label),
                String::new(),
                String::new(),
            ]);
            for (call, spans) in grouped(&timeline.spans, |span| &span.call) {
                let spent = |on_host: bool| {
                    let spans =
                        spans.iter().filter(|span| (span.lane == HOST_LANE) == on_host);
                    let total = spans
                        .map(|span| span.duration_ns() as f64)
                        .reduce(|a, b| a + b);
                    total.map(units::time).unwrap_or_default()
                };
                rows.push(vec![format!("· {call}"), spent(true), spent(false)]);
            }
        }
        Self::new(&["", "host", "queued"], rows)
    }

    fn races(races: &[&Race]) -> Self {
        let row = |race: &&Race| {
            let wrong =
                stats::median(race.wrong.iter().map(|&wrong| wrong as f64)).round();
            vec![
                race.label.clone(),
                format!("{} of {}", race.corrupted_trials(), race.wrong.len()),
                format!(
                    "{} of {}",
                    units::count(wrong),
                    units::count(race.elements as f64)
                ),
            ]
        };
        Self::new(
            &["", "wrong trials", "wrong elements, median"],
            races.iter().map(row),
        )
    }

    fn errors(predictions: &[Prediction]) -> Self {
        let row = |(label, fraction): (&str, f64)| {
            vec![
                label.into(),
                units::percent(Prediction::error_at(predictions, fraction)),
            ]
        };
        let errors = [("Median error", 0.5), ("90th percentile", 0.9), ("Worst", 1.0)];
        let count = vec!["Programs".into(), predictions.len().to_string()];
        Self::new(&[], [count].into_iter().chain(errors.map(row)))
    }

    /// A column for each machine. One alone needs no name.
    pub fn machines(machines: &[(&str, &Machine)]) -> Self {
        let facts: Vec<_> =
            machines.iter().map(|(_, one)| machine_facts(one)).collect();
        let labels = machine_facts(&Machine::default()).map(|(_, label, _)| label);
        let row = |(index, label): (usize, &str)| {
            let cells = facts.iter().map(|facts| facts[index].2.as_deref());
            let cells = cells.map(|fact| fact.unwrap_or("not reported"));
            [label].into_iter().chain(cells).map(String::from).collect()
        };
        let names = [""].into_iter().chain(machines.iter().map(|(name, _)| *name));
        let head: Vec<&str> = names.filter(|_| machines.len() > 1).collect();
        Self::new(&head, labels.into_iter().enumerate().map(row))
    }
}

/// Each fact's name, label and text.
pub fn machine_facts(
    machine: &Machine,
) -> [(&'static str, &'static str, Option<String>); 17] {
    let yes_no = |yes: bool| if yes { "yes" } else { "no" }.to_owned();
    let number = |number: Option<u32>| number.map(|number| number.to_string());
    let size = |bytes: u64| units::size(bytes as f64);
    let link = |generation, width| format!("PCIe {generation}.0 ×{width}");
    [
        ("gpu", "GPU", machine.gpu.clone()),
        ("gpu_memory", "GPU memory", machine.gpu_memory_bytes.map(size)),
        ("integrated", "Integrated", machine.integrated.map(yes_no)),
        ("driver", "Driver", machine.driver.clone()),
        ("cuda", "Newest CUDA it runs", machine.cuda.clone()),
        ("copy_engines", "Copy engines", number(machine.copy_engines)),
        ("link", "Link now", machine.link.map(|l| link(l.generation, l.width))),
        (
            "best_link",
            "Link at best",
            machine.link.map(|l| link(l.max_generation, l.max_width)),
        ),
        ("cpu", "CPU", machine.cpu.clone()),
        ("cores", "Cores available", number(Some(machine.cores))),
        ("memory", "Memory", Some(size(machine.memory_bytes))),
        ("numa_nodes", "NUMA nodes", number(machine.numa_nodes)),
        ("gpu_numa_node", "GPU's NUMA node", number(machine.gpu_numa_node)),
        (
            "memory_numa_node",
            "New memory's NUMA node",
            number(machine.memory_numa_node),
        ),
        ("os", "System", Some(machine.os.clone())),
        ("virtual", "Virtual machine", machine.virtual_machine.map(yes_no)),
        ("wsl", "Under WSL", Some(yes_no(machine.wsl))),
    ]
}
