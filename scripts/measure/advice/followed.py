"""What a language model made of each loop, given only its diagnosis and its source with no marks.

It followed the first fix to the letter. Each edit is a text, and what takes its place.
"""

EDITS: dict[str, list[tuple[str, str]]] = {
    "activation_survey": [
        (
            """\
meters = [[MeanMetric().to("cuda") for _ in range(2)] for _ in layers]
""",
            """\
meters = [[MeanMetric(nan_strategy="disable").to("cuda") for _ in range(2)] for _ in layers]
""",
        ),
    ],
    "autoencoder": [
        (
            """\
import tempfile
""",
            """\
import tempfile
import threading
""",
        ),
        (
            """\
data = torch.randn(4, 16384, 2048, device="cuda", dtype=torch.bfloat16)
""",
            """\
data = torch.randn(4, 16384, 2048, device="cuda", dtype=torch.bfloat16)
writer = None
""",
        ),
        (
            """\
def step(number: int) -> None:
""",
            """\
def step(number: int) -> None:
    global writer
""",
        ),
        (
            """\
        state = {"step": number, "model": model.state_dict()}
        torch.save(state, Path(folder.name) / f"step-{number}.pt")
""",
            """\
        if writer is not None:
            writer.join()
        weights = model.state_dict().items()
        copies = {name: one.to("cpu", non_blocking=True) for name, one in weights}
        state = {"step": number, "model": copies}
        copied = torch.cuda.current_stream().record_event()

        def write() -> None:
            copied.synchronize()
            torch.save(state, Path(folder.name) / f"step-{number}.pt")

        writer = threading.Thread(target=write)
        writer.start()
""",
        ),
        (
            """\
loop(step, steps=32, warm_up=4)
""",
            """\
loop(step, steps=32, warm_up=4)
if writer is not None:
    writer.join()
""",
        ),
    ],
    "eeg_decoder": [
        (
            """\
metadata = pd.DataFrame({"subject": "s01", "target": rng.integers(4, size=len(windows))})
""",
            """\
metadata = pd.DataFrame({"subject": "s01", "target": rng.integers(4, size=len(windows))})
labels = torch.tensor(metadata["target"].to_numpy())
""",
        ),
        (
            """\
    labels = [metadata.iloc[pick]["target"] for pick in picks]
    targets = torch.from_numpy(np.array(labels)).cuda()
""",
            """\
    targets = labels[torch.from_numpy(picks)].cuda()
""",
        ),
    ],
    "expert_mixture": [
        (
            """\
        mixed = hidden.clone()
""",
            """\
        mixed = hidden.clone()
        groups = chosen.flatten()
        order = groups.argsort()
        sizes = torch.bincount(groups, minlength=len(experts)).tolist()
        all_rows, all_slots = (order // 2).split(sizes), (order % 2).split(sizes)
""",
        ),
        (
            """\
            mask = chosen == index
            if mask.any():
                rows, slots = torch.where(mask)
                output = expert(hidden[rows]) * weights[rows, slots][:, None]
                mixed.index_add_(0, rows, output)
""",
            """\
            rows, slots = all_rows[index], all_slots[index]
            output = expert(hidden[rows]) * weights[rows, slots][:, None]
            mixed.index_add_(0, rows, output)
""",
        ),
    ],
    "flow_matching": [
        (
            """\
    source = torch.randn(target.shape).to(target.device)
""",
            """\
    source = torch.randn(target.shape, device="cuda")
""",
        ),
    ],
    "frame_interpolator": [
        (
            """\
import tempfile
""",
            """\
import tempfile
from concurrent.futures import ThreadPoolExecutor
""",
        ),
        (
            """\
folder = tempfile.TemporaryDirectory()
""",
            """\
folder = tempfile.TemporaryDirectory()
pool = ThreadPoolExecutor(8)
""",
        ),
        (
            """\
    image.save(Path(folder.name) / f"{number:05}.png")
""",
            """\
    pool.submit(image.save, Path(folder.name) / f"{number:05}.png")
""",
        ),
        (
            """\
loop(step, steps=15, warm_up=3)
""",
            """\
loop(step, steps=15, warm_up=3)
pool.shutdown(wait=True)
""",
        ),
    ],
    "latent_prior": [
        (
            """\
average = copy.deepcopy(model).requires_grad_(False)
""",
            """\
average = copy.deepcopy(model).requires_grad_(False).cuda()
""",
        ),
    ],
    "lesion_segmenter": [
        (
            """\
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
""",
            """\
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
outsides = [[distance_transform_edt(~mask) for mask in masks] for masks in labels]
insides = [[distance_transform_edt(mask) for mask in masks] for masks in labels]
""",
        ),
        (
            """\
def boundary_loss(chances: torch.Tensor, masks: np.ndarray) -> torch.Tensor:
    outside = [distance_transform_edt(~mask) for mask in masks]
    inside = [distance_transform_edt(mask) for mask in masks]
""",
            """\
def boundary_loss(chances: torch.Tensor, item: int) -> torch.Tensor:
    outside = outsides[item]
    inside = insides[item]
""",
        ),
        (
            """\
    boundary_loss(logits[:, 0].float().sigmoid(), labels[number % 4]).backward()
""",
            """\
    boundary_loss(logits[:, 0].float().sigmoid(), number % 4).backward()
""",
        ),
    ],
    "normalising_flow": [
        (
            """\
        log_det = log_det + sum(log_scale)
""",
            """\
        log_det = log_det + log_scale.sum(0)
""",
        ),
    ],
    "passage_embedder": [
        (
            """\
import gc

""",
            """\
""",
        ),
        (
            """\
    if number % 3 == 2:
        gc.collect()
""",
            """\
""",
        ),
    ],
    "photo_features": [
        (
            """\
torch.backends.cudnn.benchmark = True
""",
            """\
torch.backends.cudnn.benchmark = False
""",
        ),
    ],
    "prompt_prefill": [
        (
            """\
def add_positions(out: tl.tensor, table: tl.tensor, length: tl.constexpr) -> None:
""",
            """\
def add_positions(out: tl.tensor, table: tl.tensor, length: tl.tensor) -> None:
""",
        ),
    ],
    "q_learning": [
        (
            """\
memory = [rng.random(64, dtype=np.float32) for _ in range(20_000)]
""",
            """\
memory = np.stack([rng.random(64, dtype=np.float32) for _ in range(20_000)])
""",
        ),
        (
            """\
    sample = [memory[pick] for pick in picks]
""",
            """\
    sample = memory[picks]
""",
        ),
    ],
    "radiance_field": [
        (
            """\

torch.autograd.set_detect_anomaly(True)
""",
            """\
""",
        ),
    ],
    "residual_encoder": [
        (
            """\
        logger.debug(f"layer {index}: scale {scale}")
""",
            """\
        logger.debug("layer %s: scale %s", index, scale)
""",
        ),
    ],
    "review_classifier": [
        (
            """\
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
""",
            """\
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
batches = [tokenizer(texts, truncation=True, return_tensors="pt") for texts in reviews]
""",
        ),
        (
            """\
    texts = reviews[number % 4]
    batch = tokenizer(texts, truncation=True, return_tensors="pt")
""",
            """\
    batch = batches[number % 4]
""",
        ),
    ],
    "robot_rollout": [
        (
            """\
log_probs = torch.empty(24, 4096, device="cuda")
""",
            """\
log_probs = torch.empty(24, 4096, device="cuda")
torch.distributions.Distribution.set_default_validate_args(False)
""",
        ),
    ],
    "scan_denoiser": [
        (
            """\
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
""",
            """\
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
scans = []
for path in cases:
    with np.load(path) as case:
        scans.append(case["scan"])
""",
        ),
        (
            """\
    with np.load(cases[number % len(cases)]) as case:
        slices = case["scan"][first : first + 4]
""",
            """\
    slices = scans[number % len(scans)][first : first + 4]
""",
        ),
    ],
    "scene_fitter": [
        (
            """\
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
""",
            """\
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
allowed = torch.nonzero(masks).cuda()
""",
        ),
        (
            """\
    allowed = torch.nonzero(masks)
    pixels = allowed[torch.randint(len(allowed), (4096,))].cuda()
""",
            """\
    pixels = allowed[torch.randint(len(allowed), (4096,), device="cuda")]
""",
        ),
    ],
    "story_sampler": [
        (
            """\
            factor = penalty if scores[row, token] < 0 else 1 / penalty
""",
            """\
            factor = torch.where(scores[row, token] < 0, penalty, 1 / penalty)
""",
        ),
    ],
}
