"""What the loops share. Each is run as `FILE NAME`, and prints its mean step in nanoseconds.

A line that makes the host wait ends in a comment: `# or: STATEMENT` is that line with no wait, and
`# value, or: STATEMENT` is one that leaves its value on the GPU.
"""

import fcntl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor, nn

STEPS, WARM_UP = 30, 5


@cache
def layers() -> nn.Module:
    blocks = (part for _ in range(8) for part in (nn.Linear(2048, 2048), nn.GELU()))
    return nn.Sequential(*blocks).to("cuda", torch.bfloat16).requires_grad_(False)


def model(batch: Tensor) -> Tensor:
    """About 2 ms on an H100."""
    return layers()(batch.bfloat16().repeat(8, 1))[:64].float()


def work(milliseconds: float) -> None:
    """Stands for preparing a batch."""
    end = time.perf_counter() + milliseconds / 1e3
    while time.perf_counter() < end:
        pass


def batch(value: float = 1.0) -> Tensor:
    return torch.full((2048, 2048), value, dtype=torch.half).pin_memory()


@contextmanager
def turn() -> Iterator[None]:
    """Processes take turns on the GPU, and start up side by side."""
    with open(torch.__file__, "rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def loop(step: Callable[[int], object]) -> None:
    model(batch().cuda())
    with turn():
        for number in range(WARM_UP):
            step(number)
        torch.cuda.synchronize()
        start = time.perf_counter_ns()
        for number in range(STEPS):
            step(WARM_UP + number)
        torch.cuda.synchronize()
        print((time.perf_counter_ns() - start) // STEPS)
