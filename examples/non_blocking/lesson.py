"""Many small uploads cost by the call and by the wait, so make fewer of both."""

import statistics
import time

import torch
from torch import Tensor

if not torch.cuda.is_available():
    raise SystemExit("no GPU here: PyTorch does not see one")


# ANCHOR: loops
def wait_after_each(tensors: list[Tensor]) -> list[Tensor]:
    return [tensor.to("cuda") for tensor in tensors]


def wait_once(tensors: list[Tensor]) -> list[Tensor]:
    return [tensor.to("cuda", non_blocking=True) for tensor in tensors]


def packed(tensors: list[Tensor]) -> list[Tensor]:
    sizes = [len(tensor) for tensor in tensors]
    return list(torch.cat(tensors).to("cuda", non_blocking=True).split(sizes))
    # ANCHOR_END: loops


pageable = [torch.rand(1000) for _ in range(1000)]
pinned = [tensor.pin_memory() for tensor in pageable]
results = {}
for name, upload, tensors in [
    ("wait after each", wait_after_each, pageable),
    ("wait once", wait_once, pageable),
    ("wait once, pinned", wait_once, pinned),
    ("packed", packed, pageable),
]:
    times = []
    for _ in range(20):
        start = time.perf_counter()
        upload(tensors)
        torch.cuda.synchronize()  # The one wait.
        times.append(time.perf_counter() - start)
    results[name] = times[5:]
    print(f"{name:17} {statistics.median(results[name]) * 1e3:5.2f} ms")
