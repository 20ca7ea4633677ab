//! Reads an operator's tensors. PyTorch's classes are C++, so the parts that are read are declared
//! here, as its headers have them from 2.4 to 2.16. Each use checks them against what PyTorch's own
//! functions say, and a kernel of an operator that fails is read like any other.

use crate::shared::loader::Library;
use crate::shared::torch::Record;
use inflight_races::Region;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{fmt, slice};

const TENSOR_TAG: u32 = 1;
/// TorchScript passes its whole stack, which ends with the operator's values.
const MOST_VALUES: usize = 4096;
/// By `c10::ScalarType`, with their bytes. The later types take one.
const TYPES: [(&str, usize); 30] = [
    ("uint8", 1),
    ("int8", 1),
    ("int16", 2),
    ("int32", 4),
    ("int64", 8),
    ("float16", 2),
    ("float32", 4),
    ("float64", 8),
    ("complex32", 4),
    ("complex64", 8),
    ("complex128", 16),
    ("bool", 1),
    ("qint8", 1),
    ("quint8", 1),
    ("qint32", 4),
    ("bfloat16", 2),
    ("quint4x2", 1),
    ("quint2x4", 1),
    ("bits1x8", 1),
    ("bits2x4", 1),
    ("bits4x2", 1),
    ("bits8", 1),
    ("bits16", 2),
    ("float8_e5m2", 1),
    ("float8_e4m3fn", 1),
    ("float8_e5m2fnuz", 1),
    ("float8_e4m3fnuz", 1),
    ("uint16", 2),
    ("uint32", 4),
    ("uint64", 8),
];
const MOST_DIMENSIONS: usize = 6;
/// So many of an operator's arguments are kept as words.
pub const WORDS: usize = 6;

#[derive(Clone, Copy)]
pub struct Shape {
    dtype: u8,
    dimensions: u8,
    sizes: [u32; MOST_DIMENSIONS],
}

impl fmt::Display for Shape {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name = TYPES.get(usize::from(self.dtype)).map_or("bytes", |one| one.0);
        write!(out, "{name}{:?}", &self.sizes[..self.dimensions.into()])
    }
}

pub struct Tensor {
    /// The index of its argument or result.
    pub index: usize,
    pub region: Region,
    /// `None` if it does not fit.
    pub shape: Option<Shape>,
}

/// An operator's arguments or results, but for the tensors.
pub struct Visited {
    pub count: usize,
    pub words: [usize; WORDS],
    /// Whether any is a sparse or nested tensor, or some other kind whose bytes are not known.
    pub has_odd_tensor: bool,
}

#[repr(C)]
struct IValue {
    payload: *const (),
    tag: u32,
}

/// The start of a `c10::intrusive_ptr_target`, with the first field of its subclass.
#[repr(C)]
struct Counted<T> {
    vtable: usize,
    _counts: usize,
    first: T,
}

/// It leads to the address of the bytes.
type StorageImpl = Counted<usize>;
type TensorImpl = Counted<*const StorageImpl>;
type ListImpl = Counted<Vector>;

#[repr(C)]
struct Vector {
    begin: *const IValue,
    end: *const IValue,
}

/// `RecordFunction`, from its `inputs_` to its `outputs_`.
#[repr(C)]
struct Values {
    inputs: *const IValue,
    input_count: usize,
    _keywords: [usize; 7],
    outputs: Vector,
}

impl Vector {
    fn len(&self) -> usize {
        (self.end as usize).wrapping_sub(self.begin as usize) / size_of::<IValue>()
    }
}

type Getter<T> = unsafe extern "C" fn(&IValue, &mut T) -> i32;

pub struct Torch {
    /// Where `Values` begins, which depends on the size of a `std::string`.
    values_offset: usize,
    /// That of a plain `TensorImpl`, and of the one that stands for `None`. Sparse and nested tensors have others.
    vtable: usize,
    undefined: usize,
    /// It differs between versions, and is learnt from the first list of tensors.
    list_tag: AtomicU32,
    counts: [unsafe extern "C" fn(Record) -> usize; 2],
    is_list: [unsafe extern "C" fn(&IValue) -> bool; 2],
    dimensions: Getter<usize>,
    sizes: Getter<*const usize>,
    strides: Getter<*const isize>,
    offset: Getter<usize>,
    dtype: Getter<i32>,
}

impl Torch {
    pub fn find(library: Library) -> Option<Self> {
        // SAFETY: the types are those of PyTorch's headers, with `this` as a first argument.
        unsafe {
            Some(Self {
                values_offset: library
                    .address(c"_ZN3c1013get_backtraceB5cxx11Emmb")
                    .map_or(184, |_| 208),
                vtable: library.address(c"_ZTVN3c1010TensorImplE")? + 16,
                undefined: library.address(c"_ZTVN3c1019UndefinedTensorImplE")? + 16,
                list_tag: AtomicU32::new(u32::MAX),
                counts: [
                    library.function(c"_ZNK2at14RecordFunction10num_inputsEv")?,
                    library.function(c"_ZNK2at14RecordFunction11num_outputsEv")?,
                ],
                is_list: [
                    library.function(c"_ZNK3c106IValue12isTensorListEv")?,
                    library.function(c"_ZNK3c106IValue20isOptionalTensorListEv")?,
                ],
                dimensions: library.function(c"aoti_torch_get_dim")?,
                sizes: library.function(c"aoti_torch_get_sizes")?,
                strides: library.function(c"aoti_torch_get_strides")?,
                offset: library.function(c"aoti_torch_get_storage_offset")?,
                dtype: library.function(c"aoti_torch_get_dtype")?,
            })
        }
    }

