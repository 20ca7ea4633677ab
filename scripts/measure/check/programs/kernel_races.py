"""One race each, at the marked line, in bytes that only a measurement shows."""

import torch
import triton
import triton.language as tl
from parts import FIXED, N, holds, in_place, kernel, on_gpu, pinned, run
from torch.cuda import stream

main, side = torch.cuda.current_stream(), torch.cuda.Stream()
ROW = 1000


@triton.jit
def store_rows(table: tl.tensor, rows: tl.tensor, value: float, WIDTH: tl.constexpr) -> None:
    columns = tl.arange(0, 1024)
    tl.store(table + tl.load(rows + tl.program_id(0)) * WIDTH + columns, value, columns < WIDTH)


@triton.jit
def double(source: tl.tensor, target: tl.tensor) -> None:
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(target + at, 2 * tl.load(source + at))


def numbers(*values: int) -> torch.Tensor:
    return torch.tensor(values, device="cuda")


def triton_rows_offloaded_early() -> bool:
    table, host, rows = on_gpu(64, ROW), pinned(ROW), numbers(3, 40)
    store_rows[(2,)](table, numbers(20, 21), 5.0, ROW)
    torch.cuda.synchronize()
    store_rows[(2,)](table, rows, 5.0, ROW)
    with stream(side):
        host.copy_(table[39 if FIXED else 40], non_blocking=True)  # race
    return holds(host, 1 if FIXED else 5)


def triton_writers_share_a_row() -> bool:
    table, odd, even = on_gpu(64, ROW), numbers(1, 3, 5), numbers(0, 2, 4 if FIXED else 5)
    with stream(side):
        store_rows[(3,)](table, odd, 5.0, ROW)
    store_rows[(3,)](table, even, 6.0, ROW)  # race
    return holds(table[even], 6)


