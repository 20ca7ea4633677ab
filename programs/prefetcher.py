"""Uploads each batch a step early, on a side stream. Run it to try it."""

# ANCHOR: prefetched
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import torch


def each_tensor(batch: Any, change: Callable[[torch.Tensor], Any]) -> Any:
    if isinstance(batch, torch.Tensor):
        return change(batch)
    if isinstance(batch, Mapping):
        return {key: each_tensor(one, change) for key, one in batch.items()}
    if isinstance(batch, tuple | list):
        return [each_tensor(one, change) for one in batch]
    return batch


def prefetched(loader: Iterable[Any]) -> Iterator[Any]:
    main, side = torch.cuda.current_stream(), torch.cuda.Stream()
    ready: list[Any] = []
    for host in loader:
        with torch.cuda.stream(side):
            batch = each_tensor(host, lambda one: one.cuda(non_blocking=True))
        yield from ready  # Your model runs on the last batch meanwhile.
        # Later kernels wait for the upload, and only after them is its memory reused.
        main.wait_stream(side)
        each_tensor(batch, lambda one: one.record_stream(main))
        ready = [batch]
    yield from ready
    # ANCHOR_END: prefetched


if __name__ == "__main__":
    images = torch.arange(64.0)[:, None].expand(64, 1 << 18)
    dataset = torch.utils.data.TensorDataset(images, torch.arange(64))
    total = torch.zeros((), device="cuda")
    for x, y in prefetched(
        torch.utils.data.DataLoader(dataset, 4, pin_memory=True)
    ):
        torch.cuda._sleep(10_000_000)  # A stall, so that a missing wait would show.
        total += (x.amax(1) == y).sum()
    print(f"{total.item():.0f} of 64 rows arrived whole")
