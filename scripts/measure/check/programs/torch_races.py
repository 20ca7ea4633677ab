"""One race each in PyTorch's own operators, at the marked line."""

import io
import os
import tempfile
import threading

import torch
from parts import FIXED, N, holds, on_gpu, pinned, run
from torch.cuda import stream

main, side = torch.cuda.current_stream(), torch.cuda.Stream()


def wait_if_fixed(waiter: torch.cuda.Stream | None, awaited: torch.cuda.Stream) -> None:
    """The waiter `None` is the CPU."""
    if FIXED:
        awaited.synchronize() if waiter is None else waiter.wait_stream(awaited)


def staging_buffer_refilled() -> bool:
    staging, seen = pinned(), []
    for step in range(3):
        wait_if_fixed(None, main)
        staging.copy_(torch.full((N,), float(step)))  # race
        seen.append(staging.cuda(non_blocking=True))
    return all(holds(batch, step) for step, batch in enumerate(seen))


def ring_waits_for_the_wrong_slot() -> bool:
    ring, sent = [pinned(), pinned()], [torch.cuda.Event(), torch.cuda.Event()]
    for step in range(2):
        batch = ring[step].cuda(non_blocking=True)
        sent[step].record()
    sent[1 if FIXED else 0].synchronize()
    ring[1].numpy()[:] = 2  # race
    return holds(batch, 1)


def packed_tables() -> bool:
    tables = pinned(4, 8)
    table = tables[1].cuda(non_blocking=True)
    tables[2 if FIXED else 1, 7] = 5  # race
    return holds(table, 1)


def file_read_into_the_source() -> bool:
    staging = pinned()
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(bytes(4 * N))
        batch = staging.cuda(non_blocking=True)
        wait_if_fixed(None, main)
        os.preadv(file.fileno(), [staging.numpy().data], 0)  # race
    return holds(batch, 1)


def registered_source() -> bool:
    host = torch.ones(16 * N)
    torch.cuda.cudart().cudaHostRegister(host.data_ptr(), host.nbytes, 0)
    batch = host.cuda(non_blocking=True)
    wait_if_fixed(None, main)
    host.add_(1)  # race
    is_right = holds(batch, 1)
    torch.cuda.cudart().cudaHostUnregister(host.data_ptr())
    return is_right


def loss_logged_early() -> bool:
    loss = on_gpu().mean().to("cpu", non_blocking=True)
    wait_if_fixed(None, main)
    return float(loss) == 1  # race


def waits_for_the_wrong_stream() -> bool:
    result = on_gpu()
    with stream(side):
        host = result.to("cpu", non_blocking=True)
    (side if FIXED else main).synchronize()
    return host.min().item() == 1  # race


def checkpoint_saved_by_a_thread() -> bool:
    state, file = on_gpu().to("cpu", non_blocking=True), io.BytesIO()

    def save() -> None:
        wait_if_fixed(None, main)
        torch.save(state, file)  # race

    saver = threading.Thread(target=save)
    saver.start()
    saver.join()
    return holds(torch.load(io.BytesIO(file.getvalue())), 1)


def graph_input_refilled() -> bool:
    host, static, total, graph = pinned(), on_gpu(), on_gpu(value=0), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        static.copy_(host, non_blocking=True)
        total.add_(static)
    for step in range(3):
        wait_if_fixed(None, main)
        host.fill_(step)  # race
        graph.replay()
    return holds(total, 3)


