"""A pinned upload reads its source after the call. This races on purpose."""

from functools import partial

import torch
from torch import Tensor

if not torch.cuda.is_available():
    raise SystemExit("no GPU here: PyTorch does not see one")

LEN, STALL = 1 << 18, 8_000_000  # The stall is in the GPU's clock cycles.


# ANCHOR: refill
def refill(source: Tensor, wait: bool) -> Tensor:
    torch.cuda._sleep(STALL)  # 1
    arrived = source.to("cuda", non_blocking=True)  # 2
    if wait:
        torch.cuda.current_stream().synchronize()  # 3
    source.fill_(2)  # 4
    return arrived
    # ANCHOR_END: refill


# ANCHOR: pool
def through_a_pool(mine: Tensor, keeps_events: bool) -> Tensor:
    pool, last_use = [], torch.cuda.Event()
    torch.cuda._sleep(STALL)  # 1
    arrived = mine.to("cuda", non_blocking=True)  # 2
    if keeps_events:
        last_use.record()  # 3
    pool.append((mine, last_use))  # 4

    # Somewhere else entirely:
    theirs, last_use = pool.pop()  # 5
    if keeps_events:
        last_use.synchronize()  # 6
    theirs.fill_(2)  # 7
    return arrived
    # ANCHOR_END: pool


pinned, pageable = torch.empty(LEN, pin_memory=True), torch.empty(LEN)
ways = {
    "pinned, refilled at once": (pinned, partial(refill, wait=False)),
    "pinned, after a wait": (pinned, partial(refill, wait=True)),
    "pageable, refilled at once": (pageable, partial(refill, wait=False)),
    "a plain pool": (pinned, partial(through_a_pool, keeps_events=False)),
    "a pool with events": (pinned, partial(through_a_pool, keeps_events=True)),
}
results = {}
for name, (source, upload) in ways.items():
    wrong = [int((upload(source.fill_(1)) != 1).sum()) for _ in range(101)]
    results[name] = wrong[1:]  # The first allocates, which can wait.
    print(f"{name:26} {sum(map(bool, results[name])):3} of 100 wrong")
