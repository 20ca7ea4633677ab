use super::*;

const MIB: usize = 1 << 20;

/// Sends unaligned pieces of one allocation up and down, packed and one to one.
fn round_trip(rig: &Rig, stager: &Stager, lens: &[usize], seed: u64) {
    let data = bytes(seed, lens.iter().sum::<usize>() + 1);
    let (mut rest, all) = (&data[1..], &data[1..]);
    let sources: Vec<&[u8]> =
        lens.iter().map(|&len| rest.split_off(..len).unwrap()).collect();
    let blank = || lens.iter().map(|&len| vec![0u8; len]).collect::<Vec<_>>();

    // Zeroed late, on the other stream, so the copy is wrong unless it is ordered.
    rig.stall(&rig.other);
    let mut packed = rig.other.alloc_zeros::<u8>(all.len() + 2).unwrap();
    stager
        .upload_packed(&rig.stream, &sources, &mut packed.slice_mut(1..=all.len()))
        .unwrap();
    assert!(rig.read(&packed) == [&[0], all, &[0]].concat(), "{lens:?}");
    let mut back = blank();
    stager
        .download_packed(&rig.other, &packed.slice(1..=all.len()), &mut back)
        .unwrap();
    assert!(back == sources, "{lens:?}");

    rig.stall(&rig.stream);
    let mut devices: Vec<_> =
        lens.iter().map(|&len| rig.stream.alloc_zeros(len).unwrap()).collect();
    stager.upload_each(&rig.stream, &sources, &mut devices).unwrap();
    let mut back = blank();
    stager.download_each(&rig.other, &devices, &mut back).unwrap();
    assert!(back == sources, "{lens:?}");
}

