"""Runs the code of each remedy that `inflight diagnose` shows, and fails if its values are wrong.

Usage: snippets.py NAME
"""

import gc
import runpy
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from measure.harness.commands import ROOT

SNIPPETS = runpy.run_path(str(ROOT / "crates/diagnose/snippets/pytorch.py"))
hosts = [torch.full((128, 4000), float(number)) for number in range(8)]
batches = [host.cuda() for host in hosts]
seen: list[Tensor] = []


@contextmanager
def one_rank() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder:
        store = torch.distributed.FileStore(f"{folder}/store", 1)
        torch.cuda.set_device(0)
        torch.distributed.init_process_group("nccl", store=store, rank=0, world_size=1)
        yield
        torch.distributed.destroy_process_group()


def stall() -> None:
    """Keeps the GPU behind the host, so that a missing wait would show."""
    torch.cuda._sleep(10_000_000)


def use(tensor: Tensor) -> Tensor:
    stall()
    seen.append(tensor.detach().clone())
    return tensor.mean()


def run(name: str) -> list[Tensor]:
    """Returns what `seen` should then hold."""
    snippet = SNIPPETS[name]
    model: Any = torch.nn.Linear(4000, 8).cuda()
    stall()
    match name:
        case "workers":
            snippet(torch.cat(hosts), use)
        case "refill":
            snippet(hosts, hosts[0].shape, use)
        case "constant":
            snippet([2 * batch for batch in batches], use)
        case "prefetch":
            snippet((host.pin_memory() for host in hosts), use)
        case "download":
            for batch in batches:
                snippet(batch + 0, stall, use)
        case "read_late":
            host = hosts[0].pin_memory()
            for batch in batches:
                snippet(batch, host, stall, use)
        case "mask":
            snippet(torch.cat(batches), torch.cat(batches) > 4, use)
            return [torch.tensor(6.0)]
        case "total":
            snippet(batches * 13, use)
            return hosts * 13
        case "pack":
            snippet(hosts, seen.extend)
        case "save":
            before = model.weight.detach().clone()
            with tempfile.NamedTemporaryFile() as file:
                snippet(model, file.name)
                model.weight.data.zero_()
                for thread in set(threading.enumerate()) - {threading.current_thread()}:
                    thread.join()
                use(torch.load(file.name)["weight"])
            return [before]
        case "freeze":
            snippet()
            use(torch.tensor(gc.get_freeze_count(), device="cuda").sign().float())
            return [torch.tensor(1.0)]
        case "meanwhile":
            snippet(iter(hosts * 2).__next__, len(hosts), use)
        case "graph":
            with torch.no_grad():
                snippet(model, batches, seen.append)
                return [model(batch) for batch in batches]
        case "order":
            side = torch.cuda.Stream()
            for batch in batches:
                with torch.cuda.stream(side):
                    stall()
                    made = batch + 0
                snippet(side, made, use)
        case "pad":
            snippet(batches, use)
            return [torch.cat([host, torch.zeros(128, 96)], 1) for host in hosts]
        case "reorder":
            frames = torch.arange(120.0).view(2, 4, 5, 3)
            snippet(frames.numpy(), use)
            return [frames.movedim(3, 1)]
        case "accumulate":
            with one_rank():
                shared = torch.nn.parallel.DistributedDataParallel(model)
                snippet(shared, torch.optim.SGD(model.parameters()), batches)
            use(model.bias.grad)
            return [torch.ones(8)]
    return hosts


if __name__ == "__main__":
    expected = run(sys.argv[1])
    torch.testing.assert_close(seen, expected, check_device=False, atol=1e-3, rtol=1e-3)
