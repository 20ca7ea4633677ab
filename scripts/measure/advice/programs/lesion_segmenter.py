"""The boundary loss works out its distance maps with SciPy in every step.

The fix is to work them out once, before training.
https://github.com/LIVIAETS/boundary-loss/issues/29
"""

import numpy as np
import torch
from parts import loop
from scipy.ndimage import distance_transform_edt
from torch import nn

rng = np.random.default_rng(0)
labels = (rng.random((4, 4, 8, 8)) < 0.3).repeat(32, axis=2).repeat(32, axis=3)
scans = torch.randn(4, 4, 1, 256, 256, device="cuda", dtype=torch.bfloat16)
model = nn.Sequential(nn.Linear(64, 4096), nn.GELU())
for _ in range(4):
    model.extend([nn.Linear(4096, 4096, device="cuda"), nn.GELU()])
model.append(nn.Linear(4096, 64)).to("cuda", torch.bfloat16)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)


def boundary_loss(chances: torch.Tensor, masks: np.ndarray) -> torch.Tensor:
    outside = [distance_transform_edt(~mask) for mask in masks]  # fault
    inside = [distance_transform_edt(mask) for mask in masks]  # fault
    distances = np.subtract(outside, inside, dtype=np.float32)
    return (chances * torch.from_numpy(distances).cuda()).mean()


def step(number: int) -> None:
    patches = nn.functional.pixel_unshuffle(scans[number % 4], 8).permute(0, 2, 3, 1)
    logits = nn.functional.pixel_shuffle(model(patches).permute(0, 3, 1, 2), 8)
    optimizer.zero_grad()
    boundary_loss(logits[:, 0].float().sigmoid(), labels[number % 4]).backward()
    optimizer.step()


loop(step, steps=12, warm_up=3)
