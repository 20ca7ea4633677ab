"""Training stops while each checkpoint is written to disk.

The fix is to copy the state to host memory and write it in the background.
https://github.com/NVIDIA/Megatron-LM/issues/651
"""

import tempfile
from pathlib import Path

import torch
from parts import loop
from torch import nn

folder = tempfile.TemporaryDirectory()
model = nn.Sequential()
for _ in range(8):
    model.extend([nn.ReLU(), nn.Linear(2048, 2048, device="cuda", dtype=torch.bfloat16)])
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
data = torch.randn(4, 16384, 2048, device="cuda", dtype=torch.bfloat16)


def step(number: int) -> None:
    batch = data[number % len(data)]
    optimizer.zero_grad()
    nn.functional.mse_loss(model(batch), batch).backward()
    optimizer.step()
    if number % 8 == 7:
        state = {"step": number, "model": model.state_dict()}
        torch.save(state, Path(folder.name) / f"step-{number}.pt")  # fault


loop(step, steps=32, warm_up=4)
