//! From a function's name and CUPTI's struct of its arguments to a `Call`. Where several functions
//! begin with the same arguments, the shortest one's struct serves for them all.

use super::calls::{
    Attributes, Call, CopyOrder, End, Graph, Known, Launch, Memory, Order, Out, Values,
};
use super::memory::Kind;
use crate::shared::inside;
use crate::sys::cuda;
use inflight_races::Region;
use inflight_wire::CallKind;
use std::ffi::c_void;
use std::slice;

/// It must be given the arguments of a call of its own function. `None` is a call that the driver will refuse.
pub type Decoder = unsafe fn(*const c_void) -> Option<Call>;

/// Rows of `NAMES => STRUCT |arguments| CALL;`. Each body may follow the pointers that the driver will.
macro_rules! decoders {
    ($name:expr; $($pattern:pat $(if $guard:expr)? => $(cuda::$type:ident)? |$arguments:tt| $call:expr;)*) => {
        match $name {
            $($pattern $(if $guard)? => {
                // SAFETY: the promise that a `Decoder` asks for.
                #[allow(unused_unsafe, unused_variables, clippy::macro_metavars_in_unsafe)]
                let decoder: Decoder = |given| unsafe {
                    $(let $arguments = given.cast::<cuda::$type>().as_ref()?;)?
                    Some($call)
                };
                Some(decoder)
            })*
            _ => None,
        }
    };
}

/// `None` for a function that neither orders work nor touches memory. The name has no `_ptsz` or `_ptds`.
pub fn decoder(name: &str) -> Option<Decoder> {
    let unmodelled =
        || is_unmodelled(name).then_some::<Decoder>(|_| Some(Call::Unmodelled));
    [copying, launching, ordering, allocating, graphing]
        .into_iter()
        .find_map(|group| group(name))
        .or_else(unmodelled)
}

/// Newer drivers add functions, and these marks are those of any that may matter.
fn is_unmodelled(name: &str) -> bool {
    let starts = [
        "cuMemAlloc",
        "cuMemFree",
        "cuIpcOpen",
        "cuStreamUpdateCapture",
        "cuGraphAddDependencies",
        "cuGraphRemoveDependencies",
        "cuMemPoolImport",
        "cuMemImport",
        "cuGraphicsMap",
        "cuGraphicsUnmap",
        "cuMulticastBind",
    ];
    let words = ["Wait", "Signal", "RecordEvent", "BatchMemOp", "Decompress"];
    CallKind::of(name).is_some_and(|kind| kind.queues_work() || kind.is_wait())
        || starts.iter().any(|start| name.starts_with(start))
        || !name.starts_with("cuGraph") && words.iter().any(|word| name.contains(word))
}

/// One end of a `CUDA_MEMCPY2D` or `CUDA_MEMCPY3D`. An array has no address, and so no bytes here.
fn strided(
    memory: u32,
    [host, device]: [usize; 2],
    corner: [usize; 3],
    [pitch, rows]: [usize; 2],
    size: [usize; 3],
) -> End {
    let slice = pitch.wrapping_mul(rows);
    let offset = corner[0]
        .wrapping_add(corner[1].wrapping_mul(pitch))
        .wrapping_add(corner[2].wrapping_mul(slice));
    let start = if memory == cuda::CU_MEMORYTYPE_HOST { host } else { device }
        .wrapping_add(offset);
    let region = Region::strided(
        start,
        size[0],
        [(size[1], pitch as isize), (size[2], slice as isize)],
    );
    let is_on_device =
        matches!(memory, cuda::CU_MEMORYTYPE_DEVICE | cuda::CU_MEMORYTYPE_ARRAY);
    End {
        region: region
            .filter(|_| memory != cuda::CU_MEMORYTYPE_ARRAY)
            .unwrap_or(Region::new(0, 0)),
        known: if is_on_device { Known::OnDevice } else { Known::Nothing },
    }
}

