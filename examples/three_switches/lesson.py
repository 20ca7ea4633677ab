"""One loop, with and without pinned memory, non_blocking and a side stream."""

import itertools
import time

import torch

if not torch.cuda.is_available():
    raise SystemExit("no GPU here: PyTorch does not see one")

LEN = 4 << 20
main, side = torch.cuda.current_stream(), torch.cuda.Stream()


def model(x: torch.Tensor) -> torch.Tensor:
    torch.cuda._sleep(2_000_000)  # About a millisecond, in the GPU's clock cycles.
    return x.mean()


def four_steps(
    pinned: bool, non_blocking: bool, side_stream: bool, waits: bool
) -> list[torch.Tensor]:
    sent, losses = torch.cuda.Event(), []
    # ANCHOR: loop
    batch = torch.zeros(LEN, pin_memory=pinned)
    for step in range(1, 5):
        if waits and pinned and non_blocking:
            sent.synchronize()  # 1
        batch.fill_(step)  # 2
        if side_stream:
            with torch.cuda.stream(side):
                x = batch.to("cuda", non_blocking=non_blocking)  # 3
            if waits and pinned and non_blocking:
                sent.record(side)  # 5
            if waits:
                main.wait_stream(side)  # 6
                x.record_stream(main)  # 7
        else:
            x = batch.to("cuda", non_blocking=non_blocking)  # 3
            if waits and pinned and non_blocking:
                sent.record()  # 5
        losses.append(model(x))  # 8
    # ANCHOR_END: loop
    return losses


def count_wrong(losses: list[torch.Tensor]) -> int:
    return sum(loss.item() != step for step, loss in enumerate(losses, 1))


print("pinned non_blocking side_stream waits")
for switches in itertools.product([False, True], repeat=4):
    runs = []
    for _ in range(5):
        start = time.perf_counter()
        wrong = count_wrong(four_steps(*switches))
        runs.append(((time.perf_counter() - start) * 1e3, wrong))
    took, wrong = sorted(runs)[2]
    print(*(f"{on!s:5}" for on in switches), f"{took:5.1f} ms, {wrong} of 4 wrong")
