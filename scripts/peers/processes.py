"""Gives each workload a fresh process, so that none inherits another's pools or threads."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from typing import Any

import torch

from harness import Arm, Recording, Samples, cores

Workload = Callable[[Recording], None]


class Threaded(Arm):
    """It starts threads of its own, which can slow PyTorch's for as long as the process lasts."""


class Share(Recording):
    """Times only the arms that are `Threaded`, or only those that are not."""

    def __init__(self, *, threaded: bool) -> None:
        super().__init__()
        self.threaded = threaded

    def compare(
        self, figure: str, title: str, moved: int, arms: list[Arm], *rest: Any, **options: Any
    ) -> Samples:
        own = [arm for arm in arms if isinstance(arm, Threaded) == self.threaded]
        return super().compare(figure, title, moved, own, *rest, **options)


def python_threads() -> ThreadPoolExecutor:
    """Each copies alone, or together they would start far more threads than cores."""
    return ThreadPoolExecutor(cores(), initializer=torch.set_num_threads, initargs=(1,))


def filled(workload: Workload, recording: Recording) -> Recording:
    workload(recording)
    return recording


def measure(whole: Recording, workload: Workload, *, threaded: bool = False) -> None:
    """Forking spares it the import of PyTorch, but only works before CUDA has been used."""
    with ProcessPoolExecutor(1, get_context("fork")) as process:
        part = process.submit(filled, workload, Share(threaded=threaded)).result()
    whole.series += part.series
    whole.values += part.values
    whole.claims += part.claims
    whole.figures += [figure for figure in part.figures if figure not in whole.figures]