fn rows(c: &cuda::CUDA_MEMCPY2D) -> Vec<[End; 2]> {
    let size = [c.WidthInBytes, c.Height, 1];
    vec![[
        strided(
            c.srcMemoryType,
            [c.srcHost as _, c.srcDevice as _],
            [c.srcXInBytes, c.srcY, 0],
            [c.srcPitch, 0],
            size,
        ),
        strided(
            c.dstMemoryType,
            [c.dstHost as _, c.dstDevice as _],
            [c.dstXInBytes, c.dstY, 0],
            [c.dstPitch, 0],
            size,
        ),
    ]]
}

/// A `CUDA_MEMCPY3D_PEER` has its contexts where this has reserved fields.
fn slices(c: &cuda::CUDA_MEMCPY3D) -> Vec<[End; 2]> {
    let size = [c.WidthInBytes, c.Height, c.Depth];
    vec![[
        strided(
            c.srcMemoryType,
            [c.srcHost as _, c.srcDevice as _],
            [c.srcXInBytes, c.srcY, c.srcZ],
            [c.srcPitch, c.srcHeight],
            size,
        ),
        strided(
            c.dstMemoryType,
            [c.dstHost as _, c.dstDevice as _],
            [c.dstXInBytes, c.dstY, c.dstZ],
            [c.dstPitch, c.dstHeight],
            size,
        ),
    ]]
}

fn linear(ends: [(usize, Known); 2], bytes: usize) -> [End; 2] {
    ends.map(|(start, known)| End { region: Region::new(start, bytes), known })
}

/// # Safety
/// Each array must be null, or as long as its count says.
unsafe fn batch(p: &cuda::cuMemcpyBatchAsync_v2_params) -> Option<Vec<[End; 2]>> {
    unsafe fn array<'a, T>(start: *mut T, count: usize) -> Option<&'a [T]> {
        // SAFETY: the caller's promise.
        (!start.is_null()).then(|| unsafe { slice::from_raw_parts(start, count) })
    }
    // SAFETY: the caller's promise.
    let (sources, targets, sizes, firsts, attributes) = unsafe {
        let (firsts, attributes) = array(p.attrsIdxs, p.numAttrs)
            .zip(array(p.attrs, p.numAttrs))
            .unwrap_or_default();
        (
            array(p.srcs, p.count)?,
            array(p.dsts, p.count)?,
            array(p.sizes, p.count)?,
            firsts,
            attributes,
        )
    };
    Some(Vec::from_iter((0..p.count).map(|at| {
        let own = attributes[..firsts.partition_point(|&first| first <= at)].last();
        let is_read = own.is_some_and(|one| {
            one.srcAccessOrder == cuda::CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL
        });
        let source = if is_read { Known::ReadInCall } else { Known::Nothing };
        linear(
            [(sources[at] as _, source), (targets[at] as _, Known::Nothing)],
            sizes[at],
        )
    })))
}

