"""The prefetch example's job, with the best DataLoader setups that we know."""

import statistics
from collections.abc import Iterable, Iterator
from itertools import islice

import torch
from torch import Tensor
from torch.utils.data import DataLoader, TensorDataset

from measure.harness.cases import case
from measure.harness.recording import Recording
from measure.harness.timing import cores

BATCH, CACHED = 256, 32
# As in the Rust example, for each length of kernel in ms.
STEPS = {2: 240, 10: 60}
RUNS = 3
Batch = tuple[Tensor, Tensor]


class Batches:
    """Each item is a whole batch, gathered by one call into the memory that it travels in."""

    def __init__(self, images: Tensor, labels: Tensor, order: Tensor) -> None:
        self.images, self.labels, self.order = images, labels, order

    def __getitem__(self, step: int) -> Batch:
        picks, shape = self.order[step % CACHED], (BATCH, *self.images.shape[1:])
        if torch.utils.data.get_worker_info():
            # As default_collate does, to spare a copy between the processes.
            shared = torch.UntypedStorage._new_shared(self.images[:BATCH].nbytes)
            batch = torch.empty(0, dtype=torch.uint8).set_(shared).view(shape)
            labels = self.labels[picks]
        else:
            batch = torch.empty(shape, dtype=torch.uint8, pin_memory=True)
            labels = self.labels[picks].pin_memory()
        # Only rows of under 32,768 elements are shared among the threads, a row each.
        torch.index_select(self.images.view(torch.int64), 0, picks, out=batch.view(torch.int64))
        return batch, labels


def loss_of(images: Tensor, labels: Tensor) -> Tensor:
    return images.view(-1).view(torch.int64).sum() + labels.sum()


def timed_event() -> torch.cuda.Event:
    event = torch.cuda.Event(enable_timing=True)
    event.record()
    return event


def cycles_lasting(milliseconds: float, batch: Batch) -> int:
    """How long a sleep must be to fill that time, after the sums."""
    cycles = 1_000_000
    for _ in range(12):
        torch.cuda._sleep(1_000_000)
        start = timed_event()
        loss_of(*batch)
        torch.cuda._sleep(cycles)
        end = timed_event()
        end.synchronize()
        cycles = round(cycles * milliseconds / start.elapsed_time(end))
    return cycles


def train(batches: Iterable[Batch], cycles: int) -> tuple[list[int], list[tuple[float, float]]]:
    """Uploads on a side stream, and waits only for the step before the last."""
    side, compute = torch.cuda.Stream(), torch.cuda.current_stream()
    losses, spans = [], []
    for images, labels in batches:
        with torch.cuda.stream(side):
            x, y = (host.pin_memory().to("cuda", non_blocking=True) for host in (images, labels))
        compute.wait_stream(side)
        start = timed_event()
        losses.append(loss_of(x, y))
        torch.cuda._sleep(cycles)
        spans.append((start, timed_event()))
        x.record_stream(compute)
        y.record_stream(compute)
        if len(spans) > 2:
            spans[-3][1].synchronize()
    sums, first = torch.stack(losses).tolist(), spans[0][0]
    return sums, [(first.elapsed_time(start), first.elapsed_time(end)) for start, end in spans]


def pace(spans: list[tuple[float, float]], milliseconds: float) -> tuple[float, float]:
    """A step's length in ms, and the kernel's share of it, after the first quarter."""
    before, *steady = spans[len(spans) // 4 :]
    whole = steady[-1][1] - before[1]
    return whole / len(steady), sum(min(end - start, milliseconds) for start, end in steady) / whole


def setups(data: Batches) -> Iterator[tuple[str, str, Iterable[Batch], int]]:
    """Each one's name, label, loader, and PyTorch's threads in the main process."""
    steps, few, many = range(max(STEPS.values())), max(1, cores() // 2), max(1, cores() - 2)
    usual = DataLoader(
        TensorDataset(data.images, data.labels),
        batch_sampler=[data.order[step % CACHED].tolist() for step in steps],
        num_workers=few,
        pin_memory=True,
    )
    yield "usual", f"{few} workers, image by image, pin_memory=True", usual, cores()
    whole = DataLoader(data, None, sampler=steps, num_workers=many, pin_memory=True)
    yield "whole", f"{many} workers, whole batches, pin_memory=True", whole, cores()
    unpinned = DataLoader(data, None, sampler=steps, num_workers=few)
    yield "main_pins", f"{few} workers, pinned by the main process", unpinned, few
    for name, threads in [("in_place", cores()), ("in_place_half", few)]:
        label = f"No workers: {threads} threads gather into pinned memory"
        yield name, label, DataLoader(data, None, sampler=steps), threads


@case("loaders")
def measure(recording: Recording) -> None:
    words = torch.randint(2**62, (CACHED * BATCH, 3 * 224 * 224 // 8))
    images = words.view(torch.uint8).view(-1, 3, 224, 224)
    order = (torch.arange(len(images)) * 7919 % len(images)).view(CACHED, BATCH)
    data = Batches(images, torch.arange(len(images)), order)
    expected = [int(loss_of(*data[step])) for step in range(CACHED)]
    sample = (images[:BATCH].cuda(), data.labels[:BATCH].cuda())
    for length, steps in STEPS.items():
        figure, cycles = f"large_{length}ms", cycles_lasting(length, sample)
        title = f"PyTorch: share of the time for which a {length} ms kernel is running"
        recording.figure(figure, title, "values")
        best = (0.0, 0.0)
        for name, label, loader, threads in setups(data):
            torch.set_num_threads(threads)
            paces = []
            # Workers take seconds to start, and many times as long over a step.
            runs, count = (RUNS, steps) if name.startswith("in_place") else (1, min(steps, 120))
            for _ in range(runs):
                sums, spans = train(islice(loader, count), cycles)
                if sums != [expected[step % CACHED] for step in range(count)]:
                    raise SystemExit(f"error: {figure}/{name} delivered wrong data")
                paces.append(pace(spans, length))
            step, busy = (statistics.median(each) for each in zip(*paces, strict=True))
            print(f"  {figure}/{name:20}{step:8.2f} ms {busy:7.1%}", flush=True)
            recording.value(f"{figure}/{name}", label, busy, "fraction")
            best = max(best, (busy, step))
        recording.value(f"{figure}_best", "The best of them", best[0], "fraction")
        recording.value(f"{figure}_best_step", "Its step", best[1] * 1e6, "nanoseconds")