def triton_input_overwritten_once_late() -> bool:
    x, y, host = on_gpu(), on_gpu(), pinned(value=7)
    for _ in range(5000):
        double[(N // 1024,)](x, y)
    if FIXED:
        side.wait_stream(main)
    with stream(side):
        x[-1024:].copy_(host[-1024:], non_blocking=True)  # race
    return holds(y, 2)


def compiled_output_downloaded_early() -> bool:
    model, x, host = torch.compile(lambda x: (x + 1).square()), on_gpu(), pinned(N // 2)
    warm = model(x * 0)
    torch.cuda.synchronize()
    y = model(x)
    if FIXED:
        side.wait_stream(main)
    with stream(side):
        host.copy_(y[N // 2 :], non_blocking=True)  # race
    return holds(host, 4) and holds(warm, 1)


def compiled_input_dropped() -> bool:
    model, hosts, seen = torch.compile(lambda x: x * 2 + 1), [pinned(value=n) for n in range(4)], []
    model(on_gpu())
    for host in hosts:
        with stream(side):
            batch = host.cuda(non_blocking=True)  # race
        main.wait_stream(side)
        batch.record_stream(main if FIXED else side)
        seen.append(model(batch))
        del batch
    return all(holds(one, 2 * step + 1) for step, one in enumerate(seen))


def graph_writes_an_offloaded_row() -> bool:
    table, host, rows, graph = on_gpu(64, ROW), pinned(ROW), numbers(2), torch.cuda.CUDAGraph()
    store_rows[(1,)](table, rows, 5.0, ROW)
    with torch.cuda.graph(graph):
        store_rows[(1,)](table, rows, 5.0, ROW)
    rows.fill_(30)
    torch.cuda.synchronize()
    graph.replay()
    with stream(side):
        host.copy_(table[31 if FIXED else 30], non_blocking=True)  # race
    return holds(host, 1 if FIXED else 5)


def branches_of_a_graph_overlap() -> bool:
    add = kernel("add(float* x, size_t from) { x[from + i] += 1; }")
    x, graph = on_gpu(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        capturing = torch.cuda.current_stream()
        side.wait_stream(capturing)
        with stream(side):
            add(N // 2, x, 0)
        add(N // 2, x, N // 2 - (0 if FIXED else 256))  # race
        capturing.wait_stream(side)
    graph.replay()
    return holds(x.sum(), 2 * N)


def table_of_addresses() -> bool:
    fill = kernel("fill(float** all) { all[i % 2][i / 2] = 3; }")
    first, second, host = on_gpu(), on_gpu(), pinned()
    addresses = numbers(first.data_ptr(), second.data_ptr())
    fill(2 * N, addresses)
    if FIXED:
        side.wait_stream(main)
    with stream(side):
        host.copy_(second, non_blocking=True)  # race
    return holds(host, 3)


def halo_read_during_its_upload() -> bool:
    blur = kernel("blur(const float* x, float* y) { y[i] = x[i] + x[i + 1]; }")
    x, y, host = on_gpu(), on_gpu(N // 2), pinned(N // 2, value=0)
    with stream(side):
        x[N // 2 :].copy_(host, non_blocking=True)
    blur(N // 2 - (256 if FIXED else 0), x, y)  # race
    return holds(y[-1], 1)


def histogram_read_while_counted() -> bool:
    count = kernel("count(float* bins) { atomicAdd(bins + i % 64, 1.0f); }")
    bins = on_gpu(64, value=0)
    with stream(side):
        count(N, bins)
    if FIXED:
        main.wait_stream(side)
    return holds(bins.sum(), N)  # race


def same_value_written_only_sometimes() -> bool:
    clamp = kernel("clamp(float* x) { if (i > 1000 && x[i] < 0) x[i] = 0; }")
    x, host = on_gpu(), pinned()
    clamp(N, x)
    x[N // 2] = -1
    torch.cuda.synchronize()
    clamp(N, x)
    if FIXED:
        side.wait_stream(main)
    with stream(side):
        host.copy_(x, non_blocking=True)  # race
    return holds(host[N // 2], 0)


def slot_refilled_under_a_kernel() -> bool:
    slots, seen = pinned(2, N), on_gpu()
    double[(N // 1024,)](in_place(slots)[1], seen)
    slots[0 if FIXED else 1].fill_(9)  # race
    return holds(seen, 2)


def result_in_pinned_memory_read_early() -> bool:
    x, result = on_gpu(), pinned(value=0)
    torch.add(x, 1, out=in_place(result))
    if FIXED:
        main.synchronize()
    return result[-1].item() == 2  # race


def embedding_row_replaced_under_a_lookup() -> bool:
    table, host, rows = on_gpu(512, ROW), pinned(ROW, value=8), numbers(7, 100)
    found = torch.nn.functional.embedding(rows, table)
    with stream(side):
        table[99 if FIXED else 100].copy_(host, non_blocking=True)  # race
    return holds(found, 1)


def event_before_the_rest_of_a_graph() -> bool:
    early, late = on_gpu(), on_gpu()
    graph, half_way = torch.cuda.CUDAGraph(), torch.cuda.Event(external=True)
    with torch.cuda.graph(graph):
        early.mul_(2)
        half_way.record()
        late.mul_(2)
    graph.replay()
    side.wait_event(half_way)
    with stream(side):
        seen = (early if FIXED else late).clone()  # race
    return holds(seen, 2)


def hook_offloads_what_it_has_just_made() -> bool:
    hosts = []

    def pack(saved: torch.Tensor) -> torch.Tensor:
        hosts.append(torch.zeros(N, dtype=torch.half, pin_memory=True))
        small = saved.half()
        if FIXED:
            side.wait_stream(main)
        with stream(side):
            hosts[-1].copy_(small, non_blocking=True)  # race
        small.record_stream(side)
        return saved

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda saved: saved):
        on_gpu(value=3).requires_grad_().sin()
    return holds(hosts[0], 3)


if __name__ == "__main__":
    run(globals())
