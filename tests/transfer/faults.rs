//! Fails each driver call in turn: once, and then for good.

use crate::control::{
    counters, fail, reach_any_memory, set_patience, set_version, shut_gate,
};
use crate::suite::*;
use std::task::{Context, Waker};

const MIB: usize = 1 << 20;

fn free_when_idle(context: &CudaContext) -> usize {
    let _ = context.check_err();
    context.synchronize().unwrap();
    context.mem_get_info().unwrap().0
}

/// `scenario` checks its own bytes when it succeeds, and is told if the failure is for good.
fn at_every_call(
    rig: &Rig,
    for_good_every: usize,
    mut scenario: impl FnMut(bool) -> Result<(), Error>,
) {
    let before = counters();
    scenario(false).unwrap();
    let calls = counters().calls - before.calls;
    let (once, for_good) =
        ((0..calls).map(|at| (at, 1)), (0..calls).map(|at| (at, u64::MAX)));
    let mut errors = 0;
    for (spared, count) in once.chain(for_good.step_by(for_good_every)) {
        fail(spared, count);
        let outcome = scenario(count > 1);
        fail(0, 0);
        if let Err(error) = outcome {
            assert!(matches!(error, Error::Driver(_)), "call {spared}: {error}");
            errors += 1;
        }
        // cudarc keeps an error from a drop for the next call. Work left queued runs now.
        let _ = rig.context.check_err();
        rig.context.synchronize().unwrap();
        assert_eq!(
            counters().violations,
            before.violations,
            "call {spared}, {count} failing"
        );
    }
    assert!(errors > calls / 2, "{errors} errors in {calls} calls");
    scenario(false).unwrap();
}

