"""Times arms as the Rust harness does."""

import os
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from measure.harness.recording import Recording

MIN_SAMPLES = 6
# A settled arm has run so often, or for so many seconds, and then gives so many samples in a row.
SETTLING_RUNS, SETTLING_TIME, IN_A_ROW = 3, 0.06, 3


@dataclass
class Arm:
    name: str
    label: str
    role: str
    work: Callable[[], Any]
    # PyTorch's CPU threads while this arm runs. None means all the cores.
    threads: int | None = None


def cores() -> int:
    return len(os.sched_getaffinity(0))


def sample(arm: Arm, prepare: Callable[[], Any]) -> tuple[int, Any]:
    prepare()
    torch.cuda.synchronize()
    start = time.perf_counter_ns()
    result = arm.work()
    torch.cuda.synchronize()
    return time.perf_counter_ns() - start, result


def take_turn(arm: Arm, prepare: Callable[[], Any], *, settled: bool) -> list[int]:
    torch.set_num_threads(arm.threads or cores())
    start = time.monotonic()
    for _ in range(SETTLING_RUNS if settled else 0):
        if time.monotonic() - start < SETTLING_TIME:
            sample(arm, prepare)
    return [sample(arm, prepare)[0] for _ in range(IN_A_ROW if settled else 1)]


def compare(
    recording: Recording,
    figure: str,
    title: str,
    moved: int,
    arms: list[Arm],
    verify: Callable[[Any], bool],
    *,
    wipe: Callable[[], Any] = lambda: None,
    patience: float = 2.0,
    prepare: Callable[[], Any] = lambda: None,
    settled: bool = False,
) -> None:
    """Checks each arm once, then times them all in shuffled rounds."""
    for arm in arms:
        torch.set_num_threads(arm.threads or cores())
        wipe()
        if not verify(sample(arm, prepare)[1]):
            raise SystemExit(f"error: {figure}/{arm.name} delivered wrong data")
    samples: dict[str, list[int]] = {arm.name: [] for arm in arms}
    shuffler, start = random.Random(0), time.monotonic()
    for done in range(0, 201, IN_A_ROW if settled else 1):
        if done >= MIN_SAMPLES and time.monotonic() - start > patience:
            break
        for arm in shuffler.sample(arms, len(arms)):
            samples[arm.name] += take_turn(arm, prepare, settled=settled)
    recording.figure(figure, title)
    for arm in arms:
        recording.samples(f"{figure}/{arm.name}", arm.label, arm.role, samples[arm.name], moved)
