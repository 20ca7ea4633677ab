"""The workloads of PyTorch's pinned-memory tutorial, in PyTorch and TensorDict."""

from collections.abc import Callable, Iterable
from functools import partial

import torch
from tensordict import TensorDict
from torch import Tensor

from measure.harness.cases import case
from measure.harness.recording import Recording
from measure.harness.timing import Arm, compare, cores

MIB = 1 << 20


def buffers(count: int, length: int = 1_000_000) -> list[Tensor]:
    """No two are alike. Adding is many times as fast as drawing each afresh."""
    first = torch.rand(length)
    return [first + index for index in range(count)]


def one_gibibyte() -> Tensor:
    return torch.cat(buffers(256, MIB))


def equals(expected: list[Tensor]) -> Callable[[Iterable[Tensor]], bool]:
    on_gpu = [tensor.cuda() for tensor in expected]
    return lambda found: all(torch.equal(a.cuda(), b) for a, b in zip(found, on_gpu, strict=True))


def send(tensors: list[Tensor], *, pin: bool = False, wait: bool = True) -> list[Tensor]:
    if pin:
        return [tensor.pin_memory().to("cuda", non_blocking=not wait) for tensor in tensors]
    return [tensor.to("cuda", non_blocking=not wait) for tensor in tensors]


@case("one_tensor")
def one_tensor(recording: Recording) -> None:
    pageable = [torch.rand(1_000_000)]
    pinned = [pageable[0].pin_memory()]
    pin_and_send = partial(send, pageable, pin=True)
    many = f"{cores()} threads"
    arms = [
        Arm("pageable", "pageable.to()", "pageable", partial(send, pageable)),
        Arm("pinned", "pinned.to()", "pinned", partial(send, pinned)),
        Arm("pin_one_thread", "pin_memory().to(), 1 thread", "pinning", pin_and_send, 1),
        Arm("pin_all_threads", f"pin_memory().to(), {many}", "pinning", pin_and_send),
    ]
    title = "PyTorch: time to upload one tensor"
    compare(recording, "single", title, 4_000_000, arms, equals(pageable))


@case("gibibyte")
def gibibyte(recording: Recording) -> None:
    pinned = torch.rand(256 * MIB).pin_memory()
    device = torch.empty_like(pinned, device="cuda")
    arms = [Arm("pinned", "Pinned", "pinned", lambda: [device.copy_(pinned, non_blocking=True)])]
    title = "PyTorch: time to upload 1 GiB"
    compare(
        recording,
        "gibibyte",
        title,
        1024 * MIB,
        arms,
        equals([pinned]),
        wipe=device.zero_,
        patience=0.5,
    )


@case("small_tensors")
def small_tensors(recording: Recording) -> None:
    tensors = [torch.rand(1000) for _ in range(1000)]
    arms = [
        Arm("each", ".to()", "pageable", partial(send, tensors)),
        Arm("once", ".to(non_blocking=True)", "pageable", partial(send, tensors, wait=False)),
    ]
    title = "PyTorch: time to upload 1000 small tensors"
    compare(recording, "many", title, 4_000_000, arms, equals(tensors))


@case("synergies")
def synergies(recording: Recording) -> None:
    tensors = buffers(1000)
    pinned = [tensor.pin_memory() for tensor in tensors]
    ways = [
        ("pageable", "Pageable", "pageable", partial(send, tensors)),
        ("pinned", "Already pinned", "pinned", partial(send, pinned)),
        ("staged", "pin_memory() first", "pinning", partial(send, tensors, pin=True)),
    ]
    arms = [
        Arm(f"{name}_{suffix}", f"{label}, {words}", role, partial(work, wait=wait))
        for name, label, role, work in ways
        for suffix, words, wait in [("each", "blocking", True), ("once", "non_blocking", False)]
    ]
    title = "PyTorch: time to upload 1000 large tensors"
    compare(recording, "synergies", title, 4_000_000_000, arms, equals(tensors))


@case("tensordict")
def tensordict(recording: Recording) -> None:
    tensors = buffers(1000)
    keys = [str(index) for index in range(len(tensors))]
    batch = TensorDict(dict(zip(keys, tensors, strict=True)))

    def move(**options: bool | int) -> list[Tensor]:
        moved = batch.to("cuda", **options)
        return [moved[key] for key in keys]

    arms = [
        Arm("blocking", "Blocking", "pageable", partial(move, non_blocking=False)),
        Arm("non_blocking", "Non-blocking", "pageable", move),
    ]
    for threads in [0, 4]:
        label = f"non_blocking_pin, num_threads={threads}"
        work = partial(move, non_blocking_pin=True, num_threads=threads)
        arms.append(Arm(f"pin_{threads}", label, "pinning", work))
    title = "TensorDict: time to upload 1000 large tensors"
    compare(recording, "tensordict", title, 4_000_000_000, arms, equals(tensors))
