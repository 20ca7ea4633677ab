//! Work that the library was never told of, on streams that it was never given.

use super::*;

const LEN: usize = 100_003;

/// Two streams that each copy a buffer. The first is slow, and cudarc remembers only the second.
struct Readers {
    streams: [Arc<CudaStream>; 2],
    seen: [CudaSlice<u8>; 2],
}

impl Readers {
    fn new(rig: &Rig) -> Self {
        let streams = [(); 2].map(|()| rig.context.new_stream().unwrap());
        Self { streams, seen: [(); 2].map(|()| rig.device(&[0; LEN])) }
    }

    fn read(&mut self, rig: &Rig, buffer: &impl DevicePtr<u8>) {
        (0..10).for_each(|_| rig.stall(&self.streams[0]));
        for (stream, seen) in self.streams.iter().zip(&mut self.seen) {
            stream.memcpy_dtod(buffer, seen).unwrap();
        }
    }

    fn both_saw(&self, rig: &Rig, value: u8) -> bool {
        rig.context.synchronize().unwrap();
        self.seen.iter().all(|seen| rig.read(seen) == [value; LEN])
    }
}

pub fn every_write_waits_for_every_reader() {
    let rig = Rig::plain();
    let (stager, mut readers) =
        (Stager::with_threads(&rig.context, 1).unwrap(), Readers::new(&rig));
    for way in ["upload", "then", "stager", "each", "with"] {
        let (host, mut device) = (rig.pinned(&[2u8; LEN]), rig.device(&[1u8; LEN]));
        let mut spare = rig.other.alloc_zeros(LEN).unwrap();
        readers.read(&rig, &device);
        let _kept = match way {
            "upload" => Some(upload(&rig.stream, host, device).unwrap().wait()),
            "then" => {
                let mut transfer = download(&rig.stream, device, host).unwrap();
                transfer
                    .then(&rig.other, |lent| rig.other.memset_zeros(lent))
                    .unwrap()
                    .unwrap();
                Some(transfer.wait())
            }
            "stager" => stager
                .upload(&rig.stream, &[2; LEN], &mut device)
                .map(|()| None)
                .unwrap(),
            "each" => {
                let mut both = [spare.as_view_mut(), device.as_view_mut()];
                stager
                    .upload_each(&rig.stream, &[[2; LEN]; 2], &mut both)
                    .map(|()| None)
                    .unwrap()
            }
            _ => stager
                .upload_with(&rig.stream, &mut device, |_, _| Ok::<_, Error>(()))
                .map(|()| None)
                .unwrap(),
        };
        assert!(readers.both_saw(&rig, 1), "{way}");
    }
}

pub fn a_copy_by_slice_never_reaches_the_next_borrower() {
    let rig = Rig::plain();
    // With room for one buffer and for two, and with and without waiting.
    for (limit, waits) in [(LEN, true), (LEN, false), (4 * LEN, true), (4 * LEN, false)]
    {
        let (pool, mut device) =
            (PinnedPool::new(&rig.context, limit), rig.device(&[1u8; LEN]));
        let take = || match waits {
            true => pool.take::<u8>(LEN).unwrap(),
            false => std::iter::repeat_with(|| pool.try_take(LEN))
                .find_map(Result::ok)
                .unwrap(),
        };
        for is_upload in [false, true] {
            let mut first = take();
            first.fill(1);
            (0..5).for_each(|_| rig.stall(&rig.other));
            match is_upload {
                true => rig.other.memcpy_htod(&first[..], &mut device).unwrap(),
                false => rig.other.memcpy_dtoh(&device, &mut first[..]).unwrap(),
            }
            drop(first);
            let mut second = take();
            second.fill(2);
            rig.other.synchronize().unwrap();
            assert!(second[..] == [2; LEN] && rig.read(&device) == [1; LEN]);
        }
    }
}

