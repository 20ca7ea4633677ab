use super::*;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

#[derive(Debug, PartialEq)]
enum Mine {
    BadImage(usize),
    Library(Error),
}

impl From<Error> for Mine {
    fn from(error: Error) -> Self {
        Self::Library(error)
    }
}

fn pixels(step: usize) -> Vec<u8> {
    bytes(step as u64, [5000, 0, 1, 90_000, 301, 200_000][step % 6])
}

driver_tests! {
    fn an_error_type_that_panics_does_so_in_the_consumer() {
        struct Fussy;
        impl From<Error> for Fussy {
            fn from(error: Error) -> Self {
                panic!("{error}")
            }
        }
        let mut loader = Loader::with_workers(&Rig::plain().context, 2, 2).unwrap();
        let fill = |step, _: &Blank| if step == 0 { panic!("the first") } else { Ok::<_, Fussy>(step) };
        let mut epoch = loader.epoch(9, fill).unwrap();
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| epoch.next().map(drop))).is_err());
        assert!(epoch.flatten().map(Loaded::into_value).eq(1..9));
    }

    fn mixed_tensors_arrive_in_order_and_outlast_their_use() {
        for (rig, (workers, depth)) in Rig::all().zip([(0, 0), (1, 2), (3, 2), (2, 5), (4, 6), (3, 3)]) {
            let mut loader = Loader::with_workers(&rig.context, workers, depth).unwrap();
            for _epoch in 0..2 {
                let room = |step| (rig.device(&vec![0u8; pixels(step).len()]), rig.device(&[0i64; 2]));
                let mut copies: Vec<_> = (0..14).map(room).collect();
                let epoch = loader.epoch(14, |step, blank| {
                    // So that batches are finished out of order.
                    std::thread::sleep(Duration::from_micros(fastrand::Rng::with_seed(step as u64).u64(..2000)));
                    let ((images, room), (labels, classes)) = (blank.tensor(pixels(step).len())?, blank.tensor(3)?);
                    room.copy_from_slice(&pixels(step));
                    classes.copy_from_slice(&[0, step as i64, -1]);
                    Ok::<_, Error>((images, labels, format!("batch {step}")))
                });
                let epoch = epoch.unwrap();
                assert_eq!(epoch.len(), 14);
                for ((step, batch), (images_copy, labels_copy)) in epoch.enumerate().zip(&mut copies) {
                    let mut batch = batch.unwrap();
                    rig.stall(&rig.other);
                    let copied = batch.then(&rig.other, |gpu, (images, labels, _)| {
                        let (images, labels) = (gpu.view(images)?, gpu.view(labels)?);
                        rig.other.memcpy_dtod(&images, images_copy)?;
                        Ok::<_, Error>(rig.other.memcpy_dtod(&labels.slice(1..), labels_copy)?)
                    });
                    copied.unwrap().unwrap();
                    assert_eq!(batch.into_value().2, format!("batch {step}"));
                }
                rig.context.synchronize().unwrap();
                for (step, (images, labels)) in copies.iter().enumerate() {
                    assert!(rig.read(images) == pixels(step) && rig.read(labels) == [step as i64, -1]);
                }
            }
        }
    }

    fn several_tensors_go_into_one_launch_and_a_second_use_follows_the_first() {
        for (rig, padding) in BATCH_BYTES.into_iter().flat_map(|bytes| Rig::all().map(move |rig| (rig, bytes))) {
            let mut loader = Loader::with_workers(&rig.context, 1, 1).unwrap();
            let fill = move |_, blank: &Blank| {
                blank.tensor::<u8>(padding)?;
                let ((x, input), (y, output)) = (blank.tensor(2)?, blank.tensor::<f32>(2)?);
                input.copy_from_slice(&[2f32, 3.0]);
                output.fill(0.0);
                Ok::<_, Error>((x, y))
            };
            let mut batch = loader.epoch(1, fill).unwrap().next().unwrap().unwrap();
            rig.stall(&rig.other);
            let launched = batch.then(&rig.other, |gpu, (x, y)| {
                let (x, y) = (gpu.view(x).unwrap(), gpu.view(y).unwrap());
                let mut launch = rig.other.launch_builder(&rig.cube);
                // SAFETY: the arguments are `cube`'s, and both buffers have two elements.
                unsafe { launch.arg(&x).arg(&y).arg(&2u64).arg(&1u32).launch(ONE_BLOCK) }
            });
            launched.unwrap().unwrap();
            let read = batch.then(&rig.stream, |gpu, (x, y)| {
                rig.stream.memset_zeros(&mut gpu.view_mut(x).unwrap()).unwrap();
                rig.stream.clone_dtoh(&gpu.view(y).unwrap())
            });
            assert_eq!(read.unwrap().unwrap(), [8.0, 27.0]);
        }
    }

    fn batches_of_either_size_share_a_slot_on_any_stream_and_may_go_unused() {
        for (seed, rig) in (0..).zip(Rig::all()) {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut tensor = || bytes(random.u64(..), random.usize(..12_000) * random.usize(..2));
            let dataset = Vec::from_iter((0..30).map(|_| [tensor(), tensor(), tensor()]));
            let mut copies = Vec::from_iter(dataset.iter().map(|batch| batch.each_ref().map(|data| rig.device(&vec![0u8; data.len()]))));
            let mut loader = Loader::with_workers(&rig.context, 1, 1).unwrap();
            let fill = |batch: [Vec<u8>; 3], blank: &Blank| {
                Ok::<_, Error>(batch.map(|data| blank.tensor(data.len()).map(|(tensor, room)| (room.copy_from_slice(&data), tensor).1).unwrap()))
            };
            let is_used = |step: &usize| step % 7 != 3;
            for (step, batch) in loader.epoch_over(dataset.clone(), fill).unwrap().enumerate().filter(|(step, _)| is_used(step)) {
                let stream = if random.bool() { &rig.stream } else { &rig.other };
                batch.unwrap().then(stream, |gpu, tensors| {
                    rig.stall(stream);
                    for (tensor, copy) in tensors.iter().zip(&mut copies[step]) {
                        stream.memcpy_dtod(&gpu.view(tensor).unwrap(), copy).unwrap();
                    }
                }).unwrap();
            }
            rig.context.synchronize().unwrap();
            assert!((0..30).filter(is_used).all(|step| copies[step].each_ref().map(|copy| rig.read(copy)) == dataset[step]));
        }
    }

    fn small_batches_do_not_wait_for_the_gpu() {
        let rig = Rig::plain();
        let mut batches = Prefetcher::new(&rig.stream, 1, (0..21u8).map(|step| [step; 4096])).unwrap().map(Result::unwrap);
        let mut copies = Vec::from_iter((0..20).map(|_| rig.device(&[0u8; 4096])));
        // The first allocates, which can wait for the GPU.
        batches.next();
        (0..200).for_each(|_| rig.stall(&rig.other));
        let stalled = rig.other.record_event(None).unwrap();
        for (mut batch, copy) in batches.by_ref().zip(&mut copies) {
            batch.then(&rig.other, |lent| rig.other.memcpy_dtod(lent, copy)).unwrap().unwrap();
        }
        assert!(!stalled.is_complete());
        rig.other.synchronize().unwrap();
        assert!((1..).zip(&copies).all(|(step, copy)| rig.read(copy) == [step; 4096]));
    }

    fn every_batch_is_accounted_for_with_its_own_error_or_panic() {
        let rig = Rig::plain();
        let mut loader = Loader::with_workers(&rig.context, 2, 3).unwrap();
        let fill = |step, blank: &Blank| match step {
            1 => Err(Mine::BadImage(step)),
            2 => panic!("image {step} is cursed"),
            3 => Ok(blank.tensor::<u64>(usize::MAX)?.0.len()),
            _ => Ok(step),
        };
        let all = Vec::from_iter(loader.epoch(5, fill).unwrap().map(|batch| batch.map(Loaded::into_value)));
        let panicked = Error::Panicked("image 2 is cursed".into());
        assert_eq!(all, [Ok(0), Err(Mine::BadImage(1)), Err(panicked.into()), Err(Error::TooLarge.into()), Ok(4)]);

        let mut epoch = loader.epoch(2, |_, blank| Ok::<_, Error>(blank.tensor::<u8>(1)?.0)).unwrap();
        let [mut first, second] = [(); 2].map(|()| epoch.next().unwrap().unwrap());
        let foreign = first.then(&rig.other, |gpu, _| gpu.view(second.value()).map(drop));
        assert_eq!(foreign, Ok(Err(Error::ForeignTensor)));
    }

    fn what_is_left_unwritten_is_zero_and_never_an_earlier_batch() {
        let rig = Rig::plain();
        let (mut loader, mut random) = (Loader::with_workers(&rig.context, 2, 2).unwrap(), fastrand::Rng::with_seed(3));
        let shapes = Vec::from_iter((0..40).map(|_| (random.usize(..300), random.usize(..300))));
        let batches = loader.epoch_over(shapes, |(written, padding), blank| {
            let (tensor, room) = blank.tensor::<u32>(written + padding)?;
            room[..written].fill(7);
            Ok::<_, Error>((tensor, [vec![7; written], vec![0; padding]].concat()))
        });
        for batch in batches.unwrap() {
            let is_right = |gpu: &mut Views, (tensor, padded): &(_, Vec<u32>)| rig.other.clone_dtoh(&gpu.view(tensor).unwrap()).unwrap() == *padded;
            assert!(batch.unwrap().then(&rig.other, is_right).unwrap());
        }
    }

    fn it_runs_ahead_only_so_far_and_an_early_stop_leaves_it_usable() {
        let (rig, calls) = (Rig::plain(), Arc::new(AtomicUsize::new(0)));
        let mut loader = Loader::with_workers(&rig.context, 3, 4).unwrap();
        for fails in [false, true, false] {
            let counter = calls.clone();
            let fill = move |_, blank: &Blank| {
                counter.fetch_add(1, SeqCst);
                blank.tensor::<u16>(if fails { usize::MAX } else { 10 }).map(drop)
            };
            let mut epoch = loader.epoch(usize::MAX, fill).unwrap();
            assert!(epoch.by_ref().take(6).all(|batch| batch.is_err() == fails));
            std::thread::sleep(Duration::from_millis(20));
            drop(epoch);
            assert_eq!(Arc::strong_count(&calls), 1, "its threads have ended");
            assert!((6..=10).contains(&calls.swap(0, SeqCst)));
        }
    }
}
