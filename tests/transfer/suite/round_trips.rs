use super::*;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::{Context, Waker};

async fn echo(
    rig: &Rig,
    pool: &PinnedPool,
    input: &[u8],
    len: usize,
) -> Result<Vec<u8>, Error> {
    let copy = |input: &mut Lent<u8>, output: &mut Lent<u8>| {
        rig.stall(&rig.stream);
        if !input.is_empty() && input.len() <= output.len() {
            rig.stream.memcpy_dtod(input, output)?;
        }
        Ok(())
    };
    pool.round_trip(&rig.stream, input, len, copy).await
}

driver_tests! {
    fn a_reply_holds_what_the_work_wrote_and_nothing_of_an_earlier_one() {
        for (seed, rig) in (0..).zip(Rig::all()) {
            let (pool, mut random) = (PinnedPool::new(&rig.context, 4 << 20), fastrand::Rng::with_seed(seed));
            for turn in 0..25 {
                let [up, down] = [(); 2].map(|()| random.usize(..3 << 20) >> random.u32(..24));
                let input = bytes(turn, up);
                let mut expected = if up <= down { input.clone() } else { Vec::new() };
                expected.resize(down, 0);
                assert!(block_on(echo(&rig, &pool, &input, down)).unwrap() == expected, "{up} up, {down} down");
                assert!(block_on(pool.acquire::<u8>(down)).unwrap().iter().all(|byte| *byte == 0));
            }
        }
    }

    fn reading_past_the_end_finds_nothing_of_an_earlier_request() {
        let rig = Rig::plain();
        let pool = PinnedPool::new(&rig.context, 4096);
        assert!(block_on(echo(&rig, &pool, &[7; 4096], 4096)).unwrap() == [7; 4096]);
        let trip = pool.round_trip(&rig.stream, &[0u8], 1, |input, output: &mut Lent<u8>| {
            let mut seen = [[1; 4096]; 2];
            rig.stream.memcpy_dtoh(input, &mut seen[0])?;
            rig.stream.memcpy_dtoh(output, &mut seen[1])?;
            assert!(seen == [[0; 4096]; 2]);
            Ok::<_, Error>(())
        });
        assert_eq!((block_on(trip), pool.pinned_bytes()), (Ok(vec![0]), 4096));
    }

    fn work_that_leaves_a_capture_open_does_not_cost_the_pool_its_buffer() {
        let rig = Rig::untracked();
        let pool = PinnedPool::new(&rig.context, 4096);
        let trip = pool.round_trip(&rig.stream, &[1u8], 1, |_, _: &mut Lent<u8>| {
            Ok::<_, Error>(rig.stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)?)
        });
        assert_eq!(block_on(trip), Err(Error::Capturing));
        std::thread::sleep(std::time::Duration::from_millis(20));
        let _spoiled = rig.stream.end_capture(sys::CUgraphInstantiate_flags(0));
        assert_eq!(block_on(echo(&rig, &pool, &[5], 1)), Ok(vec![5]));
    }

    fn a_long_line_of_tasks_that_end_when_woken_is_served() {
        struct Task(std::sync::Mutex<Option<std::pin::Pin<Box<dyn Future<Output = ()> + Send>>>>);
        impl std::task::Wake for Task {
            fn wake(self: Arc<Self>) {
                drop(self.0.lock().unwrap().take());
            }
        }
        let pool = Arc::new(PinnedPool::new(&Rig::plain().context, 4096));
        let held = pool.take::<u8>(4096).unwrap();
        for pool in std::iter::repeat_n(pool.clone(), 50_000) {
            let task = Arc::new(Task(Some(Box::pin(async move { drop(pool.acquire::<u8>(4096).await) }) as _).into()));
            let waker = Waker::from(task.clone());
            assert!(task.0.lock().unwrap().as_mut().unwrap().as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        }
        drop(held);
        assert_eq!(block_on(pool.acquire::<u8>(4096)).unwrap().len(), 4096);
    }

    fn the_two_sides_may_differ_in_type_and_the_future_may_change_threads() {
        let rig = Rig::plain();
        let pool = PinnedPool::new(&rig.context, 4096);
        let trip = pool.round_trip(&rig.stream, &[1u8, 2, 3], 2, |input, output: &mut Lent<u64>| {
            let sum = rig.stream.clone_dtoh(input)?.into_iter().map(u64::from).sum();
            Ok::<_, Error>(rig.stream.memcpy_htod(&[sum, 7], output)?)
        });
        assert_eq!(std::thread::scope(|scope| scope.spawn(|| block_on(trip)).join().unwrap()), Ok(vec![6, 7]));
    }

    fn many_threads_share_two_buffers_and_some_give_up() {
        for rig in [Rig::plain(), Rig::untracked()] {
            let (rig, pool) = (&rig, &PinnedPool::new(&rig.context, 2 * 8192));
            std::thread::scope(|scope| {
                for seed in 0..6 {
                    scope.spawn(move || {
                        let mut random = fastrand::Rng::with_seed(seed);
                        for turn in 0..20 {
                            let input = bytes(100 * seed + turn, random.usize(1..=8192));
                            let mut trip = Box::pin(echo(rig, pool, &input, input.len()));
                            match random.u8(..4) {
                                0 => drop(trip.as_mut().poll(&mut Context::from_waker(Waker::noop()))),
                                1 => block_on(pool.acquire::<u8>(input.len())).unwrap().fill(9),
                                _ => assert!(block_on(trip).unwrap() == input),
                            }
                        }
                    });
                }
            });
            assert_eq!(block_on(pool.acquire::<u8>(2 * 8192)).unwrap().len(), pool.pinned_bytes());
        }
    }

    fn work_that_fails_or_panics_keeps_the_buffer_until_what_it_queued_has_ended() {
        let rig = Rig::plain();
        let pool = PinnedPool::new(&rig.context, 4096);
        for panics in [false, true] {
            let mut copy = rig.device(&[0u8; 100]);
            let trip = pool.round_trip(&rig.stream, &[7u8; 100], 1, |input, _: &mut Lent<u8>| {
                (0..5).for_each(|_| rig.stall(&rig.stream));
                rig.stream.memcpy_dtod(input, &mut copy)?;
                assert!(!panics, "on purpose");
                Err(Error::TooLarge)
            });
            assert_eq!(catch_unwind(AssertUnwindSafe(|| block_on(trip))).ok(), (!panics).then_some(Err(Error::TooLarge)));
            let next = pool.round_trip(&rig.other, &[9u8; 100], 1, |_, _: &mut Lent<u8>| Ok::<_, Error>(()));
            assert_eq!((block_on(next), rig.stream.clone_dtoh(&copy).unwrap()), (Ok(vec![0]), vec![7; 100]));
        }
    }

    fn a_round_trip_is_refused_past_the_limit_and_in_a_capture_but_works_beside_one() {
        let rig = Rig::untracked();
        let pool = PinnedPool::new(&rig.context, 4096);
        assert!(matches!(block_on(echo(&rig, &pool, &[], 4097)), Err(Error::PoolExhausted { .. })));
        assert_eq!(block_on(echo(&rig, &pool, &[], usize::MAX)), Err(Error::TooLarge));
        rig.other.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
        let captured = pool.round_trip(&rig.other, &[1u8], 1, |_, _: &mut Lent<u8>| Ok::<_, Error>(()));
        assert_eq!((block_on(captured), block_on(echo(&rig, &pool, &[5], 1))), (Err(Error::Capturing), Ok(vec![5])));
        rig.other.end_capture(sys::CUgraphInstantiate_flags(0)).unwrap();
    }
}