fn copying(name: &str) -> Option<Decoder> {
    use Known::{Nothing, OnDevice};
    fn on(stream: cuda::CUstream) -> Option<usize> {
        Some(stream as usize)
    }
    fn copy(
        from: (usize, Known),
        to: (usize, Known),
        bytes: usize,
        stream: Option<usize>,
    ) -> Call {
        Call::Copy {
            ends: vec![linear([from, to], bytes)],
            stream,
            order: CopyOrder::Usual,
        }
    }
    fn fill(
        start: u64,
        element: usize,
        [width, height, pitch]: [usize; 3],
        stream: Option<usize>,
    ) -> Option<Call> {
        let region = Region::strided(
            start as usize,
            element,
            [(width, element as isize), (height, pitch as isize)],
        )?;
        Some(Call::Memset { region, stream })
    }
    decoders! { name;
        "cuMemcpy" => cuda::cuMemcpy_params |p| copy((p.src as _, Nothing), (p.dst as _, Nothing), p.ByteCount, None);
        "cuMemcpyAsync" => cuda::cuMemcpyAsync_params |p| copy((p.src as _, Nothing), (p.dst as _, Nothing), p.ByteCount, on(p.hStream));
        "cuMemcpyHtoD_v2" => cuda::cuMemcpyHtoD_v2_params |p| copy((p.srcHost as _, Nothing), (p.dstDevice as _, OnDevice), p.ByteCount, None);
        "cuMemcpyHtoDAsync_v2" => cuda::cuMemcpyHtoDAsync_v2_params |p| copy((p.srcHost as _, Nothing), (p.dstDevice as _, OnDevice), p.ByteCount, on(p.hStream));
        "cuMemcpyDtoH_v2" => cuda::cuMemcpyDtoH_v2_params |p| copy((p.srcDevice as _, OnDevice), (p.dstHost as _, Nothing), p.ByteCount, None);
        "cuMemcpyDtoHAsync_v2" => cuda::cuMemcpyDtoHAsync_v2_params |p| copy((p.srcDevice as _, OnDevice), (p.dstHost as _, Nothing), p.ByteCount, on(p.hStream));
        "cuMemcpyDtoD_v2" => cuda::cuMemcpyDtoD_v2_params |p| copy((p.srcDevice as _, OnDevice), (p.dstDevice as _, OnDevice), p.ByteCount, None);
        "cuMemcpyDtoDAsync_v2" => cuda::cuMemcpyDtoDAsync_v2_params |p| copy((p.srcDevice as _, OnDevice), (p.dstDevice as _, OnDevice), p.ByteCount, on(p.hStream));
        "cuMemcpyPeer" => cuda::cuMemcpyPeer_params |p| Call::Copy {
            ends: vec![linear([(p.srcDevice as _, OnDevice), (p.dstDevice as _, OnDevice)], p.ByteCount)],
            stream: None,
            order: CopyOrder::BetweenContexts([p.srcContext as _, p.dstContext as _]),
        };
        "cuMemcpyPeerAsync" => cuda::cuMemcpyPeerAsync_params |p| copy((p.srcDevice as _, OnDevice), (p.dstDevice as _, OnDevice), p.ByteCount, on(p.hStream));
        "cuMemcpy2D_v2" | "cuMemcpy2DUnaligned_v2" => cuda::cuMemcpy2D_v2_params |p| Call::Copy { ends: rows(p.pCopy.as_ref()?), stream: None, order: CopyOrder::Usual };
        "cuMemcpy2DAsync_v2" => cuda::cuMemcpy2DAsync_v2_params |p| Call::Copy { ends: rows(p.pCopy.as_ref()?), stream: on(p.hStream), order: CopyOrder::Usual };
        "cuMemcpy3D_v2" | "cuMemcpy3DPeer" => cuda::cuMemcpy3D_v2_params |p| Call::Copy { ends: slices(p.pCopy.as_ref()?), stream: None, order: CopyOrder::Usual };
        "cuMemcpy3DAsync_v2" | "cuMemcpy3DPeerAsync" => cuda::cuMemcpy3DAsync_v2_params |p| Call::Copy { ends: slices(p.pCopy.as_ref()?), stream: on(p.hStream), order: CopyOrder::Usual };
        "cuMemcpyBatchAsync" => cuda::cuMemcpyBatchAsync_params |p| Call::Copy { ends: batch(&*(&raw const *p).cast())?, stream: on(p.hStream), order: CopyOrder::Batch };
        "cuMemcpyBatchAsync_v2" => cuda::cuMemcpyBatchAsync_v2_params |p| Call::Copy { ends: batch(p)?, stream: on(p.hStream), order: CopyOrder::Batch };

        "cuMemsetD8_v2" => cuda::cuMemsetD8_v2_params |p| fill(p.dstDevice, 1, [p.N, 1, 0], None)?;
        "cuMemsetD16_v2" => cuda::cuMemsetD8_v2_params |p| fill(p.dstDevice, 2, [p.N, 1, 0], None)?;
        "cuMemsetD32_v2" => cuda::cuMemsetD8_v2_params |p| fill(p.dstDevice, 4, [p.N, 1, 0], None)?;
        "cuMemsetD8Async" => cuda::cuMemsetD8Async_params |p| fill(p.dstDevice, 1, [p.N, 1, 0], on(p.hStream))?;
        "cuMemsetD16Async" => cuda::cuMemsetD8Async_params |p| fill(p.dstDevice, 2, [p.N, 1, 0], on(p.hStream))?;
        "cuMemsetD32Async" => cuda::cuMemsetD8Async_params |p| fill(p.dstDevice, 4, [p.N, 1, 0], on(p.hStream))?;
        "cuMemsetD2D8_v2" => cuda::cuMemsetD2D8_v2_params |p| fill(p.dstDevice, 1, [p.Width, p.Height, p.dstPitch], None)?;
        "cuMemsetD2D16_v2" => cuda::cuMemsetD2D8_v2_params |p| fill(p.dstDevice, 2, [p.Width, p.Height, p.dstPitch], None)?;
        "cuMemsetD2D32_v2" => cuda::cuMemsetD2D8_v2_params |p| fill(p.dstDevice, 4, [p.Width, p.Height, p.dstPitch], None)?;
        "cuMemsetD2D8Async" => cuda::cuMemsetD2D8Async_params |p| fill(p.dstDevice, 1, [p.Width, p.Height, p.dstPitch], on(p.hStream))?;
        "cuMemsetD2D16Async" => cuda::cuMemsetD2D8Async_params |p| fill(p.dstDevice, 2, [p.Width, p.Height, p.dstPitch], on(p.hStream))?;
        "cuMemsetD2D32Async" => cuda::cuMemsetD2D8Async_params |p| fill(p.dstDevice, 4, [p.Width, p.Height, p.dstPitch], on(p.hStream))?;
    }
}

