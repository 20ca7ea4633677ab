"""A tensor that changes streams needs a wait each way. This races on purpose."""

from functools import partial

import torch
from torch import Tensor

if not torch.cuda.is_available():
    raise SystemExit("no GPU here: PyTorch does not see one")

LEN, STALL = 1 << 22, 4_000_000  # The stall is in the GPU's clock cycles.
main, side = torch.cuda.current_stream(), torch.cuda.Stream()
batch, following = torch.empty(LEN).pin_memory(), torch.zeros(LEN).pin_memory()


# ANCHOR: too_early
def too_early(wait: bool) -> Tensor:
    with torch.cuda.stream(side):
        torch.cuda._sleep(STALL)  # 1
        x = batch.to("cuda", non_blocking=True)  # 2
    if wait:
        main.wait_stream(side)  # 3
    return x**3  # 4
    # ANCHOR_END: too_early


# ANCHOR: too_soon
def too_soon(record: bool) -> Tensor:
    with torch.cuda.stream(side):
        x = batch.to("cuda", non_blocking=True)  # 1
    main.wait_stream(side)  # 2
    torch.cuda._sleep(STALL)  # 3
    y = x**3  # 4
    if record:
        x.record_stream(main)  # 5
    del x  # 6
    with torch.cuda.stream(side):
        following.to("cuda", non_blocking=True)  # 7
    return y
    # ANCHOR_END: too_soon


ways = {
    "no wait_stream": partial(too_early, wait=False),
    "with wait_stream": partial(too_early, wait=True),
    "no record_stream": partial(too_soon, record=False),
    "with record_stream": partial(too_soon, record=True),
}
results = {}
for name, cubes in ways.items():
    wrong = []
    for step in range(1, 102):
        batch.fill_(step)
        y = cubes()
        torch.cuda.synchronize()
        wrong.append(int((y != step**3).sum()))
    results[name] = wrong[1:]  # The first loads the kernel, which waits.
    print(f"{name:18} {sum(map(bool, results[name])):3} of 100 wrong")
