"""Each frame is encoded as a PNG before the next one starts.

The fix is to hand the frames to other threads or processes to write.
https://github.com/hzwer/ECCV2022-RIFE/issues/95
"""

import tempfile
from pathlib import Path

import torch
from parts import loop
from PIL import Image
from torch import nn

folder = tempfile.TemporaryDirectory()
model = nn.Sequential(nn.Linear(96, 4096), nn.GELU())
for _ in range(6):
    model.extend([nn.Linear(4096, 4096, device="cuda"), nn.GELU()])
model.append(nn.Linear(4096, 48)).to("cuda", torch.bfloat16)
clip = torch.rand(9, 90, 120, 48, device="cuda", dtype=torch.bfloat16)  # 4 x 4 patches


@torch.no_grad()
def step(number: int) -> None:
    before, after = clip[number % 8], clip[number % 8 + 1]
    patches = (before + after) / 2 + model(torch.cat([before, after], dim=-1))
    frame = patches.view(90, 120, 4, 4, 3).transpose(1, 2).reshape(360, 480, 3)
    image = Image.fromarray((frame.clamp(0, 1) * 255).byte().cpu().numpy())
    image.save(Path(folder.name) / f"{number:05}.png")  # fault


loop(step, steps=15, warm_up=3)
