"""Programs that look as if they had a race, and have none."""

import os

# With one hardware queue, anything queued between two kernels that meet would keep them apart.
os.environ["CUDA_DEVICE_MAX_CONNECTIONS"] = "1"

import torch
import torch.distributed as dist
from kernel_races import ROW, double, numbers, side, store_rows
from parts import N, holds, kernel, on_gpu, on_two_ranks, pinned, run
from torch.cuda import stream


def producer_and_consumer_meet_at_a_flag() -> bool:
    consume = kernel(
        "consume(int* flag, float* x, float* y) {"
        "for (int n = 0; n < 4e6 && !atomicOr(flag, 0); n++); *y = *(volatile float*)x; }"
    )
    produce = kernel("produce(int* flag, float* x) { *x = 5; __threadfence(); atomicOr(flag, 1); }")
    flag, x, y, other = on_gpu(1, value=0), on_gpu(1), on_gpu(1), torch.cuda.Stream()
    spare = on_gpu(1, value=0)
    produce(1, spare, on_gpu(1))
    consume(1, spare, x, y)
    torch.cuda.synchronize()
    with stream(side):
        consume(1, flag, x, y)
    with stream(other):
        produce(1, flag, x)
    return holds(y, 5)


def even_and_odd_elements() -> bool:
    every_other = kernel("every_other(float* x, size_t first) { x[2 * i + first] = 2; }")
    x = on_gpu()
    with stream(side):
        every_other(N // 2, x, 0)
    every_other(N // 2, x, 1)
    return holds(x, 2)


def two_streams_share_their_weights() -> bool:
    weights, outputs = on_gpu(), [on_gpu(), on_gpu()]
    for _ in range(3000):
        for own, output in zip((side, None), outputs, strict=True):
            with stream(own):
                double[(N // 1024,)](weights, output)
    return all(holds(output, 2) for output in outputs)


def cache_offloads_finished_rows_and_never_waits() -> bool:
    table, host, rows = on_gpu(1000, ROW), pinned(1000, ROW), torch.arange(1000, device="cuda")
    for step in range(1000):
        side.wait_stream(torch.cuda.current_stream())
        store_rows[(1,)](table, rows[step:], 5.0, ROW)
        with stream(side):
            host[max(step - 1, 0) : step].copy_(table[max(step - 1, 0) : step], non_blocking=True)
    return holds(host[:-1], 5)


def scatters_to_different_rows() -> bool:
    table, ones, odd, even = on_gpu(64, ROW), on_gpu(3, ROW), numbers(1, 3, 5), numbers(0, 2, 4)
    with stream(side):
        table.index_add_(0, odd, ones)
    table[even] = ones + 1
    return holds(table[:6], 2)


def argument_that_is_not_used() -> bool:
    maybe = kernel("maybe(float* x, float* y, size_t both) { x[i] = 2; if (both) y[i] = 2; }")
    x, y, host = on_gpu(), on_gpu(), pinned()
    maybe(N, x, y, 0)
    with stream(side):
        host.copy_(y, non_blocking=True)
    return holds(host, 1)


def graph_of_a_kernel_that_later_runs_alone() -> bool:
    """A patch on it would crash the graph."""
    add = kernel("add(float* x, size_t from) { x[from + i] += 1; }")
    x, graph = on_gpu(value=0), torch.cuda.CUDAGraph()
    for _ in range(8):
        add(N, x, 0)
        torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        add(N, x, 0)
    for _ in range(3):
        add(N // 2, x, 0)
        add(N // 2, x, N // 2)
        graph.replay()
        torch.cuda.synchronize()
    return holds(x, 14)


def root_reads_what_it_broadcasts() -> bool:
    def body(rank: int) -> bool:
        weights, gathered = on_gpu(value=rank + 1), on_gpu(2, N)
        for _ in range(8):
            works = [
                dist.broadcast(weights, 0, async_op=True),
                dist.all_gather_into_tensor(gathered, gathered[rank], async_op=True),
            ]
            seen = gathered[rank] * (1 if rank else weights)
            for work in works:
                work.wait()
        return holds(seen * weights, 1)

    return on_two_ranks(body)


if __name__ == "__main__":
    run(globals())
