//! A kernel can read pinned memory where it lies, and so fetch only the rows that it needs.
//!
//! It depends on the table being pinned. A kernel that is given ordinary memory crashes.

use cudarc::driver::*;
use std::sync::Arc;
use std::time::Instant;

/// The floats in a row of the table.
pub const ROW: usize = 128;

// ANCHOR: address
/// The address by which kernels know this memory. It fails unless the memory is pinned.
pub fn address_of(pinned: &[f32]) -> Result<u64, DriverError> {
    let (mut address, host) = (0, pinned.as_ptr().cast_mut().cast());
    // SAFETY: the pointer is only looked up.
    unsafe { sys::cuMemHostGetDevicePointer_v2(&mut address, host, 0) }.result()?;
    Ok(address)
}
// ANCHOR_END: address

// ANCHOR: copy
/// Copies `pinned` to the start of `device`, with so many blocks of a kernel.
pub fn upload_by_kernel(
    stream: &Arc<CudaStream>,
    pinned: &[f32],
    device: &mut CudaSlice<f32>,
    blocks: u32,
) -> Result<(), DriverError> {
    if device.len() < pinned.len() {
        return Err(DriverError(sys::CUresult::CUDA_ERROR_INVALID_VALUE));
    }
    // The kernel moves four floats at a time. The copy engine takes what is left.
    let (fours, rest) = pinned.split_at(pinned.len() / 4 * 4);
    let (from, (to, writing)) = (address_of(pinned)?, device.device_ptr_mut(stream));
    // SAFETY: both have that many floats, and are borrowed until the wait has ended.
    unsafe { kernels::gather(stream, from, to, fours.len(), None, blocks) }?;
    drop(writing);
    if !rest.is_empty() {
        stream.memcpy_htod(rest, &mut device.slice_mut(fours.len()..))?;
    }
    stream.synchronize()
}
// ANCHOR_END: copy

// ANCHOR: rows
pub fn rows_by_cpu(
    stream: &Arc<CudaStream>,
    table: &[f32],
    picks: &[u32],
    pinned: &mut [f32],
    rows: &mut CudaSlice<f32>,
) -> Result<(), DriverError> {
    let pinned = &mut pinned[..picks.len() * ROW];
    for (row, &pick) in pinned.chunks_mut(ROW).zip(picks) {
        row.copy_from_slice(&table[pick as usize * ROW..][..ROW]);
    }
    stream.memcpy_htod(pinned, rows)?;
    stream.synchronize()
}

/// # Safety
/// Every pick must be a row of the table, and `rows` must have room for them all.
pub unsafe fn rows_by_kernel(
    stream: &Arc<CudaStream>,
    table: &[f32],
    picks: &CudaSlice<u32>,
    rows: &mut CudaSlice<f32>,
) -> Result<(), DriverError> {
    let (from, (to, _writing)) = (address_of(table)?, rows.device_ptr_mut(stream));
    // SAFETY: the caller's promise. The table is borrowed until the wait has ended.
    unsafe { kernels::gather(stream, from, to, picks.len() * ROW, Some(picks), 64) }?;
    stream.synchronize()
}
// ANCHOR_END: rows

fn main() -> Result<(), Box<dyn std::error::Error>> {
    const ROWS: usize = 500_000;
    // SAFETY: it only looks for the driver, without which cudarc would panic.
    if !unsafe { sys::is_culib_present() } {
        return Err("no GPU here: the NVIDIA driver was not found".into());
    }
    let context = CudaContext::new(0)?;
    let stream = &context.new_stream()?;
    let picks = &Vec::from_iter((0..5000).map(|at| at * 7919 % ROWS as u32));
    // SAFETY: it is written before it is read.
    let mut pinned =
        unsafe { context.alloc_pinned_with_flags((ROWS + 5000) * ROW, 0) }?;
    let (table, gathered) = pinned.as_mut_slice()?.split_at_mut(ROWS * ROW);
    table.chunks_mut(ROW).zip(0..).for_each(|(row, number)| row.fill(number as f32));
    let (on_gpu, whole) =
        (&stream.clone_htod(picks)?, &mut stream.alloc_zeros(ROWS * ROW)?);
    upload_by_kernel(stream, &table[..ROW + 3], whole, 1)?;
    assert_eq!(stream.clone_dtoh(&whole.slice(..ROW + 3))?, table[..ROW + 3]);

    for way in
        ["all, by the engine", "all, by a kernel", "1%, by the CPU", "1%, by a kernel"]
    {
        let rows = &mut stream.alloc_zeros(5000 * ROW)?;
        let start = stream.synchronize().map(|()| Instant::now())?;
        match way {
            "all, by the engine" => {
                stream.memcpy_htod(table, whole).and(stream.synchronize())?
            }
            "all, by a kernel" => upload_by_kernel(stream, table, whole, 64)?,
            "1%, by the CPU" => rows_by_cpu(stream, table, picks, gathered, rows)?,
            // SAFETY: the picks are below `ROWS`, and there are 5000.
            _ => unsafe { rows_by_kernel(stream, table, on_gpu, rows) }?,
        }
        println!("{way:18} {:.1?}", start.elapsed());
        if way.starts_with("1%") {
            assert_eq!(stream.clone_dtoh(rows)?, gathered);
        }
    }
    Ok(())
}

