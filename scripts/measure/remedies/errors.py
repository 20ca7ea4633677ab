"""The remedies of the page "Error messages and crashes"."""

import resource
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from traceback import format_exception

import torch
from torch import Tensor
from torch.utils.data import DataLoader

from measure.remedies.trials import MIB, on_gpu, pinned, shrinks

Attempt = Callable[[bool], None]
CAPTURE_ERRORS = ("when stream is capturing", "during CUDA graph capture")
FORK_ERRORS = ("in forked subprocess", "initialization error")


def ends(messages: tuple[str, ...]) -> Callable[[Attempt], None]:
    """Only an error with one of the messages that the page quotes counts as the fault."""

    def keep(attempt: Attempt) -> None:
        @wraps(attempt)
        def errors(fixed: bool) -> float:
            try:
                attempt(fixed)
            except (RuntimeError, OSError) as error:
                if any(message in "".join(format_exception(error)) for message in messages):
                    return 1
                raise
            return 0

        shrinks("count")(errors)

    return keep


@ends(CAPTURE_ERRORS)
def constant_on_the_gpu(fixed: bool) -> None:
    graph, x = torch.cuda.CUDAGraph(), on_gpu(1)
    with torch.cuda.graph(graph):
        x *= torch.full((1,), 2.0, device="cuda") if fixed else torch.tensor([2.0], device="cuda")
    graph.replay()
    assert x[0] == 2


@ends(CAPTURE_ERRORS)
def thread_local_capture(fixed: bool) -> None:
    graph, x, mode = torch.cuda.CUDAGraph(), on_gpu(1), "thread_local" if fixed else "global"
    with ThreadPoolExecutor(1) as thread, torch.cuda.graph(graph, capture_error_mode=mode):
        x *= 2
        thread.submit(pinned, 0, 64 * MIB).result()
    graph.replay()
    assert x[0] == 2


@ends(("Too many open files", "0 items of ancdata"))
def clone_what_is_kept(fixed: bool) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    loader = DataLoader(torch.rand(400, 10), num_workers=1, timeout=10)
    kept = []
    try:
        for batch in loader:
            kept.append(batch.clone() if fixed else batch)
    finally:
        kept.clear()


def pinned_item(size: int) -> Tensor:
    return torch.ones(size).pin_memory()


@ends(FORK_ERRORS)
def let_the_loader_pin(fixed: bool) -> None:
    on_gpu(1)
    make = torch.ones if fixed else pinned_item
    (batch,) = DataLoader([1000], None, collate_fn=make, num_workers=1, pin_memory=fixed)
    assert batch.is_pinned()


@ends(FORK_ERRORS)
def spawn_the_workers(fixed: bool) -> None:
    on_gpu(1)
    start = "spawn" if fixed else "fork"
    list(
        DataLoader(
            [1000], None, collate_fn=pinned_item, num_workers=1, multiprocessing_context=start
        )
    )
