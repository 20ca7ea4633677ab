//! Pinning, and single copies. The plain way copies a `Vec`, and waits.

use super::{Cost, Rig, block_on};
use inflight::transfer::{self, Buffers, PinnedBuffer};
use inflight_harness::measure::prelude::*;

const PIECES: usize = 25;

/// Every arm ends with the data in pinned memory, and gives that back.
pub(super) fn pinning(run: &mut Run, rig: &Rig) -> Result<Vec<Cost>> {
    let (context, pool, data) = (&rig.gpu.context, &rig.pool, rig.data);
    let fill = |room: &mut [f32]| {
        room.copy_from_slice(data);
        Ok(())
    };
    let mut ways = rig.ways::<Vec<f32>>("pinning");
    ways.arm("cudarc", "alloc_pinned", Pinning, |_| {
        // SAFETY: it is filled before anything reads it.
        fill(unsafe { context.alloc_pinned(data.len()) }?.as_mut_slice()?)
    });
    ways.arm("zeroed", "PinnedBuffer::zeroed", Pinning, |_| {
        fill(&mut PinnedBuffer::zeroed(context, data.len())?)
    });
    ways.arm("from_slice", "PinnedBuffer::from_slice", Pinning, |_| {
        Ok(PinnedBuffer::from_slice(context, data).map(drop)?)
    });
    if rig.gpu.can_register()? {
        ways.arm("from_vec", "PinnedBuffer::from_vec", Pinning, |own| {
            *own = PinnedBuffer::from_vec(context, std::mem::take(own))?.into_vec()?;
            Ok(())
        });
    }
    ways.arm("take", "PinnedPool::take", Pinning, |_| {
        fill(&mut pool.take(data.len())?)
    });
    ways.arm("try_take", "PinnedPool::try_take", Pinning, |_| {
        fill(&mut pool.try_take(data.len())?)
    });
    ways.arm("acquire", "PinnedPool::acquire", Pinning, |_| {
        fill(&mut block_on(pool.acquire(data.len()))?)
    });
    rig.time(run, ways, &mut data.to_vec())
}

/// The buffers are away during a transfer.
struct Ends(Option<Buffers<f32>>, Vec<f32>);

impl Ends {
    fn new(Rig { gpu, data, .. }: &Rig) -> Result<Self> {
        let pinned = PinnedBuffer::from_slice(&gpu.context, data)?;
        Ok(Self(Some((pinned, gpu.device_buffer(data)?)), data.to_vec()))
    }

    fn parts(&mut self) -> (&mut [f32], &mut [f32], &mut CudaSlice<f32>) {
        let (pinned, device) = self.0.as_mut().expect("every transfer has ended");
        (&mut self.1, pinned, device)
    }

    fn lend(
        &mut self,
        to: impl FnOnce(Buffers<f32>) -> Result<Buffers<f32>>,
    ) -> Result {
        self.0 = self.0.take().map(to).transpose()?;
        Ok(())
    }
}

fn uploads<'a>(rig: &'a Rig, job: &str) -> Comparison<'a, Ends> {
    let mut ways = rig.ways::<Ends>(job);
    ways.check(
        |ends| rig.gpu.wipe(ends.parts().2),
        |ends| rig.gpu.verify(ends.parts().2, rig.data),
    );
    ways
}

pub(super) fn uploading(run: &mut Run, rig: &Rig) -> Result<Vec<Cost>> {
    let (stream, stager, data) = (&rig.gpu.stream, rig.stager, rig.data);
    let mut ways = uploads(rig, "uploading");
    ways.arm("cudarc", "memcpy_htod", Pageable, |ends| {
        Ok(stream.memcpy_htod(data, ends.parts().2).and(stream.synchronize())?)
    });
    ways.arm("upload", "upload", Pinned, |ends| {
        ends.lend(|(host, device)| Ok(transfer::upload(stream, host, device)?.wait()?))
    });
    ways.arm("upload_range", "upload_range", Pinned, |ends| {
        let all = || 0..data.len();
        ends.lend(|(host, device)| {
            Ok(transfer::upload_range(stream, host, all(), device, all())?.wait()?)
        })
    });
    ways.arm("stager_upload", "Stager::upload", Pinning, |ends| {
        Ok(stager.upload(stream, data, ends.parts().2)?)
    });
    ways.arm("upload_with", "Stager::upload_with", Pinning, |ends| {
        stager.upload_with(stream, ends.parts().2, |start, piece: &mut [f32]| {
            piece.copy_from_slice(&data[start..][..piece.len()]);
            Ok(())
        })
    });
    rig.time(run, ways, &mut Ends::new(rig)?)
}

pub(super) fn allocating(run: &mut Run, rig: &Rig) -> Result<Vec<Cost>> {
    let (stream, mut ways) = (&rig.gpu.stream, uploads(rig, "allocating"));
    ways.arm("cudarc", "clone_htod", Pageable, |ends| {
        let device = stream.clone_htod(rig.data)?;
        stream.synchronize()?;
        *ends.parts().2 = device;
        Ok(())
    });
    ways.arm("upload_to_new", "upload_to_new", Pinned, |ends| {
        ends.lend(|(host, _old)| Ok(transfer::upload_to_new(stream, host)?.wait()?))
    });
    rig.time(run, ways, &mut Ends::new(rig)?)
}

