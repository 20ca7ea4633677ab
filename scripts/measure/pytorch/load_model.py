"""The load_model example's file, by safetensors, by hand, and by InstantTensor.

Every way opens the file and reads its header within the timing. Each takes its tensors from
PyTorch's pool, which is warm, so no way allocates GPU memory for them from the driver.
"""

import json
import os
import resource
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import instanttensor
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from measure.harness.cases import case
from measure.harness.commands import scratch
from measure.harness.recording import Recording
from measure.harness.timing import Arm, compare, cores, sample
from measure.pytorch.threads import Threaded, only, python_threads, two_cases
from measure.pytorch.tutorial import MIB
from measure.pytorch.wire_speed import Slot, ring

Model = dict[str, Tensor]
LAYERS, ROWS, PIECE = 30, 4096, 8 * MIB
TYPES = {"BF16": torch.bfloat16, "F16": torch.float16, "I8": torch.int8, "F32": torch.float32}
LAYER = [
    ("attention", torch.bfloat16, 4096),
    ("up", torch.float16, 2048),
    ("down", torch.int8, 4096),
    ("scale", torch.float32, 1),
    ("norm", torch.float32, 1),
]


def model_file() -> str:
    """Made by the first case that needs it."""
    path = str(scratch() / "model.safetensors")
    if os.path.exists(path):
        return path
    model = {
        f"{layer}.{name}": torch.randint(100, (ROWS, columns), device="cuda").to(dtype)
        for layer in range(LAYERS)
        for name, dtype, columns in LAYER
    }
    save_file(model, path)
    os.sync()
    return path


def by_hand(path: str, piece: int) -> Model:
    model = {}
    for name, mapped in load_file(path).items():
        model[name] = torch.empty_like(mapped, device="cuda")
        pieces = (whole.view(-1).split(piece // mapped.itemsize) for whole in (mapped, model[name]))
        for source, place in zip(*pieces, strict=True):
            place.copy_(source.pin_memory(), non_blocking=True)
    return model


def on_threads(path: str, pool: ThreadPoolExecutor, rings: list[list[Slot]]) -> Model:
    """As the library does it: each thread reads its pieces straight into pinned memory."""
    with open(path, "rb") as file:
        length = int.from_bytes(file.read(8), "little")
        model: Model = {}
        work: list[tuple[int, Tensor]] = []
        for name, entry in json.loads(file.read(length)).items():
            start, end = entry["data_offsets"]
            whole = torch.empty(end - start, dtype=torch.uint8, device="cuda")
            model[name] = whole.view(TYPES[entry["dtype"]]).view(entry["shape"])
            work += zip(
                range(8 + length + start, 8 + length + end, PIECE), whole.split(PIECE), strict=True
            )

        def read(share: int) -> None:
            for index, (offset, place) in enumerate(work[share :: len(rings)]):
                pinned, sent = rings[share][index % 2]
                staged = pinned.view(torch.uint8)[: len(place)]
                sent.synchronize()
                os.preadv(file.fileno(), [staged.numpy()], offset)
                place.copy_(staged, non_blocking=True)
                sent.record()

        list(pool.map(read, range(len(rings))))
    return model


def instantly(path: str, backend: instanttensor.Backend | None, threads: int | None) -> Model:
    with instanttensor.safe_open(path, "pt", 0, backend=backend, concurrency=threads) as file:
        return dict(file.tensors())


def forget(path: str) -> None:
    with open(path, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def bytes_from_disk() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_inblock * 512


def ways(path: str) -> list[Arm]:
    rings, mapping = [ring(2, PIECE) for _ in range(min(16, cores()))], instanttensor.Backend.MMAP
    pin_each = partial(by_hand, path, os.path.getsize(path))
    pin_pieces = partial(by_hand, path, 16 * MIB)
    read = partial(on_threads, path, python_threads(), rings)
    reading = f"Read in pieces on {len(rings)} Python threads"
    instant, everywhere = (
        partial(instantly, path, mapping),
        f"InstantTensor, MMAP, {cores()} threads",
    )
    return [
        Arm("pageable_safetensors", "safetensors", "pageable", partial(load_file, path, "cuda")),
        Arm("pageable_pin", "Mapped, pin_memory() on each", "pinning", pin_each),
        Arm("pageable_pieces", "Mapped, pin_memory() on 16 MiB pieces", "pinning", pin_pieces),
        Threaded("pageable_threads", reading, "pinning", read, 1),
        Threaded("pageable_instant", "InstantTensor, MMAP", "pinning", partial(instant, None)),
        Threaded("pageable_instant_all", everywhere, "pinning", partial(instant, cores())),
    ]


def checker(path: str) -> Callable[[Model], bool]:
    expected = load_file(path, "cuda")
    return lambda model: all(torch.equal(model[name], one) for name, one in expected.items())


def cached(threaded: bool, recording: Recording) -> None:
    path, title = model_file(), "PyTorch: time to load a file that the system has cached"
    size, arms = os.path.getsize(path), only(ways(path), threaded)
    compare(recording, "cached_2GB", title, size, arms, checker(path), patience=1, settled=True)


two_cases("cached_2GB", cached)


@case("cold_2GB")
def cold(recording: Recording) -> None:
    """Keeps only the loads for which the system really read the disk."""
    path = model_file()
    (plain, pin_each, _, read, mapped, _), verify = ways(path), checker(path)
    # InstantTensor's default passes the cache by, which is meant for this case. Its MMAP
    # keeps the file mapped for good, and so cached, and has to come last.
    default = partial(instantly, path, None, None)
    direct = Arm("pageable_direct", "InstantTensor, default", "pinning", default)
    arms, size = [plain, pin_each, read, direct, mapped], os.path.getsize(path)
    pin_each.work()
    for arm in arms:
        torch.set_num_threads(arm.threads or cores())
        before = bytes_from_disk()
        took, model = sample(arm, partial(forget, path))
        if not verify(model):
            raise SystemExit(f"error: cold_2GB/{arm.name} delivered wrong data")
        if bytes_from_disk() - before > 0.9 * size:
            recording.figure("cold_2GB", "PyTorch: time to load it from the disk, once each")
            recording.samples(f"cold_2GB/{arm.name}", arm.label, arm.role, [took], size)
        else:
            print(f"cold_2GB/{arm.name}: skipped, because the file stayed in the cache")
        del model
