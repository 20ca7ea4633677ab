"""What the loops share: their register, and models with random weights."""

import fcntl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torchvision
import transformers
from torch import Tensor
from transformers import modeling_utils  # noqa: F401  It is slow to import, so not on demand.

VOCABULARY = 8192
Steps = Iterator[object]
# Given a model's name, and whether its fault is fixed. It yields after each step.
Kind = Callable[[str, bool], Steps]


@dataclass
class Loop:
    kind: Kind
    model: str
    # Any of these is right. A healthy loop has only "none".
    causes: list[str]


LOOPS: dict[str, Loop] = {}


def loop(causes: str, model: str) -> Callable[[Kind], Kind]:
    def register(kind: Kind) -> Kind:
        LOOPS[f"{kind.__name__}.{model}"] = Loop(kind, model, causes.split())
        return kind

    return register


@contextmanager
def turn_on_the_gpu() -> Iterator[None]:
    """Processes take turns on the GPU, and start up and write their traces side by side."""
    torch.cuda.synchronize()
    with open(torch.__file__, "rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
        torch.cuda.synchronize()
        # A loader's workers have the file open too, so closing it is not enough.
        fcntl.flock(file, fcntl.LOCK_UN)


def language_model(name: str, layers: int = 4) -> Any:
    shape: dict[str, Any] = {"vocab_size": VOCABULARY, "hidden_size": 1024}
    shape |= {"num_hidden_layers": layers, "num_attention_heads": 16, "num_key_value_heads": 16}
    shape |= {"intermediate_size": 4096, "ffn_dim": 4096, "head_dim": 64}
    shape |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = transformers.AutoConfig.for_model(name, **shape)
    is_masked = name == "bert"
    task = transformers.AutoModelForMaskedLM if is_masked else transformers.AutoModelForCausalLM
    with torch.device("cuda"):
        return task.from_config(config)


def image_model(name: str) -> Any:
    with torch.device("cuda"):
        return torchvision.models.get_model(name)


def tokens(batch: int = 32, length: int = 512) -> Tensor:
    return torch.randint(3, VOCABULARY, (batch, length), device="cuda")


def images(batch: int = 128) -> Tensor:
    return torch.rand(batch, 3, 224, 224, device="cuda")


class Trainer:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)

    def step(self, batch: Tensor) -> Tensor:
        """On tokens or on images."""
        with torch.autocast("cuda", torch.bfloat16):
            if batch.is_floating_point():
                loss: Tensor = self.model(batch).float().logsumexp(1).mean()
            else:
                loss = self.model(batch, labels=batch).loss
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.detach()


def as_graph(step: Callable[[], object]) -> Any:
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def prefetched(hosts: Iterator[Tensor]) -> Iterator[Tensor]:
    """Uploads each of these pinned tensors a turn early."""
    main, side = torch.cuda.current_stream(), torch.cuda.Stream()
    ready = None
    for host in hosts:
        main.wait_stream(side)
        side.wait_stream(main)
        with torch.cuda.stream(side):
            upcoming = host.cuda(non_blocking=True)
        upcoming.record_stream(main)
        if ready is not None:
            yield ready
        ready = upcoming
