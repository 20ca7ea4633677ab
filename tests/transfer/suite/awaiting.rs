use super::*;
use std::task::{Context, Waker};

driver_tests! {
    fn many_transfers_are_awaited_from_many_threads() {
        for rig in Rig::all() {
            let start = |seed| {
                let (host, device) = (rig.pinned(&[0u8; 999]), rig.device(&bytes(seed, 999)));
                (seed, host, device)
            };
            let ends: Vec<_> = (0..8).map(start).collect();
            rig.stall(&rig.other);
            let arrivals = ends.into_iter().map(|(seed, host, device)| (seed, download(&rig.other, device, host).unwrap().into_future()));
            std::thread::scope(|scope| {
                for (seed, mut arrival) in arrivals {
                    // It moves to another task, whose waker must replace this one.
                    let first = std::pin::Pin::new(&mut arrival).poll(&mut Context::from_waker(Waker::noop()));
                    scope.spawn(move || {
                        let (host, _) = match first {
                            std::task::Poll::Ready(ready) => ready,
                            std::task::Poll::Pending => block_on(arrival),
                        }.unwrap();
                        assert!(host[..] == bytes(seed, 999));
                    });
                }
            });
        }
    }

    fn a_cancelled_transfer_keeps_its_buffers_until_the_gpu_has_finished() {
        let rig = Rig::plain();
        let pool = PinnedPool::new(&rig.context, 4096);
        let (mut host, device, mut copy) = (pool.take(4096).unwrap(), rig.device(&[0u8; 4096]), rig.device(&[0u8; 4096]));
        host.fill(9);
        (0..30).for_each(|_| rig.stall(&rig.stream));
        let mut transfer = upload(&rig.stream, host, device).unwrap();
        transfer.then(&rig.other, |lent| rig.other.memcpy_dtod(lent, &mut copy)).unwrap().unwrap();
        drop(transfer.into_future());
        let mut returned = std::iter::repeat_with(|| pool.try_take::<u8>(4096)).find_map(Result::ok).unwrap();
        returned.fill(0);
        assert_eq!(rig.read(&copy), [9; 4096]);
    }

    fn try_take_makes_do_with_a_larger_buffer() {
        let pool = PinnedPool::new(&Rig::untracked().context, 16384);
        let address = pool.take::<u8>(12288).unwrap().as_ptr();
        let (fresh, larger) = (pool.try_take::<u8>(10).unwrap(), pool.try_take::<u8>(5000).unwrap());
        assert!(fresh.as_ptr() != address && larger.as_ptr() == address && larger.len() == 5000);
        drop((fresh, larger));
        assert_eq!((pool.take::<u8>(16384).unwrap().len(), pool.pinned_bytes()), (16384, 16384));
    }

    fn a_pool_with_nothing_lent_comes_to_lend_any_size() {
        for (seed, rig) in (0..).zip([Rig::plain(), Rig::untracked()]) {
            let (pool, mut random) = (PinnedPool::new(&rig.context, 1 << 16), fastrand::Rng::with_seed(seed));
            for _ in 0..20 {
                let len = random.usize(1..=1 << 16) >> random.u32(..4) | 1;
                let pause = || std::thread::sleep(std::time::Duration::from_millis(1));
                let first = (0..10_000).find_map(|_| pool.try_take::<u8>(len).inspect_err(|_| pause()).ok());
                let rest = Vec::from_iter(std::iter::from_fn(|| pool.try_take::<u8>(len).ok()));
                assert!(first.is_some() && pool.pinned_bytes() <= 1 << 16, "{len}, {}", rest.len());
            }
        }
    }
}