pub mod kernels {
    use cudarc::driver::*;
    use std::sync::{Arc, OnceLock};

    /// Writes `len` floats at `to`: the picked rows of `from`, or with no picks, its start.
    /// It moves 16 bytes at a time, and refuses addresses and lengths that do not suit that.
    ///
    /// # Safety
    /// Both addresses must be good for all that until the kernel ends.
    pub unsafe fn gather(
        stream: &Arc<CudaStream>,
        from: u64,
        to: u64,
        len: usize,
        picks: Option<&CudaSlice<u32>>,
        blocks: u32,
    ) -> Result<(), DriverError> {
        if ![from, to, 4 * len as u64].iter().all(|bytes| bytes.is_multiple_of(16)) {
            return Err(DriverError(sys::CUresult::CUDA_ERROR_MISALIGNED_ADDRESS));
        }
        static KERNEL: OnceLock<Result<CudaFunction, DriverError>> = OnceLock::new();
        let module = || stream.context().load_module(cudarc::nvrtc::Ptx::from_src(PTX));
        let kernel = KERNEL.get_or_init(|| module()?.load_function("gather"));
        let (picks, _reading) = picks.map(|picks| picks.device_ptr(stream)).unzip();
        let (units, picks, row) =
            (len as u64 / 4, picks.unwrap_or(0), super::ROW as u64 / 4);
        let mut launch =
            stream.launch_builder(kernel.as_ref().map_err(|error| *error)?);
        launch.arg(&from).arg(&to).arg(&units).arg(&picks).arg(&row);
        // SAFETY: the arguments match the kernel's, and the caller vouches for the addresses.
        unsafe { launch.launch(LaunchConfig::for_num_elems(1024 * blocks)) }.map(drop)
    }

    const PTX: &str = "
.version 6.0
.target sm_50
.address_size 64

.visible .entry gather(.param .u64 from, .param .u64 to, .param .u64 units,
    .param .u64 picks, .param .u64 row)
{
    .reg .pred %past, %plain;
    .reg .u32 %a, %b, %c, %d;
    .reg .u64 %from, %to, %picks, %at, %unit, %units, %stride, %row, %source, %pick;

    ld.param.u64 %from, [from];
    ld.param.u64 %to, [to];
    ld.param.u64 %units, [units];
    ld.param.u64 %picks, [picks];
    ld.param.u64 %row, [row];
    setp.eq.u64 %plain, %picks, 0;
    mov.u32 %a, %ctaid.x;
    mov.u32 %b, %ntid.x;
    mov.u32 %c, %tid.x;
    mov.u32 %d, %nctaid.x;
    cvt.u64.u32 %unit, %c;
    mad.wide.u32 %unit, %a, %b, %unit;
    mul.wide.u32 %stride, %b, %d;
NEXT:
    setp.ge.u64 %past, %unit, %units;
    @%past ret;
    mov.u64 %source, %unit;
    @%plain bra MOVE;
    div.u64 %pick, %unit, %row;
    rem.u64 %source, %unit, %row;
    mad.lo.u64 %at, %pick, 4, %picks;
    ld.u32 %pick, [%at];
    mad.lo.u64 %source, %pick, %row, %source;
MOVE:
    mad.lo.u64 %at, %source, 16, %from;
    ld.v4.u32 {%a, %b, %c, %d}, [%at];
    mad.lo.u64 %at, %unit, 16, %to;
    st.v4.u32 [%at], {%a, %b, %c, %d};
    add.u64 %unit, %unit, %stride;
    bra NEXT;
}
";
}
