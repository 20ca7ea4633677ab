"""A whole compressed volume is unpacked each step to take a few slices of it.

The fix is to keep uncompressed .npy files and read only the slices.
https://github.com/MIC-DKFZ/nnUNet/issues/566
"""

import tempfile
from pathlib import Path

import numpy as np
import torch
from parts import loop
from torch import nn

folder = tempfile.TemporaryDirectory()
rng = np.random.default_rng(0)
cases = [Path(folder.name) / f"case-{index}.npz" for index in range(3)]
for path in cases:
    np.savez_compressed(path, scan=rng.integers(900, size=(32, 256, 256), dtype=np.int16))
model = nn.Sequential(nn.Linear(64, 4096), nn.GELU())
for _ in range(4):
    model.extend([nn.Linear(4096, 4096, device="cuda"), nn.GELU()])
model.append(nn.Linear(4096, 64)).to("cuda", torch.bfloat16)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)


def step(number: int) -> None:
    first = rng.integers(28)
    with np.load(cases[number % len(cases)]) as case:
        slices = case["scan"][first : first + 4]  # fault
    images = torch.from_numpy(slices).cuda().bfloat16() / 900
    clean = images.unfold(1, 8, 8).unfold(2, 8, 8).reshape(-1, 64)
    optimizer.zero_grad()
    nn.functional.mse_loss(model(clean + torch.randn_like(clean) / 10), clean).backward()
    optimizer.step()


loop(step, steps=15, warm_up=3)
