"""Programs that should have no race. Usage: workloads.py NAME

`training`, `decoding` and `compiled_streams` end by printing each timed round's nanoseconds.
"""

import fcntl
import json
import sys
import time
from collections.abc import Callable, Iterator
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


def prefetched(batches: Any) -> Iterator[Any]:
    import torch

    main, side, ready = torch.cuda.current_stream(), torch.cuda.Stream(), None
    for batch in batches:
        with torch.cuda.stream(side):
            coming = [part.cuda(non_blocking=True) for part in batch]
        if ready:
            yield ready
        main.wait_stream(side)
        for part in coming:
            part.record_stream(main)
        ready = coming
    yield ready


def training() -> None:
    import torch
    import torchvision

    images = torch.randint(256, (1280, 3, 224, 224), dtype=torch.uint8)
    data = torch.utils.data.TensorDataset(images, torch.randint(1000, (1280,)))
    loader = torch.utils.data.DataLoader(
        data, 128, num_workers=4, pin_memory=True, persistent_workers=True
    )
    model = torchvision.models.resnet50().cuda()
    timed(lambda: train(model, prefetched(loader)))


def compiled_streams() -> None:
    """A compiled model, with its batches prefetched and its saved activations offloaded."""
    import torch
    from torch import nn

    main, side = torch.cuda.current_stream(), torch.cuda.Stream()

    def pack(saved: Any) -> Any:
        if saved.is_leaf and saved.requires_grad:
            return saved
        side.wait_stream(main)
        with torch.cuda.stream(side):
            host = saved.to("cpu", non_blocking=True)
        saved.record_stream(side)
        return host, side.record_event()

    def unpack(packed: Any) -> Any:
        if isinstance(packed, torch.Tensor):
            return packed
        main.wait_event(packed[1])
        return packed[0].cuda(non_blocking=True)

    def block() -> Any:
        return nn.Sequential(nn.LayerNorm(1024), nn.Linear(1024, 1024), nn.GELU())

    model = nn.Sequential(*(torch.compile(block()) for _ in range(8))).cuda()
    data = [
        (torch.randn(2048, 1024).pin_memory(), torch.randint(1024, (2048,)).pin_memory())
        for _ in range(10)
    ]
    with torch.autograd.graph.saved_tensors_hooks(pack, unpack):
        timed(lambda: train(model, prefetched(data)))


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


def ddp() -> None:
    from parts import on_two_ranks
    from torch.nn.parallel import DistributedDataParallel

    def body(_: int) -> bool:
        train(DistributedDataParallel(layers().cuda()), batches()[:3])
        return True

    on_two_ranks(body)


def fsdp_with_offload() -> None:
    from parts import on_two_ranks
    from torch.distributed import init_device_mesh
    from torch.distributed.fsdp import CPUOffloadPolicy, fully_shard

    def body(_: int) -> bool:
        model, mesh = layers(), init_device_mesh("cuda", (2,))
        for part in *model, model:
            fully_shard(part, mesh=mesh, offload_policy=CPUOffloadPolicy())
        train(model, batches()[:3])
        return True

    on_two_ranks(body)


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
