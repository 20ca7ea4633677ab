use super::*;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

const MIB: usize = 1 << 20;

/// 12 bytes, so that no piece's size is a multiple of it by luck.
type Point = [u32; 3];

fn point(index: usize, at: usize) -> Point {
    [index as u32, at as u32, 7]
}

driver_tests! {
    fn every_element_of_every_buffer_is_produced_once() {
        for ((seed, rig), threads) in (0..).zip(Rig::all()).zip([1, 2, 3, 12, 2, 9]) {
            let (stager, mut random) = (Stager::with_threads(&rig.context, threads).unwrap(), fastrand::Rng::with_seed(seed));
            for _ in 0..6 {
                let largest = random.u32(1..=17);
                let lens: Vec<_> = (0..random.usize(..30)).map(|_| random.usize(..1 << largest) >> random.u32(..8)).collect();
                rig.stall(&rig.other);
                let mut devices: Vec<_> = lens.iter().map(|&len| rig.other.alloc_zeros::<Point>(len).unwrap()).collect();
                let made = AtomicUsize::new(0);
                let produce = |index, start, piece: &mut [Point]| {
                    made.fetch_add(piece.len(), SeqCst);
                    (start..).zip(piece).for_each(|(at, to)| *to = point(index, at));
                    Ok::<_, Error>(())
                };
                stager.upload_each_with(&rig.stream, &mut devices, produce).unwrap();
                assert_eq!(made.into_inner(), lens.iter().sum::<usize>());
                for (index, device) in devices.iter().enumerate() {
                    assert!(rig.read(device).into_iter().eq((0..lens[index]).map(|at| point(index, at))), "{lens:?}");
                }
            }
        }
    }

    fn what_is_left_unwritten_is_zero_and_never_an_earlier_upload() {
        let rig = Rig::plain();
        for (threads, len) in [(2, 3 * MIB), (9, 130 * MIB)] {
            let (stager, mut device) = (Stager::with_threads(&rig.context, threads).unwrap(), rig.stream.alloc_zeros::<u8>(len).unwrap());
            let secret = |_, piece: &mut [u8]| {
                piece.fill(0xAA);
                Ok::<_, Error>(())
            };
            (0..(64 * MIB).div_ceil(len)).for_each(|_| stager.upload_with(&rig.stream, &mut device, secret).unwrap());
            stager.upload_with(&rig.stream, &mut device, |_, _| Ok::<_, Error>(())).unwrap();
            assert!(rig.read(&device) == vec![0; len]);
        }
    }

    fn a_producer_may_use_its_own_stager_on_any_thread() {
        let rig = Rig::plain();
        let (stager, data) = (Stager::with_threads(&rig.context, 3).unwrap(), bytes(1, 2 * MIB + 5));
        let round_trip = || {
            let (mut device, mut back) = (rig.stream.alloc_zeros(data.len())?, vec![0; data.len()]);
            stager.upload(&rig.stream, &data, &mut device)?;
            stager.download(&rig.other, &device, &mut back)?;
            let mut points = rig.stream.alloc_zeros::<Point>(30_000)?;
            stager.upload_with(&rig.stream, &mut points, |start, piece| {
                (start..).zip(piece).for_each(|(at, to)| *to = point(0, at));
                Ok::<_, Error>(())
            })?;
            assert!(back == data && rig.read(&points).into_iter().eq((0..30_000).map(|at| point(0, at))));
            Ok::<_, Error>(())
        };
        let mut outer = rig.device(&[0u8; 200_000]);
        let produce = |start, piece: &mut [u8]| {
            piece.fill(5);
            if start == 0 { std::thread::scope(|scope| scope.spawn(round_trip).join().unwrap()) } else { round_trip() }
        };
        stager.upload_with(&rig.stream, &mut outer, produce).unwrap();
        assert!(rig.read(&outer) == [5; 200_000]);
    }

    fn a_producer_may_use_another_context() {
        let (rig, foreign) = (Rig::plain(), CudaContext::new_non_primary(0, 0).unwrap());
        let (stream, stager) = (rig.context.default_stream(), Stager::with_threads(&rig.context, 1).unwrap());
        let mut device = rig.device(&vec![0u8; MIB]);
        rig.stall(&stream);
        let produce = |_, piece: &mut [u8]| {
            piece.fill(5);
            foreign.bind_to_thread().map_err(Error::from)
        };
        stager.upload_with(&stream, &mut device, produce).unwrap();
        assert!(rig.read(&device) == vec![5; MIB]);
    }

    fn an_error_or_a_panic_comes_back_with_nothing_in_flight_and_its_piece_unsent() {
        let rig = Rig::plain();
        let (stager, len) = (Stager::with_threads(&rig.context, 3).unwrap(), 70 * MIB);
        for (bad, panics) in [(0, false), (5 * MIB + 1, true), (len - 1, false)] {
            let mut device = rig.device(&vec![1u8; len]);
            rig.stall(&rig.stream);
            let outcome = stager.upload_with(&rig.stream, &mut device, |start, piece| {
                piece.fill(2);
                match (start..start + piece.len()).contains(&bad) {
                    true if panics => panic!("byte {bad} is cursed"),
                    true => Err(std::io::Error::other(format!("byte {bad} is cursed"))),
                    false => Ok(()),
                }
            });
            assert!(outcome.unwrap_err().to_string().ends_with(&format!("byte {bad} is cursed")));
            let at_once = rig.read(&device);
            rig.context.synchronize().unwrap();
            assert!(at_once == rig.read(&device) && at_once[bad..] == vec![1; len - bad]);
        }
    }
}