    /// Adds each tensor among the operator's arguments, or its results, to `found`. `None` if they
    /// cannot be an operator's.
    ///
    /// # Safety
    /// PyTorch must have just given the record: at its start for arguments, and at its end for results.
    pub unsafe fn visit(
        &self,
        record: Record,
        are_results: bool,
        found: &mut Vec<Tensor>,
    ) -> Option<Visited> {
        // SAFETY: the caller's promise. A list's payload is a `ListImpl`.
        unsafe {
            let all = &*record.0.byte_add(self.values_offset).cast::<Values>();
            let (start, length) = if are_results {
                (all.outputs.begin, all.outputs.len())
            } else {
                (all.inputs, all.input_count)
            };
            let count = self.counts[usize::from(are_results)](record);
            let first = length.checked_sub(count).filter(|_| length <= MOST_VALUES)?;
            let values = if count == 0 {
                &[]
            } else {
                slice::from_raw_parts(start.add(first), count)
            };
            if self.list_tag.load(Relaxed) == u32::MAX {
                let list = values.iter().find(|value| {
                    value.tag > TENSOR_TAG && self.is_list.iter().any(|ask| ask(value))
                });
                list.inspect(|list| self.list_tag.store(list.tag, Relaxed));
            }
            let words = std::array::from_fn(|at| {
                values.get(at).map_or(0, |value| value.payload as usize)
            });
            let mut visited = Visited { count, words, has_odd_tensor: false };
            for (index, value) in values.iter().enumerate() {
                self.gather(index, value, &mut visited, found);
            }
            Some(visited)
        }
    }

    /// # Safety
    /// The value must be one that PyTorch holds.
    unsafe fn gather(
        &self,
        index: usize,
        value: &IValue,
        visited: &mut Visited,
        found: &mut Vec<Tensor>,
    ) {
        // SAFETY: the caller's promise. A list's payload is a `ListImpl`, and a tensor's is a `TensorImpl`.
        unsafe {
            if value.tag == self.list_tag.load(Relaxed) {
                let list = &(*value.payload.cast::<ListImpl>()).first;
                (0..list.len()).for_each(|at| {
                    self.gather(index, &*list.begin.add(at), visited, found)
                });
            } else if value.tag == TENSOR_TAG {
                match (*value.payload.cast::<TensorImpl>()).vtable {
                    own if own == self.vtable => {
                        found.extend(self.tensor(index, value))
                    }
                    own => visited.has_odd_tensor |= own != self.undefined,
                }
            }
        }
    }

    /// `None` if it has no storage.
    ///
    /// # Safety
    /// The value must be a plain tensor.
    unsafe fn tensor(&self, index: usize, value: &IValue) -> Option<Tensor> {
        let (mut count, mut offset, mut dtype) = (0, 0, 0);
        let (mut sizes, mut strides) = (std::ptr::null(), std::ptr::null());
        // SAFETY: a tensor's payload is its `TensorImpl`, and the value is also the `Tensor` that these
        // take. They give arrays of `count` numbers, which last as long as the tensor is unchanged.
        unsafe {
            let storage = (*value.payload.cast::<TensorImpl>()).first.as_ref()?;
            let data = Some(storage.first).filter(|&data| data != 0)?;
            let failed = (self.dimensions)(value, &mut count)
                | (self.sizes)(value, &mut sizes)
                | (self.strides)(value, &mut strides)
                | (self.offset)(value, &mut offset)
                | (self.dtype)(value, &mut dtype);
            let element = (failed == 0)
                .then(|| TYPES.get(dtype as usize).map_or(1, |one| one.1))?;
            let dimension = |index| {
                (
                    *sizes.add(index),
                    (*strides.add(index)).wrapping_mul(element as isize),
                )
            };
            let region = Region::strided(
                data.checked_add(offset.checked_mul(element)?)?,
                element,
                (0..count).map(dimension),
            )?;
            let shape = (count <= MOST_DIMENSIONS
                && (0..count).all(|at| *sizes.add(at) <= u32::MAX as usize))
            .then(|| Shape {
                dtype: dtype as u8,
                dimensions: count as u8,
                sizes: std::array::from_fn(|at| {
                    if at < count { *sizes.add(at) as u32 } else { 0 }
                }),
            });
            (!region.is_empty()).then_some(Tensor { index, region, shape })
        }
    }
}