pub(super) fn downloading(run: &mut Run, rig: &Rig) -> Result<Vec<Cost>> {
    let (stream, data) = (&rig.gpu.stream, rig.data);
    let start = |(host, device)| transfer::download(stream, device, host);
    let mut ways = rig.ways::<Ends>("downloading");
    ways.check(
        |ends| {
            let (ordinary, pinned, _) = ends.parts();
            ordinary.fill(0.0);
            pinned.fill(0.0);
            Ok(())
        },
        |ends| {
            let (ordinary, pinned, _) = ends.parts();
            require_equal(ordinary, data).or(require_equal(pinned, data))
        },
    );
    ways.arm("cudarc", "memcpy_dtoh", Pageable, |ends| {
        let (ordinary, _, device) = ends.parts();
        Ok(stream.memcpy_dtoh(device, ordinary).and(stream.synchronize())?)
    });
    ways.arm("download", "download", Pinned, |ends| {
        ends.lend(|both| Ok(start(both)?.wait()?))
    });
    ways.arm("awaited", "download, awaited", Pinned, |ends| {
        ends.lend(|both| Ok(block_on(start(both)?)?))
    });
    ways.arm("wait_sleeping", "download, wait_sleeping", Pinned, |ends| {
        ends.lend(|both| Ok(start(both)?.wait_sleeping()?))
    });
    ways.arm("download_range", "download_range", Pinned, |ends| {
        let all = || 0..data.len();
        ends.lend(|(host, device)| {
            Ok(transfer::download_range(stream, device, all(), host, all())?.wait()?)
        })
    });
    ways.arm("download_from", "download_from", Pinned, |ends| {
        ends.lend(|(host, device)| {
            Ok((transfer::download_from(stream, &device, host)?.wait()?, device))
        })
    });
    ways.arm("stager_download", "Stager::download", Pinning, |ends| {
        let (ordinary, _, device) = ends.parts();
        Ok(rig.stager.download(stream, device, ordinary)?)
    });
    rig.time(run, ways, &mut Ends::new(rig)?)
}

fn pieces(data: &[f32]) -> Vec<Vec<f32>> {
    data.chunks(data.len().div_ceil(PIECES)).map(Vec::from).collect()
}

pub(super) fn uploading_pieces(run: &mut Run, rig: &Rig) -> Result<Vec<Cost>> {
    let Rig { gpu, stager, data, .. } = rig;
    let (stream, pieces, mut packed) =
        (&gpu.stream, &pieces(data), gpu.zeros(data.len())?);
    let mut ways = rig.ways("uploading_pieces");
    ways.uploading_each(gpu, pieces);
    ways.arm("cudarc", "memcpy_htod for each", Pageable, |devices| {
        for (piece, device) in pieces.iter().zip(devices) {
            stream.memcpy_htod(piece, device)?;
        }
        Ok(stream.synchronize()?)
    });
    ways.arm("upload_packed", "Stager::upload_packed", Pinning, |_| {
        Ok(stager.upload_packed(stream, pieces, &mut packed)?)
    })
    .unchecked();
    ways.arm("upload_each", "Stager::upload_each", Pinning, |devices| {
        Ok(stager.upload_each(stream, pieces, devices)?)
    });
    ways.arm("upload_each_with", "Stager::upload_each_with", Pinning, |devices| {
        stager.upload_each_with(stream, devices, |index, start, room: &mut [f32]| {
            room.copy_from_slice(&pieces[index][start..][..room.len()]);
            Ok(())
        })
    });
    let costs = rig.time(run, ways, &mut gpu.zeros_like(pieces)?)?;
    gpu.verify(&packed, data).map(|()| costs)
}

pub(super) fn downloading_pieces(run: &mut Run, rig: &Rig) -> Result<Vec<Cost>> {
    let Rig { gpu, stager, data, .. } = rig;
    let (stream, mut pieces, packed) =
        (&gpu.stream, pieces(data), gpu.device_buffer(data)?);
    let devices = pieces.iter().map(|piece| gpu.device_buffer(piece));
    let devices = devices.collect::<Result<Vec<_>>>()?;
    let mut ways = rig.ways::<Vec<Vec<f32>>>("downloading_pieces");
    ways.check(
        |pieces| {
            pieces.iter_mut().for_each(|piece| piece.fill(0.0));
            Ok(())
        },
        |pieces| require_equal(&pieces.concat(), data),
    );
    ways.arm("cudarc", "memcpy_dtoh for each", Pageable, |pieces| {
        for (device, piece) in devices.iter().zip(pieces) {
            stream.memcpy_dtoh(device, piece)?;
        }
        Ok(stream.synchronize()?)
    });
    ways.arm("download_packed", "Stager::download_packed", Pinning, |pieces| {
        Ok(stager.download_packed(stream, &packed, pieces)?)
    });
    ways.arm("download_each", "Stager::download_each", Pinning, |pieces| {
        Ok(stager.download_each(stream, &devices, pieces)?)
    });
    rig.time(run, ways, &mut pieces)
}
