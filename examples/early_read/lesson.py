"""A download that has been queued has not arrived. This races on purpose."""

import time
from functools import partial

import torch
from torch import Tensor

if not torch.cuda.is_available():
    raise SystemExit("no GPU here: PyTorch does not see one")

LEN, STALL = 1_000_000, 8_000_000  # The stall is in the GPU's clock cycles.
main, side = torch.cuda.current_stream(), torch.cuda.Stream()


# ANCHOR: race
def read(result: Tensor, wait: bool) -> Tensor:
    torch.cuda._sleep(STALL)  # 1
    host = result.to("cpu", non_blocking=True)  # 2
    if wait:
        torch.cuda.current_stream().synchronize()  # 3
    return host.clone()  # 4
    # ANCHOR_END: race


# ANCHOR: hidden
def read_by_luck(result: Tensor, luck: str) -> Tensor:
    host = torch.zeros(LEN, pin_memory=luck != "pageable")
    torch.cuda._sleep(STALL)  # 1
    host.copy_(result, non_blocking=True)  # 2
    if luck == "print":
        str(result[0].item())  # 3
    if luck == "sleep":
        time.sleep(0.001)  # 3
    return host.clone()  # 4
    # ANCHOR_END: hidden


# ANCHOR: waits
def wait_for(result: Tensor, what: str) -> Tensor:
    host = result.to("cpu", non_blocking=True)  # 1
    landed = main.record_event()  # 2
    torch.cuda._sleep(STALL // 4)  # 3
    with torch.cuda.stream(side):
        torch.cuda._sleep(STALL // 2)  # 4
    if what == "event":
        landed.synchronize()  # 5
    if what == "stream":
        main.synchronize()  # 5
    if what == "device":
        torch.cuda.synchronize()  # 5
    return host
    # ANCHOR_END: waits


ways = {
    "read at once": partial(read, wait=False),
    "wait, then read": partial(read, wait=True),
    "into a pageable tensor": partial(read_by_luck, luck="pageable"),
    "after a print": partial(read_by_luck, luck="print"),
    "after a short sleep": partial(read_by_luck, luck="sleep"),
}
results = {}
for name, download in ways.items():
    wrong = []
    for step in range(1, 101):
        result = torch.full((LEN,), float(step), device="cuda")
        wrong.append(int((download(result) != step).sum()))
        torch.cuda.synchronize()
    results[name] = wrong
    print(f"{name:22} {sum(map(bool, wrong)):3} of 100 wrong")
