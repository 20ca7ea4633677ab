"""PyTorch programs with one race each, at the marked line. Usage: torch_races.py NAME [fixed]

None is rigged to go wrong, so most give the right values.
"""

import io
import os
import sys
import tempfile
import threading

import torch
from torch import Tensor
from torch.cuda import Stream, stream

FIXED = "fixed" in sys.argv[2:]
N = 1 << 20
main, side = torch.cuda.current_stream(), Stream()


def on_gpu(*shape: int) -> Tensor:
    tensor = torch.ones(shape or N, device="cuda")
    torch.cuda.synchronize()
    return tensor


def pinned(*shape: int) -> Tensor:
    return torch.ones(shape or N).pin_memory()


def wait_if_fixed(waiter: Stream | None, awaited: Stream) -> None:
    """The waiter `None` is the CPU."""
    if FIXED:
        awaited.synchronize() if waiter is None else waiter.wait_stream(awaited)


def staging_buffer_refilled() -> None:
    staging = pinned()
    for step in range(3):
        wait_if_fixed(None, main)
        staging.copy_(torch.full((N,), float(step)))  # race
        staging.cuda(non_blocking=True).sum()


def ring_waits_for_the_wrong_slot() -> None:
    ring, sent = [pinned(), pinned()], [torch.cuda.Event(), torch.cuda.Event()]
    for step in range(2):
        ring[step].cuda(non_blocking=True)
        sent[step].record()
    sent[1 if FIXED else 0].synchronize()
    ring[1].numpy()[:] = 2  # race


def packed_tables() -> None:
    tables = pinned(4, 8)
    tables[1].cuda(non_blocking=True)
    tables[2 if FIXED else 1, 7] = 5  # race


def file_read_into_the_source() -> None:
    staging = pinned()
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(bytes(4 * N))
        staging.cuda(non_blocking=True)
        wait_if_fixed(None, main)
        os.preadv(file.fileno(), [staging.numpy().data], 0)  # race


def registered_source() -> None:
    batch = torch.ones(16 * N)
    torch.cuda.cudart().cudaHostRegister(batch.data_ptr(), batch.nbytes, 0)
    batch.cuda(non_blocking=True)
    wait_if_fixed(None, main)
    batch.add_(1)  # race
    torch.cuda.cudart().cudaHostUnregister(batch.data_ptr())


def loss_logged_early() -> None:
    loss = on_gpu().mean().to("cpu", non_blocking=True)
    wait_if_fixed(None, main)
    print(float(loss))  # race


def waits_for_the_wrong_stream() -> None:
    result = on_gpu()
    with stream(side):
        host = result.to("cpu", non_blocking=True)
    (side if FIXED else main).synchronize()
    host.max()  # race


def checkpoint_saved_by_a_thread() -> None:
    state, done = on_gpu().to("cpu", non_blocking=True), main.record_event()

    def save() -> None:
        if FIXED:
            done.synchronize()
        torch.save(state, io.BytesIO())  # race

    saver = threading.Thread(target=save)
    saver.start()
    saver.join()


def graph_input_refilled() -> None:
    host, static, graph = pinned(), on_gpu(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        static.copy_(host, non_blocking=True)
        static.mul_(2)
    for step in range(3):
        wait_if_fixed(None, main)
        host.fill_(step)  # race
        graph.replay()


def graph_replayed_before_its_upload() -> None:
    host, static, graph = pinned(), on_gpu(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        static.sum()
    with stream(side):
        static.copy_(host, non_blocking=True)
    wait_if_fixed(main, side)
    graph.replay()  # race


def layer_runs_before_its_weights() -> None:
    host, x = pinned(1024, 1024), on_gpu(8, 1024)
    with stream(side):
        weight = host.cuda(non_blocking=True)
    wait_if_fixed(main, side)
    torch.nn.functional.linear(x, weight)  # race


def convolution_before_its_batch() -> None:
    host, layer = pinned(8, 3, 64, 64), torch.nn.Conv2d(3, 8, 3).cuda()
    layer(on_gpu(8, 3, 64, 64))
    with stream(side):
        batch = host.cuda(non_blocking=True)
    wait_if_fixed(main, side)
    layer(batch)  # race


def download_before_its_kernel() -> None:
    host, activation = pinned(), on_gpu().sin()
    wait_if_fixed(side, main)
    with stream(side):
        host.copy_(activation, non_blocking=True)  # race


def upload_over_a_running_kernel() -> None:
    host, slot = pinned(), on_gpu()
    slot.cumsum(0)
    wait_if_fixed(side, main)
    with stream(side):
        slot.copy_(host, non_blocking=True)  # race


def prefetcher_lacks_record_stream() -> None:
    host = pinned()
    for _ in range(3):
        with stream(side):
            batch = host.cuda(non_blocking=True)  # race
        main.wait_stream(side)
        batch.record_stream(main if FIXED else side)
        batch.square()
        del batch


def activation_dropped_while_offloaded() -> None:
    host, x = pinned(), on_gpu()
    activation = x.exp()
    side.wait_stream(main)
    with stream(side):
        host.copy_(activation, non_blocking=True)
    if FIXED:
        activation.record_stream(side)
    del activation
    x.cos()  # race


def thread_on_the_default_stream() -> None:
    x = on_gpu()
    with stream(side):
        x.mul_(3)

    def consume() -> None:
        with stream(side if FIXED else None):
            x.norm()  # race

    consumer = threading.Thread(target=consume)
    consumer.start()
    consumer.join()


def optimizer_beside_a_snapshot() -> None:
    weights = [on_gpu() for _ in range(4)]
    with stream(side):
        snapshot = weights[2].clone()
    wait_if_fixed(main, side)
    torch._foreach_add_(weights, 1.0)  # race
    del snapshot


def views_overlap() -> None:
    flat = on_gpu()
    with stream(side):
        flat[N // 2 :].zero_()
    flat[N // 4 : N // 2 + (0 if FIXED else 1)].mul_(2)  # race


def columns_overlap() -> None:
    matrix = on_gpu(1024, 1024)
    with stream(side):
        matrix[:, 512:].fill_(1)
    matrix[:, : 512 if FIXED else 513].sum()  # race


def gradient_reduced_early() -> None:
    weight = on_gpu().requires_grad_()
    weight.square().sum().backward()
    wait_if_fixed(side, main)
    with stream(side):
        weight.grad.div_(2)  # race


if __name__ == "__main__":
    globals()[sys.argv[1]]()
