//! Sorts the driver's functions by what they mean for ordering, and reads their arguments.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// Whether the source and the target are known to be on a device.
    Linear([bool; 2]),
    Peer,
    Rows,
    Slices,
    /// Its stream is this argument.
    Batch(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Copy { shape: Shape, is_async: bool },
    Memset { element: usize, has_rows: bool, is_async: bool },
    Launch,
    LaunchCooperative,
    LaunchWithConfig,
    HostFunction,
    Order(OrderCall),
    Memory(MemoryCall),
    Graph(GraphCall),
    LoadModule,
    UnloadModule,
    Unmodelled,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OrderCall {
    /// Its flags are this argument.
    CreateStream(usize),
    DestroyStream,
    Record {
        has_flags: bool,
    },
    Wait,
    RecordContext,
    WaitInContext,
    WriteValue,
    WaitForValue,
    DestroyEvent,
    AwaitStream,
    AwaitEvent,
    AwaitTwoEvents,
    AwaitContext {
        is_named: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MemoryCall {
    Allocate(crate::memory::Kind),
    AllocateRows,
    /// Its stream is this argument.
    AllocateOnStream(usize),
    Map,
    Register,
    Free,
    FreeOnStream,
    Unmap,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GraphCall {
    BeginCapture,
    EndCapture,
    Clone,
    Instantiate,
    Update,
    Launch,
    AddNode,
    EditNode,
    Destroy,
    EditExecutable,
    DestroyExecutable,
}

#[derive(Clone, Copy)]
pub struct Call {
    pub name: &'static str,
    pub kind: Kind,
    /// Whether stream 0 means the thread's own.
    pub is_per_thread: bool,
}

impl Call {
    /// `None` for a function that neither orders work nor touches memory.
    pub fn named(name: &'static str) -> Option<Self> {
        let plain = name.trim_end_matches("_ptsz").trim_end_matches("_ptds");
        Some(Self { name: plain, kind: kind(plain)?, is_per_thread: plain != name })
    }
}

fn kind(name: &str) -> Option<Kind> {
    use crate::memory::Kind::{Device, Managed, Pinned};
    let is_async = name.contains("Async");
    let copy = |shape| Kind::Copy { shape, is_async };
    let memset = |element, has_rows| Kind::Memset { element, has_rows, is_async };
    let (order, memory, graph) = (Kind::Order, Kind::Memory, Kind::Graph);
    Some(match name {
        "cuMemcpy" | "cuMemcpyAsync" => copy(Shape::Linear([false, false])),
        "cuMemcpyHtoD_v2" | "cuMemcpyHtoDAsync_v2" => {
            copy(Shape::Linear([false, true]))
        }
        "cuMemcpyDtoH_v2" | "cuMemcpyDtoHAsync_v2" => {
            copy(Shape::Linear([true, false]))
        }
        "cuMemcpyDtoD_v2" | "cuMemcpyDtoDAsync_v2" => copy(Shape::Linear([true, true])),
        "cuMemcpyPeer" | "cuMemcpyPeerAsync" => copy(Shape::Peer),
        "cuMemcpy2D_v2" | "cuMemcpy2DUnaligned_v2" | "cuMemcpy2DAsync_v2" => {
            copy(Shape::Rows)
        }
        "cuMemcpy3D_v2"
        | "cuMemcpy3DAsync_v2"
        | "cuMemcpy3DPeer"
        | "cuMemcpy3DPeerAsync" => copy(Shape::Slices),
        "cuMemcpyBatchAsync" => copy(Shape::Batch(8)),
        "cuMemcpyBatchAsync_v2" => copy(Shape::Batch(7)),
        "cuMemsetD8_v2" | "cuMemsetD8Async" => memset(1, false),
        "cuMemsetD16_v2" | "cuMemsetD16Async" => memset(2, false),
        "cuMemsetD32_v2" | "cuMemsetD32Async" => memset(4, false),
        "cuMemsetD2D8_v2" | "cuMemsetD2D8Async" => memset(1, true),
        "cuMemsetD2D16_v2" | "cuMemsetD2D16Async" => memset(2, true),
        "cuMemsetD2D32_v2" | "cuMemsetD2D32Async" => memset(4, true),
        "cuLaunchKernel" => Kind::Launch,
        "cuLaunchCooperativeKernel" => Kind::LaunchCooperative,
        "cuLaunchKernelEx" => Kind::LaunchWithConfig,
        "cuLaunchHostFunc" | "cuLaunchHostFunc_v2" | "cuStreamAddCallback" => {
            Kind::HostFunction
        }

        "cuStreamCreate" | "cuStreamCreateWithPriority" => {
            order(OrderCall::CreateStream(1))
        }
        "cuGreenCtxStreamCreate" => order(OrderCall::CreateStream(2)),
        "cuStreamDestroy" | "cuStreamDestroy_v2" => order(OrderCall::DestroyStream),
        "cuEventRecord" => order(OrderCall::Record { has_flags: false }),
        "cuEventRecordWithFlags" => order(OrderCall::Record { has_flags: true }),
        "cuStreamWaitEvent" => order(OrderCall::Wait),
        "cuCtxRecordEvent" => order(OrderCall::RecordContext),
        "cuCtxWaitEvent" => order(OrderCall::WaitInContext),
        "cuEventDestroy" | "cuEventDestroy_v2" => order(OrderCall::DestroyEvent),
        "cuStreamSynchronize" | "cuStreamQuery" => order(OrderCall::AwaitStream),
        "cuEventSynchronize" | "cuEventQuery" => order(OrderCall::AwaitEvent),
        "cuEventElapsedTime" | "cuEventElapsedTime_v2" => {
            order(OrderCall::AwaitTwoEvents)
        }
        "cuCtxSynchronize" => order(OrderCall::AwaitContext { is_named: false }),
        "cuCtxSynchronize_v2" => order(OrderCall::AwaitContext { is_named: true }),
        _ if name.starts_with("cuStreamWriteValue") => order(OrderCall::WriteValue),
        _ if name.starts_with("cuStreamWaitValue") => order(OrderCall::WaitForValue),

        "cuMemAlloc_v2" => memory(MemoryCall::Allocate(Device)),
        "cuMemAllocManaged" => memory(MemoryCall::Allocate(Managed)),
        "cuMemHostAlloc" | "cuMemHostAlloc_v2" | "cuMemAllocHost_v2" => {
            memory(MemoryCall::Allocate(Pinned))
        }
        "cuMemAllocPitch_v2" => memory(MemoryCall::AllocateRows),
        "cuMemAllocAsync" => memory(MemoryCall::AllocateOnStream(2)),
        "cuMemAllocFromPoolAsync" => memory(MemoryCall::AllocateOnStream(3)),
        "cuMemMap" => memory(MemoryCall::Map),
        "cuMemHostRegister" | "cuMemHostRegister_v2" => memory(MemoryCall::Register),
        "cuMemFree_v2" | "cuMemFreeHost" | "cuMemHostUnregister" => {
            memory(MemoryCall::Free)
        }
        "cuMemFreeAsync" => memory(MemoryCall::FreeOnStream),
        "cuMemUnmap" => memory(MemoryCall::Unmap),

        "cuStreamEndCapture" => graph(GraphCall::EndCapture),
        "cuGraphClone" => graph(GraphCall::Clone),
        "cuGraphLaunch" => graph(GraphCall::Launch),
        "cuGraphDestroy" => graph(GraphCall::Destroy),
        "cuGraphExecDestroy" => graph(GraphCall::DestroyExecutable),
        "cuGraphNodeSetEnabled" => graph(GraphCall::EditExecutable),
        _ if name.starts_with("cuStreamBeginCapture") => graph(GraphCall::BeginCapture),
        _ if name.starts_with("cuGraphInstantiate") => graph(GraphCall::Instantiate),
        _ if name.starts_with("cuGraphExecUpdate") => graph(GraphCall::Update),
        _ if name.starts_with("cuGraphExec") && name.contains("NodeSet") => {
            graph(GraphCall::EditExecutable)
        }
        _ if name.starts_with("cuGraphAdd") && name.contains("Node") => {
            graph(GraphCall::AddNode)
        }
        _ if name.starts_with("cuGraph")
            && (name.contains("NodeSetParams") || name.contains("DestroyNode")) =>
        {
            graph(GraphCall::EditNode)
        }

        "cuModuleLoadData" | "cuModuleLoadDataEx" | "cuLibraryLoadData" => {
            Kind::LoadModule
        }
        "cuModuleUnload" | "cuLibraryUnload" => Kind::UnloadModule,
        _ if is_unmodelled(name) => Kind::Unmodelled,
        _ => return None,
    })
}

/// Newer drivers add functions, and these words mark those that may matter.
fn is_unmodelled(name: &str) -> bool {
    let starts = [
        "cuLaunch",
        "cuMemcpy",
        "cuMemset",
        "cuMemAlloc",
        "cuMemFree",
        "cuIpcOpen",
        "cuStreamUpdateCapture",
    ];
    let words =
        ["Synchronize", "Wait", "Signal", "RecordEvent", "BatchMemOp", "Decompress"];
    starts.iter().any(|start| name.starts_with(start))
        || !name.starts_with("cuGraph") && words.iter().any(|word| name.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suffix_picks_the_default_stream_and_an_unknown_wait_is_counted() {
        let call = Call::named("cuMemcpyHtoDAsync_v2_ptsz").unwrap();
        assert_eq!((call.name, call.is_per_thread), ("cuMemcpyHtoDAsync_v2", true));
        assert_eq!(
            call.kind,
            Kind::Copy { shape: Shape::Linear([false, true]), is_async: true }
        );
        for name in
            ["cuWaitExternalSemaphoresAsync", "cuMemcpyHtoD", "cuStreamSynchronize_v9"]
        {
            assert_eq!(kind(name), Some(Kind::Unmodelled), "{name}");
        }
        for name in [
            "cuCtxGetCurrent",
            "cuGraphMemcpyNodeGetParams",
            "cuGraphEventWaitNodeGetEvent",
        ] {
            assert_eq!(kind(name), None, "{name}");
        }
    }
}
