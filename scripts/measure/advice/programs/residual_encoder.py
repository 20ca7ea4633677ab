"""A debug message formats a GPU tensor in an f-string, although debug logging is off.

The fix is to pass the tensor as an argument, which the logger formats only if it must.
https://github.com/NVIDIA-NeMo/Emerging-Optimizers/pull/255
"""

import logging

import torch
from parts import loop
from torch import nn

logging.basicConfig(level=logging.WARNING)
logger = logging.getLogger(__name__)

layers = [nn.Linear(4096, 4096, device="cuda", dtype=torch.bfloat16) for _ in range(12)]
batches = torch.randn(4, 4096, 4096, device="cuda", dtype=torch.bfloat16)


@torch.no_grad()
def step(number: int) -> None:
    hidden = batches[number % len(batches)]
    for index, layer in enumerate(layers):
        scale = 64 / hidden.norm(dim=-1).clamp_min(1e-6)
        logger.debug(f"layer {index}: scale {scale}")  # fault
        hidden = hidden + layer(hidden * scale[:, None]).relu()


loop(step, steps=20, warm_up=3)
