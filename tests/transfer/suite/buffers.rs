use super::*;

const MIB: usize = 1 << 20;

driver_tests! {
    fn new_buffers_are_zeroed_and_impossible_ones_refused() {
        let rig = Rig::plain();
        let pool = PinnedPool::new(&rig.context, MIB);
        assert!(PinnedBuffer::<u64>::zeroed(&rig.context, 1001).unwrap()[..] == [0; 1001]);
        assert!(pool.take::<u64>(1001).unwrap()[..] == [0; 1001]);
        assert_eq!(PinnedBuffer::<()>::zeroed(&rig.context, 5).unwrap().len(), 5);
        assert_eq!(PinnedBuffer::<u64>::zeroed(&rig.context, usize::MAX / 4).unwrap_err(), Error::TooLarge);
        assert_eq!(pool.take::<u64>(usize::MAX).unwrap_err(), Error::TooLarge);
        assert!(matches!(pool.take::<u8>(isize::MAX as usize), Err(Error::PoolExhausted { .. })));
    }

    fn a_pool_reuses_evicts_and_keeps_to_its_limit() {
        let rig = Rig::plain();
        let pool = PinnedPool::new(&rig.context, 9 * MIB);
        let first = pool.take::<u8>(4 * MIB + 1).unwrap();
        let (address, requested) = (first.as_ptr(), 5 * MIB);
        assert_eq!(pool.pinned_bytes(), requested);
        let exhausted = Error::PoolExhausted { requested, in_use: requested, limit: 9 * MIB };
        assert_eq!(pool.clone().take::<u8>(requested).unwrap_err(), exhausted);
        drop(first);
        assert_eq!(pool.take::<f32>(requested / 4).unwrap().as_ptr().cast(), address);

        let mut whole = pool.take::<u8>(9 * MIB).unwrap();
        assert_eq!(pool.pinned_bytes(), 9 * MIB);
        assert!(pool.take::<u8>(0).unwrap().is_empty());
        drop(pool);
        whole.fill(1);
    }

    fn a_pool_shows_its_last_users_bytes_only_when_asked_to() {
        let pool = PinnedPool::new(&Rig::untracked().context, MIB);
        for len in [64, 4000, 1] {
            pool.take::<u8>(4096).unwrap().fill(9);
            assert!(pool.take_unzeroed::<u8>(len).unwrap()[..] == vec![9; len]);
            assert!(pool.take::<u8>(len).unwrap()[..] == vec![0; len]);
            pool.try_take_unzeroed::<u8>(4096).unwrap().fill(9);
            assert!(pool.try_take::<u8>(len).unwrap()[..] == vec![0; len]);
        }
    }

    fn a_vec_is_pinned_where_it_lies_and_comes_back() {
        let rig = Rig::plain();
        // The small ones share pages with each other.
        let vecs = [0, 1, 24, 24, 24, 5000, 3 * MIB].map(|len| vec![0u8; len]);
        let addresses = vecs.each_ref().map(|vec| vec.as_ptr());
        let pinned = vecs.map(|vec| PinnedBuffer::from_vec(&rig.context, vec).unwrap());
        for (host, address) in pinned.into_iter().zip(addresses) {
            let data = bytes(2, host.len());
            let device = rig.device(&data);
            rig.stall(&rig.stream);
            let vec = download(&rig.stream, device, host).unwrap().wait().unwrap().0.into_vec().unwrap();
            assert!(vec == data && vec.as_ptr() == address);
        }
        assert_eq!(rig.pinned(&[1, 2]).into_vec().unwrap(), [1, 2]);
    }
}
