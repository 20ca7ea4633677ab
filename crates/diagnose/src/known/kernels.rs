//! What can shorten the kernels of a GPU that is kept busy.

use super::Mark::*;
use super::Sign::*;
use super::{BLANK, Known, Seen};

const IN_KERNELS: Known = Known { seen: Seen::InKernels, cause: "none", ..BLANK };

pub const ALL: &[Known] = &[
    Known {
        kind: "full_precision",
        signs: &[&[Is(PyTorch), Kernel(&["sgemm", "_ffma", "scudnn"])]],
        title: "multiply matrices in `float32` with no tensor cores",
        fix: "`torch.set_float32_matmul_precision(\"high\")` allows TF32, on Ampere and later. It keeps 10 bits of each input's 23. `torch.autocast(\"cuda\", torch.bfloat16)` is faster still.",
        ..IN_KERNELS
    },
    Known {
        kind: "double_precision",
        signs: &[&[Kernel(&["dgemm", "f64f64", "<double"])]],
        title: "compute in `float64`",
        fix: "Convert to `float32`, unless the result needs more. NumPy's arrays are `float64` by default.",
        ..IN_KERNELS
    },
    Known {
        kind: "layout",
        signs: &[&[Is(PyTorch), Kernel(&["nchwToNhwc", "nhwcToNchw"])]],
        title: "only change the layout of images for cuDNN",
        fix: "Convert the model and its inputs with `.to(memory_format=torch.channels_last)`.",
        ..IN_KERNELS
    },
    Known {
        kind: "elementwise",
        signs: &[&[
            Is(PyTorch),
            Kernel(&["elementwise_kernel"]),
            Not(&AnyKernel("triton_")),
        ]],
        title: "each do one operation on every element",
        fix: "`torch.compile` fuses such kernels.",
        ..IN_KERNELS
    },
];