/// # Safety
/// `extra` must be null, or keys and values that end in a null key.
unsafe fn values(each: *mut *mut c_void, extra: *mut *mut c_void) -> Values {
    if !each.is_null() {
        return Values::Each(each);
    }
    // SAFETY: the caller's promise. The size's value points to a `size_t`.
    unsafe {
        let pairs = (0..)
            .map(|at| extra.wrapping_add(2 * at))
            .take_while(|key| !extra.is_null() && !key.read().is_null());
        let value = |wanted: u32| {
            pairs
                .clone()
                .find(|key| key.read() as usize == wanted as usize)
                .map(|key| key.add(1).read())
                .filter(|value| !value.is_null())
        };
        let both = value(cuda::CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT)
            .zip(value(cuda::CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT));
        both.map_or(Values::None, |(buffer, size)| {
            Values::Packed(buffer.cast(), *size.cast())
        })
    }
}

/// # Safety
/// It must have as many attributes as it says.
unsafe fn attributes(config: &cuda::CUlaunchConfig) -> Attributes {
    let mut found = Attributes::default();
    for at in 0..if config.attrs.is_null() { 0 } else { config.numAttrs as usize } {
        // SAFETY: the caller's promise. An attribute's number says which of its values is set.
        unsafe {
            let cuda::CUlaunchAttribute { id, value, .. } = &*config.attrs.add(at);
            match *id {
                cuda::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION => {
                    found.is_early |= value.programmaticStreamSerializationAllowed != 0
                }
                cuda::CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT => {
                    found.events[0] = Some(value.launchCompletionEvent.event as _)
                }
                cuda::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT => {
                    (found.is_early, found.events[1]) =
                        (true, Some(value.programmaticEvent.event as _))
                }
                _ => {}
            }
        }
    }
    found
}

