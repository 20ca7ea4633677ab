"""The remedies of the page "Too much pinned, or too little"."""

import time
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path

import torch
from torch.utils.data import DataLoader

from measure.remedies.slow import two_buffers
from measure.remedies.trials import MIB, on_gpu, other_process, pinned, shrinks, stall, streams

holds = shrinks("bytes")


def pinned_pool() -> float:
    return float(torch.cuda.host_memory_stats()["allocated_bytes.current"])


def resident(kind: str) -> float:
    lines = Path("/proc/self/smaps_rollup").read_text().splitlines()
    return 1024 * next(float(line.split()[1]) for line in lines if line.startswith(f"{kind}:"))


@holds
def views_of_one_buffer(fixed: bool) -> float:
    torch.cuda.init()
    size = 33 * MIB
    tensors = (
        pinned(0, 256 * MIB).split(size // 4)[:7] if fixed else [pinned(0, size) for _ in range(7)]
    )
    assert all(tensor.is_pinned() and tensor.nbytes == size for tensor in tensors)
    return pinned_pool()


@holds
def register(fixed: bool) -> float:
    original, x = torch.rand(64 * MIB), on_gpu(0, 256 * MIB)
    before, runtime = resident("Rss"), torch.cuda.cudart()
    if fixed:
        torch.cuda.check_error(runtime.cudaHostRegister(original.data_ptr(), original.nbytes, 0))
    host = original.pin_memory()
    grown = resident("Rss") - before
    assert host.is_pinned() and torch.equal(x.copy_(host).cpu(), original)
    if fixed:
        torch.cuda.check_error(runtime.cudaHostUnregister(original.data_ptr()))
    return grown


@holds
def index_in_a_tensor(fixed: bool) -> float:
    count = 4_000_000
    index: Sequence[int] = torch.arange(count) if fixed else list(range(count))

    def growth_from_reading(_: int) -> float:
        before = resident("Private_Dirty")
        sum(int(index[item]) for item in range(0, count, 50))
        return resident("Private_Dirty") - before

    return float(next(iter(DataLoader([0], None, collate_fn=growth_from_reading, num_workers=1))))


@holds
def stay_two_steps_ahead(fixed: bool) -> float:
    batch, events = torch.rand(4 * MIB), []
    stall(1000)
    for _ in range(32):
        batch.pin_memory().to("cuda", non_blocking=True)
        events.append(torch.cuda.current_stream().record_event())
        if fixed and len(events) > 2:
            events[-3].synchronize()
    return pinned_pool()


@holds
def empty_the_pinned_cache(fixed: bool) -> float:
    torch.cuda.init()
    pinned(0, 256 * MIB)
    torch.cuda.empty_cache()
    if fixed:
        getattr(torch.accelerator, "empty_host_cache", torch._C._host_emptyCache)()
    return pinned_pool()


@holds
def prefetch_less(fixed: bool) -> float:
    torch.cuda.init()
    few = 1 if fixed else 4
    loader = DataLoader(
        [MIB] * 24,
        None,
        collate_fn=torch.ones,
        num_workers=few,
        prefetch_factor=few,
        pin_memory=True,
    )
    for _ in loader:
        time.sleep(0.02)
    return pinned_pool()


@holds
def allocate_on_main(fixed: bool) -> float:
    host = pinned(1, 128 * MIB)
    for _ in range(4):
        main, side = streams()
        with torch.cuda.stream(main if fixed else side):
            x = torch.empty_like(host, device="cuda")
        side.wait_stream(main)
        with torch.cuda.stream(side):
            x.copy_(host, non_blocking=True)
        main.wait_stream(side)
        del x
    return float(torch.cuda.memory_reserved())


@holds
def two_buffers_for_record_stream(fixed: bool) -> float:
    size, steps = 64 * MIB, 16
    if fixed:
        two_buffers(size, steps, 20, chained=False)
    else:
        (main, side), host = streams(), pinned(1, size)
        for _ in range(steps):
            with torch.cuda.stream(side):
                x = host.to("cuda", non_blocking=True)
            main.wait_stream(side)
            stall(20)
            x.record_stream(main)
    return float(torch.cuda.memory_reserved())


@holds
def collect_shared(fixed: bool) -> float:
    def receiver(pipe: Connection) -> None:
        x = pipe.recv()
        pipe.recv()
        del x
        pipe.send("let go")

    with other_process(receiver) as pipe:
        pipe.send(on_gpu(1, 256 * MIB))
        pipe.send("the sender has let go")
        pipe.recv()
        if fixed:
            torch.cuda.ipc_collect()
        return float(torch.cuda.memory_allocated())
