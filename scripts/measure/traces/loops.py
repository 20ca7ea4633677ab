"""One training loop, in which faults can be planted. They are named as a diagnosis names them."""

from collections.abc import Iterator, Sequence
from itertools import count

import torch
from torch import Tensor
from torch.utils.data import DataLoader

BATCH, PREPARED, SMALL_COPIES = 128, 4, 600


class Batches:
    """Images as bytes, and batches of floats that were prepared from them ahead of time."""

    def __init__(self) -> None:
        self.images = torch.randint(256, (PREPARED, BATCH, 3, 224, 224), dtype=torch.uint8)
        self.pageable = [self.prepare(step) for step in range(PREPARED)]
        self.pinned = [[tensor.pin_memory() for tensor in batch] for batch in self.pageable]

    def prepare(self, step: int) -> list[Tensor]:
        # In place: what temporaries cost depends on the heap, which the profiler changes.
        batch = torch.empty(self.images[step].shape)
        for place, image in zip(batch, self.images[step], strict=True):
            place.copy_(image.flip(-1)).div_(255).sub_(0.45).div_(0.22)
        return [batch, torch.arange(BATCH)]

    def loader(self, faults: Sequence[str]) -> Iterator[list[Tensor]]:
        pins = not {"pageable_upload", "pinning_in_step"} & set(faults)
        ready = self.pinned if pins else self.pageable
        fetch = self.prepare if "slow_loader" in faults else ready.__getitem__
        order = (step % PREPARED for step in count())
        loader = DataLoader(range(PREPARED), None, sampler=order, collate_fn=fetch, pin_memory=pins)
        return iter(loader)


def upload(batch: list[Tensor], side: torch.cuda.Stream, faults: Sequence[str]) -> list[Tensor]:
    if "pageable_upload" in faults:
        return [host.to("cuda") for host in batch]
    if "pinning_in_step" in faults:
        batch = [host.pin_memory() for host in batch]
    with torch.cuda.stream(None if "copy_not_overlapped" in faults else side):
        return [host.to("cuda", non_blocking=True) for host in batch]


def train(model: torch.nn.Module, data: Batches, faults: Sequence[str]) -> Iterator[None]:
    """Yields after every step."""
    torch.set_float32_matmul_precision("high")
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    main, side = torch.cuda.current_stream(), torch.cuda.Stream()
    batches, extra = data.loader(faults), torch.rand(SMALL_COPIES, 1000)
    ahead = upload(next(batches), side, faults)
    for batch in batches:
        main.wait_stream(side)
        (images, labels), ahead = ahead, upload(batch, side, faults)
        images.record_stream(main)
        labels.record_stream(main)
        if "many_small_copies" in faults:
            for row in extra:
                row.to("cuda")
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        if "scalar_readbacks" in faults:
            for weight in model.parameters():
                weight.grad.norm().item()
        optimizer.step()
        if "pageable_download" in faults:
            for tensor in model.state_dict().values():
                tensor.cpu()
        yield
