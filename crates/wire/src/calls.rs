//! What a function does, by its name in CUDA's driver, CUDA's runtime or HIP.

/// Whose memory it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Device,
    /// A stream-ordered pool's.
    Pool,
    Pinned,
}

/// How much a wait waits for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Event,
    Stream,
    Device,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallKind {
    Launch,
    GraphLaunch,
    Copy {
        is_async: bool,
    },
    Memset,
    Wait(Scope),
    /// Mapping and unmapping count too.
    Allocate(Place),
    /// All but a pool's wait for the device.
    Free(Place),
    LoadCode,
    Instantiate,
}

impl CallKind {
    /// `None` for a function that does not queue work, wait for it, allocate or load code.
    pub fn of(name: &str) -> Option<Self> {
        let name = ["cuda", "cu", "hip"]
            .iter()
            .find_map(|start| name.strip_prefix(start))
            .unwrap_or(name);
        let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
        let place = || match () {
            _ if has(&["Async"]) => Place::Pool,
            _ if has(&["Host"]) => Place::Pinned,
            _ => Place::Device,
        };
        Some(match () {
            _ if name.starts_with("GraphLaunch") => Self::GraphLaunch,
            _ if name.starts_with("GraphInstantiate") => Self::Instantiate,
            // The other graph functions only describe work.
            _ if name.starts_with("Graph") => return None,
            _ if has(&["Launch"]) => Self::Launch,
            _ if has(&["Memcpy", "MemPrefetch"]) => {
                Self::Copy { is_async: has(&["Async"]) }
            }
            _ if has(&["Memset"]) => Self::Memset,
            _ if has(&["EventSynchronize"]) => Self::Wait(Scope::Event),
            _ if has(&["StreamSynchronize"]) => Self::Wait(Scope::Stream),
            _ if has(&["Synchronize"]) => Self::Wait(Scope::Device),
            _ if has(&["Free", "HostUnregister"]) => Self::Free(place()),
            _ if has(&["Malloc", "MemAlloc", "HostAlloc", "HostRegister"]) => {
                Self::Allocate(place())
            }
            _ if has(&[
                "MemCreate",
                "MemMap",
                "MemUnmap",
                "MemRelease",
                "MemSetAccess",
            ]) =>
            {
                Self::Allocate(Place::Device)
            }
            _ if has(&["ModuleLoad", "LibraryLoad"]) => Self::LoadCode,
            _ => return None,
        })
    }

    pub fn launches(self) -> bool {
        matches!(self, Self::Launch | Self::GraphLaunch)
    }

    pub fn queues_work(self) -> bool {
        self.launches() || matches!(self, Self::Copy { .. } | Self::Memset)
    }

    pub fn is_wait(self) -> bool {
        matches!(self, Self::Wait(_))
    }
}

#[test]
fn the_driver_the_runtime_and_hip_are_sorted_alike() {
    use CallKind::*;
    for (names, kind) in [
        ("cuLaunchKernelEx cudaLaunchKernel hipExtModuleLaunchKernel", Some(Launch)),
        ("cuMemcpyHtoDAsync_v2_ptsz cudaMemcpyAsync", Some(Copy { is_async: true })),
        ("cuCtxSynchronize_v2 cudaDeviceSynchronize", Some(Wait(Scope::Device))),
        (
            "cuMemHostAlloc cudaMallocHost hipHostMalloc cudaHostRegister",
            Some(Allocate(Place::Pinned)),
        ),
        ("cuMemFreeAsync cudaFreeAsync", Some(Free(Place::Pool))),
        (
            "cuGraphAddMemcpyNode cudaStreamWaitEvent cuMemGetAllocationGranularity",
            None,
        ),
    ] {
        names
            .split(' ')
            .for_each(|name| assert_eq!(CallKind::of(name), kind, "{name}"));
    }
}
