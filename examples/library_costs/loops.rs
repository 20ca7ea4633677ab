//! Uploads with a kernel behind them: one request, and an epoch of batches.

use super::{Cost, Rig, block_on, kernels::cube};
use inflight::transfer::{self, Blank, Loaded, Loader, Prefetcher, Tensor, Views};
use inflight_harness::measure::prelude::*;
use std::cell::RefCell;
use std::sync::Arc;

pub(super) fn answering(run: &mut Run, rig: &Rig) -> Result<Vec<Cost>> {
    let Rig { gpu, pool, data, .. } = rig;
    let (stream, len, cubes) = (&gpu.stream, data.len(), cubed(data));
    let (mut x, mut y, mut z) = (gpu.zeros(len)?, gpu.zeros(len)?, gpu.zeros(len)?);
    let mut ways = rig.ways::<Vec<f32>>("answering");
    ways.check(
        |reply| {
            reply.clear();
            Ok(())
        },
        |reply| require_equal(reply, &cubes),
    );
    ways.arm("cudarc", "memcpy_htod, a kernel, clone_dtoh", Pageable, |reply| {
        stream.memcpy_htod(*data, &mut x)?;
        cube(stream, &x, &mut y, 1)?;
        *reply = stream.clone_dtoh(&y)?;
        Ok(())
    });
    ways.arm("round_trip", "PinnedPool::round_trip", Pinned, |reply| {
        *reply = block_on(pool.round_trip(stream, data, len, |x, y| {
            Ok::<_, Error>(cube(stream, x, y, 1)?)
        }))?;
        Ok(())
    });
    ways.arm("then", "Transfer::then", Pinned, |reply| {
        let mut host = pool.take_unzeroed(len)?;
        host.copy_from_slice(data);
        let mut transfer = transfer::upload_to_new(stream, host)?;
        transfer.then(stream, |x| cube(stream, x, &mut z, 1))??;
        *reply = stream.clone_dtoh(&z)?;
        Ok(transfer.wait().map(drop)?)
    });
    rig.time(run, ways, &mut Vec::new())
}

/// Each sample is one step's share of an epoch. The plain way has nothing to gather.
pub(super) fn feeding(run: &mut Run, rig: &Rig) -> Result<Vec<Cost>> {
    let (gpu, stream, data) = (rig.gpu, &rig.gpu.stream, &Arc::<[f32]>::from(rig.data));
    let steps = (run.pick(700 * MIB, 8 * MIB) / size_of_val(rig.data))
        .clamp(2, run.pick(200, 20));
    let (loader, uploads) =
        (RefCell::new(Loader::new(&gpu.context)?), gpu.context.new_stream()?);
    let (mut x, cubes, source) = (gpu.zeros(data.len())?, cubed(data), data.clone());
    let fill = move |_: usize, blank: &Blank| {
        let (batch, room) = blank.tensor(source.len())?;
        room.copy_from_slice(&source);
        Ok::<_, transfer::Error>(batch)
    };
    let step = |views: &mut Views, x: &Tensor<f32>, y: &mut CudaSlice<f32>| -> Result {
        Ok(cube(stream, &views.view(x)?, y, 1)?)
    };
    let consume = |batch: Result<Loaded<_>, _>, y: &mut CudaSlice<f32>| -> Result {
        batch.and_then(|mut batch| batch.then(stream, |views, x| step(views, x, y)))?
    };
    let per_step = |start: Instant| {
        stream.synchronize()?;
        let time = start.elapsed() / steps as u32;
        Ok((time, time))
    };

    let mut ways = rig.ways("feeding");
    ways.rehearsed(false).check(|y| gpu.wipe(y), |y| gpu.verify(y, &cubes));
    ways.clocked_arm("cudarc", "memcpy_htod and a kernel", Pageable, |y| {
        let start = Instant::now();
        for _ in 0..steps {
            stream.memcpy_htod(&data[..], &mut x)?;
            cube(stream, &x, y, 1)?;
        }
        per_step(start)
    });
    ways.clocked_arm("for_each_batch", "Loader::for_each_batch", Pinned, |y| {
        let start = Instant::now();
        let outcome = loader.borrow_mut().for_each_batch(
            stream,
            steps,
            |index, blank| Ok(fill(index, blank)?),
            |views, x| Ok(step(views, &x, y)?),
        );
        outcome.map_err(|error| Error::Other(error.to_string()))?;
        per_step(start)
    });
    ways.clocked_arm("epoch", "Loader::epoch", Pinned, |y| {
        let start = Instant::now();
        loader
            .borrow_mut()
            .epoch(steps, fill.clone())?
            .try_for_each(|batch| consume(batch, y))?;
        per_step(start)
    });
    ways.clocked_arm("epoch_over", "Loader::epoch_over", Pinned, |y| {
        let start = Instant::now();
        loader
            .borrow_mut()
            .epoch_over(0..steps, fill.clone())?
            .try_for_each(|batch| consume(batch, y))?;
        per_step(start)
    });
    // It pins its buffers when it starts, so one serves every round.
    let mut prefetcher = Prefetcher::new(&uploads, 2, std::iter::repeat(data.clone()))?;
    ways.clocked_arm("prefetcher", "Prefetcher", Pinning, move |y| {
        let mut take = |count| {
            prefetcher.by_ref().take(count).try_for_each(|batch| -> Result {
                Ok(batch?.then(stream, |x| cube(stream, x, y, 1))??)
            })
        };
        // These were made while it was another arm's turn.
        take(2)?;
        let start = Instant::now();
        take(steps)?;
        per_step(start)
    });
    rig.time(run, ways, &mut gpu.zeros(data.len())?)
}
