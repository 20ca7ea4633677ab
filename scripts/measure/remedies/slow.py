"""The remedies of the page "Slow"."""

import statistics
import time
import warnings
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.utils.data import DataLoader

from measure.remedies.trials import (
    MIB,
    host_held,
    on_gpu,
    pinned,
    shrinks,
    stall,
    streams,
    time_to_finish,
)

takes = shrinks("nanoseconds")


@takes
def time_moves_to_the_wait(fixed: bool) -> float:
    def compute() -> None:
        stall()
        if fixed:
            torch.cuda.synchronize()

    return host_held(on_gpu(1)[0].item, compute)


@takes
def kept_destination(fixed: bool) -> float:
    x, host = on_gpu(1, 128 * MIB), pinned(0, 128 * MIB)
    return time_to_finish(partial(host.copy_, x) if fixed else x.cpu)


@dataclass
class Batch:
    images: Tensor


class PinnableBatch(Batch):
    def pin_memory(self) -> Batch:
        return Batch(self.images.pin_memory())


@shrinks("count")
def own_batch_class(fixed: bool) -> float:
    kind = PinnableBatch if fixed else Batch
    loader = DataLoader(torch.rand(10, 1000), None, collate_fn=kind, pin_memory=True)
    return sum(not batch.images.is_pinned() for batch in loader)


@takes
def concatenate(fixed: bool) -> float:
    tensors = [torch.rand(1000) for _ in range(1000)]
    if fixed:
        return time_to_finish(lambda: torch.cat(tensors).to("cuda", non_blocking=True))
    return time_to_finish(lambda: [one.to("cuda", non_blocking=True) for one in tensors])


@takes
def slice_on_the_gpu(fixed: bool) -> float:
    matrix = torch.rand(4096, 4096).pin_memory()
    if fixed:
        return time_to_finish(lambda: matrix.cuda()[:, :2048].contiguous())
    return time_to_finish(matrix[:, :2048].cuda)


@takes
def dense_host_end(fixed: bool) -> float:
    x = on_gpu(1).half()
    host = pinned(0) if fixed else pinned(0, 2 * MIB)[::2]
    return host_held(lambda: host.copy_(x.float(), non_blocking=True), stall)


def queue_copies(count: int, lanes: list[torch.cuda.Stream]) -> float:
    host, x = pinned(1), on_gpu(0)
    pairs = list(zip(x.chunk(count), host.chunk(count), strict=True))

    def stall_all() -> None:
        stall(100)
        for lane in lanes:
            lane.wait_stream(torch.cuda.current_stream())

    def queue() -> None:
        for index, lane in enumerate(lanes):
            with torch.cuda.stream(lane):
                for place, piece in pairs[index :: len(lanes)]:
                    place.copy_(piece, non_blocking=True)

    return host_held(queue, stall_all)


@takes
def fewer_copies(fixed: bool) -> float:
    return queue_copies(64 if fixed else 2048, [torch.cuda.Stream()])


@takes
def more_queues(fixed: bool) -> float:
    return queue_copies(2048, [torch.cuda.Stream() for _ in range(4 if fixed else 1)])


@shrinks("count")
def no_hidden_syncs(fixed: bool) -> float:
    x, scale, total = on_gpu(1), on_gpu(2)[0], on_gpu(0)[0]
    torch.cuda.set_sync_debug_mode("warn")
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        loss = x.sum() * (scale if fixed else torch.tensor(2.0, device="cuda"))
        total += loss if fixed else loss.item()
    return sum("synchronizing" in str(warning.message) for warning in said)


@takes
def no_empty_cache(fixed: bool) -> float:
    def let_go() -> None:
        torch.empty(64 * MIB, device="cuda")
        if not fixed:
            torch.cuda.empty_cache()

    return host_held(let_go, stall)


def copy_and_kernel(host: Tensor, *, kernel_first: bool) -> float:
    x, side = torch.empty_like(host, device="cuda"), torch.cuda.Stream()

    def copy() -> None:
        with torch.cuda.stream(side):
            x.copy_(host, non_blocking=True)

    calls: list[Callable[[], None]] = [copy, partial(stall, time_to_finish(copy) / 1e6)]
    return time_to_finish(lambda: [call() for call in calls[:: -1 if kernel_first else 1]])


