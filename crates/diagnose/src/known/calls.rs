//! Cases of the general causes, by the lines that make their calls.

use super::Mark::*;
use super::Sign::*;
use super::{BLANK, Known, Seen};

const AT_CALLS: Known = Known { seen: Seen::AtCalls, ..BLANK };

/// A profiler gives only the function, whose launches may come from many lines.
const HAS_SOURCE: super::Sign = Source(&[""]);

pub const ALL: &[Known] = &[
    // Readbacks.
    Known {
        kind: "anomaly_detection",
        signs: &[
            &[Operator(&["_is_any_true"]), In("torch/autograd/", "")],
            &[
                Source(&["backward(", "grad("]),
                AnyFrame("torch/fx/traceback.py", "format_stack"),
            ],
        ],
        title: "Anomaly detection reads every gradient back",
        fix: "It checks each one for NaN. Turn it off once the fault is found: remove `set_detect_anomaly(True)` or `detect_anomaly()`.",
        cause: "scalar_readbacks",
        ..AT_CALLS
    },
    Known {
        kind: "gradient_scaler",
        signs: &[&[In("amp/grad_scaler.py", "")]],
        title: "`GradScaler` reads back whether a gradient overflowed",
        fix: "Give the optimizer `fused=True`, which takes that flag on the GPU. Or train in `bfloat16`, with no scaler.",
        cause: "scalar_readbacks",
        ..AT_CALLS
    },
    Known {
        kind: "optimizer_readbacks",
        signs: &[
            &[
                In("torch/optim/", ""),
                Not(&In("torch/optim/lbfgs.py", "")),
                In("torch/optim/", "_get_value"),
            ],
            &[In("torch/optim/adam.py", "_multi_tensor_adam")],
            &[In("torch/optim/adam.py", "_single_tensor_adam")],
        ],
        title: "The optimizer reads its step counts back",
        fix: "Its `step` counts are on the GPU, as after loading a checkpoint with `map_location=\"cuda\"`. Give the optimizer `fused=True`, or move each `state[\"step\"]` to the CPU.",
        cause: "scalar_readbacks",
        ..AT_CALLS
    },
    Known {
        kind: "distribution_checks",
        signs: &[&[In("torch/distributions/distribution.py", "")]],
        title: "A distribution checks its arguments on the host",
        fix: "Call `torch.distributions.Distribution.set_default_validate_args(False)` before the loop.",
        cause: "scalar_readbacks",
        ..AT_CALLS
    },
    Known {
        kind: "mean_metric_checks",
        signs: &[&[In("torchmetrics/aggregation.py", "")]],
        title: "A metric checks each value for NaN on the host",
        fix: "Make it with `nan_strategy=\"disable\"`, as in `MeanMetric(nan_strategy=\"disable\")`. In the step, call only `update()`, and leave `compute()` to the end.",
        cause: "scalar_readbacks",
        ..AT_CALLS
    },
    Known {
        kind: "metric_checks",
        signs: &[&[In("torchmetrics/", "")]],
        title: "A metric reads its inputs back",
        fix: "Make it with `validate_args=False`. In the step, call only `update()`, and leave `compute()` to the end.",
        cause: "scalar_readbacks",
        ..AT_CALLS
    },
    Known {
        kind: "trainer_filter",
        signs: &[&[
            In("transformers/trainer.py", ""),
            Operator(&["is_nonzero"]),
            Not(&In("transformers/models/", "")),
        ]],
        title: "`Trainer` checks each loss on the host",
        fix: "Give `TrainingArguments` `logging_nan_inf_filter=False`.",
        cause: "scalar_readbacks",
        ..AT_CALLS
    },
    Known {
        kind: "linalg_checks",
        signs: &[&[Operator(&["aten::linalg_", "aten::inverse", "aten::cholesky"])]],
        title: "Linear algebra reads back whether it succeeded",
        fix: "Use the form that ends in `_ex`, such as `torch.linalg.inv_ex`, `solve_ex` or `cholesky_ex`, and take its first result. It no longer raises on a singular matrix. Give it all the matrices as one batch.",
        cause: "scalar_readbacks",
        ..AT_CALLS
    },
    Known {
        kind: "size_from_data",
        signs: &[&[Operator(&["one_hot", "repeat_interleave", "bincount"])]],
        title: "An operator reads back the size of its result",
        fix: "Tell it the size: `num_classes` for `one_hot`, or `output_size` for `repeat_interleave`. For `bincount`, use `index_add_` on a tensor of zeros.",
        cause: "scalar_readbacks",
        ..AT_CALLS
    },
    Known {
        kind: "mask_for_each_group",
        signs: &[&[
            Operator(&["aten::where", "aten::nonzero"]),
            Not(&Is(InLibrary)),
            Is(Repeated),
        ]],
        title: "A loop reads back the size of each group",
        fix: "Before that loop, sort the rows by group with `argsort`, and read all the groups' sizes at once, with `bincount(groups, minlength=count).tolist()`. Then `split` the sorted rows by those sizes.",
        cause: "scalar_readbacks",
        ..AT_CALLS
    },
    Known {
        kind: "mask",
        signs: &[&[
            Operator(&[
                "aten::index",
                "aten::nonzero",
                "aten::masked_select",
                "aten::where",
                "unique",
            ]),
            Not(&Is(InLibrary)),
        ]],
        title: "The size of a result depends on the data",
        fix: "The host must read back how many elements are chosen. Keep the shape fixed: in place of `y[keep]`, use `torch.where(keep, y, 0)`, which computes every row. To split rows into groups, sort them by group, and read all the counts back at once.",
        snippet: Some("mask"),
        cause: "scalar_readbacks",
        ..AT_CALLS
    },
    Known {
        kind: "library_readbacks",
        signs: &[&[Is(InLibrary)]],
        title: "A library reads numbers back",
        fix: "The read is in the library's line above, so a running total of yours cannot remove it. If that line is a check, look for the option that turns it off. If it reads sizes or indices, give them as CPU tensors or Python numbers. Otherwise call it less often.",
        cause: "scalar_readbacks",
        ..AT_CALLS
    },
    Known {
        kind: "builtin_comparisons",
        signs: &[&[
            Is(PyTorch),
            Is(Repeated),
            Source(&[" max(", " min(", " any(", " all(", " sorted("]),
            Operator(&["is_nonzero"]),
        ]],
        title: "A built-in function reads a tensor back an element at a time",
        fix: "Python's `max`, `min`, `any`, `all` and `sorted` wait for each comparison. Use the tensor's own method, as in `x.max()`. For several tensors, `torch.stack` them first.",
        cause: "scalar_readbacks",
        ..AT_CALLS
    },
    Known {
        kind: "sizes_on_the_gpu",
        signs: &[&[
            Source(&[".tolist(", "int(", "range(", ".split(", ".narrow(", "[:"]),
            Is(Repeated),
            Not(&Source(&["print("])),
        ]],
        title: "Sizes or indices are read back again and again",
        fix: "The host needs these numbers, so keep them on the CPU, as a list or a CPU tensor, from where they are made. If the GPU computes them, call `.tolist()` once in the step, and pass the list on.",
        cause: "scalar_readbacks",
        ..AT_CALLS
    },
    Known {
        kind: "skipping_empty_work",
        signs: &[&[
            Is(PyTorch),
            Condition,
            Source(&[".any("]),
            Not(&Source(&["nan", "inf", "finite"])),
            Is(Repeated),
        ]],
        title: "A test for empty work waits for the GPU",
        fix: "If it only skips work on no elements, drop the test: operators accept empty tensors, and the wait costs more than they do. Otherwise join the tests into one tensor on the GPU, and read that once.",
        cause: "scalar_readbacks",
        ..AT_CALLS
    },
    Known {
        kind: "branch_for_each_item",
        signs: &[
            &[Is(PyTorch), Is(Repeated), Condition],
            &[Is(Repeated), Operator(&["is_nonzero"]), Source(&[" if "])],
        ],
        title: "A loop waits for the GPU to choose a branch for each item",
        fix: "Replace that whole loop by one `torch.where` over all the items, with `gather` and `scatter` if it picks them by index. A `torch.where` for each item would only add launches. If it is a check, join the conditions into one tensor, and read that once.",
        cause: "scalar_readbacks",
        ..AT_CALLS
    },
    Known {
        kind: "branch",
        signs: &[
            &[Is(PyTorch), Condition],
            &[Operator(&["is_nonzero"]), Not(&Source(&[".item("])), Is(PyTorch)],
        ],
        title: "A branch waits for a value on the GPU",
        fix: "Use `torch.where` in place of an `if` that picks a value. If it is a check or a test for stopping, join the conditions into one tensor on the GPU, and read that once in many steps.",
        cause: "scalar_readbacks",
        ..AT_CALLS
    },
    Known {
        kind: "formatting_for_a_log",
        signs: &[&[In("torch/_tensor_str.py", ""), Source(&[".debug(", ".info("])]],
        title: "Formatting a tensor for a log reads it back",
        fix: "An f-string is formatted even if the log's level is off. Pass the tensor as an argument, as in `log.debug(\"x: %s\", x)`. If that level is on, log once in 100 steps.",
        cause: "scalar_readbacks",
        ..AT_CALLS
    },
    Known {
        kind: "printing",
        signs: &[&[In("torch/_tensor_str.py", "")]],
        title: "Printing a tensor reads it back",
        fix: "Print once in 100 steps.",
        cause: "scalar_readbacks",
        ..AT_CALLS
    },
    Known {
        kind: "many_readbacks",
        signs: &[&[Is(PyTorch), Is(Repeated)]],
        title: "One line reads many single numbers back",
        fix: "Leave them on the GPU, and compute with tensors. If the host needs them, `torch.stack` them, and call `.tolist()` once.",
        cause: "scalar_readbacks",
        ..AT_CALLS
    },
    // Uploads.
    Known {
        kind: "single_numbers",
        signs: &[&[Is(PyTorch), Is(Tiny)]],
        title: "Single numbers are uploaded, and the host waits for each",
        fix: "Make a constant, or a list of indices, a GPU tensor once, outside the loop. For a number that changes, use a plain Python number, or `torch.full((), number, device=\"cuda\")`.",
        snippet: Some("constant"),
        cause: "pageable_upload",
        ..AT_CALLS
    },
    Known {
        kind: "constant_upload",
        signs: &[&[Is(Constant)]],
        title: "The same bytes are uploaded in every step",
        fix: "Upload it once, before the loop, and keep the copy on the GPU. If it is a stand-in for data that does change, or there is no room for it, pin it and upload it a step early on a second stream.",
        cause: "pageable_upload",
        ..AT_CALLS
    },
    Known {
        kind: "constant_pinned_upload",
        signs: &[&[Is(Constant)]],
        title: "The same bytes are uploaded in every step",
        fix: "Upload them once, before the loop, and keep the copy on the GPU. If they stand in for data that does change, or there is no room for them, upload them a step early on a second stream.",
        cause: "copy_not_overlapped",
        ..AT_CALLS
    },
    Known {
        kind: "many_single_numbers",
        signs: &[&[Is(PyTorch), Is(Tiny), Not(&Source(&[".cpu(", ".numpy("]))]],
        title: "Single numbers are uploaded, and the host waits for each",
        fix: "Make each constant, or list of indices, a GPU tensor once, outside the loop. Put numbers that change into one tensor, and upload that.",
        snippet: Some("constant"),
        cause: "many_small_copies",
        ..AT_CALLS
    },
    // Downloads.
    Known {
        kind: "library_downloads",
        signs: &[&[Is(InLibrary)]],
        title: "A library downloads tensors",
        fix: "The copy is in the library's line above, so a stream of yours cannot hide it. Give the library less to download, call it less often, or look for an option that keeps its results on the GPU.",
        keeps_waits: true,
        cause: "pageable_download",
        ..AT_CALLS
    },
    // Loaders.
    Known {
        kind: "no_workers",
        signs: &[&[Operator(&["SingleProcess"]), Is(UploadsArePinned)]],
        title: "The DataLoader has no workers",
        fix: "Each batch is made inside the step. Give it `num_workers` and `persistent_workers=True`. If the dataset is tensors that fit on the GPU, keep them there and slice them, with no DataLoader.",
        cause: "slow_loader",
        ..AT_CALLS
    },
    Known {
        kind: "no_workers_or_pinning",
        signs: &[&[Operator(&["SingleProcess"])]],
        title: "The DataLoader has no workers",
        fix: "Each batch is made inside the step. Give it `num_workers`, `pin_memory=True` and `persistent_workers=True`. If the dataset is tensors that fit on the GPU, keep them there and slice them, with no DataLoader.",
        snippet: Some("workers"),
        cause: "slow_loader",
        ..AT_CALLS
    },
    Known {
        kind: "first_batches",
        signs: &[&[Is(FirstBatch)]],
        title: "The GPU waits for each epoch's first batch",
        fix: "Workers load nothing ahead between epochs, so more of them will not help. Make the epochs longer, with a sampler that goes through the data several times, or make a batch cheaper.",
        keeps_waits: true,
        cause: "slow_loader",
        ..AT_CALLS
    },
    Known {
        kind: "slow_items",
        signs: &[&[Is(CoresAreFull)]],
        title: "The DataLoader's workers are too slow",
        fix: "They already fill the cores, so more will not help. Make each item cheaper: decode and resize once beforehand, keep images as `uint8`, and convert and augment them on the GPU.",
        keeps_waits: true,
        cause: "slow_loader",
        ..AT_CALLS
    },
    Known {
        kind: "few_workers",
        signs: &[&[Operator(&["MultiProcessing"]), Is(UploadsArePinned)]],
        title: "The DataLoader's workers are too slow",
        fix: "Raise `num_workers`, up to the number of cores. Or make each item cheaper: keep images as `uint8`, and convert and augment them on the GPU.",
        keeps_waits: true,
        cause: "slow_loader",
        ..AT_CALLS
    },
    // Collectives.
    Known {
        kind: "all_to_all",
        signs: &[&[Kernel(&["SendRecv", "AllToAll", "alltoall"])]],
        title: "No kernel runs beside an all-to-all or a send",
        fix: "The next layer needs what it brings, so it cannot be skipped. Split the batch in two, start each half's exchange with `async_op=True`, and compute on the other half before you wait. Or send less, as `bfloat16`. It also lasts until the slowest rank joins it, so diagnose the other ranks too.",
        cause: "exposed_communication",
        ..AT_CALLS
    },
    Known {
        kind: "sharding",
        signs: &[&[Kernel(&["AllGather", "ReduceScatter"])]],
        title: "No kernel runs beside gathering or scattering shards",
        fix: "With FSDP, wrap each block by itself, so that the next one is gathered meanwhile. If memory allows, set `reshard_after_forward=False`, or use larger batches. It also lasts until the slowest rank joins it, so diagnose the other ranks too.",
        cause: "exposed_communication",
        ..AT_CALLS
    },
    Known {
        kind: "broadcast",
        signs: &[&[Kernel(&["Broadcast"])]],
        title: "No kernel runs beside a broadcast",
        fix: "`DistributedDataParallel` broadcasts buffers before each forward pass. If they never change, give it `broadcast_buffers=False`. It also lasts until the slowest rank joins it, so diagnose the other ranks too.",
        cause: "exposed_communication",
        ..AT_CALLS
    },
    // Launches.
    Known {
        kind: "optimizer_by_tensor",
        signs: &[&[
            In("torch/optim/optimizer.py", ""),
            Is(InLibrary),
            Not(&In("torch/optim/", "_fused_adam")),
            Not(&In("torch/autograd/", "")),
            Not(&In("torch/nn/modules/", "")),
        ]],
        title: "The optimizer launches many short kernels",
        fix: "Give it `fused=True`, or `foreach=True` if it has no such option.",
        keeps_waits: true,
        cause: "launch_bound",
        ..AT_CALLS
    },
    Known {
        kind: "between_graphs",
        signs: &[&[Is(HasGraphs)]],
        title: "Short kernels are launched between graphs",
        fix: "Part of the step is already a graph. Bring the lines above into it, or use larger batches. With `torch.compile`, `TORCH_LOGS=graph_breaks` says what splits it.",
        cause: "launch_bound",
        ..AT_CALLS
    },
    Known {
        kind: "generation",
        signs: &[&[In("transformers/generation/utils.py", "")]],
        title: "`generate` launches each token's kernels one by one",
        fix: "Pass `cache_implementation=\"static\"`, which compiles the step and replays it as a graph. The first call then takes far longer. Or generate for many prompts at once.",
        cause: "launch_bound",
        ..AT_CALLS
    },
    Known {
        kind: "compiled",
        signs: &[
            &[In("torch/_dynamo/eval_frame.py", "compile_wrapper")],
            &[In("torch/_inductor/", "")],
        ],
        title: "A compiled step launches its kernels one by one",
        fix: "Give `torch.compile` `mode=\"reduce-overhead\"`, which replays them as a graph. Clone any output that must outlast the next call.",
        cause: "launch_bound",
        ..AT_CALLS
    },
    Known {
        kind: "builtin_over_a_tensor",
        signs: &[&[
            Is(PyTorch),
            Is(Repeated),
            Source(&[" sum(", "(sum(", "=sum("]),
            Not(&Source(&[" for "])),
        ]],
        title: "A built-in function goes through a tensor a row at a time",
        fix: "Python's `sum` launches a kernel for each row. Use the tensor's own method: `x.sum(0)` for `sum(x)`.",
        keeps_waits: true,
        cause: "launch_bound",
        ..AT_CALLS
    },
    Known {
        kind: "loop_over_items",
        signs: &[&[
            Is(PyTorch),
            Is(Repeated),
            HAS_SOURCE,
            Not(&Is(InLibrary)),
            Not(&In("torch/autograd/", "")),
            Not(&In("torch/_tensor.py", "backward")),
        ]],
        title: "A Python loop launches short kernels for each item",
        fix: "If its turns are independent, do them all with one operator: stack the items, or use `torch.vmap`, or `torch._foreach_mul_` and its kin for a list of tensors. If each turn needs the last, replay the loop as a graph, with `torch.cuda.graph`.",
        cause: "launch_bound",
        ..AT_CALLS
    },
];
