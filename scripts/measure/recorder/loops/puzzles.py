"""Three slow programs for the reader to diagnose. Usage: puzzles.py NAME [fixed]"""

import json
import sys
import tempfile
import threading

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from measure.recorder.loops.models import turn_on_the_gpu

IS_FIXED = "fixed" in sys.argv
layers = (part for _ in range(4) for part in (nn.Linear(1024, 1024), nn.GELU()))
model = nn.Sequential(*layers).to("cuda", torch.bfloat16)
optimizer = torch.optim.AdamW(model.parameters(), fused=True)


def loss_of(batch: Tensor) -> Tensor:
    return model(batch.cuda(non_blocking=True).bfloat16().repeat(1024, 1)).square().mean()


def train_step(batch: Tensor) -> None:
    loss_of(batch).backward()
    optimizer.step()
    optimizer.zero_grad()


def epochs() -> None:
    def loader(rows: int) -> DataLoader[tuple[Tensor, ...]]:
        data = TensorDataset(torch.rand(rows, 1024))
        return DataLoader(data, 64, num_workers=4, pin_memory=True, persistent_workers=IS_FIXED)

    training, validation = loader(1280), loader(512)
    with turn_on_the_gpu(), tempfile.TemporaryFile() as file:
        # ANCHOR: epochs
        for _ in range(5):
            for (batch,) in training:
                train_step(batch)
            with torch.no_grad():
                print(sum(loss_of(batch) for (batch,) in validation))
            torch.save(model.state_dict(), file)
        # ANCHOR_END: epochs


def monitored() -> None:
    batch, done = torch.rand(64, 1024).pin_memory(), threading.Event()
    history = [{"step": step, "loss": 1 / (1 + step)} for step in range(20_000)]

    # ANCHOR: monitored
    def report() -> None:
        while not done.wait(0.001):
            json.dumps(history, indent=1)

    def train() -> None:
        for _ in range(40):
            train_step(batch)
            print(loss_of(batch).item())
        done.set()

    # ANCHOR_END: monitored
    with turn_on_the_gpu():
        train_step(batch)
        threading.Thread(target=report).start()
        train()


def replies() -> None:
    from transformers import LlamaConfig, LlamaForCausalLM

    shape = LlamaConfig(hidden_size=2048, intermediate_size=2816, num_hidden_layers=4)
    with torch.device("cuda"):
        llama = LlamaForCausalLM(shape).bfloat16().eval()
    torch.backends.cuda.enable_cudnn_sdp(not IS_FIXED)
    with turn_on_the_gpu():
        # ANCHOR: replies
        prompt = torch.randint(1000, (1, 32), device="cuda")
        llama.generate(prompt, min_new_tokens=24, max_new_tokens=24)
        # ANCHOR_END: replies


if __name__ == "__main__":
    globals()[sys.argv[1]]()