@takes
def kernel_first(fixed: bool) -> float:
    return copy_and_kernel(torch.rand(32 * MIB), kernel_first=fixed)


def two_buffers(size: int, steps: int, milliseconds: float, *, chained: bool) -> None:
    (main, side), host = streams(), torch.empty(size, dtype=torch.uint8, pin_memory=True)
    slots = [(torch.empty_like(host, device="cuda"), main.record_event()) for _ in range(2)]
    for step in range(steps):
        x, used = slots[step % 2]
        side.wait_event(main.record_event() if chained else used)
        with torch.cuda.stream(side):
            x.copy_(host, non_blocking=True)
        main.wait_stream(side)
        stall(milliseconds)
        used.record()


@takes
def unchained(fixed: bool) -> float:
    return time_to_finish(partial(two_buffers, 128 * MIB, 12, 2.5, chained=not fixed))


def small_behind_large(size: int, piece: int, most_in_flight: int) -> float:
    """How long a small upload takes, if it is queued 2 ms into one of 1 GiB."""
    large, place = pinned(1, 1024 * MIB), on_gpu(0, 1024 * MIB)
    small, x, (main, side) = pinned(1, size), on_gpu(0, size), streams()
    pairs = list(zip(place.split(piece // 4), large.split(piece // 4), strict=True))

    def once() -> int:
        torch.cuda.synchronize()
        pieces = deque(pairs)
        in_flight: deque[torch.cuda.Event] = deque()

        def feed() -> None:
            if in_flight and in_flight[0].query():
                in_flight.popleft()
            if pieces and len(in_flight) < most_in_flight:
                destination, source = pieces.popleft()
                with torch.cuda.stream(side):
                    destination.copy_(source, non_blocking=True)
                in_flight.append(side.record_event())

        begun = time.perf_counter_ns()
        while (start := time.perf_counter_ns()) < begun + 2_000_000:
            feed()
        x.copy_(small, non_blocking=True)
        arrived = main.record_event()
        while not arrived.query():
            feed()
        return time.perf_counter_ns() - start

    return statistics.median(once() for _ in range(7))


@takes
def one_piece_at_a_time(fixed: bool) -> float:
    return small_behind_large(256 << 10, (4 if fixed else 1024) * MIB, 1)


@takes
def two_pieces_at_a_time(fixed: bool) -> float:
    return small_behind_large(256 << 10, (4 if fixed else 1024) * MIB, 2)


@takes
def tiny_uploads_pass(fixed: bool) -> float:
    return small_behind_large((4 if fixed else 256) << 10, 1024 * MIB, 1)


def cpu_time(work: Callable[[], object]) -> float:
    start = time.process_time_ns()
    work()
    return time.process_time_ns() - start


@takes
def sleeping_event(fixed: bool) -> float:
    stall(300)
    return cpu_time(
        torch.cuda.current_stream().record_event(torch.cuda.Event(blocking=fixed)).synchronize
    )


@takes
def one_pinning_thread(fixed: bool) -> float:
    if fixed:
        torch.set_num_threads(1)
    batch = torch.rand(MIB)
    batch.pin_memory()

    def loop() -> None:
        for _ in range(30):
            batch.pin_memory()
            time.sleep(0.01)

    return cpu_time(loop)


@takes
def more_workers(fixed: bool) -> float:
    def decode(_: int) -> Tensor:
        done = time.thread_time() + 0.02
        while time.thread_time() < done:
            pass
        return torch.ones(MIB)

    workers = 4 if fixed else 0
    batches = iter(
        DataLoader(range(200), None, collate_fn=decode, num_workers=workers, pin_memory=True)
    )

    def eight_steps() -> None:
        for _ in range(8):
            next(batches).to("cuda", non_blocking=True)
            stall(5)

    return time_to_finish(eight_steps)
