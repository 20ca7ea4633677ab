"""Python's own sum adds up a GPU tensor, which launches a kernel for each number.

The fix is to use torch.sum.
https://github.com/rosinality/glow-pytorch/pull/10
"""

import torch
from parts import loop
from torch import nn

blocks = nn.ModuleList()
for _ in range(4):
    hidden_layers = [nn.Linear(4096, 4096, device="cuda"), nn.ReLU()]
    blocks.append(nn.Sequential(nn.Linear(256, 4096), nn.ReLU(), *hidden_layers))
    blocks[-1].append(nn.Linear(4096, 256)).to("cuda", torch.bfloat16)
log_scales = torch.randn(4, 512, device="cuda", dtype=torch.bfloat16) / 100
data = torch.randn(4, 8192, 512, device="cuda", dtype=torch.bfloat16)
likelihoods = []


@torch.no_grad()
def step(number: int) -> None:
    latent = data[number % len(data)]
    log_det = 0.0
    for block, log_scale in zip(blocks, log_scales, strict=True):
        left, right = (latent * log_scale.exp()).chunk(2, dim=1)
        latent = torch.cat([right + block(left), left], dim=1)
        log_det = log_det + sum(log_scale)  # fault
    likelihoods.append(log_det - latent.float().square().sum(dim=1).mean() / 2)


loop(step, steps=15, warm_up=3)
