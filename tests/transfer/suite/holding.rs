//! A user who keeps batches, or hands them to another thread.

use super::*;
use std::sync::mpsc::channel;
use std::time::Duration;

fn numbered(step: usize, blank: &Blank) -> Result<Tensor<u64>, Error> {
    let (tensor, room) = blank.tensor(1)?;
    room[0] = step as u64;
    Ok(tensor)
}

fn number_of(rig: &Rig, mut batch: Loaded<Tensor<u64>>) -> u64 {
    let read = batch.then(&rig.other, |gpu, tensor| {
        rig.other.clone_dtoh(&gpu.view(tensor).unwrap())
    });
    read.unwrap().unwrap()[0]
}

driver_tests! {
    fn a_consumer_on_another_thread_gets_every_batch() {
        let rig = &Rig::plain();
        let mut loader = Loader::with_workers(&rig.context, 2, 3).unwrap();
        for (count, pause) in [(100, 1), (6, 70)] {
            let (send, receive) = channel();
            std::thread::scope(|scope| {
                let slowly = move |batch| (std::thread::sleep(Duration::from_millis(pause)), number_of(rig, batch)).1;
                scope.spawn(move || assert!(receive.into_iter().map(slowly).eq(0..count as u64)));
                loader.epoch(count, numbered).unwrap().for_each(move |batch| send.send(batch.unwrap()).unwrap());
            });
        }
    }

    fn batches_can_be_collected_and_kept_from_one_epoch_to_the_next() {
        let rig = Rig::plain();
        let mut loader = Loader::with_workers(&rig.context, 2, 2).unwrap();
        let first: Vec<_> = loader.epoch(40, numbered).unwrap().collect();
        let second: Vec<_> = loader.epoch_over(40..70, numbered).unwrap().collect();
        assert!(first.into_iter().chain(second).map(|batch| number_of(&rig, batch.unwrap())).eq(0..70));

        let all: Vec<_> = Prefetcher::new(&rig.stream, 2, (0..9u8).map(|step| [step])).unwrap().collect();
        let read = |batch: Result<Batch<u8>, Error>| batch.unwrap().then(&rig.other, |lent| rig.other.clone_dtoh(lent)).unwrap().unwrap()[0];
        assert!(all.into_iter().map(read).eq(0..9));
    }

    fn at_its_limit_it_refuses_each_time_and_loses_nothing() {
        const MOST: usize = Loader::MAX_HELD_BATCHES;
        let mut loader = Loader::with_workers(&Rig::plain().context, 1, MOST / 4).unwrap();
        let mut epoch = loader.epoch(MOST + 1, |step, _| Ok::<_, Error>(step)).unwrap();
        let mut held = Vec::from_iter(epoch.by_ref().take(MOST).map(Result::unwrap));
        for _ in 0..2 {
            assert_eq!((epoch.next().unwrap().unwrap_err(), epoch.len()), (Error::AllBatchesHeld, 1));
        }
        held.pop();
        held.extend(epoch.map(Result::unwrap));
        assert_eq!((held.len(), held[MOST - 1].value()), (MOST, &MOST));
    }

    fn a_dropped_epoch_stops_taking_from_a_queue_that_it_shares() {
        let mut loader = Loader::with_workers(&Rig::plain().context, 4, 4).unwrap();
        let (send, receive) = channel();
        let queue = Arc::new(std::sync::Mutex::new(receive));
        let shared = queue.clone();
        let source = std::iter::from_fn(move || shared.lock().unwrap().recv().ok());
        let batches = loader.epoch_over(source, numbered).unwrap();
        std::thread::sleep(Duration::from_millis(50));
        drop(batches);
        (0..10).for_each(move |step| send.send(step).unwrap());
        while Arc::strong_count(&queue) > 1 {
            std::thread::yield_now();
        }
        // One call was blocked already.
        assert!(queue.lock().unwrap().iter().count() >= 9);
    }

    fn a_source_may_block_or_panic_and_the_loader_goes_on() {
        let rig = Rig::plain();
        let mut loader = Loader::with_workers(&rig.context, 3, 3).unwrap();
        let (send, receive) = channel();
        let mut batches = loader.epoch_over(receive, numbered).unwrap();
        (0..5).for_each(|step| send.send(step).unwrap());
        assert!(batches.by_ref().take(5).map(|batch| number_of(&rig, batch.unwrap())).eq(0..5));
        drop(batches);

        let source = (0..).inspect(|&step| assert!(step < 2, "on purpose"));
        let outcomes = loader.epoch_over(source, numbered).unwrap().map(|batch| Ok(number_of(&rig, batch?)));
        assert_eq!(Vec::from_iter(outcomes), [Ok(0), Ok(1), Err(Error::WorkerPanicked)]);
        assert_eq!(loader.epoch_over(0..0, numbered).unwrap().count(), 0);
    }
}