driver_tests! {
    fn a_write_waits_for_readers_that_cudarc_has_forgotten() {
        every_write_waits_for_every_reader()
    }

    fn a_pool_lends_no_memory_that_a_copy_still_uses() {
        a_copy_by_slice_never_reaches_the_next_borrower()
    }

    fn a_vec_is_not_given_back_while_a_copy_by_slice_uses_it() {
        let rig = Rig::plain();
        let mut host = PinnedBuffer::from_vec(&rig.context, vec![0u8; LEN]).unwrap();
        let device = rig.device(&[1u8; LEN]);
        rig.stall(&rig.other);
        rig.other.memcpy_dtoh(&device, &mut host[..]).unwrap();
        assert!(host.into_vec().unwrap() == [1; LEN]);
    }

    fn cudarcs_own_copies_take_a_pinned_buffer_and_wait() {
        for rig in Rig::all() {
            let (mut host, mut device) = (rig.pinned(&[1u8; LEN]), rig.device(&[0; LEN]));
            rig.stall(&rig.stream);
            rig.stream.memcpy_htod(&host, &mut device).unwrap();
            host.fill(0);
            rig.stall(&rig.stream);
            rig.stream.memcpy_dtoh(&device, &mut host).unwrap();
            assert!(host[..] == [1; LEN]);
        }
    }

    fn a_download_follows_a_writer_whose_stream_has_been_dropped() {
        let stream = CudaContext::new(0).unwrap().default_stream();
        let (rig, mut device) = (Rig::plain(), stream.clone_htod(&[1u8; LEN]).unwrap());
        let (host, writer) = (rig.pinned(&[2u8; LEN]), stream.context().new_stream().unwrap());
        rig.stall(&writer);
        writer.memset_zeros(&mut device).unwrap();
        drop(writer);
        assert!(download(&stream, device, host).unwrap().wait().unwrap().0[..] == [0; LEN]);
    }

    fn a_batch_outlasts_its_readers_on_every_stream() {
        for next_len in BATCH_BYTES {
            let rig = Rig::plain();
            let (mut loader, mut readers) = (Loader::with_workers(&rig.context, 1, 1).unwrap(), Readers::new(&rig));
            let fill = move |step: usize, blank: &Blank| blank.tensor([LEN, next_len][step]).map(|(tensor, room)| (room.fill(step as u8 + 1), tensor).1);
            let mut epoch = loader.epoch(2, fill).unwrap();
            let mut first = epoch.next().unwrap().unwrap();
            first.then(&rig.other, |gpu, tensor| readers.read(&rig, &gpu.view(tensor).unwrap())).unwrap();
            drop(first);
            let second = epoch.next().unwrap().unwrap().then(&rig.other, |gpu, tensor| rig.other.clone_dtoh(&gpu.view(tensor).unwrap()));
            assert!(second.unwrap().unwrap() == vec![2; next_len] && readers.both_saw(&rig, 1));
        }
    }

    fn a_loader_starts_with_tracking_idle_and_still_orders_a_view_on_any_stream() {
        for reader in ["legacy", "another thread's", "made and dropped", "with tracking turned off"] {
            let rig = &Rig::new(true, 2);
            let mut loader = Loader::with_workers(&rig.context, 1, 1).unwrap();
            assert!(!rig.context.is_in_multi_stream_mode());
            if reader == "with tracking turned off" {
                // SAFETY: all is then on the one stream that the loader is given.
                unsafe { rig.context.disable_event_tracking() };
            }
            let mut seen = [(); 3].map(|()| rig.device(&[0u8; LEN]));
            let fill = |step, blank: &Blank| Ok(blank.tensor(LEN).map(|(tensor, room)| (room.fill(step as u8 + 1), (tensor, step)).1)?);
            // Its thread outlasts the work on its per-thread stream.
            let threads = rayon_core::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
            loader.for_each_batch(&rig.stream, 3, fill, |gpu, (tensor, step)| {
                let view = gpu.view(&tensor)?;
                let mut read = |stream: &Arc<CudaStream>| {
                    (0..5).for_each(|_| rig.stall(stream));
                    stream.memcpy_dtod(&view, &mut seen[step]).unwrap();
                };
                match reader {
                    "legacy" => read(view.stream()),
                    "another thread's" => threads.install(|| read(&rig.stream)),
                    "made and dropped" => read(&rig.context.new_stream()?),
                    _ => read(&rig.stream),
                }
                Ok(())
            }).unwrap();
            // This frees the last batch's buffer.
            drop(loader);
            rig.context.synchronize().unwrap();
            assert!((1..).zip(&seen).all(|(value, seen)| rig.read(seen) == [value; LEN]), "{reader}");
        }
    }

    fn a_write_to_a_view_is_seen_after_its_stream_is_dropped() {
        let rig = Rig::new(true, 2);
        let mut loader = Loader::with_workers(&rig.context, 1, 1).unwrap();
        let fill = |_, blank: &Blank| Ok(blank.tensor(LEN).map(|(tensor, room)| (room.fill(1u8), tensor).1)?);
        loader.for_each_batch(&rig.stream, 1, fill, |gpu, tensor| {
            let writer = rig.context.new_stream()?;
            let mut view = gpu.view_mut(&tensor)?;
            rig.stall(&writer);
            writer.memset_zeros(&mut view)?;
            drop(writer);
            assert!(rig.stream.clone_dtoh(&view)? == [0; LEN]);
            Ok(())
        }).unwrap();
    }

    fn buffers_whose_history_is_known_do_not_wait_for_unrelated_work() {
        let rig = Rig::plain();
        let (mut loader, unrelated) = (Loader::with_workers(&rig.context, 1, 2).unwrap(), rig.context.new_stream().unwrap());
        let mut host = Some(rig.pinned(&[1u8; LEN]));
        // The first round allocates, which can wait for the GPU.
        for is_warm in [false, true] {
            (0..if is_warm { 200 } else { 0 }).for_each(|_| rig.stall(&unrelated));
            let ended = unrelated.record_event(None).unwrap();
            for batch in loader.epoch(6, |_, blank| blank.tensor::<u8>(LEN).map(|(tensor, _)| tensor)).unwrap() {
                batch.unwrap().then(&rig.other, |gpu, tensor| rig.other.memset_zeros(&mut gpu.view_mut(tensor).unwrap())).unwrap().unwrap();
            }
            let mut transfer = upload_to_new(&rig.stream, host.take().unwrap()).unwrap();
            transfer.then(&rig.other, |_| ()).unwrap();
            let (back, device) = transfer.wait().unwrap();
            host = Some(download(&rig.stream, device, back).unwrap().wait().unwrap().0);
            assert!(!is_warm || !ended.is_complete());
        }
        assert!(host.unwrap()[..] == [1; LEN]);
        unrelated.synchronize().unwrap();
    }
}