driver_tests! {
    fn random_mixes_of_sizes_arrive() {
        for ((seed, rig), threads) in (0..).zip(Rig::all()).zip([1, 2, 3, 8, 2, 1]) {
            let stager = Stager::with_threads(&rig.context, threads).unwrap();
            let mut random = fastrand::Rng::with_seed(seed);
            for _ in 0..12 {
                let largest = random.u32(1..=22);
                let lens: Vec<_> = (0..random.usize(..40)).map(|_| random.usize(..1 << largest) >> random.u32(..8)).collect();
                round_trip(&rig, &stager, &lens, random.u64(..));
            }
        }
    }

    fn many_small_buffers_arrive_at_any_alignment_and_spare_their_neighbours() {
        for (seed, rig) in (0..).zip(Rig::all()) {
            let (stager, mut random) = (Stager::with_threads(&rig.context, 3).unwrap(), fastrand::Rng::with_seed(seed));
            let unit = [1, 4, 16][seed as usize % 3];
            let stride = 20_000 + unit;
            let lens: Vec<_> = (0..700).map(|_| (random.usize(..20_000) >> random.u32(..12)) / unit * unit + usize::from(random.u8(..) == 0)).collect();
            let sources: Vec<_> = (0..).zip(&lens).map(|(seed, &len)| bytes(seed, len)).collect();
            let mut whole = rig.device(&vec![9u8; 700 * stride]);
            let mut places: Vec<_> = whole.as_view_mut().chunks_exact_mut(stride).collect();
            let mut views: Vec<_> = places.iter_mut().zip(&lens).map(|(place, &len)| place.slice_mut(..len)).collect();
            stager.upload_each(&rig.stream, &sources, &mut views).unwrap();
            let mut back: Vec<_> = lens.iter().map(|&len| vec![0; len]).collect();
            stager.download_each(&rig.other, &views, &mut back).unwrap();
            let padded = sources.iter().map(|source| [&source[..], &vec![9; stride - source.len()]].concat());
            assert!(back == sources && rig.read(&whole) == Vec::from_iter(padded).concat());
        }
    }

    fn more_buffers_than_the_copy_kernel_can_list_arrive_behind_a_busy_stream() {
        let (rig, data) = (Rig::plain(), bytes(4, 40_000 * 3));
        let (stager, mut whole, mut back) = (Stager::with_threads(&rig.context, 2).unwrap(), rig.device(&vec![0u8; data.len()]), vec![[0u8; 3]; 40_000]);
        let mut views: Vec<_> = whole.as_view_mut().chunks_exact_mut(3).collect();
        views.reverse();
        rig.stall(&rig.stream);
        stager.upload_each(&rig.stream, data.as_chunks::<3>().0, &mut views).unwrap();
        rig.stall(&rig.stream);
        stager.download_each(&rig.stream, &views, &mut back).unwrap();
        assert!(back.concat() == data && rig.read(&whole) == Vec::from_iter(data.rchunks(3)).concat());
    }

    fn a_buffer_that_is_not_cudarcs_own_is_told_the_real_stream_and_may_use_the_stager() {
        struct Own(CudaSlice<u8>, bool, Arc<Stager>);
        impl DeviceSlice<u8> for Own {
            fn len(&self) -> usize { self.0.len() }
            fn stream(&self) -> &Arc<CudaStream> { self.0.stream() }
        }
        impl DevicePtrMut<u8> for Own {
            fn device_ptr_mut<'a>(&'a mut self, stream: &'a CudaStream) -> (sys::CUdeviceptr, SyncOnDrop<'a>) {
                self.1 = std::ptr::eq(stream, &**self.0.stream());
                self.2.upload(stream, &vec![7; 2 * MIB], &mut self.0).unwrap();
                self.0.device_ptr_mut(stream)
            }
        }
        let rig = Rig::plain();
        let (stager, data) = (Arc::new(Stager::with_threads(&rig.context, 2).unwrap()), bytes(1, 2 * MIB));
        let mut own = Own(rig.stream.alloc_zeros(2 * MIB).unwrap(), false, stager.clone());
        stager.upload(&rig.stream, &data, &mut own).unwrap();
        assert!(own.1 && rig.read(&own.0) == data);
    }

    fn large_unequal_sides_are_refused_untouched_and_the_ring_is_kept() {
        let rig = Rig::plain();
        let (stager, mut device) = (Stager::with_threads(&rig.context, 3).unwrap(), rig.device(&vec![9u8; 2 * MIB]));
        let refusal = stager.upload(&rig.stream, &bytes(1, 3 * MIB), &mut device);
        assert_eq!(refusal, Err(Error::LengthMismatch { host: 3 * MIB, device: 2 * MIB }));
        assert!(rig.read(&device) == vec![9; 2 * MIB]);
        round_trip(&rig, &stager, &[2 * MIB], 1);
    }

    fn more_than_the_ring_holds_arrives() {
        let rig = Rig::plain();
        round_trip(&rig, &Stager::new(&rig.context).unwrap(), &[3, 0, 70 * MIB + 1, 4095, 1], 1);
        round_trip(&rig, &Stager::with_threads(&rig.context, 1).unwrap(), &[30_001; 1200], 2);
        // With so many threads, a processor that can demote takes a plan of its own.
        round_trip(&rig, &Stager::with_threads(&rig.context, 16).unwrap(), &[30_001; 400], 3);
    }

    fn callers_on_several_threads_share_one_stager() {
        let stager = &Stager::with_threads(&Rig::plain().context, 3).unwrap();
        std::thread::scope(|scope| {
            for (seed, rig) in (0..4).zip(Rig::all()) {
                scope.spawn(move || (0..3).for_each(|_| round_trip(&rig, stager, &[5, 3 * MIB, 777], seed)));
            }
        });
    }

    fn each_packed_buffer_can_go_to_a_kernel_and_its_result_come_back() {
        let rig = Rig::plain();
        let stager = Stager::with_threads(&rig.context, 2).unwrap();
        let (mut packed, mut cubes) = (rig.device(&vec![0f32; MIB + 3]), rig.device(&vec![0f32; MIB]));
        stager.upload_packed(&rig.stream, &[vec![1.0; 3], vec![2.0; MIB]], &mut packed).unwrap();
        rig.stall(&rig.stream);
        let (second, count) = (packed.slice(3..), MIB as u64);
        let mut launch = rig.stream.launch_builder(&rig.cube);
        // SAFETY: the arguments are `cube`'s, and both buffers have `count` elements.
        unsafe { launch.arg(&second).arg(&mut cubes).arg(&count).arg(&1u32).launch(ONE_BLOCK) }.unwrap();
        let mut result = vec![0.0; MIB];
        stager.download(&rig.stream, &cubes, &mut result).unwrap();
        assert!(result == vec![8.0; MIB]);
    }

    fn unequal_sides_are_refused_untouched() {
        let rig = Rig::plain();
        let stager = Stager::with_threads(&rig.context, 0).unwrap();
        let mut devices = [rig.device(&[7u32; 2]), rig.device(&[7; 1])];
        let lengths = |host, device| Err(Error::LengthMismatch { host, device });
        assert_eq!(stager.upload(&rig.stream, &[1], &mut devices[0]), lengths(1, 2));
        assert_eq!(stager.download(&rig.stream, &devices[0], &mut [0; 3]), lengths(3, 2));
        assert_eq!(stager.upload_each(&rig.stream, &[vec![1], vec![2, 3]], &mut devices), lengths(1, 2));
        assert_eq!(stager.upload_each(&rig.stream, &[[1, 2]], &mut devices), Err(Error::CountMismatch { host: 1, device: 2 }));
        assert_eq!((rig.read(&devices[0]), stager.threads()), (vec![7; 2], 1));
    }
}
