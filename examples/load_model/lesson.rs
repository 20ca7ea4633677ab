//! Loads a safetensors file to the GPU, a buffer for each tensor, in four ways.
//!
//! Give it the path of your own file, of a sharded model's index, or of their folder. Otherwise
//! it makes a file of 500 MB and removes it again. The last two ways depend on idle cores,
//! and on `--release`.

use cudarc::driver::{CudaContext, CudaSlice, CudaStream, sys};
use inflight::transfer::Stager;
use memmap2::Mmap;
use safetensors::SafeTensors;
use safetensors::tensor::TensorInfo;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

pub type Result<T = ()> =
    std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

// ANCHOR: places
fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: we rely on nobody changing the file while it is being loaded.
    unsafe { Mmap::map(file) }
}

/// Where each tensor's bytes lie. It reads only the header, and checks it against the file.
pub fn places(file: &File) -> Result<Vec<Range<usize>>> {
    let (header, tensors) =
        SafeTensors::read_metadata(&map(file)?).map_err(|cause| {
            format!("it is damaged, or not a safetensors file: {cause}")
        })?;
    let mut offsets =
        Vec::from_iter(tensors.tensors().values().map(|one| one.data_offsets));
    offsets.sort();
    Ok(offsets
        .iter()
        .map(|(start, end)| 8 + header + start..8 + header + end)
        .collect())
}
// ANCHOR_END: places

// ANCHOR: plain
pub fn read_then_copy(
    stream: &Arc<CudaStream>,
    mut file: &File,
    tensors: &mut [CudaSlice<u8>],
) -> Result {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    for (place, tensor) in places(file)?.into_iter().zip(tensors) {
        stream.memcpy_htod(&bytes[place], tensor)?;
    }
    Ok(stream.synchronize()?)
}

pub fn map_then_copy(
    stream: &Arc<CudaStream>,
    file: &File,
    tensors: &mut [CudaSlice<u8>],
) -> Result {
    let bytes = map(file)?;
    for (place, tensor) in places(file)?.into_iter().zip(tensors) {
        stream.memcpy_htod(&bytes[place], tensor)?;
    }
    Ok(stream.synchronize()?)
}
// ANCHOR_END: plain

// ANCHOR: staged
pub fn map_and_stage(
    stager: &Stager,
    stream: &Arc<CudaStream>,
    file: &File,
    tensors: &mut [CudaSlice<u8>],
) -> Result {
    let bytes = map(file)?;
    let sources = Vec::from_iter(places(file)?.into_iter().map(|place| &bytes[place]));
    Ok(stager.upload_each(stream, &sources, tensors)?)
}

pub fn read_in_pieces(
    stager: &Stager,
    stream: &Arc<CudaStream>,
    file: &File,
    tensors: &mut [CudaSlice<u8>],
) -> Result {
    let places = places(file)?;
    stager.upload_each_with(stream, tensors, |tensor, start, piece| {
        Ok(read_at(file, piece, (places[tensor].start + start) as u64)?)
    })
}
// ANCHOR_END: staged

