"""Threads that an arm starts can slow PyTorch's own for as long as the process lasts."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch

from measure.harness.cases import case
from measure.harness.recording import Recording
from measure.harness.timing import Arm, cores


class Threaded(Arm):
    """It starts threads of its own."""


def only(arms: list[Arm], threaded: bool) -> list[Arm]:
    return [arm for arm in arms if isinstance(arm, Threaded) == threaded]


def two_cases(name: str, measure: Callable[[bool, Recording], None]) -> None:
    """One for the arms that are `Threaded`, and one for the rest."""
    case(name, is_repeated=True)(partial(measure, False))
    case(f"{name}/threaded", is_repeated=True)(partial(measure, True))


def python_threads() -> ThreadPoolExecutor:
    """Each copies alone, or together they would start far more threads than cores."""
    return ThreadPoolExecutor(cores(), initializer=torch.set_num_threads, initargs=(1,))
