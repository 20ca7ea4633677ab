"""The body of each function is the code of a remedy. The suite `check` runs them all."""

import gc
import threading
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader

Step = Callable[[Tensor], Any]


def workers(dataset: Any, train_step: Step) -> None:
    loader = DataLoader(dataset, 128, num_workers=8, pin_memory=True)
    for batch in loader:
        train_step(batch.cuda(non_blocking=True))


def refill(batches: Iterable[Tensor], shape: torch.Size, train_step: Step) -> None:
    staging, sent = torch.empty(shape, pin_memory=True), torch.cuda.Event()
    for batch in batches:
        sent.synchronize()  # the last upload has read `staging`
        on_gpu = staging.copy_(batch).cuda(non_blocking=True)
        sent.record()
        train_step(on_gpu)


def constant(batches: Iterable[Tensor], train_step: Step) -> None:
    scale = torch.tensor([0.5], device="cuda")  # once
    for batch in batches:
        train_step(batch * scale)


def prefetch(pinned_batches: Iterable[Tensor], train_step: Step) -> None:
    main, side, ready = torch.cuda.current_stream(), torch.cuda.Stream(), None
    for host in pinned_batches:
        with torch.cuda.stream(side):
            upcoming = host.cuda(non_blocking=True)
        if ready is not None:
            train_step(ready)
        main.wait_stream(side)
        upcoming.record_stream(main)
        ready = upcoming
    if ready is not None:
        train_step(ready)


def download(result: Tensor, queue_next_step: Callable[[], Any], use: Step) -> None:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        host = result.to("cpu", non_blocking=True)  # into pinned memory
    result.record_stream(side)
    queue_next_step()  # it must not change `result`
    side.synchronize()
    use(host)


def read_late(result: Tensor, host: Tensor, other_work: Callable[[], Any], use: Step) -> None:
    host.copy_(result, non_blocking=True)
    arrived = torch.cuda.current_stream().record_event()
    other_work()
    arrived.synchronize()  # the download has filled `host`
    use(host)


def mask(y: Tensor, keep: Tensor, use: Step) -> None:
    mean = torch.where(keep, y, 0).sum() / keep.sum()  # was y[keep].mean()
    use(mean)


def total(batches: Iterable[Tensor], train_step: Step) -> None:
    total = torch.zeros((), device="cuda")
    for step, batch in enumerate(batches, 1):
        total += train_step(batch).detach()
        if step % 100 == 0:
            print(total.item() / step)


def pack(tensors: list[Tensor], use: Callable[[list[Tensor]], Any]) -> None:
    flat = torch.cat([one.flatten() for one in tensors]).cuda()  # or .cpu()
    parts = flat.split([one.numel() for one in tensors])
    use([part.view(one.shape) for part, one in zip(parts, tensors, strict=True)])


def save(model: Any, path: str) -> None:
    def to_cpu(one: Any) -> Any:
        if isinstance(one, dict):
            return {name: to_cpu(part) for name, part in one.items()}
        return one.to("cpu", non_blocking=True, copy=True) if torch.is_tensor(one) else one

    state = to_cpu(model.state_dict())  # or the optimizer's
    copied = torch.cuda.current_stream().record_event()

    def write() -> None:
        copied.synchronize()
        torch.save(state, path)

    saving = threading.Thread(target=write)
    saving.start()


def freeze() -> None:
    gc.collect()
    gc.freeze()  # later collections pass over all that exists now


def meanwhile(get_batch: Callable[[], Tensor], steps: int, train_step: Step) -> None:
    batch = get_batch()
    for _ in range(steps):
        loss = train_step(batch.cuda())  # only queues the kernels
        batch = get_batch()  # while they run
        print(loss.item())


def graph(model: Any, batches: list[Tensor], use: Step) -> None:
    model = torch.compile(model, mode="reduce-overhead")
    for batch in batches:  # all of one shape
        use(model(batch).clone())  # the next replay overwrites its output


def order(side: torch.cuda.Stream, made_on_side: Tensor, use: Step) -> None:
    main = torch.cuda.current_stream()
    main.wait_stream(side)  # was torch.cuda.synchronize()
    made_on_side.record_stream(main)
    use(made_on_side)


def pad(batches: Iterable[Tensor], train_step: Step) -> None:
    for batch in batches:  # with no empty_cache()
        train_step(torch.nn.functional.pad(batch, (0, -batch.shape[-1] % 128)))


def accumulate(model: Any, optimizer: Any, batches: list[Tensor]) -> None:
    with model.no_sync():
        for batch in batches[:-1]:
            model(batch).mean().backward()
    model(batches[-1]).mean().backward()  # only this one communicates
    optimizer.step()


def reorder(frames: Any, use: Step) -> None:
    on_gpu = torch.from_numpy(frames).cuda()  # as they are: channels last
    use(on_gpu.permute(0, 3, 1, 2).contiguous())  # and .flip(1), if they are BGR