fn launching(name: &str) -> Option<Decoder> {
    macro_rules! launch {
        ($function:expr, $shape:expr, $values:expr, $attributes:expr) => {{
            let s = $shape;
            Call::Launch(Launch {
                function: Some($function as usize).filter(|&function| function != 0)?,
                stream: s.hStream as _,
                shape: [
                    s.gridDimX,
                    s.gridDimY,
                    s.gridDimZ,
                    s.blockDimX,
                    s.blockDimY,
                    s.blockDimZ,
                ],
                shared_bytes: s.sharedMemBytes,
                values: $values,
                attributes: $attributes,
            })
        }};
    }
    decoders! { name;
        "cuLaunchKernel" => cuda::cuLaunchKernel_params |p| launch!(p.f, p, values(p.kernelParams, p.extra), Attributes::default());
        "cuLaunchCooperativeKernel" => cuda::cuLaunchCooperativeKernel_params |p| launch!(p.f, p, values(p.kernelParams, std::ptr::null_mut()), Attributes::default());
        "cuLaunchKernelEx" => cuda::cuLaunchKernelEx_params |p| launch!(p.f, p.config.as_ref()?, values(p.kernelParams, p.extra), attributes(p.config.as_ref()?));
        "cuLaunchHostFunc" | "cuLaunchHostFunc_v2" | "cuStreamAddCallback" => cuda::cuLaunchHostFunc_params |p| Call::HostFunction { stream: p.hStream as _ };
        "cuModuleUnload" | "cuLibraryUnload" => |_| Call::UnloadModule;
        _ if ["cuCtxDestroy", "cuDevicePrimaryCtxRe"].iter().any(|start| name.starts_with(start)) && !name.ends_with("Retain") => |_| Call::EndContext;
        // These make copies that would not block do so.
        "cuCtxSetFlags" => cuda::cuCtxSetFlags_params |p| if p.flags & cuda::CU_CTX_SYNC_MEMOPS != 0 { Call::Unmodelled } else { Call::Ignored };
        "cuPointerSetAttribute" => cuda::cuPointerSetAttribute_params |p|
            if p.attribute == cuda::CU_POINTER_ATTRIBUTE_SYNC_MEMOPS { Call::Unmodelled } else { Call::Ignored };
    }
}

fn ordering(name: &str) -> Option<Decoder> {
    use Order::*;
    fn created(stream: Out, flags: u32) -> Call {
        Call::Order(CreateStream {
            stream,
            is_blocking: flags & cuda::CU_STREAM_NON_BLOCKING == 0,
        })
    }
    decoders! { name;
        "cuStreamCreate" | "cuStreamCreateWithPriority" => cuda::cuStreamCreate_params |p| created(Out::new(p.phStream), p.Flags);
        "cuGreenCtxStreamCreate" => cuda::cuGreenCtxStreamCreate_params |p| created(Out::new(p.phStream), p.flags);
        "cuStreamDestroy" | "cuStreamDestroy_v2" => cuda::cuStreamDestroy_v2_params |p| Call::Order(DestroyStream { stream: p.hStream as _ });
        "cuEventRecord" => cuda::cuEventRecord_params |p| Call::Order(Record { event: p.hEvent as _, stream: p.hStream as _, is_external: false });
        "cuEventRecordWithFlags" => cuda::cuEventRecordWithFlags_params |p|
            Call::Order(Record { event: p.hEvent as _, stream: p.hStream as _, is_external: p.flags & cuda::CU_EVENT_RECORD_EXTERNAL != 0 });
        "cuStreamWaitEvent" => cuda::cuStreamWaitEvent_params |p|
            Call::Order(Wait { stream: p.hStream as _, event: p.hEvent as _, is_external: p.Flags & cuda::CU_EVENT_WAIT_EXTERNAL != 0 });
        "cuCtxRecordEvent" => cuda::cuCtxRecordEvent_params |p| Call::Order(RecordContext { context: p.hCtx as _, event: p.hEvent as _ });
        "cuCtxWaitEvent" => cuda::cuCtxWaitEvent_params |p| Call::Order(WaitInContext { context: p.hCtx as _, event: p.hEvent as _ });
        "cuEventDestroy" | "cuEventDestroy_v2" => cuda::cuEventDestroy_v2_params |p| Call::Order(DestroyEvent { event: p.hEvent as _ });
        // A query that succeeds is a wait.
        "cuStreamQuery" => cuda::cuStreamSynchronize_params |p| Call::Order(AwaitStream { stream: p.hStream as _, is_query: true });
        "cuEventQuery" => cuda::cuEventSynchronize_params |p| Call::Order(AwaitEvent { event: p.hEvent as _, is_query: true });
        "cuStreamSynchronize" => cuda::cuStreamSynchronize_params |p| Call::Order(AwaitStream { stream: p.hStream as _, is_query: false });
        "cuEventSynchronize" => cuda::cuEventSynchronize_params |p| Call::Order(AwaitEvent { event: p.hEvent as _, is_query: false });
        "cuEventCreate" => cuda::cuEventCreate_params |p|
            if p.Flags & cuda::CU_EVENT_INTERPROCESS != 0 { Call::Order(ShareEvent { event: Out::new(p.phEvent) }) } else { Call::Ignored };
        "cuIpcOpenEventHandle" => cuda::cuIpcOpenEventHandle_params |p| Call::Order(ShareEvent { event: Out::new(p.phEvent) });
        "cuEventElapsedTime" | "cuEventElapsedTime_v2" => cuda::cuEventElapsedTime_params |p| Call::Order(TimeEvents([p.hStart as _, p.hEnd as _]));
        "cuCtxSynchronize" => |_| Call::Order(AwaitContext { context: 0 });
        "cuCtxSynchronize_v2" => cuda::cuCtxSynchronize_v2_params |p| Call::Order(AwaitContext { context: p.ctx as _ });
        _ if name.starts_with("cuStreamWriteValue") => cuda::cuStreamWriteValue32_v2_params |p| Call::Order(WriteValue { stream: p.stream as _, address: p.addr as _ });
        _ if name.starts_with("cuStreamWaitValue") => cuda::cuStreamWaitValue32_v2_params |p| Call::Order(WaitForValue { stream: p.stream as _, address: p.addr as _ });
    }
}

