"""A full garbage collection is forced after every few batches.

The fix is to remove the call, which saved no memory.
https://github.com/huggingface/peft/pull/2894
"""

import gc

import torch
from parts import loop
from torch import nn

model = nn.Sequential()
for _ in range(8):
    model.extend([nn.Linear(4096, 4096, device="cuda", dtype=torch.bfloat16), nn.GELU()])
passages = torch.randn(4, 64, 128, 4096, device="cuda", dtype=torch.bfloat16)
vectors = []


@torch.no_grad()
def step(number: int) -> None:
    hidden = model(passages[number % len(passages)])
    vectors.append(nn.functional.normalize(hidden.mean(dim=1), dim=-1))
    del hidden
    if number % 3 == 2:
        gc.collect()  # fault


loop(step, steps=12, warm_up=3)
