"""One race each, at the marked line, between processes, or in memory that is unmapped."""

import os
import time
from typing import Any

import torch
import torch.distributed as dist
from parts import FIXED, N, holds, on_gpu, on_two_ranks, pinned, run


def all_reduce_not_awaited() -> bool:
    def body(rank: int) -> bool:
        dist.all_reduce(on_gpu().clone())
        gradient = on_gpu(value=rank + 1)
        work = dist.all_reduce(gradient, async_op=True)
        if FIXED:
            work.wait()
        step = gradient.clone()  # race
        work.wait()
        return holds(step, 3)

    return on_two_ranks(body)


def receive_not_awaited() -> bool:
    def body(rank: int) -> bool:
        activation, operation = on_gpu(value=rank + 1), dist.irecv if rank else dist.isend
        operation(on_gpu(), 1 - rank).wait()
        works = dist.batch_isend_irecv([dist.P2POp(operation, activation, 1 - rank)])
        work = works[0]
        if FIXED:
            work.wait()
        seen = activation.clone()  # race
        work.wait()
        return holds(seen, 1)

    return on_two_ranks(body)


def broadcast_source_reused() -> bool:
    def body(rank: int) -> bool:
        dist.broadcast(on_gpu(), 0)
        weights = on_gpu(value=rank + 1)
        work = dist.broadcast(weights, 0, async_op=True)
        if FIXED or rank:
            work.wait()
        if rank == 0:
            weights.fill_(7)  # race
        work.wait()
        return holds(weights, 1 if rank else 7)

    return on_two_ranks(body)


def forked_saver_reads_the_next_step() -> bool:
    weights, staged = on_gpu(value=2), pinned()
    values = staged.numpy()
    if (child := os.fork()) == 0:
        os._exit(int(values.max() != 1))
    time.sleep(0.3)
    status = os.waitpid(child, 0)[1] if FIXED else None
    staged.copy_(weights, non_blocking=True)  # race
    torch.cuda.synchronize()
    return (os.waitpid(child, 0)[1] if status is None else status) == 0


def consumer(shared: torch.Tensor, pipe: Any) -> None:
    pipe.send(holds(shared.clone(), 1))
    pipe.recv()
    seen = shared.clone()
    pipe.send(holds(seen, 2))


def producer_signals_before_its_kernel_ends() -> bool:
    context, shared = torch.multiprocessing.get_context("spawn"), on_gpu()
    pipe, other_end = context.Pipe()
    child = context.Process(target=consumer, args=(shared, other_end))
    child.start()
    pipe.recv()
    shared.fill_(2)  # race
    if FIXED:
        torch.cuda.synchronize()
    pipe.send("ready")
    is_right = pipe.recv()
    child.join()
    return bool(is_right)


def mapping_released_in_use() -> bool:
    torch.cuda.memory._set_allocator_settings("expandable_segments:True")
    side = torch.cuda.Stream()
    x = on_gpu(16 * N)
    with torch.cuda.stream(side):
        least = x.min()
    time.sleep(0.2)
    if FIXED:
        side.synchronize()
    del x
    torch.cuda.empty_cache()  # race
    return holds(least, 1)


if __name__ == "__main__":
    run(globals())