fn allocating(name: &str) -> Option<Decoder> {
    use Memory::*;
    const IO_OR_READ_ONLY: u32 =
        cuda::CU_MEMHOSTREGISTER_IOMEMORY | cuda::CU_MEMHOSTREGISTER_READ_ONLY;
    decoders! { name;
        "cuMemAlloc_v2" => cuda::cuMemAlloc_v2_params |p| Call::Memory(Allocate { kind: Kind::Device, start: Out::new(p.dptr), bytes: p.bytesize });
        "cuMemAllocManaged" => cuda::cuMemAllocManaged_params |p| Call::Memory(Allocate { kind: Kind::Managed, start: Out::new(p.dptr), bytes: p.bytesize });
        "cuMemHostAlloc" | "cuMemHostAlloc_v2" | "cuMemAllocHost_v2" => cuda::cuMemAllocHost_v2_params |p|
            Call::Memory(Allocate { kind: Kind::Pinned, start: Out::new(p.pp), bytes: p.bytesize });
        "cuMemAllocPitch_v2" => cuda::cuMemAllocPitch_v2_params |p| Call::Memory(AllocateRows { start: Out::new(p.dptr), pitch: Out::new(p.pPitch), rows: p.Height });
        "cuMemAllocAsync" => cuda::cuMemAllocAsync_params |p| Call::Memory(AllocateOnStream { start: Out::new(p.dptr), bytes: p.bytesize, stream: p.hStream as _ });
        "cuMemAllocFromPoolAsync" => cuda::cuMemAllocFromPoolAsync_params |p| Call::Memory(AllocateOnStream { start: Out::new(p.dptr), bytes: p.bytesize, stream: p.hStream as _ });
        "cuMemMap" => cuda::cuMemMap_params |p| Call::Memory(Map { start: p.ptr as _, bytes: p.size, handle: p.handle });
        "cuIpcGetMemHandle" => cuda::cuIpcGetMemHandle_params |p| Call::Memory(Export { start: p.dptr as _, handle: p.pHandle.cast() });
        "cuIpcOpenMemHandle" | "cuIpcOpenMemHandle_v2" => cuda::cuIpcOpenMemHandle_v2_params |p|
            Call::Memory(Import { start: Out::new(p.pdptr), name: inside::hash(p.handle.reserved.map(|byte| byte as u8)) });
        "cuIpcCloseMemHandle" => cuda::cuIpcCloseMemHandle_params |p| Call::Memory(Close { start: p.dptr as _ });
        "cuMemHostRegister" | "cuMemHostRegister_v2" => cuda::cuMemHostRegister_v2_params |p|
            Call::Memory(Register { start: p.p as _, bytes: p.bytesize, is_writable: p.Flags & IO_OR_READ_ONLY == 0 });
        "cuMemFree_v2" | "cuMemFreeHost" | "cuMemHostUnregister" => cuda::cuMemFree_v2_params |p| Call::Memory(Free { start: p.dptr as _ });
        "cuMemFreeAsync" => cuda::cuMemFreeAsync_params |p| Call::Memory(FreeOnStream { start: p.dptr as _, stream: p.hStream as _ });
        "cuMemUnmap" => cuda::cuMemUnmap_params |p| Call::Memory(Unmap { start: p.ptr as _, bytes: p.size });
    }
}

