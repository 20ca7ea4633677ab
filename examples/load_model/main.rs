//! How fast can a model get from its file to the GPU?

#[path = "cache.rs"]
mod cache;
#[allow(dead_code)]
#[path = "lesson.rs"]
mod lesson;

use inflight::transfer::{PinnedBuffer, Stager};
use inflight_harness::measure::prelude::*;
use lesson::{LAYER, LAYERS};
use std::fs::File;
use std::io::{ErrorKind, Read, Seek};

inflight_harness::experiment!(load_model, OnGpu(measure));

/// The library's targets assume so many idle cores.
const CORES: u32 = 12;

type Tensors = Vec<CudaSlice<u8>>;

const WAYS: [(&str, &str, Role); 4] = [
    ("read", "Read, then copy", Pageable),
    ("mmap", "Map, then copy", Pageable),
    ("mmap_staged", "Map, and stage", Pinning),
    ("inflight", "Read in pieces", Pinning),
];

/// A file with no name, so that it is gone however this process ends.
fn make_file(run: &mut Run) -> Result<File> {
    let row = LAYERS
        * LAYER.iter().map(|(.., width, columns)| width * columns).sum::<usize>();
    // The system's cache holds one copy.
    let need = Need::each(row)
        .pageable(2)
        .pinned(1)
        .device(2)
        .plus_pinned_bytes(Stager::MAX_PINNED_BYTES);
    let mut rows = run.fit("rows", run.pick(4096, 256), need)?;
    loop {
        let file = tempfile::tempfile()?;
        match lesson::generate(&file, rows).and_then(|()| file.sync_all()) {
            Err(error)
                if rows > 1
                    && matches!(
                        error.kind(),
                        ErrorKind::StorageFull | ErrorKind::QuotaExceeded
                    ) =>
            {
                run.shrunk(format!(
                    "rows cut from {rows} to {} to fit the temporary folder",
                    rows / 2
                ));
                rows /= 2;
            }
            outcome => return Ok(outcome.map(|()| file)?),
        }
    }
}

fn measure(run: &mut Run, gpu: &Gpu) -> Result {
    let other = |error: Box<dyn std::error::Error + Send + Sync>| {
        Error::Other(error.to_string())
    };
    let (stream, stager, mut file) =
        (&gpu.stream, &Stager::new(&gpu.context)?, &make_file(run)?);
    let places = lesson::places(file).map_err(other)?;
    let mut pinned =
        PinnedBuffer::zeroed(&gpu.context, file.metadata()?.len() as usize)?;
    file.rewind()?;
    file.read_exact(&mut pinned)?;
    run.workload(format!(
        "a safetensors file of {} MB, with {} tensors",
        pinned.len() / 1_000_000,
        places.len()
    ));
    let allocated = places.iter().map(|place| stream.alloc_zeros(place.len()));
    let tensors = &mut allocated.collect::<Result<Tensors, _>>()?;

    let load = |way: &str, tensors: &mut Tensors| {
        match way {
            "read" => lesson::read_then_copy(stream, file, tensors),
            "mmap" => lesson::map_then_copy(stream, file, tensors),
            "mmap_staged" => lesson::map_and_stage(stager, stream, file, tensors),
            _ => lesson::read_in_pieces(stager, stream, file, tensors),
        }
        .map_err(other)
    };
    let wipe = |tensors: &mut Tensors| {
        Ok(tensors.iter_mut().try_for_each(|one| stream.memset_zeros(one))?)
    };
    let verify = |tensors: &mut Tensors| {
        let mut found =
            vec![0; places.iter().map(|place| place.len()).max().unwrap_or(0)];
        let mut wrong = 0;
        for (tensor, place) in tensors.iter().zip(&places) {
            stager.download(stream, tensor, &mut found[..place.len()])?;
            wrong += usize::from(found[..place.len()] != pinned[place.clone()]);
        }
        if wrong == 0 {
            Ok(())
        } else {
            Err(Error::WrongData { wrong, of: places.len() })
        }
    };
    let comparison = |ways: &[(&'static str, &str, Role)]| {
        let mut all = Comparison::new(
            "cached_2GB",
            "Time to load a file that the system has cached",
        );
        all.bytes(pinned.len())
            .wait_for(stream)
            .check(wipe, verify)
            .rounds(30, Duration::from_secs(1));
        for &(way, label, role) in ways {
            all.arm(way, label, role, move |tensors| load(way, tensors));
        }
        all
    };

    // These two take seconds a round, and would leave the others few samples.
    let mut ways = comparison(&WAYS[..2]);
    ways.rounds(3, Duration::ZERO);
    let slow = run.time(ways, tensors)?;
    let mut whole = stream.alloc_zeros(pinned.len())?;
    let mut ways = comparison(&WAYS[2..]);
    ways.settled()
        .arm("floor", "The floor: one pinned copy", Pinned, |_| {
            Ok(stream.memcpy_htod(&pinned[..], &mut whole)?)
        })
        .unchecked();
    let fast = run.time(ways, tensors)?;
    let cores = run.machine().cores;
    let with_cores = |finding: Finding| finding.given_cores(CORES, cores);
    run.observed(
        "mapping_beats_reading",
        Finding::exact(
            slow["mmap"].samples_ns.iter().max() < slow["read"].samples_ns.iter().min(),
            format!(
                "reading took {:.1} times as long",
                slow["read"].median() / slow["mmap"].median()
            ),
        ),
    );
    let gains = (fast["inflight"].samples_ns.iter())
        .map(|&time| slow["mmap"].median() / time as f64);
    run.observed(
        "the_library_beats_mapping",
        with_cores(Estimate::of(gains).above(2.0)),
    );
    run.observed(
        "cached_2GB_is_near_the_floor",
        with_cores(fast.ratio("inflight", "floor").below(1.15)),
    );

    // One sample each, since a slow disk takes many seconds over it.
    let mut cold = Vec::new();
    for (way, label, role) in WAYS {
        wipe(tensors)?;
        if !cache::forget(file)? {
            break;
        }
        let start = Instant::now();
        load(way, tensors)?;
        let (samples_ns, bytes) =
            (vec![start.elapsed().as_nanos() as u64], fast["floor"].bytes);
        cold.push(Series {
            samples_ns,
            bytes,
            ..Series::new(format!("cold_2GB/{way}"), label, role)
        });
        verify(tensors)?;
    }
    let finding = match cold.iter().map(Series::median).min_by(f64::total_cmp) {
        Some(best) => {
            run.figure(
                "cold_2GB",
                "Time to load it from the disk, once each",
                FigureKind::Times,
            );
            let ratio = best / fast["inflight"].median();
            Finding::exact(
                ratio > 2.0,
                format!("the fastest took {ratio:.1} times as long"),
            )
        }
        None => Finding::skipped("this system will not drop the file from its cache"),
    };
    cold.into_iter().for_each(|series| run.series(series));
    run.observed("cold_the_disk_decides", finding);
    Ok(())
}
