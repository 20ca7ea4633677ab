use super::*;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

driver_tests! {
    fn batches_of_any_length_arrive_in_order_and_outlast_their_use() {
        let batch = |index: usize| bytes(index as u64, [5000, 0, 1, 90_000, 300][index % 5]);
        for (depth, rig) in (0..).zip(Rig::all()) {
            let mut copies: Vec<_> = (0..12).map(|index| rig.device(&vec![0u8; batch(index).len()])).collect();
            let mut seen = 0;
            for (copy, arrived) in copies.iter_mut().zip(Prefetcher::new(&rig.stream, depth, (0..12).map(batch)).unwrap()) {
                let mut arrived = arrived.unwrap();
                assert_eq!(arrived.len(), copy.len());
                rig.stall(&rig.other);
                arrived.then(&rig.other, |lent| rig.other.memcpy_dtod(lent, copy)).unwrap().unwrap();
                seen += 1;
            }
            rig.context.synchronize().unwrap();
            assert!(seen == 12 && (0..12).all(|index| rig.read(&copies[index]) == batch(index)));
        }
    }

    fn it_runs_ahead_only_so_far_and_stops_when_dropped() {
        let (rig, made) = (Rig::plain(), Arc::new(AtomicUsize::new(0)));
        let counter = made.clone();
        let endless = std::iter::repeat_with(move || [counter.fetch_add(1, SeqCst) as u32]);
        let mut prefetcher = Prefetcher::new(&rig.stream, 3, endless).unwrap();
        let mut held: Vec<_> = prefetcher.by_ref().take(3).map(Result::unwrap).collect();
        std::thread::sleep(std::time::Duration::from_millis(20));
        assert_eq!(made.load(SeqCst), 3);
        held.remove(0);
        held.push(prefetcher.next().unwrap().unwrap());

        drop(prefetcher);
        while Arc::strong_count(&made) > 1 {
            // The thread drops the source as it ends.
            std::thread::yield_now();
        }
        assert_eq!(made.load(SeqCst), 4);
        let last = held[2].then(&rig.other, |lent| rig.other.clone_dtoh(lent));
        assert_eq!(last.unwrap().unwrap(), [3]);
    }

    fn a_blocked_source_does_not_hang_it() {
        let rig = Rig::plain();
        let (sender, receiver) = std::sync::mpsc::channel();
        let mut prefetcher = Prefetcher::new(&rig.stream, 2, receiver).unwrap();
        sender.send([1u8]).unwrap();
        prefetcher.next().unwrap().unwrap();
        drop(prefetcher);
    }

    fn dropping_the_last_batch_does_not_wait_for_its_kernel() {
        let rig = Rig::plain();
        let mut prefetcher = Prefetcher::new(&rig.stream, 2, [[1u8]]).unwrap();
        let mut last = prefetcher.next().unwrap().unwrap();
        assert!(prefetcher.next().is_none());
        last.then(&rig.other, |_| (0..100).for_each(|_| rig.stall(&rig.other))).unwrap();
        let stalled = rig.stream.context().new_event(None).unwrap();
        last.then(&rig.other, |_| stalled.record(&rig.other)).unwrap().unwrap();
        drop(last);
        assert!(!stalled.is_complete());
    }

    fn a_source_that_panics_ends_it_with_an_error() {
        let rig = Rig::plain();
        let source = (0..).map(|index| if index < 2 { [1u8] } else { panic!("on purpose") });
        let lens = Prefetcher::new(&rig.stream, 2, source).unwrap().map(|batch| Ok(batch?.len()));
        assert_eq!(lens.collect::<Vec<_>>(), [Ok(1), Ok(1), Err(Error::WorkerPanicked)]);
        assert!(Prefetcher::new(&rig.stream, 2, Vec::<Vec<u8>>::new()).unwrap().next().is_none());
    }
}
