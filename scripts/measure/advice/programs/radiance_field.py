"""Anomaly detection is left on, so autograd records stacks and checks every gradient for NaN.

The fix is to turn it off except when debugging.
https://github.com/yenchenlin/nerf-pytorch/issues/42
"""

import torch
from parts import loop
from torch import nn

torch.autograd.set_detect_anomaly(True)

model = nn.Sequential(nn.Linear(64, 1024), nn.ReLU())
for _ in range(16):
    model.extend([nn.Linear(1024, 1024), nn.ReLU()])
model.append(nn.Linear(1024, 8)).to("cuda", torch.bfloat16)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
points = torch.randn(8, 512, 32, 64, device="cuda", dtype=torch.bfloat16)
colours = torch.rand(8, 512, 3, device="cuda")


def render(samples: torch.Tensor) -> torch.Tensor:
    raw = model(samples).float()  # fault
    return (raw[..., 3:4].softmax(dim=1) * raw[..., :3].sigmoid()).sum(dim=1)


def step(number: int) -> None:
    loss = nn.functional.mse_loss(render(points[number % 8]), colours[number % 8])
    optimizer.zero_grad()
    loss.backward()  # fault
    optimizer.step()


loop(step, steps=12, warm_up=3)
