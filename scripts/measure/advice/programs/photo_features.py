"""cudnn.benchmark is on and each batch has a new size, so cuDNN times its kernels each step.

The fix is to leave cudnn.benchmark off when sizes vary.
https://github.com/pytorch/vision/pull/5985
"""

import torch
from parts import loop
from torch import nn

torch.backends.cudnn.benchmark = True

model = nn.Sequential()
for _ in range(12):
    model.extend([nn.Conv2d(256, 256, 3, padding=1, bias=False), nn.ReLU()])
model.to("cuda", torch.bfloat16, memory_format=torch.channels_last)
maps = torch.randn(8, 256, 160, 160, device="cuda", dtype=torch.bfloat16)
features = []


@torch.no_grad()
def step(number: int) -> None:
    height, width = 112 + number * 7 % 41, 112 + number * 11 % 47
    batch = maps[:, :, :height, :width].contiguous(memory_format=torch.channels_last)
    hidden = model(batch)  # fault
    features.append(hidden.mean(dim=(2, 3)))


loop(step, steps=10, warm_up=2)