fn graphing(name: &str) -> Option<Decoder> {
    use Graph::*;
    let is = |start: &str, word: &str| name.starts_with(start) && name.contains(word);
    decoders! { name;
        "cuStreamEndCapture" => cuda::cuStreamEndCapture_params |p| Call::Graph(EndCapture { stream: p.hStream as _, graph: Out::new(p.phGraph) });
        "cuGraphClone" => cuda::cuGraphClone_params |p| Call::Graph(Clone { clone: Out::new(p.phGraphClone), graph: p.originalGraph as _ });
        "cuGraphLaunch" => cuda::cuGraphLaunch_params |p| Call::Graph(Launch { executable: p.hGraph as _, stream: p.hStream as _ });
        "cuGraphDestroy" => cuda::cuGraphDestroy_params |p| Call::Graph(Destroy { graph: p.hGraph as _ });
        "cuGraphExecDestroy" => cuda::cuGraphExecDestroy_params |p| Call::Graph(DestroyExecutable { executable: p.hGraphExec as _ });
        "cuGraphCreate" => cuda::cuGraphCreate_params |p| Call::Graph(Create { graph: Out::new(p.phGraph) });
        "cuStreamBeginCaptureToGraph" => cuda::cuStreamBeginCaptureToGraph_params |p| Call::Graph(BeginCapture { stream: p.hStream as _, onto: Some(p.hGraph as _) });
        _ if is("cuStreamBegin", "apture") => cuda::cuStreamBeginCapture_params |p| Call::Graph(BeginCapture { stream: p.hStream as _, onto: None });
        _ if is("cuGraphInstantiate", "") => cuda::cuGraphInstantiateWithFlags_params |p| Call::Graph(Instantiate { executable: Out::new(p.phGraphExec), graph: p.hGraph as _ });
        _ if is("cuGraphExecUpdate", "") => cuda::cuGraphExecUpdate_v2_params |p| Call::Graph(Update { executable: p.hGraphExec as _, graph: p.hGraph as _ });
        _ if is("cuGraphExec", "NodeSet") || name == "cuGraphNodeSetEnabled" => cuda::cuGraphExecDestroy_params |p| Call::Graph(EditExecutable { executable: p.hGraphExec as _ });
        _ if is("cuGraphAdd", "Node") => cuda::cuGraphAddEmptyNode_params |p| Call::Graph(AddNode { graph: p.hGraph as _ });
        _ if is("cuGraph", "NodeSetParams") || is("cuGraph", "DestroyNode") => |_| Call::Graph(EditNode);
    }
}

#[test]
fn an_unknown_wait_or_copy_is_counted_and_a_question_is_not() {
    for name in
        ["cuWaitExternalSemaphoresAsync", "cuMemcpyHtoD", "cuStreamSynchronize_v9"]
    {
        // SAFETY: that decoder reads nothing.
        let call = unsafe { decoder(name).unwrap()(std::ptr::null()) };
        assert!(matches!(call, Some(Call::Unmodelled)), "{name}");
    }
    for name in [
        "cuCtxGetCurrent",
        "cuGraphMemcpyNodeGetParams",
        "cuGraphEventWaitNodeGetEvent",
    ] {
        assert!(decoder(name).is_none(), "{name}");
    }
}