/// Threads can share a file if each read says where it starts.
fn read_at(file: &File, room: &mut [u8], offset: u64) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_exact_at(file, room, offset);
    #[cfg(windows)]
    match std::os::windows::fs::FileExt::seek_read(file, room, offset)? {
        read if read == room.len() => Ok(()),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

/// A layer's tensors: each one's name, type, bytes for an element, and columns.
pub const LAYER: [(&str, &str, usize, usize); 5] = [
    ("attention", "BF16", 2, 4096),
    ("up", "F16", 2, 2048),
    ("down", "I8", 1, 4096),
    ("scale", "F32", 4, 1),
    ("norm", "F32", 4, 1),
];
pub const LAYERS: usize = 30;

/// Writes a model whose tensors have so many rows. No two words of its data are alike.
pub fn generate(mut file: &File, rows: usize) -> io::Result<()> {
    let (mut entries, mut end) = (Vec::new(), 0);
    for layer in 0..LAYERS {
        for (name, dtype, width, columns) in LAYER {
            let offsets = [end, end + rows * columns * width];
            entries.push(format!(
                r#""{layer}.{name}":{{"dtype":"{dtype}","shape":[{rows},{columns}],"data_offsets":{offsets:?}}}"#
            ));
            end = offsets[1];
        }
    }
    let mut header = format!("{{{}}}", entries.join(",")).into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');
    file.write_all(&[&(header.len() as u64).to_le_bytes(), &header[..]].concat())?;
    for start in (0..end as u64 / 8).step_by(1 << 17) {
        let words = start..(end as u64 / 8).min(start + (1 << 17));
        let mixed =
            words.map(|word| word.wrapping_mul(0x9E37_79B9_7F4A_7C15).to_le_bytes());
        file.write_all(Vec::from_iter(mixed).as_flattened())?;
    }
    Ok(())
}

// ANCHOR: contents
/// Each tensor's name, type and shape, in the same order as `places`.
fn table_of_contents(file: &File) -> Result<Vec<(String, TensorInfo)>> {
    let (_, header) = SafeTensors::read_metadata(&map(file)?)?;
    let tensors = header.tensors().into_iter().map(|(name, one)| (name, one.clone()));
    let mut tensors = Vec::from_iter(tensors);
    tensors.sort_by_key(|(_, one)| one.data_offsets);
    Ok(tensors)
}
// ANCHOR_END: contents

/// The files of the model at `path`. A large model is cut into shards, which an index lists.
fn shards(path: &Path) -> Result<BTreeSet<PathBuf>> {
    if path.is_dir() {
        let names = ["model.safetensors.index.json", "model.safetensors"];
        let found = names.iter().map(|name| path.join(name)).find(|one| one.exists());
        return shards(&found.ok_or(format!("it holds no {}", names.join(" or ")))?);
    }
    if !path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json")) {
        return Ok([path.into()].into());
    }
    let text = fs::read_to_string(path)?;
    let index: serde_json::Value =
        serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
    let files = index["weight_map"].as_object().filter(|map| !map.is_empty());
    let files =
        files.ok_or("it is not an index of shards: it has no weight_map")?.values();
    let beside = files.map(|name| Some(path.with_file_name(name.as_str()?)));
    Ok(beside.collect::<Option<_>>().ok_or("its weight_map does not name files")?)
}

/// Checks every file, before any of them is given memory.
fn open(path: &Path) -> Result<Vec<File>> {
    let checked = |shard: &Path| {
        File::open(shard)
            .map_err(Into::into)
            .and_then(|file| places(&file).map(|_| file))
    };
    let named = |shard: &PathBuf| match checked(shard) {
        Err(cause) if shard != path => {
            Err(format!("{}: {cause}", shard.display()).into())
        }
        outcome => outcome,
    };
    shards(path)?.iter().map(named).collect()
}

fn load(context: &Arc<CudaContext>, files: &[File]) -> Result {
    let (stream, stager) = (&context.new_stream()?, &Stager::new(context)?);
    let (mut model, mut sizes) = (Vec::new(), Vec::new());
    for file in files {
        let buffers =
            places(file)?.into_iter().map(|place| stream.alloc_zeros(place.len()));
        model.push(buffers.collect::<std::result::Result<Vec<_>, _>>()?);
        sizes.push(file.metadata()?.len());
    }
    let (count, bytes) = (model.iter().flatten().count(), sizes.iter().sum::<u64>());
    println!("{count} tensors, {} MB, files: {}", bytes / 1_000_000, files.len());
    if let Some((name, first)) = table_of_contents(&files[0])?.first() {
        println!("the first is {name:?}: {} {:?}", first.dtype, first.shape);
    }
    for way in ["read in pieces", "map and stage", "map, then copy", "read, then copy"]
    {
        // This way needs as much free memory as a file is long.
        if way == "read, then copy" && sizes.iter().any(|&size| size > 4 << 30) {
            continue;
        }
        let start = stream.synchronize().map(|()| Instant::now())?;
        for (file, tensors) in files.iter().zip(&mut model) {
            match way {
                "read in pieces" => read_in_pieces(stager, stream, file, tensors)?,
                "map and stage" => map_and_stage(stager, stream, file, tensors)?,
                "map, then copy" => map_then_copy(stream, file, tensors)?,
                _ => read_then_copy(stream, file, tensors)?,
            }
        }
        println!("{way:15} {:.1?}", start.elapsed());
    }
    Ok(())
}

fn main() -> Result {
    // SAFETY: it only looks for the driver, without which cudarc would panic.
    if !unsafe { sys::is_culib_present() } {
        return Err("no GPU here: the NVIDIA driver was not found".into());
    }
    let context = CudaContext::new(0)?;
    if let Some(path) = std::env::args_os().nth(1) {
        let loaded = open(path.as_ref()).and_then(|files| load(&context, &files));
        return Ok(loaded
            .map_err(|cause| format!("cannot load {}: {cause}", path.display()))?);
    }
    let path =
        std::env::temp_dir().join(format!("lesson-{}.safetensors", std::process::id()));
    let file = File::create_new(&path)?;
    // It lives on for as long as it is open, and no longer.
    fs::remove_file(path)?;
    generate(&file, 1024)?;
    load(&context, &[file])
}