driver_tests! {
    fn cudarcs_own_copy_has_ended_by_the_next_use_although_it_skipped_its_wait() {
        for rig in Rig::all() {
            let (data, before) = (bytes(7, 5000), counters().violations);
            let device = rig.device(&data);
            let skipping_the_wait = || {
                let mut host = PinnedBuffer::<u8>::zeroed(&rig.context, 5000).unwrap();
                // As cudarc's copy does it, with another call's failure in the middle.
                // SAFETY: the slice is used only on that stream.
                let (slice, wait) = unsafe { cudarc::driver::HostSlice::stream_synced_mut_slice(&mut host, &rig.stream) };
                rig.stream.memcpy_dtoh(&device, slice).unwrap();
                rig.context.record_err::<()>(Err(cudarc::driver::DriverError(cudarc::driver::sys::CUresult::CUDA_ERROR_UNKNOWN)));
                drop(wait);
                if rig.context.is_event_tracking() {
                    rig.context.check_err().unwrap_err();
                }
                host
            };
            assert_eq!(skipping_the_wait()[..], data);
            let _ = rig.context.check_err();
            drop(skipping_the_wait());
            let _ = rig.context.check_err();
            rig.context.synchronize().unwrap();
            assert_eq!(counters().violations, before);
        }
    }

    fn transfers_fail_cleanly_and_give_back_what_they_can() {
        for rig in Rig::all() {
            let (data, mut copy) = (bytes(1, 5000), rig.device(&[0u8; 5000]));
            at_every_call(&rig, 1, |for_good| {
                let returned = |failure: Failure<Buffers<u8>>| {
                    let error = failure.error().clone();
                    assert!(failure.into_buffers().is_some() || for_good);
                    error
                };
                let mut pooled = PinnedPool::new(&rig.context, MIB).take(5000)?;
                pooled.copy_from_slice(&data);
                let registered = PinnedBuffer::from_vec(&rig.context, vec![0u8; 5000])?;
                // SAFETY: the upload writes all of it before anything reads it.
                let device = unsafe { rig.other.alloc(5000) }?;

                let mut up = upload(&rig.stream, pooled, device).map_err(returned)?;
                up.is_done()?;
                let copied = up.then(&rig.other, |lent| rig.other.memcpy_dtod(lent, &mut copy));
                let (mut pooled, device) = up.wait().map_err(returned)?;
                copied??;
                pooled.fill(0);
                let down = download(&rig.other, device, registered).map_err(returned)?;
                let (registered, device) = down.wait_sleeping().map_err(returned)?;
                assert!(registered.into_vec()? == data);
                drop(download(&rig.stream, device, pooled).map_err(returned)?);
                Ok(())
            });
        }
    }

    fn a_round_trip_fails_cleanly() {
        let (rig, data) = (Rig::plain(), bytes(2, 300_000));
        at_every_call(&rig, 1, |_| {
            let pool = PinnedPool::new(&rig.context, MIB);
            let trip = pool.round_trip(&rig.stream, &data, data.len(), |input, output| {
                Ok::<_, Error>(rig.stream.memcpy_dtod(input, output)?)
            });
            assert!(block_on(trip)? == data);
            Ok(())
        });
    }

    fn one_look_at_a_fault_fails_everyone_who_waits_for_a_buffer() {
        let pool = PinnedPool::new(&Rig::plain().context, 4096);
        let _held = pool.take::<u8>(1).unwrap();
        let mut line = Vec::from_iter((0..300).map(|_| Box::pin(pool.acquire::<u8>(1))));
        assert!(line.iter_mut().all(|one| one.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending()));
        let before = counters().calls;
        fail(0, u64::MAX);
        let answers = Vec::from_iter(line.into_iter().map(block_on));
        fail(0, 0);
        assert!(answers.iter().all(|answer| matches!(answer, Err(Error::Driver(_)))));
        assert!((1..100).contains(&(counters().calls - before)));
    }

    fn taken_slices_fail_cleanly() {
        let rig = Rig::plain();
        let mut loader = Loader::with_workers(&rig.context, 1, 1).unwrap();
        let fill = |step: usize, blank: &Blank| {
            let (tensor, room) = blank.tensor(BATCH_BYTES[step % 2])?;
            room.fill(step as u8);
            Ok((tensor, room.to_vec()))
        };
        at_every_call(&rig, 1, |_| {
            let outcome = loader.for_each_batch(&rig.other, 4, fill, |gpu, (tensor, filled)| {
                assert_eq!(rig.other.clone_dtoh(&gpu.take_slice(&rig.other, tensor)?).map_err(Error::from)?, filled);
                Ok(())
            });
            outcome.map(drop).map_err(|failure| *failure.cause.downcast().unwrap())
        });
    }

    fn one_failure_while_a_buffer_is_made_or_taken_leaks_no_device_memory() {
        let context = CudaContext::new(0).unwrap();
        let stream = context.default_stream();
        let free = || free_when_idle(&context);
        for while_taking in [false, true] {
            let run = |spared| {
                let arm = |is_now: bool| fail(spared, is_now.into());
                let fill = |_, blank: &Blank| {
                    arm(!while_taking);
                    let made = blank.tensor::<u8>(100);
                    arm(false);
                    Ok(made?.0)
                };
                Loader::with_workers(&context, 1, 1).unwrap().for_each_batch(&stream, 1, fill, |gpu, tensor| {
                    arm(while_taking);
                    let taken = gpu.take_slice(&stream, tensor);
                    arm(false);
                    Ok(taken.map(drop)?)
                })
            };
            let (mut errors, mut leaks) = (0, Vec::new());
            for spared in 0..60 {
                let before = free();
                errors += usize::from(run(spared).is_err());
                leaks.extend((free() < before).then_some(spared));
            }
            assert!(errors > 5 && run(60).is_ok(), "{errors} errors");
            assert_eq!(leaks, [], "while taking: {while_taking}");
        }
    }

    fn one_failure_in_an_upload_to_a_new_buffer_leaks_no_device_memory() {
        let rig = Rig::plain();
        let (mut errors, mut leaks) = (Vec::new(), Vec::new());
        for spared in 0..60 {
            let (before, host) = (free_when_idle(&rig.context), rig.pinned(&[1u8; 100]));
            fail(spared, 1);
            let outcome = upload_to_new(&rig.stream, host);
            fail(0, 0);
            errors.push(outcome.map(drop).is_err());
            leaks.extend((free_when_idle(&rig.context) < before).then_some(spared));
        }
        assert!(errors[..10].contains(&true) && !errors[59], "{errors:?}");
        assert_eq!(leaks, []);
    }

    fn a_driver_with_no_context_wide_event_is_as_safe() {
        set_version(12_040);
        other_streams::every_write_waits_for_every_reader();
        other_streams::a_copy_by_slice_never_reaches_the_next_borrower();
    }

    fn a_gpu_that_reads_ordinary_memory_late_gets_every_small_batch() {
        let rig = Rig::plain();
        let mut copies = Vec::from_iter((0..9).map(|_| rig.device(&[0u8; 100])));
        reach_any_memory(true);
        for (batch, copy) in Prefetcher::new(&rig.stream, 1, (1..).map(|step| [step; 100])).unwrap().zip(&mut copies) {
            batch.unwrap().then(&rig.other, |lent| rig.other.memcpy_dtod(lent, copy)).unwrap().unwrap();
        }
        rig.context.synchronize().unwrap();
        assert!((1..).zip(&copies).all(|(step, copy)| rig.read(copy) == [step; 100]));
    }

    fn a_loader_asks_for_interrupts_only_while_its_waits_are_long() {
        let rig = Rig::plain();
        let mut loader = Loader::with_workers(&rig.context, 1, 1).unwrap();
        let mut interrupts = |len: usize, stalls: bool| {
            set_patience(0);
            let before = counters().interrupts;
            let fill = |step, blank: &Blank| {
                // The second batch then waits for the first.
                if step == 1 && stalls {
                    set_patience(u32::MAX);
                    std::thread::spawn(|| (std::thread::sleep(std::time::Duration::from_millis(200)), set_patience(0)));
                }
                Ok(blank.tensor::<u8>(len).map(drop)?)
            };
            loader.for_each_batch(&rig.other, 100, fill, |_, ()| Ok(())).unwrap();
            counters().interrupts - before
        };
        assert_eq!(interrupts(BATCH_BYTES[0], false), 0);
        // Of 200 records. A busy machine can make any wait long.
        assert!((1..50).contains(&interrupts(BATCH_BYTES[1], true)));
    }

    fn small_batches_that_are_taken_in_large_buffers_do_not_fill_the_gpu() {
        let rig = Rig::plain();
        let free = || rig.context.mem_get_info().unwrap().0;
        let before = free();
        let fill = |step, blank: &Blank| Ok(blank.tensor::<u8>(if step == 0 { MIB } else { 100 })?.0);
        Loader::with_workers(&rig.context, 1, 1).unwrap().for_each_batch(&rig.other, 30, fill, |gpu, tensor| {
            drop(gpu.take_slice(&rig.other, tensor)?);
            assert!(before - free() <= 2 * MIB);
            Ok(())
        }).unwrap();
    }

    fn the_stager_fails_cleanly_and_recovers() {
        let rig = Rig::plain();
        let stager = Stager::with_threads(&rig.context, 2).unwrap();
        for (lens, for_good_every) in [(&[100][..], 1), (&[9, 2 * MIB, 0, 70], 7), (&[65 * MIB], 41)] {
            let sources: Vec<_> = lens.iter().map(|&len| bytes(3, len)).collect();
            let (mut back, mut device) = (sources.clone(), rig.device(&sources.concat()));
            at_every_call(&rig, for_good_every, |_| {
                back.iter_mut().for_each(|buffer| buffer.fill(0));
                rig.other.memset_zeros(&mut device)?;
                stager.upload_packed(&rig.other, &sources, &mut device)?;
                stager.download_packed(&rig.stream, &device, &mut back)?;
                assert!(back == sources);
                Ok(())
            });
        }
    }

    fn small_buffers_and_produced_ones_fail_cleanly() {
        let rig = Rig::plain();
        let (stager, sources) = (Stager::with_threads(&rig.context, 1).unwrap(), Vec::from_iter((0..6).map(|seed| bytes(seed, 30_000))));
        let (mut back, mut devices) = (sources.clone(), Vec::from_iter(sources.iter().map(|source| rig.device(source))));
        at_every_call(&rig, 3, |_| {
            stager.upload_each_with(&rig.other, &mut devices, |_, _, _| Ok::<_, Error>(()))?;
            stager.download_each(&rig.stream, &devices, &mut back)?;
            assert!(back.concat() == [0; 180_000]);
            stager.upload_each(&rig.other, &sources, &mut devices)?;
            stager.download_each(&rig.stream, &devices, &mut back)?;
            assert!(back == sources);
            Ok(())
        });
    }

    fn small_buffers_take_few_calls_and_still_arrive_if_the_kernel_will_not_load() {
        let rig = Rig::all().nth(3).unwrap();
        let sources = Vec::from_iter((0..500).map(|seed| bytes(seed, 100)));
        let before = counters().calls;
        let stager = Stager::with_threads(&rig.context, 1).unwrap();
        let making = counters().calls - before;
        let calls_of = |rig: &Rig, stager: Stager| {
            let mut devices = vec![rig.device(&[0u8; 100]); 500];
            let before = counters().calls;
            stager.upload_each(&rig.stream, &sources, &mut devices).unwrap();
            let calls = counters().calls - before;
            assert!(devices.iter().zip(&sources).all(|(device, source)| rig.read(device) == *source));
            calls
        };
        assert!(calls_of(&rig, stager) < 30);
        let tracked = Rig::plain();
        assert!(calls_of(&tracked, Stager::with_threads(&tracked.context, 1).unwrap()) < 50);
        let hampered = (0..making).filter_map(|spared| {
            fail(spared, 1);
            let stager = Stager::with_threads(&rig.context, 1);
            fail(0, 0);
            stager.ok()
        });
        assert!(hampered.map(|stager| calls_of(&rig, stager)).max().unwrap() > 500);
    }

    fn buffers_that_may_be_in_flight_never_come_back() {
        let rig = Rig::plain();
        let pool = PinnedPool::new(&rig.context, 4096);
        let transfer = download(&rig.stream, rig.device(&[1u8; 4096]), pool.take(4096).unwrap()).unwrap();
        fail(0, u64::MAX);
        let failure = transfer.wait().unwrap_err();
        fail(0, 0);
        assert!(failure.into_buffers().is_none());
        assert!(matches!(pool.take::<u8>(1), Err(Error::PoolExhausted { .. })));
    }

    fn a_slow_link_never_lets_the_ring_be_overwritten() {
        let rig = Rig::plain();
        let stager = Stager::with_threads(&rig.context, 2).unwrap();
        let (data, mut device) = (bytes(5, 100 * MIB), rig.stream.alloc_zeros(100 * MIB).unwrap());
        let mut back = vec![0; data.len()];
        // More polls than the ring has pieces, so the threads always fill it first.
        set_patience(2000);
        stager.upload(&rig.stream, &data, &mut device).unwrap();
        stager.download(&rig.stream, &device, &mut back).unwrap();
        assert!(back == data);
    }

    fn the_prefetcher_fails_cleanly() {
        let rig = Rig::plain();
        at_every_call(&rig, 1, |_| {
            let (mut seen, made) = (0, |index: usize| vec![index as u8; BATCH_BYTES[index / 3 % 2]]);
            for batch in Prefetcher::new(&rig.stream, 2, (0..8).map(made))? {
                assert_eq!(batch?.then(&rig.other, |lent| rig.other.clone_dtoh(lent))??, made(seen));
                seen += 1;
            }
            assert_eq!(seen, 8);
            Ok(())
        });
    }

    fn however_its_waits_fail_a_stager_has_finished_with_a_pinned_slice_when_it_returns() {
        let rig = Rig::plain();
        let stager = Stager::with_threads(&rig.context, 1).unwrap();
        for spared in 0..40 {
            let (mut host, mut device) = (rig.pinned(&[1u8; 100]), rig.device(&[2u8; 100]));
            for up in [false, true] {
                fail(spared, u64::MAX);
                let _ = if up { stager.upload(&rig.stream, &host, &mut device) } else { stager.download(&rig.stream, &device, &mut host) };
                fail(0, 0);
                host.fill(3 + u8::from(up));
                let _ = rig.context.check_err();
                rig.context.synchronize().unwrap();
                assert!(host[..] == [3 + u8::from(up); 100] && rig.read(&device) != [4; 100], "call {spared}");
            }
        }
    }

    fn the_loader_fails_cleanly() {
        let rig = Rig::plain();
        at_every_call(&rig, 1, |_| {
            let mut loader = Loader::with_workers(&rig.context, 1, 2)?;
            let len = |step: usize| BATCH_BYTES[step / 3 % 2] + step;
            let epoch = loader.epoch(8, move |step, blank| {
                let (tensor, room) = blank.tensor(len(step))?;
                room.fill(step as u8);
                Ok::<_, Error>(tensor)
            });
            let check = |(step, batch): (usize, Result<Loaded<Tensor<u8>>, Error>)| {
                let read = batch?.then(&rig.other, |gpu, tensor| Ok::<_, Error>(rig.other.clone_dtoh(&gpu.view(tensor)?)?))??;
                assert_eq!(read, vec![step as u8; len(step)]);
                Ok(())
            };
            // To the end, so that a slot is used again after its failure.
            Vec::from_iter(epoch?.enumerate().map(check)).into_iter().collect()
        });
    }

    fn growing_batches_are_pinned_seldom_and_within_the_bound() {
        let rig = Rig::plain();
        let before = counters();
        let mut loader = Loader::with_workers(&rig.context, 2, 3).unwrap();
        let address = |step, blank: &Blank| Ok::<_, Error>(blank.tensor::<u8>(1000 * (step + 1))?.1.len());
        let sizes = loader.epoch(600, address).unwrap().map(|batch| (batch.unwrap().into_value(), counters()));
        let seen: Vec<_> = sizes.map(|(_, counters)| counters).collect();
        assert!(seen.iter().all(|now| now.peak_pinned - before.pinned <= 3 * 900_000));
        assert!(seen.windows(2).filter(|pair| pair[0].pinned != pair[1].pinned).count() < 100);
        drop(loader);
        assert_eq!((counters().pinned, counters().events), (before.pinned, before.events));
    }

    fn a_cancelled_transfer_is_kept_by_its_own_copy_or_capture_and_by_no_others() {
        let rig = Rig::untracked();
        let [slow, captured, quick] = [(); 3].map(|()| PinnedPool::new(&rig.context, 4096));
        let is_back = |pool: &PinnedPool| pool.try_take::<u8>(4096).is_ok();
        let start = |pool: &PinnedPool| {
            let stream = rig.context.new_stream().unwrap();
            let transfer = upload(&stream, pool.take::<u8>(4096).unwrap(), stream.alloc_zeros(4096).unwrap());
            (stream, transfer.unwrap().into_future())
        };
        set_patience(u32::MAX);
        let started = [&slow, &captured, &quick].map(start);
        let streams = started.each_ref().map(|(stream, _)| stream.clone());
        streams[1..].iter().for_each(|stream| stream.synchronize().unwrap());
        streams[1].begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED).unwrap();
        drop(started);
        while !is_back(&quick) {}
        assert!(!is_back(&slow) && !is_back(&captured));
        drop(streams[1].end_capture(sys::CUgraphInstantiate_flags(0)).unwrap());
        streams[0].synchronize().unwrap();
        while !(is_back(&slow) && is_back(&captured)) {}
    }

    fn a_forgotten_epoch_does_not_starve_the_next() {
        let mut loader = Loader::with_workers(&Rig::plain().context, 2, 2).unwrap();
        let (begun, count) = std::sync::mpsc::channel();
        std::mem::forget(loader.epoch(9, move |_, _| Ok::<_, Error>(begun.send(()))).unwrap());
        assert_eq!(count.iter().take(2).count(), 2);
        assert!(loader.epoch(9, |step, _| Ok::<_, Error>(step)).unwrap().flatten().map(Loaded::into_value).eq(0..9));
        }

    fn try_take_leaves_freeing_to_another_thread() {
        let pool = PinnedPool::new(&Rig::plain().context, 16384);
        drop(pool.take::<u8>(12288));
        shut_gate(true);
        let outcomes = [(); 2].map(|()| pool.try_take::<u8>(16384).is_err());
        let pinned = pool.pinned_bytes();
        shut_gate(false);
        assert_eq!((outcomes, pinned, pool.take::<u8>(16384).unwrap().len()), ([true; 2], 12288, 16384));
    }

    fn neither_cancelling_nor_a_pool_waits_for_the_gpu() {
        let rig = Rig::plain();
        let (pool, small) = (PinnedPool::new(&rig.context, 16384), PinnedPool::new(&rig.context, 4096));
        drop([pool.take::<u8>(8192), pool.take(4096), pool.take(4096)]);
        let transfer = upload(&rig.stream, small.take(1).unwrap(), rig.device(&[0u8])).unwrap();
        shut_gate(true);
        drop(transfer.into_future());
        std::thread::scope(|scope| {
            // It has to free the large buffer, and is stuck there.
            let stuck = scope.spawn(|| pool.take::<u8>(5000).is_ok());
            std::thread::sleep(std::time::Duration::from_millis(50));
            let outcomes = (pool.try_take::<u8>(4096).is_ok(), pool.pinned_bytes());
            shut_gate(false);
            assert_eq!((outcomes, stuck.join().unwrap()), ((true, 16384), true));
        });
        let returned = std::iter::repeat_with(|| small.try_take::<u8>(1)).find_map(Result::ok);
        assert_eq!(returned.unwrap().len(), 1);
    }

    fn a_task_that_is_cancelled_with_several_transfers_in_flight_waits_for_none() {
        let rig = Rig::plain();
        let (pool, device) = (PinnedPool::new(&rig.context, 3 * 4096), rig.device(&[7u8]));
        let [first, second, third] = [(); 3].map(|()| block_on(pool.acquire::<u8>(1)).unwrap());
        set_patience(u32::MAX);
        let mut task = Box::pin(async {
            let (first, second) = (upload_to_new(&rig.stream, first)?, upload_to_new(&rig.stream, second)?);
            let third = download_from(&rig.stream, &device, third)?;
            Ok::<_, Error>((first.await?, second.await?, third.await?))
        });
        assert!(task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        drop(task);
        // A wait would have run the copies, and given their buffers back.
        assert!(pool.try_take::<u8>(1).is_err());
        rig.stream.synchronize().unwrap();
        set_patience(3);
        assert_eq!(block_on(pool.acquire::<u8>(3 * 4096)).unwrap().len(), 3 * 4096);
    }

    fn pinned_memory_is_bounded_and_everything_is_given_back() {
        let rig = Rig::plain();
        let before = counters();
        {
            let stager = Stager::with_threads(&rig.context, 4).unwrap();
            let (mut data, mut device) = (bytes(4, 150 * MIB), rig.stream.alloc_zeros(150 * MIB).unwrap());
            stager.upload(&rig.stream, &data, &mut device).unwrap();
            stager.download(&rig.stream, &device, &mut data).unwrap();
            assert!(counters().peak_pinned - before.pinned <= 64 * MIB as u64);
        }
        counters();
        {
            let (pool, mut random) = (PinnedPool::new(&rig.context, 3 * MIB), fastrand::Rng::with_seed(8));
            let mut held: [Option<PinnedBuffer<u8>>; 4] = Default::default();
            (0..300).for_each(|_| held[random.usize(..4)] = pool.take(random.usize(..2 * MIB)).ok());
            assert!(counters().peak_pinned - before.pinned <= 3 * MIB as u64);
        }
        let after = counters();
        assert_eq!((after.pinned, after.events), (before.pinned, before.events));
    }
}
