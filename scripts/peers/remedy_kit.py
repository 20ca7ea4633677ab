"""A remedy is a function that plants a fault, fixes it if told to, and measures the trouble."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection

import torch
from torch import Tensor

MIB, TRIALS = 1 << 20, 10
Trouble = Callable[[bool], float]
Trial = Callable[[bool, float], bool]


@dataclass(frozen=True)
class Remedy:
    statement: str
    trouble: Trouble
    unit: str
    # The share of the trouble that may remain after the fix.
    most_left: float


REMEDIES: dict[str, Remedy] = {}


def shrinks(unit: str, most_left: float, statement: str) -> Callable[[Trouble], None]:
    def keep(trouble: Trouble) -> None:
        REMEDIES[trouble.__name__] = Remedy(statement, trouble, unit, most_left)

    return keep


def cures(statement: str) -> Callable[[Trial], None]:
    """A trial is given a value that no earlier one used, and says whether it went wrong."""

    def keep(trial: Trial) -> None:
        def wrong_trials(fixed: bool) -> float:
            wrong = 0
            for number in range(1, TRIALS + 1):
                wrong += trial(fixed, 100.0 * number)
                torch.cuda.synchronize()
            return wrong

        REMEDIES[trial.__name__] = Remedy(statement, wrong_trials, "count", 0)

    return keep


def stall(milliseconds: float = 20) -> None:
    torch.cuda._sleep(int(milliseconds * 2e6))


def streams() -> tuple[torch.cuda.Stream, torch.cuda.Stream]:
    return torch.cuda.current_stream(), torch.cuda.Stream()


def pinned(value: float, size: int = MIB) -> Tensor:
    return torch.full((size // 4,), value, dtype=torch.float32, pin_memory=True)


def on_gpu(value: float, size: int = MIB) -> Tensor:
    tensor = torch.full((size // 4,), value, dtype=torch.float32, device="cuda")
    torch.cuda.synchronize()
    return tensor


def differs(tensor: Tensor, value: float) -> bool:
    torch.cuda.synchronize()
    return bool((tensor != value).any())


def host_held(call: Callable[[], object], before: Callable[[], object] = lambda: None) -> float:
    """The median time that the call takes to return, in nanoseconds."""
    times = []
    for _ in range(7):
        torch.cuda.synchronize()
        before()
        start = time.perf_counter_ns()
        call()
        times.append(time.perf_counter_ns() - start)
    return statistics.median(times)


def time_to_finish(work: Callable[[], object]) -> float:
    return host_held(lambda: (work(), torch.cuda.synchronize()))


@contextmanager
def other_process(job: Callable[[Connection], None]) -> Iterator[Connection]:
    """It forks, so it must come before this process uses CUDA."""
    context = torch.multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=job, args=(theirs,), daemon=True)
    process.start()
    theirs.close()
    yield ours
    process.join()
