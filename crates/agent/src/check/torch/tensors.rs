//! Reads an operator's tensors. PyTorch's classes are C++, so the parts that are read are declared
//! here, as its headers have them from 2.4 to 2.16. Each use checks them against what PyTorch's own
//! functions say, and a kernel of an operator that fails is read like any other.

use crate::shared::loader::Library;
use crate::shared::torch::Record;
use inflight_races::Region;
use std::slice;

const TENSOR_TAG: u32 = 1;
/// TorchScript passes its whole stack, which ends with the operator's values.
const MOST_VALUES: usize = 4096;
/// By `c10::ScalarType`. The later types take one byte.
const ELEMENT_BYTES: [usize; 30] = [
    1, 1, 2, 4, 8, 2, 4, 8, 4, 8, 16, 1, 1, 1, 4, 2, 1, 1, 1, 1, 1, 1, 2, 1, 1, 1, 1,
    2, 4, 8,
];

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
    /// That of a plain `TensorImpl`. Sparse and nested tensors have others.
    vtable: usize,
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

    /// Gives `found` each tensor among the operator's arguments, or its results, with its index.
    /// Returns how many of those there are, or `None` if they cannot be an operator's.
    ///
    /// # Safety
    /// PyTorch must have just given the record: at its start for arguments, and at its end for results.
    pub unsafe fn visit(
        &self,
        record: Record,
        are_results: bool,
        found: &mut impl FnMut(usize, Region),
    ) -> Option<usize> {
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
            for index in 0..count {
                let value = &*start.add(first + index);
                let is_list =
                    value.tag > TENSOR_TAG && self.is_list.iter().any(|ask| ask(value));
                let items =
                    match is_list.then(|| &(*value.payload.cast::<ListImpl>()).first) {
                        Some(list) if list.len() == 0 => &[],
                        Some(list) => slice::from_raw_parts(list.begin, list.len()),
                        None => slice::from_ref(value),
                    };
                items
                    .iter()
                    .filter_map(|item| self.region(item))
                    .for_each(|region| found(index, region));
            }
            Some(count)
        }
    }

    /// The bytes of a value that is a dense tensor with storage.
    fn region(&self, value: &IValue) -> Option<Region> {
        let (mut count, mut offset, mut dtype) = (0, 0, 0);
        let (mut sizes, mut strides) = (std::ptr::null(), std::ptr::null());
        // SAFETY: a tensor's payload is its `TensorImpl`, and the value is also the `Tensor` that these
        // take. They give arrays of `count` numbers, which last as long as the tensor is unchanged.
        unsafe {
            let tensor = (value.tag == TENSOR_TAG)
                .then(|| &*value.payload.cast::<TensorImpl>())?;
            #[expect(
                clippy::unnecessary_lazy_evaluations,
                reason = "another type has no storage there"
            )]
            let storage =
                (tensor.vtable == self.vtable).then(|| tensor.first.as_ref())??;
            let data = Some(storage.first).filter(|&data| data != 0)?;
            let failed = (self.dimensions)(value, &mut count)
                | (self.sizes)(value, &mut sizes)
                | (self.strides)(value, &mut strides)
                | (self.offset)(value, &mut offset)
                | (self.dtype)(value, &mut dtype);
            let element = (failed == 0)
                .then(|| *ELEMENT_BYTES.get(dtype as usize).unwrap_or(&1))?;
            let dimension = |index| {
                (
                    *sizes.add(index),
                    (*strides.add(index)).wrapping_mul(element as isize),
                )
            };
            Region::strided(
                data.checked_add(offset.checked_mul(element)?)?,
                element,
                (0..count).map(dimension),
            )
        }
    }
}
