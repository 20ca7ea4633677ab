"""The moving average of the weights is on the CPU, so every step copies all the weights there.

The fix is to keep the average on the same device as the model.
https://github.com/lucidrains/ema-pytorch/issues/5
"""

import copy

import torch
from parts import loop
from torch import nn

model = nn.Sequential()
for _ in range(4):
    model.extend([nn.SiLU(), nn.Linear(2048, 2048)])
average = copy.deepcopy(model).requires_grad_(False)
model.cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
latents = torch.randn(4, 16384, 2048, device="cuda", dtype=torch.bfloat16)


def step(number: int) -> None:
    clean = latents[number % len(latents)]
    with torch.autocast("cuda", torch.bfloat16):
        loss = nn.functional.mse_loss(model(clean + torch.randn_like(clean)), clean)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    for kept, live in zip(average.parameters(), model.parameters(), strict=True):
        kept.lerp_(live.detach().to(kept.device), 0.001)  # fault


loop(step, steps=12, warm_up=3)
