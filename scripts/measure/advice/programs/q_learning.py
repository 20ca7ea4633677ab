"""A tensor is built from a list of NumPy arrays, which PyTorch reads a number at a time.

The fix is to join the list with np.array first.
https://github.com/patrickloeber/snake-ai-pytorch/issues/26
"""

import random

import numpy as np
import torch
from parts import loop
from torch import nn

rng = np.random.default_rng(0)
memory = [rng.random(64, dtype=np.float32) for _ in range(20_000)]
actions = torch.randint(4, (len(memory), 1), device="cuda")
returns = torch.randn(len(memory), 1, device="cuda")
model = nn.Sequential(nn.Linear(64, 4096), nn.ReLU())
for _ in range(5):
    model.extend([nn.Linear(4096, 4096, device="cuda"), nn.ReLU()])
model.append(nn.Linear(4096, 4)).to("cuda", torch.bfloat16)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)


def step(number: int) -> None:
    picks = random.sample(range(len(memory)), 4096)
    sample = [memory[pick] for pick in picks]
    states = torch.tensor(sample, dtype=torch.float32)  # fault
    rows = torch.tensor(picks, device="cuda")
    values = model(states.cuda().bfloat16()).gather(1, actions[rows])
    optimizer.zero_grad()
    nn.functional.smooth_l1_loss(values.float(), returns[rows]).backward()
    optimizer.step()


loop(step, steps=15, warm_up=3)
