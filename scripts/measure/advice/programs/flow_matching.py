"""Noise is drawn on the CPU and then copied to the GPU.

The fix is to draw it on the GPU with the device argument.
https://github.com/atong01/conditional-flow-matching/issues/102
"""

import torch
from parts import loop
from torch import nn

model = nn.Sequential(nn.Linear(1024, 4096), nn.SiLU())
for _ in range(4):
    model.extend([nn.Linear(4096, 4096, device="cuda"), nn.SiLU()])
model.append(nn.Linear(4096, 1024)).to("cuda", torch.bfloat16)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
images = torch.rand(4, 4096, 1024, device="cuda")


def step(number: int) -> None:
    target = images[number % len(images)]
    source = torch.randn(target.shape).to(target.device)  # fault
    times = torch.rand_like(target[:, :1])
    velocity = model(torch.lerp(source, target, times).bfloat16())
    optimizer.zero_grad()
    nn.functional.mse_loss(velocity.float(), target - source).backward()
    optimizer.step()


loop(step, steps=15, warm_up=3)
