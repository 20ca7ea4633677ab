//! Diagnosing ever longer traces, which should take time in proportion.

use test_support::toy_trace;

use criterion::{
    BenchmarkId, Criterion, SamplingMode, Throughput, criterion_group, criterion_main,
};
use inflight_diagnose::diagnose;
use std::cell::LazyCell;
use std::io::{BufReader, BufWriter, Seek};
use toy_trace::Loop;

fn by_size(criterion: &mut Criterion) {
    let one_step = Loop { steps: 1, ..Loop::with(&["pageable_upload"]) };
    let measuring = std::env::args().any(|argument| argument == "--bench");
    let mut group = criterion.benchmark_group("diagnose");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    for megabytes in if measuring { &[10, 100, 1000][..] } else { &[1] } {
        let steps = megabytes * 1_000_000 / one_step.json().len();
        let file = LazyCell::new(|| {
            let file = tempfile::tempfile().unwrap();
            Loop { steps, ..one_step.clone() }.write(&mut BufWriter::new(&file));
            file
        });
        group.throughput(Throughput::BytesDecimal(*megabytes as u64 * 1_000_000));
        group.bench_function(BenchmarkId::new("MB", megabytes), |bencher| {
            let mut file = &*file;
            bencher.iter(|| {
                file.rewind().unwrap();
                assert_eq!(diagnose(BufReader::new(file)).unwrap().steps, steps);
            });
        });
    }
}

criterion_group!(benches, by_size);
criterion_main!(benches);