def graph_replayed_before_its_upload() -> bool:
    host, static, graph = pinned(value=2), on_gpu(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        least = static.min()
    with stream(side):
        static.copy_(host, non_blocking=True)
    wait_if_fixed(main, side)
    graph.replay()  # race
    return holds(least, 2)


def layer_runs_before_its_weights() -> bool:
    host, x = pinned(1024, 1024, value=2), on_gpu(8, 1024)
    torch.nn.functional.linear(x, on_gpu(1024, 1024))
    with stream(side):
        weight = host.cuda(non_blocking=True)
    wait_if_fixed(main, side)
    return holds(torch.nn.functional.linear(x, weight), 2048)  # race


def convolution_before_its_batch() -> bool:
    host, weight = pinned(8, 3, 64, 64, value=2), on_gpu(8, 3, 3, 3)
    torch.conv2d(on_gpu(8, 3, 64, 64), weight)
    with stream(side):
        batch = host.cuda(non_blocking=True)
    wait_if_fixed(main, side)
    return holds(torch.conv2d(batch, weight).round(), 54)  # race


def download_before_its_kernel() -> bool:
    host, activation = pinned(), on_gpu() * 3
    wait_if_fixed(side, main)
    with stream(side):
        host.copy_(activation, non_blocking=True)  # race
    return holds(host, 3)


def upload_over_a_running_kernel() -> bool:
    host, slot = pinned(value=2), on_gpu()
    sums = slot.cumsum(0)
    wait_if_fixed(side, main)
    with stream(side):
        slot.copy_(host, non_blocking=True)  # race
    return holds(sums[-1], N)


def prefetcher_lacks_record_stream() -> bool:
    hosts, seen = [pinned(value=step) for step in range(4)], []
    for host in hosts:
        with stream(side):
            batch = host.cuda(non_blocking=True)  # race
        main.wait_stream(side)
        batch.record_stream(main if FIXED else side)
        seen.append(batch + 1)
        del batch
    return all(holds(one, step + 1) for step, one in enumerate(seen))


def activation_dropped_while_offloaded() -> bool:
    host, x = pinned(), on_gpu()
    activation = x * 2
    side.wait_stream(main)
    with stream(side):
        host.copy_(activation, non_blocking=True)
    if FIXED:
        activation.record_stream(side)
    del activation
    x.mul(3)  # race
    return holds(host, 2)


def thread_on_the_default_stream() -> bool:
    x, seen = on_gpu(), []
    with stream(side):
        x.mul_(3)

    def consume() -> None:
        with stream(side if FIXED else None):
            seen.append(x.min())  # race

    consumer = threading.Thread(target=consume)
    consumer.start()
    consumer.join()
    return holds(seen[0], 3)


def optimizer_beside_a_snapshot() -> bool:
    weights = [on_gpu() for _ in range(4)]
    with stream(side):
        snapshot = weights[2].clone()
    wait_if_fixed(main, side)
    torch._foreach_add_(weights, 1.0)  # race
    return holds(snapshot, 1)


def views_overlap() -> bool:
    flat = on_gpu()
    with stream(side):
        flat[N // 2 :].fill_(5)
    last = N // 2 - (1 if FIXED else 0)
    flat[N // 4 : last + 1].mul_(2)  # race
    return holds(flat[last], 2 if FIXED else 10)


def columns_overlap() -> bool:
    matrix = on_gpu(1024, 1024)
    with stream(side):
        matrix[:, 512:].fill_(0)
    return holds(matrix[:, : 512 if FIXED else 513].sum(1), 512)  # race


def gradient_reduced_early() -> bool:
    weight = on_gpu().requires_grad_()
    (weight * 6).sum().backward()
    wait_if_fixed(side, main)
    with stream(side):
        half = weight.grad / 2  # race
    return holds(half, 3)


def running_mean_saved_during_a_step() -> bool:
    norm, images = torch.nn.BatchNorm2d(8, momentum=1.0).cuda(), on_gpu(4, 8, 16, 16)
    norm(images)
    wait_if_fixed(side, main)
    with stream(side):
        saved = norm.running_mean.clone()  # race
    return holds(saved, 1)


def checkpoint_after_long_on_one_stream() -> bool:
    weights, host = [on_gpu(value=0) for _ in range(4)], pinned()
    for _ in range(5000):
        torch._foreach_add_(weights, 1.0)
    wait_if_fixed(side, main)
    with stream(side):
        host.copy_(weights[2], non_blocking=True)  # race
    return holds(host, 5000)


if __name__ == "__main__":
    run(globals())
