"""Loops over language models, each with one fault or none."""

import gc
import itertools
import re
import tempfile
import zlib

import torch
from torch import Tensor, nn

from measure.recorder.loops.models import (
    VOCABULARY,
    Steps,
    Trainer,
    as_graph,
    language_model,
    loop,
    prefetched,
    tokens,
)

TEXT = "The quick, brown fox isn't jumping over 12 lazy dogs; it naps. " * 36


def encode(text: str) -> list[int]:
    pieces = (word[at : at + 2] for word in re.findall(r"\w+|\S", text) for at in range(len(word)))
    return [3 + zlib.crc32(piece.encode()) % (VOCABULARY - 3) for piece in pieces][:512]


@loop("none", "llama")
def fine_tuning(name: str, _: bool) -> Steps:
    trainer, batch = Trainer(language_model(name)), tokens(64)
    while True:
        yield trainer.step(batch)


@loop("none", "bert")
def scoring(name: str, _: bool) -> Steps:
    model, batch = language_model(name, 8).bfloat16().eval(), tokens(128)
    while True:
        with torch.no_grad():
            score = model(batch).logits.amax(2).mean().item()
        yield score


@loop("host_work", "gpt2")
def tokenizes_in_the_step(name: str, is_fixed: bool) -> Steps:
    trainer, ready = Trainer(language_model(name)), torch.tensor([encode(TEXT)] * 32)
    while True:
        batch = ready if is_fixed else torch.tensor([encode(TEXT) for _ in range(32)])
        yield trainer.step(batch.cuda()).item()


class Documents:
    def __init__(self, *, is_encoded: bool) -> None:
        self.encoded = torch.tensor(encode(TEXT)) if is_encoded else None

    def __len__(self) -> int:
        return 1 << 16

    def __getitem__(self, index: int) -> Tensor:
        return torch.tensor(encode(TEXT * 2)) if self.encoded is None else self.encoded


@loop("slow_loader", "bert")
def tokenizes_in_the_dataset(name: str, is_fixed: bool) -> Steps:
    trainer = Trainer(language_model(name))
    for batch in torch.utils.data.DataLoader(Documents(is_encoded=is_fixed), 32, pin_memory=True):
        yield trainer.step(batch.cuda(non_blocking=True))


@loop("scalar_readbacks", "qwen2")
def logs_each_gradient(name: str, is_fixed: bool) -> Steps:
    trainer, batch = Trainer(language_model(name, 6)), tokens(24)
    while True:
        trainer.step(batch)
        grads = [one.grad for one in trainer.model.parameters() if one.grad is not None]
        figures = (figure for one in grads for figure in (one.norm(), one.max(), one.min()))
        yield list(figures) if is_fixed else [figure.item() for figure in figures]


@loop("allocator", "opt")
def empties_the_cache(name: str, is_fixed: bool) -> Steps:
    trainer, batch = Trainer(language_model(name)), tokens()
    while True:
        yield trainer.step(batch)
        if not is_fixed:
            torch.cuda.empty_cache()


@loop("needless_sync", "mistral")
def times_each_module(name: str, is_fixed: bool) -> Steps:
    model, batch = language_model(name, 8).bfloat16().eval(), tokens(16)
    for module in [] if is_fixed else model.modules():
        module.register_forward_hook(lambda *_: torch.cuda.synchronize())
    while True:
        with torch.no_grad():
            model(batch)
        yield None


@loop("pageable_download", "gpt_neox")
def gathers_logits(name: str, is_fixed: bool) -> Steps:
    model, batch = language_model(name, 8).bfloat16().eval(), tokens()
    while True:
        with torch.no_grad():
            logits = model(batch).logits[:, -64:].float()
        yield logits if is_fixed else logits.cpu()


@loop("host_work", "phi")
def collects_garbage(name: str, is_fixed: bool) -> Steps:
    trainer, batch = Trainer(language_model(name)), tokens()
    while True:
        yield trainer.step(batch).item()
        if not is_fixed:
            gc.collect()


@loop("host_work pageable_download", "llama")
def saves_the_optimizer(name: str, is_fixed: bool) -> Steps:
    trainer, batch = Trainer(language_model(name, 2)), tokens(64)
    for step in itertools.count():
        trainer.step(batch)
        if step % 5 == 2 and not is_fixed:
            with tempfile.TemporaryFile() as file:
                torch.save(trainer.optimizer.state_dict(), file)
        yield None


@loop("pageable_upload", "gpt2")
def distils_from_stored_logits(name: str, is_fixed: bool) -> Steps:
    model, batch = language_model(name), tokens(16)
    stored = torch.rand(16, 512, VOCABULARY, dtype=torch.float16)
    teachers = (stored.cuda() for _ in itertools.count())
    for teacher in prefetched(itertools.repeat(stored.pin_memory())) if is_fixed else teachers:
        with torch.autocast("cuda", torch.bfloat16):
            loss = nn.functional.mse_loss(model(batch).logits, teacher)
        yield loss.backward()


@loop("copy_not_overlapped", "llama")
def streams_its_layers(name: str, is_fixed: bool) -> Steps:
    model, batch = language_model(name, 8).bfloat16().eval(), tokens()
    parts = [layer.mlp for layer in model.model.layers]
    hosts = [torch.stack([one.flatten() for one in part.parameters()]).detach() for part in parts]
    pinned = itertools.cycle([host.cpu().pin_memory() for host in hosts])
    weights = prefetched(pinned) if is_fixed else (one.cuda(non_blocking=True) for one in pinned)

    def load(part: nn.Module, _: object) -> None:
        for parameter, row in zip(part.parameters(), next(weights), strict=True):
            parameter.data = row.view_as(parameter)

    for part in parts:
        part.register_forward_pre_hook(load)
    while True:
        with torch.no_grad():
            model(batch)
        yield None


@loop("launch_bound", "transformer")
def decodes_a_token(name: str, is_fixed: bool) -> Steps:
    layer = nn.TransformerEncoderLayer(512, 8, batch_first=True, activation=nn.SiLU())
    layers = nn.TransformerEncoder(layer, 12, enable_nested_tensor=False)
    model = nn.Sequential(nn.Embedding(VOCABULARY, 512), layers, nn.Linear(512, VOCABULARY))
    model, text = model.cuda().bfloat16().eval().requires_grad_(False), tokens(1, 16)[0]

    def decode() -> None:
        text.copy_(torch.cat([text[1:], model(text)[-1:].argmax(1)]))

    step = as_graph(decode) if is_fixed else decode
    while True:
        yield step()
