"""Troubles that come from PyTorch's own allocators and copies, and not from the driver."""

import torch
from torch import Tensor

from measure.harness.cases import case
from measure.harness.recording import Recording
from measure.pytorch.tutorial import MIB


@case("symptoms")
def measure(recording: Recording) -> None:
    """Must run while both of PyTorch's pools are empty."""
    torch.cuda.init()
    rounding(recording)
    side_streams(recording)
    growth(recording)
    gaps(recording)


def stall() -> None:
    """About half a second."""
    torch.cuda._sleep(10**9)


def pinned_bytes() -> int:
    return int(torch.cuda.host_memory_stats()["allocated_bytes.current"])


def rounding(recording: Recording) -> None:
    asked = 130 * MIB
    tensor = torch.empty(asked, dtype=torch.uint8, pin_memory=True)
    taken = pinned_bytes()
    recording.value("asked_bytes", "Pinned bytes asked for", tensor.numel(), "bytes")
    recording.value("taken_bytes", "Pinned bytes taken", taken, "bytes")


def side_streams(recording: Recording) -> None:
    batch = torch.rand(64 * MIB)

    def reserved_after(streams: list[torch.cuda.Stream]) -> int:
        torch.cuda.empty_cache()
        for stream in streams:
            with torch.cuda.stream(stream):
                batch.to("cuda", non_blocking=True)
            stream.synchronize()
        return int(torch.cuda.memory_reserved())

    one = reserved_after([torch.cuda.Stream()] * 4)
    four = reserved_after([torch.cuda.Stream() for _ in range(4)])
    torch.cuda.empty_cache()
    recording.value("reserved/one_stream", "Four uploads on one stream", one, "bytes")
    recording.value("reserved/four_streams", "One upload on each of four", four, "bytes")
    title = "PyTorch: GPU memory held after uploading and dropping a 256 MiB tensor"
    recording.figure("reserved", title, "values")


def growth(recording: Recording) -> None:
    batch = torch.rand(4 * MIB)
    steps, before = 16, pinned_bytes()

    def pinned_after_loop(*, wait: bool) -> int:
        stall()
        for _ in range(steps):
            batch.pin_memory().to("cuda", non_blocking=not wait)
        torch.cuda.synchronize()
        return pinned_bytes() - before

    waiting, ahead = pinned_after_loop(wait=True), pinned_after_loop(wait=False)
    recording.value("pinned_waiting", "Pinned by a loop that waits", waiting, "bytes")
    recording.value("pinned_ahead", "Pinned by a loop that runs ahead", ahead, "bytes")


def gaps(recording: Recording) -> None:
    matrix = torch.rand(4096, 4096).pin_memory()

    def returns_early(tensor: Tensor) -> bool:
        expected = tensor.to("cuda")
        stall()
        stall_ended = torch.cuda.current_stream().record_event()
        found = tensor.to("cuda", non_blocking=True)
        early = not stall_ended.query()
        if not torch.equal(found, expected):
            raise SystemExit("error: a slice of a pinned tensor delivered wrong data")
        return early

    for name, part in ("rows", matrix[:1024]), ("columns", matrix[:, :1024]):
        label = f"Uploads of {name} that returned before the stall ended"
        recording.value(f"early_{name}", label, int(returns_early(part)), "count")
