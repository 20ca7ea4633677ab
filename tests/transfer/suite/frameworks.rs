//! What a framework that owns its buffers needs, and what a server does.

use super::*;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

fn poll<F: Future>(future: std::pin::Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

driver_tests! {
    fn a_slice_that_is_taken_from_a_batch_is_never_refilled() {
        for (seed, rig) in (0..).zip(Rig::all()) {
            let mut random = fastrand::Rng::with_seed(seed);
            let dataset = Vec::from_iter((0..12).map(|step| bytes(step, random.usize(..200_000) >> random.u32(..18))));
            let (mut loader, mut kept) = (Loader::with_workers(&rig.context, 2, 2).unwrap(), Vec::new());
            let fill = |step: usize, blank: &Blank| {
                let ((first, room), (second, number)) = (blank.tensor(dataset[step].len())?, blank.tensor(1)?);
                room.copy_from_slice(&dataset[step]);
                number[0] = step;
                Ok((first, second, step))
            };
            loader.for_each_batch(&rig.stream, 12, fill, |gpu, (first, second, step)| {
                rig.stall(&rig.stream);
                // On another stream than the batch was given to, at times.
                let home = if step % 3 == 0 { &rig.other } else { &rig.stream };
                kept.push(gpu.take_slice(home, first)?);
                assert_eq!(rig.stream.clone_dtoh(&gpu.view(&second)?)?, [step]);
                Ok(())
            }).unwrap();
            drop(loader);
            assert!(kept.iter().map(|slice| slice.stream().clone_dtoh(slice).unwrap()).eq(dataset));
        }
    }

    fn a_slice_that_is_taken_to_another_stream_is_there_at_once() {
        for (rig, len) in BATCH_BYTES.into_iter().flat_map(|len| Rig::all().map(move |rig| (rig, len))) {
            let fill = |_, blank: &Blank| Ok(blank.tensor(len).map(|(tensor, room)| (room.fill(7u8), tensor).1)?);
            let (mut loader, home) = (Loader::with_workers(&rig.context, 1, 1).unwrap(), rig.context.new_stream().unwrap());
            (0..10).for_each(|_| rig.stall(&rig.stream));
            loader.for_each_batch(&rig.stream, 1, fill, |gpu, tensor| {
                assert!(home.clone_dtoh(&gpu.take_slice(&home, tensor)?)? == vec![7; len]);
                Ok(())
            }).unwrap();
        }
    }

    fn the_first_error_of_either_closure_ends_the_epoch_and_names_its_batch() {
        let (rig, mut used) = (Rig::plain(), Vec::new());
        let mut loader = Loader::with_workers(&rig.context, 3, 4).unwrap();
        let parse = |step: usize, _: &Blank| Ok(["0", "1", "two", "3"][step].parse::<u8>()?);
        let failure = loader.for_each_batch(&rig.stream, 4, parse, |_, number| {
            used.push(number);
            Ok(())
        }).unwrap_err();
        assert!(failure.batch == 2 && used == [0, 1] && failure.cause.is::<std::num::ParseIntError>());
        let failure = loader.for_each_batch(&rig.stream, 4, parse, |_, _| Err("no launch".into())).unwrap_err();
        assert_eq!(failure.to_string(), "batch 0 failed: no launch");
    }

    fn a_panic_in_the_work_outlasts_every_fill_that_borrows() {
        let (rig, running) = (Rig::plain(), std::sync::Mutex::new(0));
        let mut loader = Loader::with_workers(&rig.context, 3, 4).unwrap();
        let fill = |step: usize, _: &Blank| {
            *running.lock().unwrap() += 1;
            std::thread::sleep(Duration::from_millis(20 * step as u64));
            *running.lock().unwrap() -= 1;
            Ok(())
        };
        let work = || loader.for_each_batch(&rig.stream, 9, fill, |_, ()| panic!("on purpose"));
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_err());
        assert_eq!(*running.lock().unwrap(), 0);
    }

    fn an_epoch_says_how_long_it_waited_for_its_batches() {
        let rig = Rig::plain();
        let fill = |_, _: &Blank| {
            std::thread::sleep(Duration::from_millis(30));
            Ok(())
        };
        let mut loader = Loader::with_workers(&rig.context, 1, 1).unwrap();
        assert!(loader.for_each_batch(&rig.stream, 4, fill, |_, ()| Ok(())).unwrap() >= Duration::from_millis(45));
        let mut epoch = loader.epoch(4, fill).unwrap();
        assert_eq!(epoch.waited(), Duration::ZERO);
        assert!(epoch.by_ref().count() == 4 && epoch.waited() >= Duration::from_millis(45));
    }

    fn a_borrowed_buffer_may_be_changed_and_dropped_as_soon_as_its_download_is_queued() {
        for (is_awaited, rig) in [false, true].into_iter().cycle().zip(Rig::all()) {
            for stream in [&rig.stream, &rig.other] {
                let (mut device, host) = (rig.device(&bytes(1, 5000)), rig.pinned(&[0u8; 4000]));
                rig.stall(stream);
                let download = download_from(stream, &device.slice(1000..), host).unwrap();
                rig.stream.memset_zeros(&mut device).unwrap();
                drop(device);
                rig.stream.synchronize().unwrap();
                let host = if is_awaited { block_on(download) } else { download.wait() };
                assert!(host.unwrap()[..] == bytes(1, 5000)[1000..]);
            }
            let failure = download_from(&rig.stream, &rig.device(&[1, 2]), rig.pinned(&[7])).unwrap_err();
            assert_eq!(failure.error(), &Error::LengthMismatch { host: 1, device: 2 });
            assert_eq!(failure.into_buffers().unwrap()[..], [7]);
        }
    }

    fn a_borrowed_download_hides_no_earlier_reader_and_may_be_cancelled() {
        let rig = Rig::plain();
        let (third, pool) = (rig.context.new_stream().unwrap(), PinnedPool::new(&rig.context, 4096));
        let (mut device, mut copy) = (rig.device(&[7u8; 100]), rig.device(&[0u8; 100]));
        rig.stall(&rig.other);
        rig.other.memcpy_dtod(&device, &mut copy).unwrap();
        drop(download_from(&third, &device, block_on(pool.acquire(100)).unwrap()).unwrap());
        rig.stream.memset_zeros(&mut device).unwrap();
        rig.stream.synchronize().unwrap();
        assert_eq!(rig.other.clone_dtoh(&copy).unwrap(), [7; 100]);
        assert_eq!(block_on(pool.acquire::<u8>(100)).unwrap()[..], [0; 100]);
    }

    fn a_small_request_does_not_keep_a_large_idle_buffer_from_the_rest() {
        let pool = PinnedPool::new(&Rig::untracked().context, 1 << 20);
        drop(pool.take::<u8>(1 << 20).unwrap());
        let held = [(); 3].map(|()| block_on(pool.acquire::<u8>(4096)).unwrap());
        assert_eq!(pool.pinned_bytes(), 4096 * held.len());
    }

    fn those_who_await_a_buffer_are_served_in_turn_and_may_give_up() {
        for rig in [Rig::plain(), Rig::untracked()] {
            let pool = PinnedPool::new(&rig.context, 8192);
            let mut held = block_on(pool.acquire::<u8>(4096)).unwrap();
            held.fill(9);
            let (mut gives_up, mut large, mut small) = (Box::pin(pool.acquire::<u8>(8192)), pin!(pool.acquire::<u8>(8192)), pin!(pool.acquire::<u8>(4096)));
            assert!(poll(gives_up.as_mut()).is_pending() && poll(large.as_mut()).is_pending() && poll(small.as_mut()).is_pending());
            drop(gives_up);
            // There is room for the small one, but it is not its turn.
            std::thread::sleep(Duration::from_millis(20));
            assert!(poll(small.as_mut()).is_pending());
            drop(held);
            block_on(large).unwrap().fill(9);
            assert_eq!(block_on(small).unwrap()[..], [0; 4096]);
            assert!(matches!(block_on(pool.acquire::<u8>(8193)), Err(Error::PoolExhausted { .. })));
            assert!(block_on(pool.acquire::<u8>(0)).unwrap().is_empty() && pool.pinned_bytes() <= 8192);
        }
    }
}
