"""Programs that should have no race. Usage: workloads.py NAME

`training` and `decoding` end by printing the nanoseconds that each of their timed rounds took.
"""

import fcntl
import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

ROUNDS, WARM_UP, PATIENCE_NS = 6, 2, 10e9


def timed(one_round: Callable[[], object]) -> None:
    import torch

    times: list[int] = []
    # Processes take turns on the GPU, and start up side by side.
    with open(__file__, "rb") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        while len(times) < WARM_UP + ROUNDS and sum(times[WARM_UP:]) < PATIENCE_NS:
            start = time.perf_counter_ns()
            one_round()
            torch.cuda.synchronize()
            times.append(time.perf_counter_ns() - start)
        # A loader's workers have the file open too, so closing it is not enough.
        fcntl.flock(turn, fcntl.LOCK_UN)
    print(json.dumps(times[WARM_UP:]))


def train(model: Any, batches: Any) -> None:
    import torch

    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    for inputs, labels in batches:
        inputs, labels = inputs.cuda(non_blocking=True), labels.cuda(non_blocking=True)
        with torch.autocast("cuda", torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(model(inputs.float()), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()


def training() -> None:
    import torch
    import torchvision

    images = torch.randint(256, (1280, 3, 224, 224), dtype=torch.uint8)
    data = torch.utils.data.TensorDataset(images, torch.randint(1000, (1280,)))
    loader = torch.utils.data.DataLoader(
        data, 128, num_workers=4, pin_memory=True, persistent_workers=True
    )
    model = torchvision.models.resnet50().cuda()
    timed(lambda: train(model, loader))


def decoding() -> None:
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    shape = LlamaConfig(hidden_size=1024, intermediate_size=2816, num_hidden_layers=8)
    model = LlamaForCausalLM(shape).to("cuda", torch.bfloat16).eval()
    prompt = torch.randint(1000, (1, 32), device="cuda")
    timed(lambda: model.generate(prompt, min_new_tokens=48, max_new_tokens=48, do_sample=False))


def layers() -> Any:
    from torch import nn

    return nn.Sequential(*(nn.Sequential(nn.Linear(2048, 2048), nn.ReLU()) for _ in range(6)))


def batches() -> list[Any]:
    import torch

    return [(torch.randn(64, 2048).pin_memory(), torch.randint(2048, (64,))) for _ in range(6)]


@contextmanager
def one_rank() -> Iterator[None]:
    import torch.distributed

    with tempfile.TemporaryDirectory() as folder:
        store = torch.distributed.FileStore(f"{folder}/store", 1)
        torch.cuda.set_device(0)
        torch.distributed.init_process_group("nccl", store=store, rank=0, world_size=1)
        yield
        torch.distributed.destroy_process_group()


def ddp() -> None:
    from torch.nn.parallel import DistributedDataParallel

    with one_rank():
        train(DistributedDataParallel(layers().cuda()), batches())


def fsdp_with_offload() -> None:
    from torch.distributed.fsdp import CPUOffloadPolicy, fully_shard

    with one_rank():
        model = layers()
        for part in *model, model:
            fully_shard(part, offload_policy=CPUOffloadPolicy())
        train(model, batches())


def compiled_with_graphs() -> None:
    import torch

    train(torch.compile(layers().cuda(), mode="reduce-overhead"), batches())


def jax_loop() -> None:
    import jax
    import numpy

    def step(weights: Any, batch: Any) -> Any:
        loss, slope = jax.value_and_grad(lambda w: (jax.numpy.tanh(batch @ w) ** 2).mean())(weights)
        return weights - 0.1 * slope, loss

    weights, compiled = jax.numpy.eye(2048), jax.jit(step)
    for _ in range(20):
        weights, loss = compiled(weights, jax.device_put(numpy.ones((512, 2048), "f4")))
        float(loss)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
