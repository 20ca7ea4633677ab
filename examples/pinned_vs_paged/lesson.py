"""Pinned uploads are faster. Whether pinning first pays depends on the cores."""

import statistics
import time

import torch

if not torch.cuda.is_available():
    raise SystemExit("no GPU here: PyTorch does not see one")

# ANCHOR: ways
LEN = 1_000_000
pageable = torch.rand(LEN)
pinned, kept = pageable.pin_memory(), []


def fresh_buffer() -> torch.Tensor:
    kept.append(pageable.pin_memory())  # So the pool has none to hand out again.
    return kept[-1]


cores = torch.get_num_threads()
ways = {
    "pageable": (1, lambda: pageable.to("cuda")),
    "already pinned": (1, lambda: pinned.to("cuda")),
    "fresh buffer": (1, lambda: fresh_buffer().to("cuda")),
    "reused buffer": (1, lambda: pageable.pin_memory().to("cuda")),
    "reused, all cores": (cores, lambda: pageable.pin_memory().to("cuda")),
}
# ANCHOR_END: ways

results = {}
for name, (threads, upload) in ways.items():
    torch.set_num_threads(threads)
    times = []
    for _ in range(60):
        start = time.perf_counter()
        upload()  # type: ignore[no-untyped-call]
        times.append(time.perf_counter() - start)
    results[name] = times[20:]
    print(f"{name:17} {statistics.median(results[name]) * 1e6:5.0f} us")
