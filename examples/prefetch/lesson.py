"""A starved loop, three changes that feed it, and two DataLoaders."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, TensorDataset

if not torch.cuda.is_available():
    raise SystemExit("no GPU here: PyTorch does not see one")

LONG, SHORT = 40_000_000, 2_000_000  # Kernels, in the GPU's clock cycles.
main, side = torch.cuda.current_stream(), torch.cuda.Stream()

# ANCHOR: in_turn
images = torch.ones(2048, 3 * 224 * 224, dtype=torch.uint8)
order = torch.randperm(2048).view(8, 256).repeat(2, 1)


def gather(picks: Tensor, batch: Tensor) -> Tensor:
    words, room = images.view(torch.int64), batch.view(torch.int64)
    torch.index_select(words, 0, picks, out=room)
    return batch


def model(x: Tensor, cycles: int) -> Tensor:
    torch.cuda._sleep(cycles)
    return x[:, 0].sum()


def in_turn(host: Tensor, order: Tensor, cycles: int) -> list[Any]:
    losses = []
    for picks in order:
        gather(picks, host)  # 1
        x = host.to("cuda", non_blocking=True)  # 2
        loss = model(x, cycles)  # 3
        losses.append(loss.item())  # 4
    return losses
    # ANCHOR_END: in_turn


pageable = images[:256].clone()
hosts, xs = [pageable.pin_memory() for _ in "ab"], [pageable.cuda() for _ in "ab"]
sent, used = ([torch.cuda.Event() for _ in "ab"] for _ in range(2))


# ANCHOR: run_ahead
def run_ahead(order: Tensor, cycles: int) -> list[Any]:
    losses = []
    for step, picks in enumerate(order):
        slot = step % 2
        sent[slot].synchronize()  # 1
        gather(picks, hosts[slot])  # 2
        x = hosts[slot].to("cuda", non_blocking=True)  # 3
        sent[slot].record()  # 4
        losses.append(model(x, cycles))  # 5
    return losses
    # ANCHOR_END: run_ahead


# ANCHOR: two_streams
def two_streams(order: Tensor, cycles: int) -> list[Any]:
    losses = []
    for step, picks in enumerate(order):
        slot = step % 2
        sent[slot].synchronize()  # 1
        gather(picks, hosts[slot])  # 2
        side.wait_event(used[slot])  # 3
        with torch.cuda.stream(side):
            xs[slot].copy_(hosts[slot], non_blocking=True)  # 4
        sent[slot].record(side)  # 5
        main.wait_event(sent[slot])  # 6
        losses.append(model(xs[slot], cycles))  # 7
        used[slot].record()  # 8
    return losses
    # ANCHOR_END: two_streams


def seconds(steps: Callable[[], list[Any]]) -> float:
    """For each step, in the second of two epochs."""
    for _ in range(2):
        start = time.perf_counter()
        losses = [int(loss) for loss in steps()]
    assert losses == [256] * len(order)
    return (time.perf_counter() - start) / len(order)


cores, results = torch.get_num_threads(), {}
torch.set_num_threads(1)
kernel = seconds(lambda: [model(xs[0], LONG) for _ in order])
loops: dict[str, Callable[[Tensor, int], list[Any]]] = {
    "one stage at a time": partial(in_turn, pageable),
    "pinned": partial(in_turn, hosts[0]),
    "running ahead": run_ahead,
    "two streams": two_streams,
}
for name, loop in loops.items():
    results[name] = kernel / seconds(partial(loop, order, LONG))
    print(f"{name:19} the GPU is busy {results[name]:.0%} of the time")
torch.set_num_threads(cores)

# ANCHOR: loaders
usual = DataLoader(
    TensorDataset(images),
    batch_sampler=order.tolist(),
    num_workers=8,
    persistent_workers=True,
    pin_memory=True,
)
in_place = DataLoader(
    order,
    batch_size=None,
    collate_fn=lambda p: [gather(p, torch.empty_like(pageable, pin_memory=True))],
)
# ANCHOR_END: loaders


def epoch(loader: Iterable[list[Tensor]]) -> list[Any]:
    return [model(x.to("cuda", non_blocking=True), SHORT) for (x,) in loader]


for name, loader in [("8 workers", usual), ("no workers", in_place)]:
    print(f"{name:19} {seconds(partial(epoch, loader)) * 1e3:.1f} ms a step")
