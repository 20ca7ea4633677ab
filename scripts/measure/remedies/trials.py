"""A remedy is a function that plants a fault, fixes it if told to, and measures the trouble."""

import signal
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from multiprocessing.connection import Connection

import torch
from torch import Tensor

from measure.harness.cases import case
from measure.harness.recording import Recording

MIB, TRIALS, PATIENCE_S = 1 << 20, 10, 40
Trouble = Callable[[bool], float]
Trial = Callable[[bool, float], bool]


def shrinks(unit: str) -> Callable[[Trouble], None]:
    """Each side is a case, and so begins with empty pools. claims.toml has the bound."""

    def keep(trouble: Trouble) -> None:
        def measure(name: str, side: str, recording: Recording) -> None:
            signal.alarm(PATIENCE_S)
            recording.value(name, f"As {side}", trouble(side == "fixed"), unit)

        for side in "planted", "fixed":
            name = f"{trouble.__name__}/{side}"
            case(name, is_repeated=True)(partial(measure, name, side))

    return keep


def cures(trial: Trial) -> None:
    """A trial is given a value that no earlier one used, and says whether it went wrong."""

    @wraps(trial)
    def wrong_trials(fixed: bool) -> float:
        wrong = 0
        for number in range(1, TRIALS + 1):
            wrong += trial(fixed, 100.0 * number)
            torch.cuda.synchronize()
        return wrong

    shrinks("count")(wrong_trials)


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
