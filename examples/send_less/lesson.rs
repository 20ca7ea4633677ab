//! The fastest bytes are those that are not sent: widen on the GPU, and narrow on the way.
//!
//! Narrowing depends on idle cores, and on `--release`.

use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DriverError, sys};
use inflight::transfer::{Error, Stager};
use std::sync::Arc;
use std::time::Instant;

// ANCHOR: images
/// `floats` is pinned.
pub fn as_floats(
    stream: &Arc<CudaStream>,
    pixels: &[u8],
    floats: &mut [f32],
    input: &mut CudaSlice<f32>,
) -> Result<(), DriverError> {
    for (float, &pixel) in floats.iter_mut().zip(pixels) {
        *float = f32::from(pixel) / 255.0;
    }
    stream.memcpy_htod(floats, input)
}

/// `pixels` is pinned.
pub fn as_bytes(
    stream: &Arc<CudaStream>,
    pixels: &[u8],
    bytes: &mut CudaSlice<u8>,
    input: &mut CudaSlice<f32>,
) -> Result<(), DriverError> {
    stream.memcpy_htod(pixels, bytes)?;
    kernels::widen(stream, bytes, input)
}
// ANCHOR_END: images

// ANCHOR: narrow
/// A bf16 is the upper half of an f32. This rounds to the nearest, and ties to even.
#[inline]
pub fn narrow(from: &[f32], to: &mut [u16]) {
    for (to, from) in to.iter_mut().zip(from) {
        let bits = from.to_bits();
        let rounded = bits.wrapping_add(0x7FFF + (bits >> 16 & 1));
        *to = (if from.is_nan() { 0x7FC0_0000 } else { rounded } >> 16) as u16;
    }
}
// ANCHOR_END: narrow

// ANCHOR: tuned
pub fn narrow_tuned(from: &[f32], to: &mut [u16]) {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512bw")]
        fn with_avx512(from: &[f32], to: &mut [u16]) {
            reading_ahead(from, to)
        }
        if is_x86_feature_detected!("avx512bw") {
            // SAFETY: the processor has AVX-512.
            return unsafe { with_avx512(from, to) };
        } else if is_x86_feature_detected!("avx2") {
            // SAFETY: the processor has AVX2.
            return unsafe { reading_ahead(from, to) };
        }
    }
    narrow(from, to)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
#[inline]
fn reading_ahead(from: &[f32], to: &mut [u16]) {
    use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
    let (blocks, rest) = to.as_chunks_mut::<64>();
    for (to, from) in blocks.iter_mut().zip(from.as_chunks::<64>().0) {
        // The four cache lines that lie one page further on.
        for ahead in [1024, 1040, 1056, 1072] {
            _mm_prefetch::<_MM_HINT_T1>(from.as_ptr().wrapping_add(ahead).cast());
        }
        narrow(from, to);
    }
    narrow(&from[blocks.len() * 64..], rest);
}
// ANCHOR_END: tuned

// ANCHOR: narrowed
pub fn narrowed(
    stager: &Stager,
    stream: &Arc<CudaStream>,
    floats: &[f32],
    device: &mut CudaSlice<u16>,
    narrow: fn(&[f32], &mut [u16]),
) -> Result<(), Error> {
    stager.upload_with(stream, device, |start, piece| {
        narrow(&floats[start..], piece);
        Ok(())
    })
}
// ANCHOR_END: narrowed

fn main() -> Result<(), Box<dyn std::error::Error>> {
    const LEN: usize = 256 * 3 * 224 * 224;
    // SAFETY: it only looks for the driver, without which cudarc would panic.
    if !unsafe { sys::is_culib_present() } {
        return Err("no GPU here: the NVIDIA driver was not found".into());
    }
    let context = CudaContext::new(0)?;
    let (stream, stager) = (&context.new_stream()?, &Stager::new(&context)?);
    // SAFETY: both are written before they are read.
    let (mut pixels, mut floats) = unsafe {
        (
            context.alloc_pinned_with_flags(LEN, 0)?,
            context.alloc_pinned_with_flags(LEN, 0)?,
        )
    };
    let (pixels, floats) = (pixels.as_mut_slice()?, floats.as_mut_slice()?);
    pixels.fill(51);
    let (input, bytes) = (&mut stream.alloc_zeros(LEN)?, &mut stream.alloc_zeros(LEN)?);
    let (ordinary, halves) = (&vec![0.2; LEN], &mut stream.alloc_zeros(LEN)?);
    // The first calls load a kernel and touch the ring.
    kernels::widen(stream, bytes, input)?;
    narrowed(stager, stream, ordinary, halves, narrow_tuned)?;

    for way in ["u8, widened first", "f32, pinned", "u8, widened there", "f32 as bf16"]
    {
        let start = stream.synchronize().map(|()| Instant::now())?;
        match way {
            "u8, widened first" => as_floats(stream, pixels, floats, input)?,
            "f32, pinned" => stream.memcpy_htod(floats, input)?,
            "u8, widened there" => as_bytes(stream, pixels, bytes, input)?,
            _ => narrowed(stager, stream, ordinary, halves, narrow_tuned)?,
        }
        stream.synchronize()?;
        println!("{way:17} {:.1?}", start.elapsed());
    }
    Ok(())
}

pub mod kernels {
    use cudarc::driver::*;
    use std::sync::{Arc, OnceLock};

    /// `floats[i] = bytes[i] / 255`, for fewer than 4 billion elements.
    pub fn widen(
        stream: &Arc<CudaStream>,
        bytes: &CudaSlice<u8>,
        floats: &mut CudaSlice<f32>,
    ) -> Result<(), DriverError> {
        static KERNEL: OnceLock<Result<CudaFunction, DriverError>> = OnceLock::new();
        let module = || stream.context().load_module(cudarc::nvrtc::Ptx::from_src(PTX));
        let kernel = KERNEL.get_or_init(|| module()?.load_function("widen"));
        let count = bytes.len().min(floats.len()) as u64;
        let mut launch =
            stream.launch_builder(kernel.as_ref().map_err(|error| *error)?);
        launch.arg(bytes).arg(floats).arg(&count);
        // SAFETY: the arguments match the kernel's, and it stays below `count` in both.
        unsafe { launch.launch(LaunchConfig::for_num_elems(count as u32)) }.map(drop)
    }

    const PTX: &str = "
.version 6.0
.target sm_50
.address_size 64

.visible .entry widen(.param .u64 bytes, .param .u64 floats, .param .u64 count)
{
    .reg .pred %past;
    .reg .u32 %block, %threads, %byte;
    .reg .u64 %index, %count, %at;
    .reg .f32 %value;

    mov.u32 %block, %ctaid.x;
    mov.u32 %threads, %ntid.x;
    cvt.u64.u32 %index, %tid.x;
    mad.wide.u32 %index, %block, %threads, %index;
    ld.param.u64 %count, [count];
    setp.ge.u64 %past, %index, %count;
    @%past ret;
    ld.param.u64 %at, [bytes];
    add.u64 %at, %at, %index;
    ld.u8 %byte, [%at];
    cvt.rn.f32.u32 %value, %byte;
    div.rn.f32 %value, %value, 255.0;
    ld.param.u64 %at, [floats];
    mad.lo.u64 %at, %index, 4, %at;
    st.f32 [%at], %value;
    ret;
}
";
}
