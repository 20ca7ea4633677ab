//! Beside a graph capture on another stream, begun by this thread or by another.

use super::*;
use sys::CUstreamCaptureMode::*;

/// Runs `work` during each kind of capture, which must survive it.
fn beside_a_capture(rig: &Rig, mut work: impl FnMut()) {
    let captured = rig.context.new_stream().unwrap();
    let begin = |mode| captured.begin_capture(mode).unwrap();
    let end = || {
        drop(
            captured
                .end_capture(sys::CUgraphInstantiate_flags(0))
                .expect("the capture survives"),
        )
    };
    for mode in [CU_STREAM_CAPTURE_MODE_GLOBAL, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL] {
        begin(mode);
        work();
        end();
    }
    let (begun, wait_for_begin) = std::sync::mpsc::channel();
    let (worked, wait_for_work) = std::sync::mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            begin(CU_STREAM_CAPTURE_MODE_GLOBAL);
            begun.send(()).unwrap();
            let _ = wait_for_work.recv();
            end();
        });
        wait_for_begin.recv().unwrap();
        let _worked = worked;
        work();
    });
}

driver_tests! {
    fn a_stager_finishes_its_copy_into_any_memory_and_spares_the_capture() {
        let rig = Rig::untracked();
        let stager = Stager::with_threads(&rig.context, 2).unwrap();
        for len in [100, 3 << 20] {
            let (data, mut pinned) = (bytes(1, len), rig.pinned(&vec![0u8; len]));
            let mut device = rig.device(&vec![0u8; len]);
            rig.stall(&rig.stream);
            beside_a_capture(&rig, || {
                for host in [&mut pinned[..], &mut vec![0; len]] {
                    host.copy_from_slice(&data);
                    rig.stall(&rig.stream);
                    stager.upload(&rig.stream, host, &mut device).unwrap();
                    host.fill(0);
                    rig.stall(&rig.stream);
                    stager.download(&rig.stream, &device, host).unwrap();
                    assert!(*host == data);
                }
            });
        }
    }

    fn making_a_stager_and_using_its_kernel_spare_the_capture() {
        let rig = Rig::untracked();
        let mut devices: Vec<_> = (0..9).map(|_| rig.device(&[0u8; 100])).collect();
        beside_a_capture(&rig, || {
            let stager = Stager::with_threads(&rig.context, 2).unwrap();
            stager.upload_each(&rig.stream, &[[7u8; 100]; 9], &mut devices).unwrap();
        });
        assert_eq!(rig.read(&devices[8]), [7; 100]);
    }

    fn transfers_buffers_and_pools_spare_the_capture() {
        let rig = Rig::untracked();
        let mut devices: Vec<_> = (0..9).map(|_| rig.device(&[7u8; 5000])).collect();
        rig.stall(&rig.stream);
        beside_a_capture(&rig, || {
            let pool = PinnedPool::new(&rig.context, 8192);
            drop(pool.take::<u8>(8192).unwrap());
            let registered = PinnedBuffer::from_vec(&rig.context, vec![0; 5000]).unwrap();
            rig.stall(&rig.stream);
            let mut transfer = download(&rig.stream, devices.pop().unwrap(), registered).unwrap();
            transfer.then(&rig.other, |_| ()).unwrap();
            transfer.is_done().unwrap();
            let (host, device) = transfer.wait().unwrap();
            let (host, device) = upload(&rig.other, host, device).unwrap().wait_sleeping().unwrap();
            assert_eq!(host.into_vec().unwrap(), [7; 5000]);
            let (host, device) = block_on(download(&rig.stream, device, pool.take(5000).unwrap()).unwrap()).unwrap();
            drop(upload(&rig.stream, host, device).unwrap());
        });
    }

    fn loaders_spare_the_capture() {
        let rig = Rig::plain();
        beside_a_capture(&rig, || {
            for batch in Prefetcher::new(&rig.stream, 2, (1..6).map(|len| vec![1u8; len * 5000])).unwrap() {
                batch.unwrap().then(&rig.other, |_| ()).unwrap();
            }
            let mut loader = Loader::with_workers(&rig.context, 2, 2).unwrap();
            for batch in loader.epoch(6, |step, blank| blank.tensor::<u8>(1000 << step).map(drop)).unwrap() {
                batch.unwrap().then(&rig.other, |_, ()| ()).unwrap();
            }
        });
    }

    fn with_tracking_on_an_upload_beside_a_capture_is_refused_and_gives_its_buffers_back() {
        let rig = Rig::plain();
        let (host, device) = (rig.pinned(&[1u8]), rig.device(&[0]));
        rig.other.begin_capture(CU_STREAM_CAPTURE_MODE_RELAXED).unwrap();
        let failure = upload(&rig.stream, host, device).unwrap_err();
        drop(rig.other.end_capture(sys::CUgraphInstantiate_flags(0)));
        assert_eq!(failure.error(), &Error::Capturing);
        assert_eq!(rig.read(&failure.into_buffers().unwrap().1), [0]);
    }

    fn a_producer_that_begins_a_capture_gets_no_copy_into_it() {
        let rig = Rig::plain();
        let (stager, mut device) = (Stager::with_threads(&rig.context, 1).unwrap(), rig.device(&vec![0u8; 1 << 20]));
        let outcome = stager.upload_with(&rig.stream, &mut device, |start, piece: &mut [u8]| {
            if start == 0 {
                rig.stream.begin_capture(CU_STREAM_CAPTURE_MODE_RELAXED)?;
            } else if start + piece.len() == 1 << 20 {
                rig.stream.end_capture(sys::CUgraphInstantiate_flags(0))?;
            }
            Ok::<_, Error>(())
        });
        drop(rig.stream.end_capture(sys::CUgraphInstantiate_flags(0)));
        assert_eq!(outcome, Err(Error::Capturing));
    }

    fn a_loader_that_makes_the_first_stream_spares_the_capture() {
        let context = CudaContext::new(0).unwrap();
        context.per_thread_stream().begin_capture(CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
        let outcome = Loader::new(&context).map(drop);
        drop(context.per_thread_stream().end_capture(sys::CUgraphInstantiate_flags(0)).expect("the capture survives"));
        assert_eq!(outcome, Ok(()));
    }

    fn a_loader_frees_nothing_on_the_legacy_stream_while_a_blocking_one_is_captured() {
        let context = CudaContext::new(0).unwrap();
        let mut loader = Loader::with_workers(&context, 1, 1).unwrap();
        let mut load = |len| {
            let fill = move |_, blank: &Blank| blank.tensor::<u8>(len).map(drop);
            loader.epoch(1, fill).unwrap().next().unwrap().map(drop)
        };
        load(100).unwrap();
        context.per_thread_stream().begin_capture(CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
        let outcomes = [100, 5000].map(&mut load);
        drop(context.per_thread_stream().end_capture(sys::CUgraphInstantiate_flags(0)).expect("the capture survives"));
        assert_eq!(outcomes, [Ok(()), Err(Error::Capturing)]);
        assert_eq!(load(5000), Ok(()));
    }

    fn the_threads_own_rules_for_capture_are_put_back() {
        let rig = Rig::plain();
        drop(rig.pinned(&[1u8]));
        rig.other.begin_capture(CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
        assert!(rig.stream.synchronize().is_err());
        assert!(rig.other.end_capture(sys::CUgraphInstantiate_flags(0)).is_err());
    }
}
