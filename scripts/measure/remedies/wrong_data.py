"""The remedies of the page "Wrong data". Each race is made certain by a stall."""

from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection

import torch
from torch import Tensor

from measure.remedies.trials import (
    TRIALS,
    cures,
    differs,
    on_gpu,
    other_process,
    pinned,
    shrinks,
    stall,
    streams,
)


@cures
def event_before_read(fixed: bool, value: float) -> bool:
    result = on_gpu(value)
    stall()
    host = result.to("cpu", non_blocking=True)
    if fixed:
        torch.cuda.current_stream().record_event().synchronize()
    return bool(host[0] != value)


@cures
def download_waits(fixed: bool, value: float) -> bool:
    (main, side), host, result = streams(), pinned(0), on_gpu(0)
    stall()
    result.fill_(value)
    if fixed:
        side.wait_stream(main)
    with torch.cuda.stream(side):
        host.copy_(result, non_blocking=True)
    return differs(host, value)


@cures
def upload_waits(fixed: bool, value: float) -> bool:
    (main, side), following, x = streams(), pinned(-value), on_gpu(value)
    stall()
    y = x * 1
    if fixed:
        side.wait_stream(main)
    with torch.cuda.stream(side):
        x.copy_(following, non_blocking=True)
    return differs(y, value)


def late_upload(side: torch.cuda.Stream, value: float) -> Tensor:
    host, x = pinned(value), on_gpu(0)
    with torch.cuda.stream(side):
        stall()
        return x.copy_(host, non_blocking=True)


@cures
def kernel_waits(fixed: bool, value: float) -> bool:
    main, side = streams()
    x = late_upload(side, value)
    if fixed:
        main.wait_stream(side)
    return differs(x * 1, value)


@cures
def thread_gets_the_stream(fixed: bool, value: float) -> bool:
    side = torch.cuda.Stream()

    def launch(x: Tensor) -> Tensor:
        with torch.cuda.stream(side if fixed else None):
            return x * 1

    with torch.cuda.stream(side), ThreadPoolExecutor(1) as thread:
        return differs(thread.submit(launch, late_upload(side, value)).result(), value)


@cures
def new_source(fixed: bool, value: float) -> bool:
    host = pinned(value)
    stall()
    x = host.to("cuda", non_blocking=True)
    host = pinned(-value) if fixed else host.fill_(-value)
    return differs(x, value)


@cures
def event_before_refill(fixed: bool, value: float) -> bool:
    slots, seen = [(pinned(0), torch.cuda.Event()) for _ in range(2)], []
    stall()
    for step in range(4):
        host, sent = slots[step % 2]
        if fixed:
            sent.synchronize()
        seen.append(host.fill_(value + step).to("cuda", non_blocking=True))
        sent.record()
    return any(differs(x, value + step) for step, x in enumerate(seen))


@cures
def record_an_upload(fixed: bool, value: float) -> bool:
    (main, side), weights, following = streams(), pinned(value), pinned(-value)
    with torch.cuda.stream(side):
        x = weights.to("cuda", non_blocking=True)
    main.wait_stream(side)
    stall()
    y = x * 1
    x.record_stream(main if fixed else side)
    del x
    with torch.cuda.stream(side):
        following.to("cuda", non_blocking=True)
    return differs(y, value)


@cures
def record_a_download(fixed: bool, value: float) -> bool:
    (main, side), host, x = streams(), pinned(0), on_gpu(value)
    with torch.cuda.stream(side):
        stall()
        host.copy_(x, non_blocking=True)
    x.record_stream(side if fixed else main)
    del x
    on_gpu(-value)
    return differs(host, value)


def captured_upload(host: Tensor) -> tuple[torch.cuda.CUDAGraph, Tensor]:
    graph, x = torch.cuda.CUDAGraph(), on_gpu(0)
    with torch.cuda.graph(graph):
        x.copy_(host, non_blocking=True)
    return graph, x


@cures
def refill_in_place(fixed: bool, value: float) -> bool:
    host = pinned(0)
    graph, x = captured_upload(host)
    host = host.copy_(pinned(value)) if fixed else pinned(value)
    graph.replay()
    return differs(x, value)


@cures
def keep_the_source(fixed: bool, value: float) -> bool:
    host = pinned(value)
    graph, x = captured_upload(host)
    if not fixed:
        del host
    pinned(-value)
    graph.replay()
    return differs(x, value)


@cures
def event_behind_replay(fixed: bool, value: float) -> bool:
    host = pinned(value)
    graph, x = captured_upload(host)
    stall()
    graph.replay()
    if fixed:
        torch.cuda.current_stream().record_event().synchronize()
    host.fill_(-value)
    return differs(x, value)


@shrinks("count")
def shared_event(fixed: bool) -> float:
    def reader(pipe: Connection) -> None:
        x, written = pipe.recv()
        for _ in range(TRIALS):
            pipe.recv()
            if fixed:
                written.wait()
            pipe.send(x[0].item())

    with other_process(reader) as pipe:
        x, written, wrong = on_gpu(0), torch.cuda.Event(interprocess=True), 0
        pipe.send((x, written))
        for value in range(1, TRIALS + 1):
            stall()
            x.fill_(value)
            written.record()
            pipe.send("written")
            wrong += pipe.recv() != value
    return wrong


@shrinks("count")
def sanitizer(fixed: bool) -> float:
    # Its import alone slows every allocation, so no other remedy may see it.
    from torch.cuda import _sanitizer

    if fixed:
        _sanitizer.enable_cuda_sanitizer()
    try:
        return sum(differs(late_upload(torch.cuda.Stream(), 1) * 1, 1) for _ in range(TRIALS))
    except _sanitizer.CUDASanitizerErrors:
        return 0
