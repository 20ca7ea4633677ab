//! Drawing a report, up to a recording's limits. Its throughput should not fall with size.

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use inflight_report::recording::*;
use inflight_report::render::report::Report;
use inflight_report::render::side::Results;

fn only(kind: FigureKind) -> Recording {
    let figure = Figure { id: "f".into(), title: "Invented".into(), kind, of: None };
    Recording { example: "e".into(), figures: vec![figure], ..Recording::default() }
}

/// `count` series, on so many `lines`.
fn series(kind: FigureKind, count: u64, lines: u64) -> Recording {
    let one = |index: u64| Series {
        bytes: Some(index + 1),
        samples_ns: vec![1000],
        ..Series::new(format!("f/{index}"), &format!("{}", index % lines), Role::Pinned)
    };
    Recording { series: (0..count).map(one).collect(), ..only(kind) }
}

/// So many `timelines`, each of `spans` different calls, spread over so many `lanes`.
fn timelines(timelines: u64, spans: u64, lanes: u64) -> Recording {
    let lane =
        |index: u64| if index == 0 { HOST_LANE.into() } else { index.to_string() };
    let timeline = |which: u64| {
        let span = |index: u64| Span {
            lane: lane(index % lanes),
            call: format!("call {which} {index}"),
            number: None,
            role: Role::Host,
            start_ns: index * 10,
            end_ns: index * 10 + 9,
        };
        let (lanes, spans) =
            ((0..lanes).map(lane).collect(), (0..spans).map(span).collect());
        Timeline { name: format!("f/{which}"), label: String::new(), lanes, spans }
    };
    Recording {
        timelines: (0..timelines).map(timeline).collect(),
        ..only(FigureKind::Timelines)
    }
}

fn claims(count: u64) -> Recording {
    let claim =
        |index: u64| Claim::observed(&format!("c{index}"), Finding::exact(true, ""));
    Recording {
        claims: (0..count).map(claim).collect(),
        ..series(FigureKind::Times, 1, 1)
    }
}

fn drawing(criterion: &mut Criterion) {
    type Invent = fn(u64) -> Recording;
    let shapes: [(&str, u64, Invent); 7] = [
        ("bars", 5000, |count| series(FigureKind::Times, count, count)),
        ("four_lines", 5000, |count| series(FigureKind::TimeBySize, count, 4)),
        ("many_lines", 5000, |count| series(FigureKind::TimeBySize, count, count)),
        ("spans", 50_000, |count| timelines(1, count, 1)),
        ("lanes", 25_000, |count| timelines(1, count, count)),
        ("timelines", 5000, |count| timelines(count, 9, 1)),
        ("claims", 5000, claims),
    ];
    // As a test, it only has to run.
    let benchmarking = std::env::args().any(|argument| argument == "--bench");
    for (shape, limit, invent) in shapes {
        let mut group = criterion.benchmark_group(shape);
        for count in if benchmarking { [limit / 10, limit] } else { [20, 40] } {
            let recordings = [("e".into(), invent(count))].into();
            let mine =
                Results { name: "Mine".into(), recordings, ..Results::default() };
            let all = &[Results::default(), mine];
            let report = Report {
                all,
                undrawn: &[],
                against: None,
                experiments: &[("e", "")],
                notices: &[],
                book: None,
            };
            group.sample_size(10).throughput(Throughput::Elements(count));
            group.bench_function(BenchmarkId::from_parameter(count), |bencher| {
                bencher.iter(|| report.html())
            });
        }
    }
}

criterion_group!(benches, drawing);
criterion_main!(benches);
