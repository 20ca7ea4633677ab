//! What the host can be doing while the GPU waits.

use super::Mark::*;
use super::Sign::*;
use super::{BLANK, Known, Seen};
use crate::scenes::Whose;

const COMPILING: Known =
    Known { cause: "start_up", seen: Seen::Throughout, keeps_waits: true, ..BLANK };

/// A line that adds or multiplies does more than move its numbers.
const ONLY_MOVES: super::Sign = Not(&Source(&[" * ", " + ", " - ", " @ "]));

pub const ALL: &[Known] = &[
    Known {
        kind: "gil",
        signs: &[&[Thread(Whose::GilHolder)]],
        title: "Another thread holds the GIL",
        fix: "The launching thread needs Python's lock again after every operator, and waits up to 5 ms for it each time. Run the other thread's work in a process of its own, or make that thread do far less: let it sleep for seconds between rounds.",
        keeps_waits: true,
        is_everywhere: true,
        ..BLANK
    },
    Known {
        kind: "slow_thread",
        signs: &[&[Thread(Whose::AwaitedThread)]],
        title: "The step waits for another thread",
        fix: "That thread takes longer than a step. Make the line above cheaper, or share its work among several processes.",
        keeps_waits: true,
        ..BLANK
    },
    Known {
        kind: "explicit_collection",
        signs: &[
            &[Operator(&["Python GC"]), Source(&["collect("])],
            &[In("", "<built-in function collect>")],
            &[Source(&["gc.collect("])],
        ],
        title: "The step calls the garbage collector",
        fix: "Take `gc.collect()` out of the step. If cycles do hold memory, call it once in many steps, and call `gc.freeze()` before the loop.",
        keeps_waits: true,
        is_everywhere: true,
        ..BLANK
    },
    Known {
        kind: "automatic_collection",
        signs: &[&[Operator(&["Python GC"])]],
        title: "Python's garbage collector stops the step",
        fix: "It starts by itself, on any line, and walks every object that the program holds. Call `gc.freeze()` once the data and the model are loaded. If the loop itself piles objects up, also call `gc.disable()`, and `gc.collect()` once in many steps.",
        snippet: Some("freeze"),
        keeps_waits: true,
        is_everywhere: true,
        ..BLANK
    },
    Known {
        kind: "loader_restarts",
        signs: &[
            &[In("data/dataloader.py", "_shutdown_workers")],
            &[In("data/dataloader.py", "_get_iterator"), In("multiprocessing/", "")],
        ],
        needs_every_list: true,
        title: "A DataLoader's workers start again in each epoch",
        fix: "Give each DataLoader `persistent_workers=True`, and make it once, outside the loop. If its dataset changes between epochs, the workers will not see that. `Trainer` has `dataloader_persistent_workers=True`.",
        cause: "slow_loader",
        seen: Seen::Throughout,
        keeps_waits: true,
        ..BLANK
    },
    Known {
        kind: "loader_starts",
        signs: &[&[
            In("data/dataloader.py", "_get_iterator"),
            In("multiprocessing/", ""),
        ]],
        title: "A DataLoader starts its workers",
        fix: "They did not stop in these steps, so this is paid once. Record later steps.",
        cause: "start_up",
        keeps_waits: true,
        ..BLANK
    },
    Known {
        kind: "trainer_checkpoint",
        signs: &[&[In("transformers/trainer.py", "_save_checkpoint")]],
        title: "The GPU waits for a checkpoint",
        fix: "Raise `save_steps` in `TrainingArguments`. If you need not resume from them, `save_only_model=True` leaves out the optimizer's state.",
        seen: Seen::Throughout,
        keeps_waits: true,
        ..BLANK
    },
    Known {
        kind: "lightning_checkpoint",
        signs: &[
            &[In("trainer/trainer.py", "save_checkpoint")],
            &[In("callbacks/model_checkpoint.py", "_remove_checkpoint")],
        ],
        title: "The GPU waits for a checkpoint",
        fix: "Save less often, with `ModelCheckpoint(every_n_epochs=10)`. Or give the `Trainer` `plugins=[AsyncCheckpointIO()]`, which writes from another thread.",
        seen: Seen::Throughout,
        keeps_waits: true,
        ..BLANK
    },
    Known {
        kind: "gathered_logits",
        signs: &[
            &[In("transformers/trainer_pt_utils.py", "nested_numpify")],
            &[In("transformers/trainer_pt_utils.py", "nested_concat")],
        ],
        title: "`Trainer` gathers every logit of the evaluation on the CPU",
        fix: "Give `Trainer` a `preprocess_logits_for_metrics` that keeps only what the metric needs, such as `lambda logits, labels: logits.argmax(-1)`. Then `compute_metrics` gets those in place of the logits.",
        cause: "pageable_download",
        seen: Seen::Throughout,
        keeps_waits: true,
        ..BLANK
    },
    Known {
        kind: "checkpoint",
        signs: &[
            &[In("torch/serialization.py", "save")],
            &[In("safetensors/", "save_file")],
            &[In("", "save_pretrained")],
            &[In("", "save_checkpoint")],
            &[In("torch/distributed/checkpoint/", "save")],
        ],
        title: "The GPU waits for a checkpoint",
        fix: "Copy the state to the CPU, and write that copy from another thread, as below. Join that thread before you save again, or exit. Or save less often, which cuts the cost in proportion.",
        seen: Seen::Throughout,
        snippet: Some("save"),
        ..BLANK
    },
    // Compiling and planning.
    Known {
        kind: "triton_autotuning",
        signs: &[&[In("triton/runtime/autotuner.py", "_bench")]],
        title: "Triton times its configurations for each new key",
        fix: "`@triton.autotune` compiles and times every configuration whenever an argument in its `key` has a new value. Take the size that varies out of `key`, or round it up to a power of two there.",
        ..COMPILING
    },
    Known {
        kind: "torch_compile",
        signs: &[
            &[In("torch/_dynamo/convert_frame.py", "")],
            &[In("torch/_inductor/compile_fx.py", "")],
        ],
        title: "`torch.compile` compiles again in the loop",
        fix: "Something that it specialised on has changed, and `TORCH_LOGS=recompiles` says what. For a shape, compile with `dynamic=True`, or pad to a few sizes. For a Python number that changes, pass a tensor. Call `torch.compile` only once.",
        ..COMPILING
    },
    Known {
        kind: "triton_compiling",
        signs: &[
            &[In("triton/compiler/", "")],
            &[In("triton/runtime/jit.py", "_do_compile")],
        ],
        title: "Triton compiles for each new constant",
        fix: "Each new value of a `tl.constexpr` argument is a new kernel. Make the one that varies an ordinary argument. If it is the size of a block, round it up to a power of two, and mask the rest.",
        ..COMPILING
    },
    Known {
        kind: "xla_compiling",
        signs: &[
            &[In("jax/_src/compiler.py", "")],
            &[In("jax/_src/interpreters/partial_eval.py", "")],
            &[In("jax/_src/interpreters/mlir.py", "")],
        ],
        title: "XLA compiles again in the loop",
        fix: "Each new shape or static argument is compiled anew, and `JAX_LOG_COMPILES=1` shows which. Pad to a few shapes, and call `jax.jit` once, outside the loop.",
        ..COMPILING
    },
    Known {
        kind: "cupy_compiling",
        signs: &[&[In("cupy/cuda/compiler.py", "")]],
        title: "CuPy compiles kernels in the loop",
        fix: "Make each kernel once, before the loop, and pass what varies as an argument, not in its source.",
        ..COMPILING
    },
    Known {
        kind: "cudnn_autotuning",
        signs: &[&[Is(TimesKernels), Operator(&["conv", "Conv"])]],
        title: "cuDNN times its algorithms for each new shape",
        fix: "Set `torch.backends.cudnn.benchmark = False`. It pays only when the same few shapes come again and again.",
        ..COMPILING
    },
    Known {
        kind: "cudnn_attention",
        signs: &[
            &[Operator(&["scaled_dot_product"]), AnyKernel("cudnn")],
            &[Operator(&["cudnn_attention"])],
        ],
        title: "cuDNN's attention makes a plan for each new length",
        fix: "Call `torch.backends.cuda.enable_cudnn_sdp(False)` before the loop, so that another backend runs. If an `sdpa_kernel` block asks for `CUDNN_ATTENTION`, ask for `FLASH_ATTENTION` there. Or pad to a few lengths.",
        seen: Seen::InPauses,
        ..COMPILING
    },
    Known {
        kind: "cudnn_planning",
        signs: &[&[Operator(&["conv", "Conv"]), Library(&["libcudnn", "libnvrtc"])]],
        title: "cuDNN makes a plan for each new shape",
        fix: "Pad or resize the inputs to a few shapes, so that each plan is made once.",
        seen: Seen::InPauses,
        ..COMPILING
    },
    Known {
        kind: "fft_planning",
        signs: &[&[Library(&["libcufft"])]],
        title: "cuFFT makes a plan for each new shape",
        fix: "Pad the inputs to a few lengths, so that each plan is made once.",
        seen: Seen::InPauses,
        ..COMPILING
    },
    Known {
        kind: "round_trip",
        signs: &[&[Is(RoundTrip)]],
        title: "Data goes to the CPU and straight back",
        fix: "Do the work between the two copies on the GPU, with the framework's own operators, and drop both copies. In PyTorch, `np.clip` is `torch.clamp`, and most others keep their names.",
        cause: "pageable_download",
        seen: Seen::Throughout,
        ..BLANK
    },
    // JAX waits by sleeping, with no CUDA call.
    Known {
        kind: "jax_waits",
        signs: &[
            &[In("jax/_src/array.py", "_value")],
            &[In("jax/_src/api.py", "block_until_ready")],
            &[Source(&[".block_until_ready("])],
        ],
        title: "The host waits for JAX's result",
        fix: "Keep the arrays in a list, and read them once in many steps. Take out any `block_until_ready` that neither stops a timer nor guards a NumPy array that you refill.",
        cause: "scalar_readbacks",
        keeps_waits: true,
        ..BLANK
    },
    // Libraries, before the NumPy that they call.
    Known {
        kind: "building_modules",
        signs: &[
            &[In("torch/nn/init.py", "")],
            &[In("torch/nn/modules/module.py", "_apply")],
            &[In("", "from_pretrained")],
        ],
        title: "A module is built or moved in the step",
        fix: "Build it once, before the loop, and leave it on the GPU.",
        ..BLANK
    },
    Known {
        kind: "deep_copy",
        signs: &[&[In("copy.py", "deepcopy")]],
        title: "The step makes a deep copy",
        fix: "Make the copy once. Then update its tensors in place, with `torch._foreach_copy_` or `torch._foreach_lerp_` under `torch.no_grad()`.",
        keeps_waits: true,
        ..BLANK
    },
    Known {
        kind: "plotting",
        signs: &[&[In("matplotlib/", "")], &[In("seaborn/", "")]],
        title: "The step draws a figure",
        fix: "Keep the numbers, and draw them after the loop, or once in many steps.",
        ..BLANK
    },
    Known {
        kind: "anomaly_tracebacks",
        signs: &[&[In("torch/fx/traceback.py", "format_stack")]],
        title: "Anomaly detection keeps a traceback for every operator",
        fix: "Turn it off once the fault is found: remove `set_detect_anomaly(True)` or `detect_anomaly()`.",
        keeps_waits: true,
        is_everywhere: true,
        ..BLANK
    },
    Known {
        kind: "logging",
        signs: &[
            &[In("tensorboard", "")],
            &[In("wandb/", "")],
            &[In("mlflow/", "")],
            &[In("tqdm/std.py", "refresh")],
            &[In("logging/__init__.py", "")],
            &[In("torch/_tensor_str.py", "")],
        ],
        title: "The step spends its time on logging",
        fix: "Log once in 100 steps. Histograms, images and whole tensors cost most.",
        ..BLANK
    },
    Known {
        kind: "tokenizing",
        signs: &[
            &[In("transformers/tokenization_", "")],
            &[Library(&["tokenizers", "sentencepiece", "tiktoken"])],
        ],
        title: "Text is tokenised in the step",
        fix: "Tokenise the data once, before the loop, and keep the tensors. If it is too large for that, tokenise in a DataLoader's workers.",
        ..BLANK
    },
    Known {
        kind: "writing_images",
        signs: &[
            &[In("PIL/Image.py", "save")],
            &[In("torchvision/utils.py", "save_image")],
            &[Source(&["imwrite(", "imsave("])],
        ],
        title: "Images are encoded and written in the step",
        fix: "Download each image, and hand the saving to a `ThreadPoolExecutor(8)` that you make once: the encoder lets go of the GIL. Wait for the pool before you exit. For PNG, `compress_level=1` is also quicker, and loses nothing.",
        keeps_waits: true,
        ..BLANK
    },
    Known {
        kind: "images",
        signs: &[
            &[In("PIL/", "")],
            &[In("torchvision/transforms/", "")],
            &[In("torchvision/io/", "")],
            &[In("albumentations/", "")],
            &[In("transformers/image_", "")],
            &[Library(&["_imaging", "cv2", "libjpeg"])],
        ],
        title: "Images are decoded or transformed on the CPU",
        fix: "Upload the whole batch as `uint8`, and resize, augment and normalise it on the GPU. Decode once beforehand, or in other processes.",
        ..BLANK
    },
    Known {
        kind: "reading_files",
        signs: &[
            &[In("numpy/lib/", "load")],
            &[In("numpy/lib/", "read_array")],
            &[In("numpy/lib/", "loadtxt")],
            &[In("torch/serialization.py", "load")],
            &[In("h5py/", "")],
            &[In("pandas/io/", "")],
            &[In("safetensors/", "load_file")],
            &[In("zipfile", "")],
            &[In("gzip.py", "")],
            &[In("json/decoder.py", "")],
            &[Source(&[
                "open(",
                ".read(",
                ".read_bytes(",
                ".read_text(",
                "fromfile(",
                "pickle.load",
                "fs::read",
                "read_to_end(",
                "read_exact(",
                "fread(",
            ])],
        ],
        title: "Files are read in the step",
        fix: "Read them once, before the loop, and keep the data in memory or on the GPU. If it does not fit, read ahead in other threads or processes.",
        ..BLANK
    },
    Known {
        kind: "data_frames",
        signs: &[&[In("pandas/", "")]],
        title: "The step works on a DataFrame",
        fix: "If it reads the DataFrame, convert its columns to tensors once, before the loop, and index those. If it adds results, gather them in a list, and make one DataFrame at the end.",
        ..BLANK
    },
    Known {
        kind: "cpu_library",
        signs: &[&[In("sklearn/", "")], &[In("scipy/", "")], &[In("skimage/", "")]],
        title: "A CPU library runs in the step",
        fix: "If it computes a metric, keep its inputs on the GPU, and call it once at the end. If it depends only on the data, compute it once for each item, before the loop or in a DataLoader's workers. Otherwise write the same with operators that run on the GPU.",
        ..BLANK
    },
    Known {
        kind: "subprocess",
        signs: &[&[In("subprocess.py", "")], &[Source(&["os.system("])]],
        title: "The step runs another program",
        fix: "Run it once in many steps, or start it without waiting. For the GPU's memory, ask the framework and not `nvidia-smi`.",
        keeps_waits: true,
        ..BLANK
    },
    Known {
        kind: "sleeping",
        signs: &[&[Source(&["sleep("])], &[In("", "<built-in function sleep>")]],
        title: "The step sleeps",
        fix: "Take the sleep out, or wait for the thing itself.",
        keeps_waits: true,
        ..BLANK
    },
    Known {
        kind: "tensor_from_lists",
        signs: &[&[
            Source(&[
                "torch.tensor(",
                "torch.Tensor(",
                "torch.as_tensor(",
                "FloatTensor(",
                "LongTensor(",
            ]),
            Not(&Source(&[" for "])),
            Not(&Operator(&["aten::"])),
        ]],
        title: "A tensor is made from Python lists",
        fix: "PyTorch converts them one number at a time. Keep the data in one array or tensor, and index that. For a list of arrays, use `torch.from_numpy(np.stack(arrays))`.",
        keeps_waits: true,
        ..BLANK
    },
    Known {
        kind: "random_numbers",
        signs: &[
            &[Operator(&[
                "aten::rand",
                "aten::normal",
                "aten::uniform",
                "aten::bernoulli",
            ])],
            &[
                Is(PyTorch),
                Source(&["np.random.", "numpy.random.", "standard_normal(", "rng."]),
            ],
            &[Is(PyTorch), Library(&["mtrand", "_generator", "_mt19937", "_pcg64"])],
        ],
        title: "Random numbers are made on the CPU",
        fix: "Make them on the GPU, as with `torch.randn(shape, device=\"cuda\")` or `torch.randint`. They will not be the same numbers. If they must be, make the next ones while the step's kernels run, as below.",
        snippet: Some("meanwhile"),
        ..BLANK
    },
    Known {
        kind: "reordering",
        signs: &[
            &[
                Source(&[
                    "ascontiguousarray",
                    "moveaxis",
                    "transpose",
                    "swapaxes",
                    "::-1",
                    ".permute(",
                    ".contiguous(",
                ]),
                Library(&["_multiarray", "libtorch_cpu"]),
                ONLY_MOVES,
            ],
            &[Source(&["ascontiguousarray"])],
        ],
        title: "An array is reordered on the CPU",
        fix: "Upload it in the order and type that it has, and reorder it on the GPU.",
        snippet: Some("reorder"),
        ..BLANK
    },
    Known {
        kind: "converting",
        signs: &[
            &[
                Operator(&["aten::to", "aten::_to_copy", "aten::copy_"]),
                Library(&["libtorch_cpu", "libgomp"]),
            ],
            &[Source(&[".astype("]), ONLY_MOVES],
        ],
        title: "Data is converted on the CPU",
        fix: "Upload it in the type that it has, and convert it on the GPU. In PyTorch that is `.to(\"cuda\").to(dtype)`, in two calls: one call converts first.",
        ..BLANK
    },
    Known {
        kind: "cpu_operator",
        signs: &[&[
            Operator(&["aten::"]),
            Library(&["libtorch_cpu", "libgomp", "libmkl"]),
        ]],
        title: "A PyTorch operator runs on the CPU",
        fix: "If its result is the same in every step, compute it once, before the loop. Otherwise put its tensors on the GPU, where they are made: with `device=\"cuda\"`, or one `.cuda()` before the loop.",
        ..BLANK
    },
    Known {
        kind: "numpy",
        signs: &[
            &[In("numpy/", "")],
            &[Library(&["_multiarray", "openblas"])],
            &[Source(&["np.", "numpy."])],
        ],
        title: "NumPy works while the GPU waits",
        fix: "If its result is the same in every step, compute it once, before the loop. Otherwise upload its inputs, and do the same with operators that run on the GPU.",
        ..BLANK
    },
];
